"""What stereo finds for one view."""

from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array

KNOWN_FROM = 0.01  # a depth of lower confidence and probability is a guess, and counts as unknown
SAME_SURFACE = 0.012  # share of the depth by which two views of one surface may differ


@dataclass(frozen=True, eq=False)
class DepthMaps:
    step: int  # pixels between cells; 1 once every pass has run
    depth: Array  # (height, width) float32
    normals: Array  # (height, width, 3) float32, unit length, in the camera's frame
    factors: Array  # (height, width, 3) float32: c_pho, c_geo and c_smo, each from 0 to 1
    decisions: Array | None = None  # (height, width, 2): the probability that the depth is right, and 1 if inferred

    @property
    def confidence(self) -> Array:
        product: Array = self.factors[..., 0] * self.factors[..., 1] * self.factors[..., 2]
        return product

    def known_depth(self, confidence: Array) -> Array:
        """The depth, with 0 where it is a guess. `confidence` is that of these maps."""
        best = confidence if self.decisions is None else np.maximum(confidence, self.decisions[..., 0])
        return np.where(best >= KNOWN_FROM, self.depth, np.float32(0))

    def thinned_to(self, step: int) -> "DepthMaps":
        """`step` is a multiple of its own."""
        kept = np.s_[:: step // self.step, :: step // self.step]
        return DepthMaps(step, self.depth[kept], self.normals[kept], self.factors[kept])

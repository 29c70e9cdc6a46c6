"""A view's arrays on the host."""

from dataclasses import dataclass

import cv2

from elasticmvs.geometry.arrays import Array
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import TEXELS_PER_GREY, Grid


@dataclass(frozen=True, eq=False)
class Sight:
    link: Array  # from the reference; see Camera.link_to
    greys: Grid  # float32, blurred: shading counts here, and noise does not
    nodes: Grid

    @classmethod
    def of(cls, link: Array, texels: Grid, nodes: Grid, backend: Backend) -> "Sight":
        greys = cv2.boxFilter(backend.download(texels.values)[..., 0], cv2.CV_32F, (3, 3)) / TEXELS_PER_GREY
        return cls(link, Grid(greys, texels.step), Grid(backend.download(nodes.values), nodes.step))

    @property
    def epipole(self) -> Array:
        """Its camera's centre, in homogeneous pixels of the reference."""
        return self.link[1, :, 3]

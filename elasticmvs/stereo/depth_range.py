"""The depth range that is searched, and whether the scene reaches beyond the given one."""

import numpy as np

from elasticmvs.geometry.camera import Camera
from elasticmvs.native.structs import Grid, photometric_of

Range = tuple[float, float]  # near and far

BEYOND = 0.1  # share of the range of inverse depth that is searched past the far end
PROBE_NEAR = 0.3  # share of the near end from which a probe searches
PROBE_FAR = 100.0  # multiple of the far end to which it searches
CONFIDENT = 0.5  # c_pho
ALIKE = 0.1  # share of the inverse depth by which neighbouring matches of one surface may differ
LEAST_ALIKE = 4  # such matches among 3x3 nodes; fewer may be chance
LEAST_PARALLAX = 2.0  # cells in the farthest source; a match with less may be sky
LEAST_OUTSIDE = 0.01  # share of the nodes that must lie past one end to move it
MARGIN = 1.25  # of the grown range around the matches


def searched_range(near: float, far: float) -> Range:
    """It goes on past `far`, where depth is dropped. Sky would otherwise pile up there, and agree between views."""
    return near, 1 / max(1 / far - BEYOND * (1 / near - 1 / far), 0.02 / far)


def probed_range(near: float, far: float) -> Range:
    return PROBE_NEAR * near, PROBE_FAR * far


def review_range(planes: Grid, camera: Camera, baseline: float, given: Range) -> tuple[float, float, float]:
    """From the planes of a search over `probed_range`: the range that holds its matches, and their share outside."""
    w = np.where(photometric_of(planes.values) > CONFIDENT, planes.values[..., 0], 0)
    blocks = np.lib.stride_tricks.sliding_window_view(np.pad(w, 1), (3, 3))
    supported = (np.abs(blocks - w[..., None, None]) < ALIKE * w[..., None, None]).sum((2, 3)) >= LEAST_ALIKE
    resolved = w * baseline * camera.focal > LEAST_PARALLAX * planes.step / 2
    depths, (near, far) = 1 / w[supported & resolved].astype(float), given
    nearer, farther = depths[depths < near], depths[depths > far]
    if len(nearer) > LEAST_OUTSIDE * w.size:
        near = float(np.percentile(nearer, 5)) / MARGIN
    if len(farther) > LEAST_OUTSIDE * w.size:
        far = float(np.percentile(farther, 95)) * MARGIN
    outside = len(nearer) * (near < given[0]) + len(farther) * (far > given[1])
    return near, far, outside / max(len(depths), 1)

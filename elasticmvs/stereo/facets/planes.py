"""The large planes around a view: its floor, its walls, a table."""

from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array, dot
from elasticmvs.stereo.facets.fit import closeness
from elasticmvs.stereo.facets.surfels import Surfels

TRIALS, TRIED_WITH = 48, 2000  # planes, and surfels
REFITS, POLISHES = 3, 5
MOST_PLANES = 8
TRIAL_BAND, THINNEST_BAND, THICKEST_BAND = 1.5, 0.3, 3.0  # cells from a plane within which surfels are on it
BAND_PER_THICKNESS = 2.5
CLEARED = 2.5  # bands around a plane from which no further one takes surfels
FACING = 0.3  # the same for `Fitter.facing`


@dataclass(frozen=True, eq=False)
class Planes:
    """The largest first."""

    centres: Array
    scatters: Array  # (3, 3) each
    normals: Array
    shares: Array  # of the surfels
    thickness: Array  # the mean distance of its surfels, in cells


def flattest(scatters: Array) -> Array:
    """The direction in which each scatter matrix (..., n, n) is thinnest."""
    return np.linalg.eigh(scatters)[1][..., 0]


class Fitter:
    """Fits many planes to one set of surfels. What it takes and gives per surfel is (planes, surfels)."""

    def __init__(self, surfels: Surfels) -> None:
        homogeneous = np.column_stack([surfels.points, np.ones_like(surfels.weights)])
        precisions = surfels.weights * (np.median(surfels.sizes) / surfels.sizes) ** 2
        self.products = np.einsum("ni,nj->nij", homogeneous * precisions[:, None], homogeneous).reshape(-1, 16)
        self.scaled, self.normals = np.float32(homogeneous.T / surfels.sizes), np.float32(surfels.normals.T)

    def cells_off(self, normals: Array, centres: Array) -> Array:
        off: Array = np.column_stack([normals, -dot(normals, centres)]).astype(np.float32) @ self.scaled
        return off

    def facing(self, normals: Array) -> Array:
        facing: Array = np.square(np.square(normals.astype(np.float32) @ self.normals))
        return facing

    def refit(self, on_plane: Array) -> tuple[Array, Array, Array]:
        """Centres, scatters and normals."""
        moments = (on_plane @ self.products).reshape(-1, 4, 4)
        centres = moments[:, 3, :3] / (moments[:, 3, 3:] + 1e-30)
        scatters = moments[:, :3, :3] - moments[:, :3, 3:] * centres[:, None]
        return centres, scatters, flattest(scatters)


def rough_planes(surfels: Surfels) -> tuple[Array, Array]:
    """The centres and normals of the planes that hold most of the surfels."""
    fitter, weights = Fitter(surfels), surfels.weights
    seeds = np.cumsum(weights).searchsorted(weights.sum() * (np.arange(TRIALS) + 0.5) / TRIALS)
    normals, centres = surfels.normals[seeds], surfels.points[seeds]
    for _ in range(REFITS):
        on_plane = closeness(fitter.cells_off(normals, centres) / TRIAL_BAND) ** 2 * fitter.facing(normals)
        centres, _, normals = fitter.refit(on_plane)
    taken = closeness(fitter.cells_off(normals, centres) / (CLEARED * TRIAL_BAND)) * (fitter.facing(normals) > FACING)
    chosen = []
    for _ in range(MOST_PLANES):
        chosen.append((on_plane @ weights).argmax())
        weights = weights * (1 - taken[chosen[-1]]) ** 4
    return centres[np.unique(chosen)], normals[np.unique(chosen)]


def large_planes(surfels: Surfels) -> Planes:
    """Each is fitted within a band that follows its own thickness, from exact renderings to a headset's poses."""
    if not len(surfels.points):
        return Planes(*(np.zeros((0, *shape)) for shape in ((3,), (3, 3), (3,), (), ())))
    centres, normals = rough_planes(surfels.thinned_to(TRIED_WITH))
    fitter, weights = Fitter(surfels), surfels.weights / surfels.weights.sum()
    bands = np.full((len(centres), 1), TRIAL_BAND, np.float32)
    for _ in range(POLISHES):
        off = np.abs(fitter.cells_off(normals, centres))
        on_plane = closeness(off / bands.clip(THINNEST_BAND, THICKEST_BAND)) * fitter.facing(normals)
        thickness = (on_plane * off) @ weights / (on_plane @ weights + 1e-30) + 1e-6
        bands[:, 0] = BAND_PER_THICKNESS * thickness
        centres, scatters, normals = fitter.refit(on_plane)
    order: list[int] = []
    shares = []
    for _ in centres:
        held = on_plane @ weights
        held[order] = -1
        order.append(best := int(held.argmax()))
        shares.append(held[best])
        weights = weights * (1 - closeness(off[best] / (CLEARED * bands[best]))) ** 2
    return Planes(centres[order], scatters[order], normals[order], np.array(shares), thickness[order])

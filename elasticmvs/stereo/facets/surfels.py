"""A sparse sample of the surface that views have matched."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array, unit_length
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.structs import Grid, is_filled, photometric_of

POINTS_PER_VIEW = 400
CONFIDENT = 0.3  # c_pho


def sample_matches(nodes: Grid, least_photo: float) -> tuple[Array, Array, Array]:
    """Of nodes on a lattice, those with a match of their own: their homogeneous pixels, planes and c_pho."""
    stride = max(round(np.sqrt(nodes.values[..., 0].size / POINTS_PER_VIEW)), 1)
    sampled = nodes.values[stride // 2 :: stride, stride // 2 :: stride]
    photo = photometric_of(sampled) * ~is_filled(sampled)
    rows, columns = np.nonzero(photo > least_photo)
    x, y = (nodes.step * (stride * index + stride // 2) for index in (columns, rows))
    return np.stack([x, y, np.ones_like(x)], 1, dtype=np.float32), sampled[rows, columns, :3], photo[rows, columns]


@dataclass(frozen=True, eq=False)
class Surfels:
    points: Array
    normals: Array
    sizes: Array  # of a cell at each point, in the view that matched it
    weights: Array

    @classmethod
    def of(cls, nodes: Grid, camera: Camera, cell: int) -> "Surfels":
        """In the world."""
        pixels, planes, photo = sample_matches(nodes, CONFIDENT)
        (x, y, _), (w, slope_x, slope_y) = pixels.T, planes.T.astype(float)
        normals = np.column_stack([slope_x, slope_y, w - slope_x * x - slope_y * y]) @ camera.intrinsics
        normals = unit_length(normals / w[:, None]) @ camera.cam_from_world[:3, :3]
        return cls(camera.unproject(pixels[:, :2], 1 / w), normals, cell / (camera.focal * w), photo**2)

    @classmethod
    def seen_from(cls, camera: Camera, groups: Sequence["Surfels"]) -> "Surfels":
        """All the groups, in the camera's frame."""
        points, normals, sizes, weights = map(np.concatenate, zip(*(one.arrays for one in groups), strict=True))
        turn = camera.cam_from_world[:3, :3].T
        return cls((points - camera.centre) @ turn, normals @ turn, sizes, weights)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.points, self.normals, self.sizes, self.weights

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.arrays)

    def thinned_to(self, count: int) -> "Surfels":
        return Surfels(*(values[:: len(values) // count + 1] for values in self.arrays))

"""The directions that the surfaces around a view face. Walls, floors and furniture share a few."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from elasticmvs.arrays import Array, dot, unit_length
from elasticmvs.native.structs import photo_of
from elasticmvs.scene.camera import Camera
from elasticmvs.stereo.facets.fit import closeness
from elasticmvs.stereo.facets.sight import Sight

POINTS_PER_VIEW = 400
CONFIDENT = 0.3  # c_pho
THICKNESS = 1.0  # of a plane, in cells
TRIALS, REFITS = 48, 4
MOST_PLANES, MOST_AXES = 10, 4
SIMILAR, PARALLEL, SQUARE = 0.95, 0.995, 0.15  # cosines


@dataclass(frozen=True, eq=False)
class Surfels:
    """Confident nodes, in the reference camera's frame."""

    points: Array
    normals: Array
    tolerances: Array
    weights: Array


def surfels_of(sights: Sequence[Sight], camera: Camera) -> Surfels:
    found = []
    for sight in sights:
        nodes, step = sight.nodes.values, sight.nodes.step
        stride = max(round(np.sqrt(nodes[..., 0].size / POINTS_PER_VIEW)), 1)
        nodes = nodes[stride // 2 :: stride, stride // 2 :: stride]
        photo = photo_of(nodes)
        rows, columns = np.nonzero(photo > CONFIDENT)
        w, slope_x, slope_y = nodes[rows, columns, :3].T
        x, y = (step * (stride * index + stride // 2) for index in (columns, rows))
        back = np.linalg.solve(camera.intrinsics, sight.link[1])
        points = np.column_stack([x / w, y / w, 1 / w]) @ back[:, :3].T + back[:, 3]
        normals = np.column_stack([slope_x, slope_y, w - slope_x * x - slope_y * y]) @ np.linalg.inv(back[:, :3])
        tolerances = THICKNESS * sight.greys.step / (camera.focal * w)
        found.append((points, unit_length(normals), tolerances, photo[rows, columns] ** 2))
    return Surfels(*map(np.concatenate, zip(*found, strict=True)))


def flattest(scatters: Array) -> Array:
    """The direction in which each scatter matrix (..., n, n) is thinnest."""
    return np.linalg.eigh(scatters)[1][..., 0]


def large_planes(surfels: Surfels) -> list[Array]:
    """The scatter matrices of the planes that hold most of the surfels, the largest first."""
    homogeneous, weights = np.column_stack([surfels.points, np.ones_like(surfels.weights)]), surfels.weights
    products = np.einsum("n,ni,nj->nij", weights, homogeneous, homogeneous).reshape(-1, 16)
    scaled = (homogeneous.T / surfels.tolerances).astype(np.float32)
    seeds = np.cumsum(weights).searchsorted(weights.sum() * (np.arange(TRIALS) + 0.5) / TRIALS)
    normals, centres = surfels.normals[seeds], surfels.points[seeds]
    for _ in range(REFITS):
        on_plane = closeness(np.column_stack([normals, -dot(normals, centres)]).astype(np.float32) @ scaled) ** 2
        moments = (on_plane @ products).reshape(-1, 4, 4)
        centres = moments[:, 3, :3] / (moments[:, 3, 3:] + 1e-30)
        scatters = moments[:, :3, :3] - moments[:, :3, 3:] * centres[:, None]
        normals = flattest(scatters)
    found = []
    for _ in range(MOST_PLANES):
        best = (on_plane @ weights).argmax()
        found.append(scatters[best])
        weights = weights * (1 - on_plane[best]) ** 4
    return found


def main_axes(surfels: Surfels) -> Array:
    """(axes, 3): the normals of the largest planes. Nearly square ones are made square, and completed to a corner."""
    scatters = np.reshape(large_planes(surfels) if len(surfels.points) else [], (-1, 3, 3))
    normals = flattest(scatters)
    axes: list[Array] = []
    for normal in normals:
        if len(axes) < MOST_AXES and all(abs(normal @ axis) < SIMILAR for axis in axes):
            square = [axis for axis in axes if abs(normal @ axis) < SQUARE][:2]
            free = np.linalg.svd(square)[2][len(square) :] if square else np.eye(3)
            axes.append(flattest(free @ scatters[np.abs(normals @ normal) > PARALLEL].sum(0) @ free.T) @ free)
    for first, second in combinations(axes[:3], 2):
        third = unit_length(np.cross(first, second))
        if abs(first @ second) < SQUARE and all(abs(third @ axis) < PARALLEL for axis in axes):
            axes.append(third)
    return np.reshape(axes, (-1, 3))

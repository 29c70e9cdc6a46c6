"""The directions that the surfaces around a view face. Walls, floors and furniture share a few."""

from itertools import combinations

import numpy as np

from elasticmvs.geometry.arrays import Array, unit_length
from elasticmvs.stereo.facets.planes import Planes, flattest

MOST_AXES = 4
SIMILAR, PARALLEL, SQUARE = 0.95, 0.995, 0.15  # cosines


def main_axes(planes: Planes) -> Array:
    """(axes, 3): the normals of the largest planes. Nearly square ones are made square, and completed to a corner."""
    scatters, normals = planes.scatters, planes.normals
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

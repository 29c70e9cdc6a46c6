"""Thinning clouds on a grid, so that a surface counts by its area and not by how often it was seen."""

import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array


def voxel_keys(points: Array, size: float, origin: Array | None = None) -> Array:
    """(n,) int64: equal for the points (n, 3) of one voxel. The grid has a corner at `origin`, or at their minimum."""
    keys, cells = np.zeros(len(points), np.int64), 1
    for axis in range(3):
        own = points[:, axis] - (points[:, axis].min() if origin is None else origin[axis])
        np.floor(np.divide(own, size, out=own), out=own)
        own -= own.min()
        if not own.max() < 2**52:
            raise ElasticMVSError(f"a voxel of {size:g} is too small for a cloud of this extent")
        if cells * (int(own.max()) + 1) >= 2**63:  # far outliers: number only the cells that are taken
            keys, own = np.unique(keys, return_inverse=True)[1], np.unique(own, return_inverse=True)[1]
            cells = int(keys.max()) + 1
        keys *= int(own.max()) + 1
        keys += own.astype(np.int64)
        cells *= int(own.max()) + 1
    return keys


def one_per_voxel(points: Array, size: float) -> Array:
    """The positions of the first point in each voxel."""
    return np.sort(np.unique(voxel_keys(points, size), return_index=True)[1])


def voxel_means(points: Array, size: float) -> Array:
    """The mean of each voxel's points, on Open3D's grid: its corner lies half a voxel under their minimum."""
    keys = voxel_keys(points, size, np.array([points[:, axis].min() for axis in range(3)]) - size / 2)
    order = keys.argsort()
    keys.sort()
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    del keys
    means = np.empty((len(starts), 3))
    for axis in range(3):
        means[:, axis] = np.add.reduceat(points[order, axis], starts)
    means /= np.diff(starts, append=len(points))[:, None]
    return means


def thinned_to(points: Array, most: int) -> Array:
    """The positions of no more than `most` points, spread evenly over the surface."""
    if len(points) <= most:
        return np.arange(len(points))
    size = max(float(np.ptp(np.percentile(points, [5, 95], axis=0), axis=0).max()), 1e-9) / np.sqrt(most)
    for _ in range(3):
        size *= np.sqrt(len(kept := one_per_voxel(points, size)) / (1.05 * most))
    return np.sort(np.random.default_rng(0).permutation(kept)[:most])

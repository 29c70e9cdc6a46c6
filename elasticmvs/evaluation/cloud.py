"""Comparing a cloud with the true one."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from elasticmvs.arrays import Array


@dataclass(frozen=True)
class CloudScore:
    """In percent."""

    precision: float
    recall: float

    @property
    def f(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def share_near(points: Array, others: Array, threshold: float) -> float:
    distances = KDTree(others, balanced_tree=False).query(points, distance_upper_bound=threshold, workers=-1)[0]
    return 100 * float(np.isfinite(distances).mean())


def score_cloud(cloud: Array, truth: Array, threshold: float) -> CloudScore:
    """Both are (n, 3) and not empty."""
    return CloudScore(share_near(cloud, truth, threshold), share_near(truth, cloud, threshold))


def one_per_voxel(points: Array, size: float) -> Array:
    """Thins points (n, 3), so that a surface counts by its area and not by how often it was seen."""
    cells = np.floor((points - points.min(0)) / size).astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1)
    thinned: Array = points[np.unique(keys, return_index=True)[1]]
    return thinned

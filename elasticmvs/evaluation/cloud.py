"""Comparing a cloud with the true one."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array

BATCH = 1 << 20


@dataclass(frozen=True)
class CloudScore:
    precision: float  # percent, as are recall and f
    recall: float
    f: float
    accuracy: float  # mean distance to the truth
    completeness: float  # mean distance from it
    chamfer: float  # half their sum


def checked_cloud(points: Array, name: str) -> Array:
    points = np.asarray(points, float)
    if points.ndim != 2 or points.shape[1] != 3:
        raise ElasticMVSError(f"{name}: has the shape {points.shape}, not (points, 3)")
    if not len(points):
        raise ElasticMVSError(f"{name}: the cloud is empty")
    if not (np.isfinite(points.min()) and np.isfinite(points.max())):
        raise ElasticMVSError(f"{name}: holds points that are NaN or infinite")
    return points


def require_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < np.inf:
        raise ElasticMVSError(f"{name} is {value}, but must be a positive number")


def tree_of(points: Array) -> KDTree:
    return KDTree(points, leafsize=32, balanced_tree=False)


def distances_to(others: Array, points: Array, limit: float = np.inf) -> Array:
    """From each of the points to the nearest of the others; infinite from `limit` on."""
    tree, distances = tree_of(others), np.empty(len(points))
    workers = -1 if len(points) > 20_000 else 1
    for first in range(0, len(points), BATCH):
        batch = np.s_[first : first + BATCH]
        distances[batch] = tree.query(points[batch], distance_upper_bound=limit, workers=workers)[0]
    return distances


def f_score(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall or 1)


def percent_within(distances: Array, threshold: float) -> float:
    return 100 * np.count_nonzero(distances < threshold) / len(distances)


def score_distances(to_truth: Array, from_truth: Array, threshold: float, cap: float = np.inf) -> CloudScore:
    precision, recall = percent_within(to_truth, threshold), percent_within(from_truth, threshold)
    accuracy, completeness = (float(np.minimum(distances, cap).mean()) for distances in (to_truth, from_truth))
    return CloudScore(
        precision, recall, f_score(precision, recall), accuracy, completeness, (accuracy + completeness) / 2
    )


def score_cloud(cloud: Array, truth: Array, threshold: float) -> CloudScore:
    """Takes both clouds (n, 3) as they are."""
    cloud, truth = checked_cloud(cloud, "cloud"), checked_cloud(truth, "truth")
    require_positive("threshold", threshold)
    return score_distances(distances_to(truth, cloud), distances_to(cloud, truth), threshold)

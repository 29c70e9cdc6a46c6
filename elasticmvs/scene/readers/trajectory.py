"""The .log files of Tanks and Temples: per photo, a line of three integers and a camera-to-world matrix."""

from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.text import read_lines


def read_trajectory(path: Path) -> Array:
    """(n, 4, 4): world_from_cam."""
    lines = list(dropwhile(lambda line: line.values is None, read_lines(path)))
    for place, line in enumerate(lines):
        wanted = 4 if place % 5 else 3
        if not line.values or len(line.values) != wanted or not np.isfinite(line.values).all():
            raise ElasticMVSError(f"{path}: line {line.number}: expected {wanted} finite numbers")
    if not lines or len(lines) % 5:
        raise ElasticMVSError(f"{path}: is empty or cut short: a pose takes five lines")
    return np.array([line.values for place, line in enumerate(lines) if place % 5]).reshape(-1, 4, 4)


def trajectory_text(poses: Sequence[Array]) -> str:
    return "".join(
        f"{place} {place} 0\n" + "".join(" ".join(map(repr, row)) + "\n" for row in pose.tolist())
        for place, pose in enumerate(poses)
    )


def nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    rotation: Array = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    return rotation


def fit_similarity(points: Array, targets: Array, pull: Array | float = 0.0) -> Array:
    """(4, 4): takes the points (n, 3) closest to the targets. `pull` is a sum of rotations that it should be near."""
    own, theirs = points - points.mean(0), targets - targets.mean(0)
    spread = np.sqrt((own**2).sum() * (theirs**2).sum()) / len(own) + 1e-300
    rotation = nearest_rotation(theirs.T @ own / spread + pull)
    matrix = np.eye(4)
    matrix[:3, :3] = rotation * (theirs * (own @ rotation.T)).sum() / ((own**2).sum() + 1e-300)
    matrix[:3, 3] = targets.mean(0) - matrix[:3, :3] @ points.mean(0)
    return matrix


def transformed(matrix: Array, points: Array) -> Array:
    moved: Array = points @ matrix[:3, :3].T
    moved += matrix[:3, 3]
    return moved


def align_poses(poses: Array, targets: Array) -> tuple[Array, float]:
    """The similarity between two sets of world_from_cam (n, 4, 4), and the median degrees left between them.

    The cameras' axes count beside their positions, which may lie on a line.
    """
    turns, kept = targets[:, :3, :3] @ poses[:, :3, :3].swapaxes(1, 2), np.ones(len(poses), bool)
    for _ in range(3):
        matrix = fit_similarity(poses[kept, :3, 3], targets[kept, :3, 3], turns[kept].sum(0))
        misses = np.linalg.norm(transformed(matrix, poses[:, :3, 3]) - targets[:, :3, 3], axis=1)
        kept = misses <= 3 * np.median(misses) + 1e-12
    cosines = ((turns * nearest_rotation(matrix[:3, :3])).sum((1, 2)) - 1) / 2
    return matrix, float(np.degrees(np.arccos(np.median(cosines).clip(-1, 1))))

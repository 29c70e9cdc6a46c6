"""Similarities as 4x4 matrices: a rotation, one scale and a shift."""

import numpy as np

from elasticmvs.geometry.arrays import Array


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


def moved_pose(matrix: Array, cam_from_world: Array) -> Array:
    """(4, 4): the same camera, in the frame that the similarity leads to."""
    pose = np.eye(4)
    pose[:3, :3] = cam_from_world[:3, :3] @ nearest_rotation(matrix[:3, :3]).T
    pose[:3, 3] = -pose[:3, :3] @ transformed(matrix, np.linalg.inv(cam_from_world)[:3, 3])
    return pose


def transformed(matrix: Array, points: Array) -> Array:
    moved: Array = points @ matrix[:3, :3].T
    moved += matrix[:3, 3]
    return moved

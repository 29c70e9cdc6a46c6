"""Keeps an adjusted scene in the user's frame and scale.

The priors hold the cameras near the given ones, which is best where each is off in its own way. But given cameras whose
errors make up for each other place the surfaces better than they stand themselves. The adjustment then moves them by
far more than their misfit, and it is the surfaces that should stay.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from elasticmvs.calibration.model import POSITION, ROTATION, corrected
from elasticmvs.geometry.arrays import Array, length
from elasticmvs.geometry.camera import Camera
from elasticmvs.geometry.similarity import fit_similarity, nearest_rotation, transformed

EVEN_FROM = 3.0  # the cameras' shift over their misfit, at which cameras and surfaces count alike
TRIMMINGS = 5


def keeping_surfaces(
    cameras: Sequence[Camera], corrections: Array, before: Array, after: Array, shift_over_misfit: float
) -> Array:
    """The corrections, moved as one towards taking the tracked points (n, 3) from `after` back to `before`."""
    share, kept = shift_over_misfit**2 / (shift_over_misfit**2 + EVEN_FROM**2), np.ones(len(after), bool)
    for _ in range(TRIMMINGS):
        similarity = fit_similarity(after[kept], after[kept] + share * (before - after)[kept])
        misses = length(transformed(similarity, after) - after - share * (before - after))
        kept = misses <= 2 * np.median(misses)
    turn, moved = nearest_rotation(similarity[:3, :3]), corrections.copy()
    for given, correction in zip(cameras, moved, strict=True):
        centre = transformed(similarity, corrected(given, correction)[0].centre)
        own = given.cam_from_world[:3, :3]
        rotation = cv2.Rodrigues(correction[ROTATION].copy())[0] @ nearest_rotation(own @ turn.T @ own.T)
        correction[ROTATION] = cv2.Rodrigues(rotation)[0].ravel()
        correction[POSITION] = rotation @ own @ (given.centre - centre)
    return moved

"""Holds the poses against features matched in a few pairs of photos, before hours are spent on wrong ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array, length
from elasticmvs.geometry.camera import Camera
from elasticmvs.scene.readers.transforms import FROM_OPENGL
from elasticmvs.scene.tie_points import find_features, match, triangulate_matches
from elasticmvs.scene.view import View

LONGEST_SIDE, FEATURES, MOST_PAIRS, LEAST_MATCHES = 400, 500, 8, 20
TOLERANCE = 0.02  # share of the photo's width; poses that are closer can be corrected

MISTAKES = {
    "the poses are inverted: camera-to-world and world-to-camera were mixed up": np.linalg.inv,
    "the poses have their y and z axes the wrong way: OpenGL's and OpenCV's were mixed up": lambda m: FROM_OPENGL @ m,
    "the poses are camera-to-world with OpenGL's axes, or the reverse": lambda m: FROM_OPENGL @ np.linalg.inv(m),
}


def pairs_to_try(views: Sequence[View]) -> Iterator[tuple[int, int]]:
    """Not chosen by the poses, which are in doubt."""
    for turn, index in enumerate(np.unique(np.linspace(0, len(views) - 2, MOST_PAIRS).astype(int)).tolist()):
        listed = views[index].sources
        yield index, listed[0] if listed else min(index + 1 + 2 * (turn % 2), len(views) - 1)


def fitting(first: Camera, second: Camera, here: Array, there: Array) -> int:
    """How many matches lie on their epipolar lines, and not behind the cameras."""
    tolerance = TOLERANCE * max(second.width, second.height)
    _, errors, parallax = triangulate_matches(first, second, here, there)
    return int(((errors < tolerance) & (parallax > -tolerance / 4)).sum())


def check_poses(views: Sequence[View]) -> None:
    """Raises only where the photos clearly speak against the poses."""
    features = cache(lambda index: find_features(views[index], LONGEST_SIDE, FEATURES))
    matched, totals, best_share, good_pairs = 0, np.zeros(1 + len(MISTAKES)), 0.0, 0
    for pair in pairs_to_try(views):
        first, second = map(features, pair)
        here, there = match(first, second)
        if len(here) < LEAST_MATCHES:
            continue
        rigid = cv2.findFundamentalMat(here, there, cv2.FM_RANSAC, 1.5)[1]
        if rigid is None or rigid.sum() < max(LEAST_MATCHES, 0.6 * len(here)):
            continue
        here, there, cameras = here[rigid.ravel() > 0], there[rigid.ravel() > 0], (first.camera, second.camera)
        tried = [
            cameras,
            *([replace(c, cam_from_world=fix(c.cam_from_world)) for c in cameras] for fix in MISTAKES.values()),
        ]
        counts = np.array([fitting(one, other, here, there) for one, other in tried])
        # In a symmetric rig a mistake may fit too, and then one pair is not enough.
        good_pairs += (
            counts[0] > 0.6 * len(here) and np.median(length(here - there)) > 2 * TOLERANCE * first.camera.width
        )
        if good_pairs > 1 or (counts[0] > 0.6 * len(here) and counts[0] > 1.5 * counts[1:].max()):
            return
        matched, totals, best_share = matched + len(here), totals + counts, max(best_share, counts[0] / len(here))
    if totals[0] < 0.5 * matched and totals[1:].max() > 0.8 * matched:
        raise ElasticMVSError(f"{views[0].camera_file}: {list(MISTAKES)[totals[1:].argmax()]}")
    if matched > 3 * LEAST_MATCHES and totals[0] < 0.15 * matched and best_share < 0.5:
        cause = f"only {totals[0]:.0f} of {matched} matched features agree with them"
        raise ElasticMVSError(f"{views[0].camera_file}: the cameras do not fit the photos: {cause}")

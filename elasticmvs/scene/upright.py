"""Which way is up, from how people hold cameras and how things are built.

The direction of the greatest score wins. Each cue alone leaves it open in some scene: the rows of photos along a wall,
the lines of a tiled floor, or the normals of a slope.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, dot, length, unit_length

LINES_SIDE = 800  # pixels
SHORTEST_LINE = 0.025  # share of the photo's longest side
MOST_LINES, MOST_NORMALS, NEIGHBOURS = 250, 2000, 20  # the first is per photo
# The weight of each cue, and its standard deviation in degrees.
LEVEL_ROWS = 6, 4
VERTICAL_LINES = 45, 0.7
FLOORS, WALLS = (12, 4), (4, 4)
LEVEL_GAZE = 8


@dataclass(frozen=True, eq=False)
class Cues:
    """Unit vectors in the world."""

    axes: Array  # (n, 3, 3): per photo as it is shown, its right, down and forward
    lines: Array  # (n, 3): normals of the planes through a camera and a straight line in its photo
    lengths: Array  # (n): of those lines
    normals: Array  # (n, 3): of the surface, towards the cameras
    level: Sequence[tuple[Array, float]] = ()  # directions that GPS says are level, with their deviation in radians


def line_ends(grey: Array) -> Array:
    """(n, 2, 2): the longest line segments, in pixels with centres at 0.5."""
    scale = min(LINES_SIDE / max(grey.shape), 1)
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    found = cv2.createLineSegmentDetector().detect(small)[0]
    ends = (np.reshape([] if found is None else found, (-1, 2, 2)) + 0.5) / scale
    lengths = length(ends[:, 0] - ends[:, 1])
    longest = np.argsort(-lengths)[:MOST_LINES]
    return np.asarray(ends[longest[lengths[longest] > SHORTEST_LINE * max(grey.shape)]])


def surface_normals(points: Array, centres: Array) -> Array:
    """At some of the sparse points, where those around them lie flat."""
    from scipy.spatial import KDTree

    if len(points) < NEIGHBOURS:
        return np.empty((0, 3))
    some = points[:: len(points) // MOST_NORMALS + 1]
    around = points[KDTree(points).query(some, NEIGHBOURS)[1]]
    _, spreads, directions = np.linalg.svd(around - around.mean(1, keepdims=True), full_matrices=False)
    normals = directions[:, 2] * np.sign(dot(directions[:, 2], centres[KDTree(centres).query(some)[1]] - some))[:, None]
    return np.asarray(normals[spreads[:, 2] < 0.25 * spreads[:, 1]])


def scores(ups: Array, cues: Cues, blur: float) -> Array:
    """Of directions (n, 3). `blur` is the radians between them, which widen each cue."""

    def closeness(squared_angles: Array, cue: tuple[float, float], weights: Array | None = None) -> Array:
        weights = np.ones(squared_angles.shape[1]) if weights is None else weights
        kernel = np.exp(squared_angles / np.float32(-2 * (np.radians(cue[1]) ** 2 + blur**2)))
        return np.asarray(cue[0] * kernel @ weights / (weights.sum() + 1e-9))

    right, down, forward = (ups @ cues.axes[:, k].T for k in range(3))
    total = -LEVEL_ROWS[0] * np.log1p((right / np.radians(LEVEL_ROWS[1])) ** 2).mean(1)
    # Cameras look ahead or down more often than up, and are not upside down.
    total -= LEVEL_GAZE * (down + 2 * down.clip(0) + forward.clip(0)).mean(1)
    along_lines, along_normals = (
        ups.astype(np.float32) @ own.T.astype(np.float32) for own in (cues.lines, cues.normals)
    )
    total += closeness(along_lines**2, VERTICAL_LINES, cues.lengths)
    total += closeness(2 - 2 * along_normals, FLOORS) + closeness(along_normals**2, WALLS)
    return np.asarray(total - sum((ups @ own) ** 2 / (2 * (sigma**2 + blur**2)) for own, sigma in cues.level))


def find_up(cues: Cues) -> Array:
    """From a Fibonacci lattice over the sphere, and then on ever finer grids."""
    count = 3000
    z, angles = np.linspace(-1, 1, count), np.pi * (3 - 5**0.5) * np.arange(count)
    ups = np.column_stack([np.sqrt(1 - z * z) * np.cos(angles), np.sqrt(1 - z * z) * np.sin(angles), z])
    spacing, grid = (4 * np.pi / count) ** 0.5, np.mgrid[-6:7, -6:7].reshape(2, -1).T
    for _ in range(4):
        best: Array = ups[scores(ups, cues, spacing / 2).argmax()]
        spacing /= 4
        ups = unit_length(best + spacing * grid @ np.linalg.svd(best[None])[2][1:])
    return best


def levelling(up: Array, axes: Array) -> Array:
    """(3, 3): takes `up` to z, and the first photo's right as near to x as it can."""
    ahead = unit_length(np.cross(up, axes[0, 0] + 1e-6 * axes[0, 1]))
    return np.array([np.cross(ahead, up), ahead, up])

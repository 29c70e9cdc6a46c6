"""A view's tolerance: the share of the depth within which the learned models call it right.

It follows how well the view's matches agree with its sources', so that sharp photos are held to more than blurred ones.
"""

from collections.abc import Sequence

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.native.structs import Grid, photometric_of
from elasticmvs.stereo.selection import CONFIDENT, CoarseView

SCATTERS = 5.0  # times the median difference between two views' matches of one point
LIMITS = 0.003, 0.015
SAME_POINT = 0.05  # share of the depth
SAMPLES = 1000  # about so many nodes


def inverse_depth_at(planes: Grid, pixels: Array) -> tuple[Array, Array]:
    """On the nearest node's plane, and whether that node is matched."""
    nodes, offsets = planes.at(*pixels.T), pixels - planes.step * np.floor(pixels / planes.step + 0.5)
    return nodes[:, 0] + (nodes[:, 1:3] * offsets).sum(1), photometric_of(nodes) > CONFIDENT


def depth_tolerance(views: Sequence[CoarseView]) -> float:
    """Of the first view; the others are its sources."""
    camera, planes = views[0].camera, views[0].planes
    stride = planes.step * max(round(np.sqrt(planes.values[..., 0].size / SAMPLES)), 1)
    pixels = np.mgrid[: camera.width : stride, : camera.height : stride].reshape(2, -1).T
    w, matched = inverse_depth_at(planes, pixels)
    points, differences = camera.unproject(pixels[matched], 1 / w[matched]), []
    for source in views[1:]:
        there, depth = source.camera.project(points[source.camera.sees(points)])
        w, matched = inverse_depth_at(source.planes, there.clip(0))
        difference = np.abs(w * depth - 1)
        differences.extend(difference[matched & (difference < SAME_POINT)].tolist())
    return float(np.clip(SCATTERS * np.median(differences or [0]), *LIMITS))

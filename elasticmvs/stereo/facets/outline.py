"""Cuts a photo into facets."""

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, dot

PART_SLOPE = 0.06  # of the unit vectors, per cell; a steeper one ends a facet
COLOUR_SLOPE = 12.0  # the same in colour, summed over the channels: the network may join a table to its backdrop
DARKEST, BRIGHTEST = 12, 252
LEAST_CORE = 20  # cells
MOST_GROWTH = 8  # cells from a core to the edge that the network blurred


def squared_slope(image: Array) -> Array:
    """Per cell, summed over the image's channels."""
    x, y = (np.atleast_3d(cv2.Sobel(image, cv2.CV_32F, across, 1 - across, scale=1 / 8)) for across in (1, 0))
    return dot(x, x) + dot(y, y)


def unclipped(colours: Array) -> Array:
    """Where a photo is neither black, white nor masked."""
    black = cv2.inRange(colours, np.zeros(4), np.array([DARKEST] * 3 + [255.0]))
    white = cv2.inRange(colours, np.array([BRIGHTEST] * 3 + [0.0]), np.full(4, 255.0))
    usable: Array = (black == 0) & (white == 0) & (colours[..., 3] > 0)
    return usable


def find_facets(parts: Array, colours: Array) -> Array:
    """Labels (rows, columns) from 1, and 0 outside all facets. The arguments are those of a `Frame`."""
    colours = cv2.cvtColor(colours, cv2.COLOR_BGRA2BGR)
    calm = (squared_slope(parts) < (127 * PART_SLOPE) ** 2) & (squared_slope(colours) < COLOUR_SLOPE**2 / 3)
    return grow_cores(calm, colours)


def grow_cores(calm: Array, colours: Array) -> Array:
    """Labels the large pieces of `calm` from 1, and grows them to the edges in `colours` (rows, columns, 3)."""
    cores = cv2.erode(calm.view(np.uint8), np.ones((3, 3)))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cores, connectivity=4)
    large = stats[:, cv2.CC_STAT_AREA] >= LEAST_CORE
    large[0] = False
    markers: Array = ((np.cumsum(large) + 1) * large).astype(np.int32).take(np.asarray(labels, np.intp))
    markers[cv2.distanceTransform((markers == 0).view(np.uint8), cv2.DIST_L2, 3) > MOST_GROWTH] = 1
    # The watershed gives up the outermost cells.
    colours, markers = (cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for image in (colours, markers))
    grown: Array = np.maximum(cv2.watershed(colours, markers)[1:-1, 1:-1] - 1, 0)
    return grown

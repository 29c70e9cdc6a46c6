"""Finds the regions of a photo that may be round: smoothly shaded, poorly matched, and turning in their part."""

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, dot
from elasticmvs.native.structs import Grid
from elasticmvs.stereo.facets.outline import grow_cores, squared_slope

MOST_DETAIL, STEEPEST_SHADING = 3.0, 20.0  # colour against the blurred photo, and per cell
LEAST_INTERIOR = 60  # cells
LEAST_TURN = 0.07  # variance of the unit vectors. They follow the normal, so a flat face stays under 0.06.
WELL_MATCHED = 0.5  # mean confidence
MOST_REGIONS = 24  # bounds the time


def round_regions(parts: Array, colours: Array, confidence: Grid, cell: int) -> list[Array]:
    """Masks (rows, columns) of uint8, the largest first. `parts` and `colours` are those of a `Frame`."""
    unmasked, colours = colours[..., 3] > 0, cv2.cvtColor(colours, cv2.COLOR_BGRA2BGR)
    detail = cv2.GaussianBlur(colours.astype(np.float32), (5, 5), 0) - colours
    smooth = (dot(detail, detail) < MOST_DETAIL**2) & (squared_slope(colours) < STEEPEST_SHADING**2) & unmasked
    labels = grow_cores(smooth, colours) * unmasked

    rows, columns = (2 * index for index in np.nonzero(cv2.erode(smooth.view(np.uint8), np.ones((3, 3)))[::2, ::2]))
    owners, vectors = labels[rows, columns], parts[rows, columns] / 127
    counts = np.bincount(owners, minlength=1)
    matched, squares, *means = (
        np.bincount(owners, values, 1) / np.maximum(counts, 1)
        for values in (confidence.at(columns * cell, rows * cell), dot(vectors, vectors), *vectors.T)
    )
    wanted = (4 * counts > LEAST_INTERIOR) & (squares - np.square(means).sum(0) > LEAST_TURN) & (matched < WELL_MATCHED)
    chosen = [label for label in np.argsort(-counts, kind="stable") if label and wanted[label]]
    return [(labels == label).view(np.uint8) for label in chosen[:MOST_REGIONS]]


def outline_of(region: Array) -> Array:
    """(n, 2): the cells around it, in order. The watershed leaves those of the edge itself to no region."""
    grown = cv2.dilate(region, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    return max(cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)[:, 0]

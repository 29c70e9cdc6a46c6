"""Finds the facets that are plain and have holes, and what is known of the depth in and around them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, dot
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.structs import Grid, is_filled
from elasticmvs.stereo.facets.members import Members
from elasticmvs.stereo.facets.outline import squared_slope
from elasticmvs.stereo.facets.sight import Sight
from elasticmvs.stereo.facets.witness import support_of
from elasticmvs.stereo.maps import DepthMaps

LEAST_AREA, LEAST_HOLES = 25, 6  # lattice points
PLAIN_SLOPE = 1.5  # grey levels per cell, as a facet's mean; windows do better on more
TEXTURED_SLOPE = 2.5  # a point of that slope has half the weight of a sharp edge
PLAIN_WEIGHT = 0.1  # of a point of no slope; gloss misleads its window
UNMATCHED, MATCHED, SURE = 0.1, 0.35, 0.5  # confidences
DOUBTFUL_WEIGHT = 0.2  # of a point that is loose or under MATCHED
FILLED_TRUST = 0.2  # stands for the confidence of a filled node, which is no new evidence
CONFIRMED = 0.8  # own confidence plus the sources' support
TOLERANCE = 0.5  # cells of parallax
SPREAD_WEIGHT = 8.0  # see `typical_parallax` in cuda_ext/core/sources.h


@dataclass(frozen=True, eq=False)
class Survey:
    """The arrays have one entry per member."""

    members: Members
    loose: Grid  # the lattice points whose depth a facet may replace
    pixels: Array  # homogeneous
    rays: Array  # that reach depth 1
    w: Array
    scales: Array  # tolerances per unit of w
    trust: Array
    weights: Array
    holes: Array


def parallax_at(pixels: Array, w: Array, sources: Sequence[Sight]) -> Array:
    """Pixels per unit of inverse depth, as the root mean square over the sources."""
    x, y, z = np.array([sight.epipole for sight in sources], float).T
    forward, terms = z @ z / len(z), np.array([-2 * x @ z, -2 * y @ z, x @ x + y @ y]) / len(z)
    mean_square = forward * dot(pixels[:, :2], pixels[:, :2]) + pixels @ terms
    parallax: Array = np.sqrt(np.maximum(mean_square, 1e-24) / (1 + SPREAD_WEIGHT * forward * w**2))
    return parallax


def survey(
    outline: Grid, usable: Grid, maps: DepthMaps, camera: Camera, own: Sight, sources: Sequence[Sight]
) -> Survey | None:
    cell, step = outline.step, max(2 * outline.step, maps.step)
    y, x = np.mgrid[: camera.height : step, : camera.width : step].astype(np.float32)
    members = Members.of(outline.at(x, y))
    slope = Grid(np.sqrt(cv2.blur(squared_slope(own.greys.values), (3, 3))), cell).at(x, y).ravel()
    plain = members.sums(members.deep * (slope[members.places] - PLAIN_SLOPE)) <= 0
    members = members.only(plain & (members.sums(members.insets > 0) >= LEAST_AREA))

    lattice = np.dstack([x, y, np.ones_like(x)]).reshape(-1, 3)
    pixels = lattice[members.places]
    nodes, confidence = (Grid(values, maps.step).at(*pixels.T[:2]) for values in (own.nodes.values, maps.confidence))
    w, filled = nodes[:, 0], is_filled(nodes)
    trust = np.where(filled, FILLED_TRUST, confidence)
    loose = filled | (trust < UNMATCHED)
    unsure = np.flatnonzero(~loose & (trust < SURE))
    loose[unsure] = trust[unsure] + support_of(sources, pixels[unsure], w[unsure]) < CONFIRMED
    loose_points = np.zeros(x.shape, bool)
    loose_points.ravel()[members.places] = loose

    holes = loose & (members.insets > 0) & usable.at(*pixels.T[:2])
    wanted = members.sums(holes) >= LEAST_HOLES
    if not wanted.any():
        return None
    pixels, w, trust, loose, holes = (values[wanted[members.owners]] for values in (pixels, w, trust, loose, holes))
    members = members.only(wanted)
    texture = 1 / (1 + (TEXTURED_SLOPE / (slope[members.places] + 1e-3)) ** 2)
    weights = trust**2 * np.where(loose | (trust < MATCHED), DOUBTFUL_WEIGHT, 1) * (PLAIN_WEIGHT + texture) + 1e-6
    rays, scales = camera.own_rays(*pixels.T[:2]), parallax_at(pixels, w, sources) / (TOLERANCE * cell)
    return Survey(members, Grid(loose_points, step), pixels, rays, w, scales, trust, weights, holes)

"""Places a guessed solid where its outline lies on edges in all photos, and checks that it is round."""

from dataclasses import dataclass, replace

import numpy as np

from elasticmvs.geometry.arrays import Array, length, unit_length
from elasticmvs.stereo.facets.fit import closeness
from elasticmvs.stereo.rounds.edges import Photos
from elasticmvs.stereo.rounds.solid import SAMPLES, Solid

DISTANCES, TILTS = 49, 25  # that are tried
SEARCHED = 2.5  # radii to either side of the matched distance, besides what a tilt adds
STEEPEST = 1.2  # tangent of a column's tilt towards the camera
REACHES = (2.0, 1.5, 1.0, 1.0)  # cells within which each refinement looks for edges
ON_EDGE = 0.3  # cells
LEAST_SEEN, LEAST_VIEWS = 0.25, 4  # share of an outline's opposite samples that are on edges, in so many views
EDGE_ERROR = 0.1  # cells; the error that the samples along one side of an outline share
MOST_FLATNESS = 0.5  # 0 is round and 1 is flat


@dataclass(frozen=True, eq=False)
class Misfit:
    """Of a solid's outline, per view and sample."""

    normals: Array
    offsets: Array  # of the edge, in cells outwards
    weights: Array
    radii: Array  # the solid's, in cells
    moves: Array  # outwards, in radii, as its centre (3) and a column's end (3) move by a radius, and as it doubles

    @property
    def seen(self) -> Array:
        """Per view: whether opposite sides of the outline lie on edges."""
        seen: Array = np.minimum(*np.split(self.weights, 2, 1)).mean(1) > LEAST_SEEN
        return seen

    def solve(self, moves: Array, weights: Array, damping: float) -> tuple[Array, Array]:
        """How much of each move explains the offsets, and the covariance if an edge errs by a cell."""
        slopes = (moves * self.radii[..., None]).reshape(-1, moves.shape[-1])
        weighted = slopes.T * weights.ravel()
        covariance = np.linalg.inv(weighted @ slopes + damping * np.eye(len(weighted)))
        return covariance @ weighted @ self.offsets.ravel(), covariance


def search(guess: Solid, distance: float, photos: Photos) -> Solid:
    """The guess at the distance and the tilt where its outline meets most edges."""
    span = min(SEARCHED * guess.radius + STEEPEST * guess.half_length, 0.5)
    scales, count = distance / (1 + np.linspace(-span, span, DISTANCES)), len(photos.eyes)
    normals = guess.limb_normals(photos.eyes[:, None] / scales[:, None])
    points = guess.points_at(normals) * scales[:, None, None]
    limbs = photos.limbs(points.reshape(count, -1, 3), normals.reshape(count, -1, 3))
    clearness = photos.clearness(limbs)[1:].sum(0).reshape(DISTANCES, SAMPLES)
    # Along a tilted column, the inverse distance changes evenly.
    steps = np.linspace(-STEEPEST, STEEPEST, 1 if guess.is_ball else TILTS)[:, None] * guess.stations
    tried = np.arange(DISTANCES)[:, None, None] + np.rint(steps * (DISTANCES - 1) / (2 * span)).astype(int)
    scores = (clearness[tried.clip(0, DISTANCES - 1), np.arange(SAMPLES)] * (tried >= 0) * (tried < DISTANCES)).sum(2)
    best, tilt = np.unravel_index(scores.argmax(), scores.shape)
    scale = float(scales[best])
    if guess.is_ball:
        return replace(guess, centre=guess.centre * scale, radius=guess.radius * scale)
    low, high = (
        (guess.centre + guess.stations[end] * guess.axis) / max(1 / scale + steps[tilt, end] / distance, 0.1 / scale)
        for end in (0, -1)
    )
    return Solid((low + high) / 2, guess.radius * scale, unit_length(high - low), float(length(high - low)) / 2)


def measure(solid: Solid, photos: Photos, reach: float) -> Misfit:
    normals = solid.limb_normals(photos.eyes)
    limbs = photos.limbs(solid.points_at(normals), normals)
    offsets, clearness = photos.edges(limbs, reach)
    weights = clearness * closeness(offsets / (ON_EDGE * reach**2))
    moves = np.dstack([normals, normals * solid.stations[:, None] / (solid.half_length or 1), np.ones_like(offsets)])
    return Misfit(normals, offsets, weights, solid.radius / limbs.sizes * limbs.inside, moves)


def refine(solid: Solid, photos: Photos) -> Solid | None:
    """None as soon as too few views show its outline."""
    for reach in REACHES:
        misfit = measure(solid, photos, reach)
        if misfit.seen.sum() < LEAST_VIEWS:
            return None
        step = misfit.solve(misfit.moves, misfit.weights, 1.0)[0].clip(-0.5, 0.5) * solid.radius
        axis = unit_length(solid.axis + step[3:6] / (solid.half_length or 1))
        solid = replace(solid, centre=solid.centre + step[:3], radius=solid.radius + step[6], axis=axis)
    return solid


def is_round(solid: Solid, photos: Photos) -> bool:
    """Whether its outline is there, and keeps its width from view to view where a flat thing's would narrow.

    The answer is no where the views stand too close together to tell the two apart.
    """
    misfit = measure(solid, photos, REACHES[-1])
    seen, ahead = misfit.seen, unit_length(solid.across(solid.centre))
    turned, sideways = misfit.normals @ ahead, misfit.normals @ np.linalg.svd([ahead])[2][1:].T
    # A flat thing narrows by the first move. If it stands at a slant, it also widens to one side, by the next two.
    moves = np.dstack([np.sqrt((1 - turned**2).clip(0)) - 1, turned[..., None] * sideways, misfit.moves])
    amounts, covariance = misfit.solve(moves, misfit.weights * seen[:, None], 1e-4)  # more would hide the doubt
    doubt = EDGE_ERROR * np.sqrt(covariance[0, 0] * SAMPLES / 2)
    return bool(seen[0] and seen.sum() >= LEAST_VIEWS and abs(amounts[0]) + doubt < MOST_FLATNESS)

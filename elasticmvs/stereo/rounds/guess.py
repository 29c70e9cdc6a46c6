"""The ball or column that an outline in one photo suggests. Its distance is left open: the centre is at 1."""

import numpy as np

from elasticmvs.geometry.arrays import Array, dot, length, unit_length
from elasticmvs.stereo.facets.planes import flattest
from elasticmvs.stereo.rounds.solid import Solid

TRIALS = 48
ON_OUTLINE, BEYOND = 0.9, 2.0  # cells
LEAST_RADIUS = 3.0  # cells
LEAST_ARC = 0.5  # share of a ball's outline that must show
LEAST_SIDE = 1.2  # radii of each side of a column that must
MOST_OUTSIDE = 0.2  # share of the outline that may lie beyond the solid
OPPOSITE = -0.9  # cosine between the planes of a column's sides


def spaced(rays: Array, *shares: float) -> list[Array]:
    """Per share, the rays that lie that far round the outline from each trial's first."""
    return [rays[((np.arange(TRIALS) / TRIALS + share) % 1 * len(rays)).astype(int)] for share in shares]


def guess_ball(rays: Array, cell: float) -> Solid | None:
    """`rays` are of unit length, and go round the outline in steps of about `cell` radians."""
    first, second, third = spaced(rays, 0, 0.2, 0.4)
    centres = unit_length(np.cross(second - first, third - first))
    centres *= np.sign(dot(centres, first))[:, None]
    off = (np.arccos((centres @ rays.T).clip(-1, 1)) - np.arccos(dot(centres, first).clip(-1, 1))[:, None]) / cell
    best = np.count_nonzero(np.abs(off) < ON_OUTLINE, 1).argmax()
    on = np.abs(off[best]) < ON_OUTLINE
    centre = unit_length(np.linalg.lstsq(rays[on], np.ones(on.sum()))[0])
    radius = float(length(np.cross(rays[on], centre)).sum() / max(on.sum(), 1))
    shows = on.sum() * cell > LEAST_ARC * 2 * np.pi * radius and np.mean(off[best] > BEYOND) < MOST_OUTSIDE
    return Solid(centre, radius, np.zeros(3)) if shows and radius > LEAST_RADIUS * cell else None


def guess_column(rays: Array, cell: float) -> Solid | None:
    """Its axis stands square to the line of sight, since two nearly parallel sides say little of its tilt."""
    first, second = spaced(rays, 0, 0.1)
    sides = unit_length(np.cross(first, second))
    sides *= -np.sign(sides @ rays.mean(0))[:, None]
    on = np.abs(sides @ rays.T) < ON_OUTLINE * cell
    counts = np.count_nonzero(on, 1)
    pairs = np.outer(counts, counts) * (sides @ sides.T < OPPOSITE)
    if not pairs.any():
        return None
    chosen = list(np.unravel_index(pairs.argmax(), pairs.shape))
    fitted = flattest(np.array([rays[mask].T @ rays[mask] for mask in on[chosen]]))
    left, right = fitted * np.sign(dot(fitted, sides[chosen]))[:, None]
    sideways, grazing = unit_length(left - right), rays[on[chosen].any(0)]
    middle = grazing.mean(0)
    centre = unit_length(middle - (middle @ sideways) * sideways)
    axis, radius = np.cross(centre, sideways), float(-left @ centre)
    low, high = np.percentile(grazing @ axis / (grazing @ centre), [3, 97])
    outside = np.mean(np.maximum(rays @ left, rays @ right) > BEYOND * cell)
    if outside > MOST_OUTSIDE or radius < LEAST_RADIUS * cell or counts[chosen].min() * cell < LEAST_SIDE * radius:
        return None
    return Solid(centre + (low + high) / 2 * axis, radius, axis, (high - low) / 2)

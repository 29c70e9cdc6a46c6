"""Finds how the lens darkens the corners, and takes that out of the photos.

Vignetting moves with the camera. On a wall with nothing but soft shading it is matched as if it were paint, and
bends the depth.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import TEXELS_PER_GREY, Grid
from elasticmvs.stereo.pyramid import Level, build_level
from elasticmvs.stereo.selection import CoarseView, lattice, visible

Vignetting = tuple[float, float]
"""The log of the brightness is [0] r^2 + [1] r^4, where r is 1 in a corner."""

NONE: Vignetting = 0.0, 0.0
SAMPLED_VIEWS = 16
LEAST_SHARED = 30  # points that a pair of views needs
USABLE_GREYS = 16, 245
LEAST_EXPLAINED = 0.08  # share of the views' disagreement; gloss alone explains far less
DARKEST = 0.35  # of a corner against the centre; more is no lens
ROUNDS = 5


def squared_radius(x: Array, y: Array, width: int, height: int) -> Array:
    value: Array = ((2 * x + 1 - width) ** 2 + (2 * y + 1 - height) ** 2) / (width**2 + height**2)
    return value


def brightness(vignetting: Vignetting, radius_squared: Array) -> Array:
    value: Array = np.exp(radius_squared * (vignetting[0] + vignetting[1] * radius_squared))
    return value


@lru_cache(maxsize=2)
def evening_gains(vignetting: Vignetting, width: int, height: int) -> Array:
    """(height, width), at most 1: the centre is darkened, since the corners might overflow."""
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    lit = brightness(vignetting, squared_radius(x, y, width, height))
    gains: Array = lit.min() / lit
    return gains


def evened_level(image: Array, step: int, vignetting: Vignetting, backend: Backend) -> Level:
    return build_level(image, step, backend, None if vignetting == NONE else partial(evening_gains, vignetting))


def pair_rows(own_log: Array, own_radii: Array, log: Array, radii: Array) -> Array:
    """From two views' log values and r^2 at the same points: their log ratio, their log sum, and the two terms."""
    return np.column_stack([own_log - log, own_log + log, own_radii - radii, own_radii**2 - radii**2])


def compare(views: Sequence[CoarseView], levels: Sequence[Level], backend: Backend) -> list[Array]:
    """The `pair_rows` of the first view and each other one, at the points that they share."""
    points, matched = lattice(views[0])

    def look(view: CoarseView, level: Level) -> tuple[Array, Array, Array]:
        camera, grey = view.camera, backend.download(level.texels.values)[..., 0] / TEXELS_PER_GREY
        pixels = camera.project(points)[0].clip(0, [camera.width - 1, camera.height - 1])
        values = Grid(grey, level.texels.step).at(*pixels.T)
        usable = matched & (values > USABLE_GREYS[0]) & (values < USABLE_GREYS[1])
        radii = squared_radius(pixels[:, 0], pixels[:, 1], camera.width, camera.height)
        return usable & visible(points, matched, view), np.log(values + 1), radii

    (own_seen, own_log, own_radii), *others = map(look, views, levels)
    return [pair_rows(own_log, own_radii, log, radii)[own_seen & seen] for seen, log, radii in others]


def without_exposure(rows: Array, sizes: list[int], weights: Array) -> Array:
    """What is left of each column once every pair has an exposure and a contrast of its own."""
    starts = np.cumsum([0, *sizes[:-1]])

    def per_pair(values: Array) -> Array:
        return np.repeat(np.add.reduceat(values * weights, starts), sizes, axis=0)

    centred = rows - per_pair(rows) / per_pair(np.ones_like(weights))
    level = centred[:, 1:2]
    left: Array = centred - level * per_pair(centred * level) / (per_pair(level**2) + 1e-3)
    return left


def robust_fit(pairs: Sequence[Array], unknowns: int) -> tuple[Array, float]:
    """The coefficients, and the median error."""
    rows = np.concatenate(pairs)[:, : 2 + unknowns]
    weights = np.ones((len(rows), 1))
    for _ in range(ROUNDS):
        left = without_exposure(rows, list(map(len, pairs)), weights)
        ratios, terms = left[:, 0], left[:, 2:]
        found = np.linalg.solve((terms * weights).T @ terms + 1e-3 * np.eye(unknowns), (terms * weights).T @ ratios)
        errors = np.abs(ratios - terms @ found)
        typical = float(np.median(errors)) + 1e-4
        weights = 1 / (1 + (errors[:, None] / (2 * typical)) ** 2)
    return found, typical


def fit(compared: Sequence[Sequence[Array]]) -> Vignetting:
    """From what `compare` gives. It is rounded, so that a small change of the scene does not redo every view."""
    pairs = [pair for group in compared for pair in group if len(pair) >= LEAST_SHARED]
    if not pairs:
        return NONE
    (found, error), (_, error_without) = robust_fit(pairs, 2), robust_fit(pairs, 0)
    vignetting = round(float(found[0]), 2), round(float(found[1]), 2)
    is_lens = DARKEST < brightness(vignetting, np.array(1.0)) < 1
    return vignetting if is_lens and error < (1 - LEAST_EXPLAINED) * error_without else NONE

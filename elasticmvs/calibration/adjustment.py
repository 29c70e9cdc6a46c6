"""Bundle adjustment of all cameras, in which a freedom is kept only if it explains tracks that it was not fitted to."""

from collections.abc import Sequence
from functools import cache, partial
from typing import TypedDict

import numpy as np

from elasticmvs.calibration.frame import keeping_surfaces
from elasticmvs.calibration.model import FREEDOMS, POSITION, Freedom, reported
from elasticmvs.calibration.problem import Problem, Quadratic
from elasticmvs.calibration.tracks import Tracks
from elasticmvs.geometry.camera import Camera

MOST_ITERATIONS = 6  # before the freedoms are chosen, and again after
SETTLED = 0.03  # share of the cost; a step that gains less is the last
REWEIGHTINGS = 2  # of the priors, per iteration after that


class Adjustment(TypedDict):
    corrections: list[list[float]]  # (views, SIZE)
    amounts: dict[str, float]  # by "<freedom> in <unit>": the RMS over the photos of each change that was made


def choose_freedoms(problem: Problem, folds: Sequence[Quadratic]) -> list[Freedom]:
    """Stepwise selection, by the cost in each fold of the fit to the other."""

    @cache
    def held_out_cost(freedoms: frozenset[Freedom]) -> float:
        fits = [fold.minimum(problem.sigmas(freedoms)) for fold in folds]
        return sum(fold.cost(fit) for fold, fit in zip(folds, fits[::-1], strict=True))

    def surplus(freedom: Freedom, others: frozenset[Freedom]) -> float:
        """What it explains beside the others, beyond what it must."""
        gain = held_out_cost(others) / held_out_cost(others | {freedom}) - 1
        return gain - freedom.least_gain

    kept: frozenset[Freedom] = frozenset()
    while worthwhile := [freedom for freedom in FREEDOMS if freedom not in kept and surplus(freedom, kept) >= 0]:
        kept |= {max(worthwhile, key=partial(surplus, others=kept))}
    for freedom in FREEDOMS:
        if freedom in kept and surplus(freedom, kept - {freedom}) < 0:
            kept -= {freedom}
    return [freedom for freedom in FREEDOMS if freedom in kept]


def adjust(
    cameras: Sequence[Camera], sources: Sequence[Sequence[int]], tracks: Sequence[Tracks], misfit: float
) -> Adjustment:
    """Corrections of the cameras as given. The tracks are in the pixels of the photos as they were taken.

    `misfit`, in pixels, sets the width of the priors.
    """
    problem = Problem(cameras, sources, tracks, misfit)
    folds, given_points = problem.linearise(np.zeros(problem.size))
    for _ in range(MOST_ITERATIONS):
        x = (both := folds[0] + folds[1]).minimum(problem.sigmas(FREEDOMS))
        if both.cost(x) > (1 - SETTLED) * both.cost_at:
            break
        folds = problem.linearise(x)[0]
    if not (freedoms := choose_freedoms(problem, folds)):
        return Adjustment(corrections=[], amounts={})

    x = (folds[0] + folds[1]).minimum(problem.sigmas(freedoms))
    for iteration in range(MOST_ITERATIONS):
        folds, points = problem.linearise(x)
        both = folds[0] + folds[1]
        for _ in range(REWEIGHTINGS):
            x = both.minimum(problem.sigmas(freedoms, x))
        if iteration and abs(both.cost(x) / both.cost_at - 1) < SETTLED / 3:
            break
    changes = {freedom: float(np.sqrt((x[problem.places[freedom]] ** 2).sum(1).mean())) for freedom in freedoms[::-1]}
    corrections = problem.corrections(x)
    if shift := sum(change for freedom, change in changes.items() if freedom.place == POSITION):
        corrections = keeping_surfaces(cameras, corrections, given_points, points, shift / problem.misfit)
    amounts = {f"{own.name} in {own.unit}": reported(own, change, cameras[0]) for own, change in changes.items()}
    return Adjustment(corrections=corrections.tolist(), amounts=amounts)

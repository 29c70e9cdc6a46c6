"""Bundle adjustment of all cameras, in which a freedom is kept only if it explains tracks that it was not fitted to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypedDict

import numpy as np

from elasticmvs.calibration.bundle import FOLDS, linearise
from elasticmvs.calibration.frame import keeping_surfaces
from elasticmvs.calibration.model import FREEDOMS, POSITION, SIZE, Freedom, corrected, reported
from elasticmvs.calibration.survey import LEAST_TRACKS
from elasticmvs.calibration.tracks import Tracks
from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera

MOST_ITERATIONS = 6  # before the freedoms are chosen, and again after
SETTLED = 0.03  # share of the cost; a step that gains less is the last
REWEIGHTINGS = 2  # of the priors, per iteration after that
CORRELATION = 16.0  # observations that count as one, since neighbouring windows err alike
LEAST_GAIN = 0.04  # share of the held-out cost that a freedom of each photo must explain
LEAST_SHARED_GAIN = 0.01  # the same for a shared one
POINT_STRIDE = 4
NARROWEST = 0.1  # share of its first width to which a prior may shrink
OUTLYING = 3.0  # standard deviations of chi-squared from which one camera's prior widens, so that it drags no other


class Adjustment(TypedDict):
    corrections: list[list[float]]  # (views, SIZE)
    amounts: dict[str, float]  # by "<freedom> in <unit>": the RMS over the photos of each change that was made


@dataclass(frozen=True, eq=False)
class Quadratic:
    """cost(x) = (x - at) `matrix` (x - at) + 2 `gradient` (x - at) + `cost_at`, over all parameters."""

    matrix: Any  # sparse
    gradient: Array
    cost_at: float
    at: Array

    def cost(self, x: Array) -> float:
        return float((x - self.at) @ (self.matrix @ (x - self.at) + 2 * self.gradient)) + self.cost_at

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(
            self.matrix + other.matrix, self.gradient + other.gradient, self.cost_at + other.cost_at, self.at
        )

    def minimum(self, sigmas: Array) -> Array:
        """Under a prior of these standard deviations around 0. A parameter with none stays at 0."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        x, free = np.zeros_like(self.at), np.flatnonzero(sigmas)
        if len(free):
            scaling = sparse.diags_array(sigmas[free])
            normal = scaling @ self.matrix[free][:, free] @ scaling + CORRELATION * sparse.eye_array(len(free))
            factors = splu(normal.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            x[free] = sigmas[free] * factors.solve(sigmas[free] * (self.matrix @ self.at - self.gradient)[free])
        return x


class Problem:
    """The parameters are those of each freedom in turn: one row per photo, or per size of photo if it is shared."""

    def __init__(
        self, cameras: Sequence[Camera], sources: Sequence[Sequence[int]], tracks: Sequence[Tracks], misfit: float
    ) -> None:
        from scipy import sparse

        self.misfit = misfit / np.median([camera.focal for camera in cameras])
        self.cameras, self.sources, self.tracks, count = cameras, sources, tracks, len(cameras)
        depths = np.array(
            [1 / np.median(own.points[:, 2]) if len(own.points) else 0 for own in map(tracks.__getitem__, range(count))]
        )
        depths[depths == 0] = np.median(depths[depths > 0])
        lenses = np.unique([(camera.width, camera.height) for camera in cameras], axis=0, return_inverse=True)[
            1
        ].ravel()
        self.places: dict[Freedom, Array] = {}
        entries, self.size = [], 0
        for freedom in FREEDOMS:
            slots, owners = np.arange(SIZE)[freedom.place], lenses if freedom.is_shared else np.arange(count)
            places = self.places[freedom] = self.size + np.arange((owners.max() + 1) * len(slots)).reshape(
                -1, len(slots)
            )
            units = depths.repeat(len(slots)) if freedom.place == POSITION else np.ones(count * len(slots))
            entries.append((units, (SIZE * np.arange(count)[:, None] + slots).ravel(), places[owners].ravel()))
            self.size += places.size
        units, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        self.expansion = sparse.csr_array((units, (rows, columns)), shape=(SIZE * count, self.size))
        self.groups = [np.array([index, *own]) for index, own in enumerate(sources)]
        # The pairs of views that share a block of the normal equations, as row * count + column.
        self.pairs = np.unique(np.concatenate([(count * group[:, None] + group).ravel() for group in self.groups]))

    def corrections(self, x: Array) -> Array:
        each: Array = (self.expansion @ x).reshape(-1, SIZE)
        return each

    def linearise(self, x: Array) -> tuple[list[Quadratic], Array]:
        """The cost in each fold, and a sample (n, 3) of the points."""
        from scipy import sparse

        cameras, count = list(map(corrected, self.cameras, self.corrections(x))), len(self.cameras)
        blocks = np.zeros((FOLDS, len(self.pairs), SIZE, SIZE))
        gradients, costs = np.zeros((FOLDS, count, SIZE)), np.zeros(FOLDS)
        points = []
        for index, group in enumerate(self.groups):
            if len((tracks := self.tracks[index]).points) < LEAST_TRACKS:
                continue
            equations = linearise([cameras[view] for view in group], tracks)
            matrices, size = equations.matrices, len(group)
            points.append(equations.points[::POINT_STRIDE].copy())
            places = self.pairs.searchsorted(count * group[:, None] + group)
            blocks[:, places] += matrices[:, :-1, :-1].reshape(FOLDS, size, SIZE, size, SIZE).swapaxes(2, 3)
            gradients[:, group] += matrices[:, -1, :-1].reshape(FOLDS, size, SIZE)
            costs += matrices[:, -1, -1]
        layout, wide = (self.pairs % count, self.pairs.searchsorted(count * np.arange(count + 1))), self.expansion
        folds = [
            Quadratic(
                (wide.T @ sparse.bsr_array((own, *layout)).tocsr() @ wide).tocsr(), wide.T @ gradient.ravel(), cost, x
            )
            for own, gradient, cost in zip(blocks, gradients, costs.tolist(), strict=True)
        ]
        return folds, np.concatenate(points)

    def sigmas(self, freedoms: Iterable[Freedom], x: Array | None = None) -> Array:
        """Of the priors. With an estimate `x`, they follow the size of its typical correction (empirical Bayes)."""
        sigmas = np.zeros(self.size)
        for freedom in freedoms:
            places, variance = self.places[freedom], (freedom.sigma * self.misfit) ** 2
            if x is not None and not freedom.is_shared:
                squares, size = (x[places] ** 2).sum(1, keepdims=True), places.shape[1]
                typical = float(np.median(squares)) / (size - 0.6)  # the median of chi-squared is about that
                usual = np.clip(typical, NARROWEST**2 * variance, variance)
                variance = np.maximum(usual, squares / (size + OUTLYING * np.sqrt(2 * size)))
            sigmas[places] = np.sqrt(variance)
        return sigmas

    def choose(self, folds: Sequence[Quadratic]) -> list[Freedom]:
        """Stepwise selection, by the cost in each fold of the fit to the other."""

        @cache
        def held_out_cost(freedoms: frozenset[Freedom]) -> float:
            fits = [fold.minimum(self.sigmas(freedoms)) for fold in folds]
            return sum(fold.cost(fit) for fold, fit in zip(folds, fits[::-1], strict=True))

        def surplus(freedom: Freedom, others: frozenset[Freedom]) -> float:
            """What it explains beside the others, beyond what it must."""
            gain = held_out_cost(others) / held_out_cost(others | {freedom}) - 1
            return gain - (LEAST_SHARED_GAIN if freedom.is_shared else LEAST_GAIN)

        kept: frozenset[Freedom] = frozenset()
        while best := max(
            (one for one in FREEDOMS if one not in kept), key=lambda one: surplus(one, kept), default=None
        ):
            if surplus(best, kept) < 0:
                break
            kept |= {best}
        for freedom in FREEDOMS:
            if freedom in kept and surplus(freedom, kept - {freedom}) < 0:
                kept -= {freedom}
        return [freedom for freedom in FREEDOMS if freedom in kept]


def adjust(
    cameras: Sequence[Camera], sources: Sequence[Sequence[int]], tracks: Sequence[Tracks], misfit: float
) -> Adjustment:
    """Corrections of the cameras as given. The tracks are in the pixels of the photos as they were taken."""
    problem = Problem(cameras, sources, tracks, misfit)
    x, (folds, given_points) = np.zeros(problem.size), problem.linearise(np.zeros(problem.size))
    for _ in range(MOST_ITERATIONS):
        x = (both := folds[0] + folds[1]).minimum(problem.sigmas(FREEDOMS))
        if both.cost(x) > (1 - SETTLED) * both.cost_at:
            break
        folds = problem.linearise(x)[0]
    if not (freedoms := problem.choose(folds)):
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

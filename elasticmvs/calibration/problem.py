"""The normal equations of all cameras, and the priors on their freedoms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from elasticmvs.calibration.bundle import FOLDS, linearise
from elasticmvs.calibration.matrices import Matrix, damped_solution, matrix_from
from elasticmvs.calibration.misfit import LEAST_TRACKS
from elasticmvs.calibration.model import FREEDOMS, POSITION, SIZE, Freedom, corrected
from elasticmvs.calibration.tracks import Tracks
from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera

CORRELATION = 12.0  # observations that count as one, since neighbouring windows err alike
POINT_STRIDE = 4  # of the sample of points that holds the frame
NARROWEST = 0.1  # share of its first width to which a prior may shrink
OUTLYING = 3.0  # standard deviations of chi-squared from which one camera's prior widens, so that it drags no other


@dataclass(frozen=True, eq=False)
class Quadratic:
    """cost(x) = (x - at) `matrix` (x - at) + 2 `gradient` (x - at) + `cost_at`, over all parameters."""

    matrix: Matrix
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
        x, free = np.zeros_like(self.at), np.flatnonzero(sigmas)
        if len(free):
            right = sigmas[free] * (self.matrix @ self.at - self.gradient)[free]
            x[free] = sigmas[free] * damped_solution(self.matrix[free][:, free], sigmas[free], CORRELATION, right)
        return x


class Problem:
    """The parameters are those of each freedom in turn: one row per photo, or per size of photo if it is shared."""

    def __init__(
        self, cameras: Sequence[Camera], sources: Sequence[Sequence[int]], tracks: Sequence[Tracks], misfit: float
    ) -> None:
        self.misfit = misfit / np.median([camera.focal for camera in cameras])  # radians
        self.cameras, self.sources, self.tracks, count = cameras, sources, tracks, len(cameras)
        inverse_depths = (tracks[index].points[:, 2] for index in range(count))
        depths = np.array([1 / np.median(w) if len(w) else 0 for w in inverse_depths])
        depths[depths == 0] = np.median(depths[depths > 0])
        sizes = [(camera.width, camera.height) for camera in cameras]
        lenses = np.unique(sizes, axis=0, return_inverse=True)[1].ravel()
        self.places: dict[Freedom, Array] = {}
        entries, self.size = [], 0
        for freedom in FREEDOMS:
            slots, owners = np.arange(SIZE)[freedom.place], lenses if freedom.is_shared else np.arange(count)
            places = self.size + np.arange((owners.max() + 1) * len(slots)).reshape(-1, len(slots))
            self.places[freedom] = places
            units = depths.repeat(len(slots)) if freedom.place == POSITION else np.ones(count * len(slots))
            entries.append((units, (SIZE * np.arange(count)[:, None] + slots).ravel(), places[owners].ravel()))
            self.size += places.size
        units, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        # From the parameters to the corrections of all views.
        self.expansion = matrix_from(units, rows, columns, (SIZE * count, self.size))
        self.groups = [np.array([index, *own]) for index, own in enumerate(sources)]
        # The pairs of views that share a block of the normal equations, as row * count + column.
        self.pairs = np.unique(np.concatenate([(count * group[:, None] + group).ravel() for group in self.groups]))

    def corrections(self, x: Array) -> Array:
        each: Array = (self.expansion @ x).reshape(-1, SIZE)
        return each

    def linearise(self, x: Array) -> tuple[list[Quadratic], Array]:
        """The cost in each fold, and a sample (n, 3) of the points."""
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
        rows, columns = (SIZE * own[:, None] + np.arange(SIZE) for own in np.divmod(self.pairs, count))
        layout, wide = (rows[:, :, None], columns[:, None], (SIZE * count, SIZE * count)), self.expansion
        folds = [
            Quadratic(wide.T @ matrix_from(own, *layout) @ wide, wide.T @ gradient.ravel(), cost, x)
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

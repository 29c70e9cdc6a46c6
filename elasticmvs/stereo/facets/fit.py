"""The planes that a facet may lie on, from the depths within it and along its rim. All facets are fitted at once.

A plane is three numbers, whose dot product with a pixel's ray is its inverse depth.
"""

from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array, dot
from elasticmvs.stereo.facets.members import DEEP

FREE_TRIALS, AXIS_TRIALS = 32, 8
REFITS = 3
TRIED_ON = 64  # samples
BEHIND, BEFORE = 0.6, 0.3  # what a depth off the plane costs, against 1 for one on it


def closeness(errors: Array) -> Array:
    """1 at no error, and a half at about 1."""
    value: Array = np.square(2 / (2 + np.square(errors)))
    return value


@dataclass(frozen=True, eq=False)
class Evidence:
    """Samples (facets, n) that weigh alike, each divided by its tolerance."""

    rays: Array  # (facets, n, 3)
    w: Array
    insets: Array

    def errors(self, planes: Array) -> Array:
        """(facets, planes, n): positive where the sample stands before the plane."""
        errors: Array = (self.w[:, None] - planes.astype(np.float32) @ self.rays.swapaxes(1, 2)).clip(-1e4, 1e4)
        return errors

    def score(self, errors: Array) -> Array:
        """(facets, planes), at most 1. An object may stand before a facet's rim, but nothing shows behind its face."""
        insets = self.insets[:, None]
        cost = np.where(errors < 0, np.float32(BEHIND) * (insets > 0), np.float32(BEFORE) * (insets == DEEP))
        score: Array = (closeness(errors) - (1 - closeness(0.5 * errors)) * cost).mean(2)
        return score

    def best_of(self, trials: Array) -> Array:
        """(facets, kinds, 3), from trials (facets, kinds, trials, 3)."""
        few = np.s_[:, :: max(self.w.shape[1] // TRIED_ON, 1)]
        some = Evidence(self.rays[few].copy(), self.w[few].copy(), self.insets[few])
        scores = some.score(some.errors(trials.reshape(len(trials), -1, 3))).reshape(trials.shape[:3])
        return np.take_along_axis(trials, scores.argmax(2)[..., None, None], 2)[:, :, 0]

    def free_planes(self, random: np.random.Generator) -> Array:
        """(facets, 1, 3)."""
        rays, triples = self.rays.astype(float), random.integers(self.w.shape[1], size=(FREE_TRIALS, 3))
        corners = rays[:, triples]
        sides = np.cross(np.roll(corners, 1, 2), np.roll(corners, 2, 2))
        volumes = dot(corners[:, :, 0], sides[:, :, 0])[..., None]
        trials = (self.w[:, triples, None] * sides).sum(2) / np.where(volumes == 0, 1, volumes)
        planes = self.best_of(trials[:, None])
        for _ in range(REFITS):
            errors = self.errors(planes)
            weighted = rays.swapaxes(1, 2) * closeness(errors)
            matrix = weighted @ rays
            matrix += 1e-7 * matrix[:, 2:, 2:] * np.eye(3)  # the samples may lie on a line
            planes = planes + np.linalg.solve(matrix, weighted @ errors.swapaxes(1, 2)).swapaxes(1, 2)
        return planes

    def planes_facing(self, axes: Array) -> Array:
        """(facets, axes, 3)."""
        along, some = axes.astype(np.float32) @ self.rays.swapaxes(1, 2), self.w.shape[1] // AXIS_TRIALS
        offsets = (self.w[:, None] / np.where(along == 0, 1, along))[..., some // 2 :: some]
        planes = self.best_of(offsets[..., None] * axes[:, None])
        for _ in range(REFITS):
            errors = self.errors(planes)
            weighted = closeness(errors) * along
            planes = planes + axes * (dot(weighted, errors) / (dot(weighted, along) + 1e-30))[..., None]
        return planes

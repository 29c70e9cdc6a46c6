"""Bringing clouds to where the networks work."""

from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array

SPREAD = 0.3  # root mean square radius of a cloud in its principal frame


@dataclass(frozen=True, eq=False)
class Frame:
    middle: Array
    axes: Array  # (3, 3), in columns
    scale: float  # the cloud's units per unit of the network

    def enter(self, points: Array) -> Array:
        entered: Array = ((points - self.middle) @ self.axes / self.scale).astype(np.float32)
        return entered

    def leave(self, points: Array) -> Array:
        left: Array = points.astype(float) @ self.axes.T * self.scale + self.middle
        return left


def box_frame(points: Array) -> Frame:
    """Keeps the axes, and fits the cloud in [-0.5, 0.5]^3."""
    low, high = points.min(0), points.max(0)
    return Frame((low + high) / 2, np.eye(3), float((high - low).max()) or 1.0)


def principal_frame(points: Array) -> Frame:
    """It moves, turns and scales with the cloud: each axis points to the cloud's longer tail."""
    middle = points.mean(0, dtype=float)
    centred = points - middle
    variances, axes = np.linalg.eigh(centred.T @ centred / len(points))
    along = centred @ axes
    return Frame(
        middle,
        axes * np.where((along * along * along).sum(0) < 0, -1, 1),
        float(np.sqrt(variances.sum())) / SPREAD or 1.0,
    )


def resampled(points: Array, count: int, random: np.random.Generator) -> Array:
    return points[np.resize(random.permutation(len(points)), count)]

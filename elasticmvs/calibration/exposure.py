"""Each photo's exposure and white balance, and the lens's vignetting, from points that several views show.

In each channel, a photo shows value = colour * exposure * brightness(r). That holds for the stored values as it does
for light, as far as their response is a power law.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from elasticmvs.calibration import vignetting
from elasticmvs.calibration.matrices import damped_solution, matrix_from
from elasticmvs.calibration.vignetting import LEAST_SHARED, USABLE_GREYS, Vignetting, brightness
from elasticmvs.geometry.arrays import Array

Samples = Array
"""(points, views, 4): three channels and r^2, or zeros where the view lacks the point. View 0 is the reference."""

LENS_VIEWS, LENS_PARTNERS = 8, 4  # the vignetting comes from so many views, against so many others each
PRIOR = 1e-3  # weight of "no correction" against a pair's; it stops errors from adding up along a long walk
FULL_PAIR = 100  # shared points from which a pair has the weight 1
MEAN_RADIUS_SQUARED = 1 / 3  # over a photo


@dataclass(frozen=True, eq=False)
class Ratios:
    """A reference view against each other view of its samples."""

    logs: Array  # (others, 3): the median log of its value over theirs
    weights: Array  # (others,), from 0 to 1


@dataclass(frozen=True, eq=False)
class Exposure:
    """colour = value * gains[view] / brightness(vignetting, r^2)"""

    gains: Array  # (views, 3)
    vignetting: Vignetting

    def of(self, views: Sequence[int]) -> "Exposure":
        return Exposure(self.gains[list(views)], self.vignetting)


def lens_views(count: int) -> range:
    """The views whose samples `fit_vignetting` needs."""
    return range(0, count, math.ceil(count / LENS_VIEWS))


def shared_points(samples: Samples) -> Array:
    """(points, others) bool: where both the reference and the other view are neither dark nor clipped."""
    first, second, third = samples[..., 0], samples[..., 1], samples[..., 2]
    usable = (first + second + third > 3 * USABLE_GREYS[0]) & (
        np.maximum(np.maximum(first, second), third) < USABLE_GREYS[1]
    )
    shared: Array = usable[:, :1] & usable[:, 1:]
    return shared


def fit_vignetting(sampled: Iterable[Samples]) -> Vignetting:
    def compared(samples: Samples) -> list[Array]:
        shared, logs, radii = shared_points(samples), np.log(samples[..., 1] + 1), samples[..., 3]
        return [
            vignetting.pair_rows(logs[:, 0], radii[:, 0], logs[:, k], radii[:, k])[shared[:, k - 1]]
            for k in range(1, samples.shape[1])[:LENS_PARTNERS]
        ]

    return vignetting.fit([compared(samples) for samples in sampled])


def ratios_of(samples: Samples, lens: Vignetting) -> Ratios:
    shared = shared_points(samples)
    logs = np.log(np.maximum(samples[..., :3], 1) / brightness(lens, samples[..., 3:]))
    ordered = np.sort(np.where(shared[..., None], logs[:, :1] - logs[:, 1:], np.inf), axis=0)
    counts = shared.sum(0)
    enough = counts >= LEAST_SHARED
    medians = np.zeros((len(counts), 3))
    medians[enough] = ordered[counts[enough] // 2, np.flatnonzero(enough)]
    return Ratios(medians, enough * np.minimum(counts / FULL_PAIR, 1))


def fit_exposure(others: Sequence[Sequence[int]], ratios: Sequence[Ratios], lens: Vignetting) -> Exposure:
    """Least squares over all pairs. `others` are the views of each view's ratios. The mean brightness stays."""
    count = len(others)
    first = np.repeat(np.arange(count), list(map(len, others)))
    second = np.array([view for own in others for view in own], int)
    weights, logs = np.concatenate([one.weights for one in ratios]), np.concatenate([one.logs for one in ratios])
    rows = np.r_[first, second, first, second]
    columns = np.r_[first, second, second, first]
    entries = np.r_[weights, weights, -weights, -weights]
    pulls = np.zeros((count, 3))
    np.add.at(pulls, np.r_[first, second], np.r_[-logs, logs] * np.r_[weights, weights][:, None])
    log_gains = damped_solution(matrix_from(entries, rows, columns, (count, count)), np.ones(count), PRIOR, pulls)
    # Rounded, so that the last bits of a solver decide no colour.
    return Exposure(np.round(np.exp(log_gains) * brightness(lens, np.array(MEAN_RADIUS_SQUARED)), 4), lens)

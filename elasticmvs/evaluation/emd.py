"""The earth mover's distance: the mean distance under the best one-to-one matching of two clouds."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from elasticmvs.errors import ElasticMVSError
from elasticmvs.evaluation.cloud import checked_cloud, distances_to
from elasticmvs.geometry.arrays import Array, length

EXACT_UP_TO = 2048
BLOCK, ROUNDS, DUAL_POINTS = 512, 12, 1024


@dataclass(frozen=True)
class Emd:
    """The true distance is certain to lie between `value - error` and `value`."""

    value: float
    error: float


def earth_movers_distance(first: Array, second: Array, exact_up_to: int = EXACT_UP_TO) -> Emd:
    first, second = checked_cloud(first, "first"), checked_cloud(second, "second")
    if len(first) != len(second):
        raise ElasticMVSError(f"EMD matches points one to one, but the clouds have {len(first)} and {len(second)}")
    if len(first) <= exact_up_to:
        return Emd(float(length(first - matched(first, second)).mean()), 0.0)
    first, second, random = first[np.lexsort(first.T)], second[np.lexsort(second.T)], np.random.default_rng(0)
    # Any matching gives an upper bound. Blocks of pairs are rematched exactly: random ones, which move mass far,
    # and then pairs that lie together.
    for turn in range(ROUNDS):
        places = random.random(first.shape) if turn in (0, 1, 5) else (first + second, first, second)[turn % 3]
        for block in blocks_of(places, np.arange(len(first)), random):
            second[block] = matched(first[block], second[block])
    value = float(length(first - second).mean())
    return Emd(value, max(value - lower_bound(first, second, random), 0.0))


def matched(first: Array, second: Array) -> Array:
    ordered: Array = second[linear_sum_assignment(cdist(first, second))[1]]
    return ordered


def blocks_of(places: Array, rows: Array, random: np.random.Generator) -> list[Array]:
    if len(rows) <= BLOCK:
        return [rows]
    along = places[rows] @ random.normal(size=(3, 3))
    halves = np.array_split(rows[along[:, along.std(0).argmax()].argsort()], 2)
    return [block for half in halves for block in blocks_of(places, half, random)]


def lower_bound(first: Array, second: Array, random: np.random.Generator) -> float:
    """No function of slope 1 differs by more than the distance in its mean over the two clouds.

    A good one comes from the prices that make a sample's best matching a market's equilibrium.
    """
    sample = random.permutation(len(first))[:DUAL_POINTS]
    goods = matched(first[sample], second[sample])
    costs, prices = cdist(first[sample], goods), np.zeros(len(sample))
    for _ in range(60):
        prices = np.maximum(prices, ((prices + costs.diagonal())[:, None] - costs).max(0))

    def mean_height(points: Array) -> float:
        batches = np.array_split(points, len(points) // 4096 + 1)
        return float(np.concatenate([(cdist(batch, goods) + prices).min(1) for batch in batches]).mean())

    nearest = distances_to(first, second).mean(), distances_to(second, first).mean()
    return float(max(mean_height(first) - mean_height(second), *nearest))

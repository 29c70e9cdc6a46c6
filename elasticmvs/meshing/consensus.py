"""The colour that the photos agree on at each probe, and which of them should give the detail there.

A photo's score is its quality * sharpness * trust, where trust falls as its colour departs from the consensus. The
best few share the weight by how far they outscore the next one (Buehler et al., "Unstructured Lumigraph Rendering",
2001), so a photo's weight has faded to 0 where another takes its place.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from elasticmvs.calibration import exposure
from elasticmvs.calibration.exposure import Exposure
from elasticmvs.calibration.vignetting import LEAST_SHARED, brightness
from elasticmvs.geometry.arrays import Array, dot
from elasticmvs.meshing.sight import Observations

CANDIDATES = 8  # photos of the best quality that are compared at a probe
BLENDED = 3  # photos that share its weight
COLOUR_SIGMA = 24  # levels; a photo that differs by this much has a quarter of the trust
ROUNDS = 4
LEAST_DETAIL = 8  # a probe with less is plain, and says nothing on sharpness
EXPOSURE_PROBES = 1500  # per photo
BATCH = 1 << 14  # probes


@dataclass(frozen=True, eq=False)
class Candidates:
    """Arrays (probes, CANDIDATES, ...) of the fields of Observations. An empty place has the view -1, and zeros."""

    views: Array
    colours: Array
    detail: Array
    resolution: Array
    quality: Array


@dataclass(frozen=True, eq=False)
class Consensus:
    exposure: Exposure
    sharpness: Array  # (views,), at most 1
    colours: Array  # (probes, 3) BGR
    cut: Array  # (probes,): the score from which a photo has weight
    total: Array  # (probes,): the sum of the scores' excess over that; 0 where no photo shows it
    resolution: Array  # (probes,): the weighted mean
    views: Array  # (probes, BLENDED): those with weight, best first, and then -1

    def weigh(self, view: int, seen: Observations) -> tuple[Array, Array, Array]:
        """The photo's colours without its exposure, the trust in them, and its weights."""
        colours = evened(seen.colours, self.exposure.gains[view], self.exposure)
        trust = trust_in(colours - self.colours.take(seen.points, axis=0))
        excess = np.maximum(seen.quality * self.sharpness[view] * trust - self.cut[seen.points], 0)
        return colours, trust, np.minimum(excess / np.maximum(self.total[seen.points], 1e-30), 1)


def evened(colours: Array, gains: Array, fitted: Exposure) -> Array:
    """BGR from BGR and r^2."""
    even: Array = colours[..., :3] * gains.astype(np.float32) / brightness(fitted.vignetting, colours[..., 3:])
    return even


def trust_in(differences: Array) -> Array:
    trust: Array = 1 / np.square(1 + dot(differences, differences) / COLOUR_SIGMA**2)
    return trust


def candidates_of(observed: Iterable[Observations], probes: int) -> Candidates:
    """From each view's observations in turn."""
    shape = probes, CANDIDATES
    numbers = (np.zeros(shape, np.float32) for _ in range(3))
    best = Candidates(np.full(shape, -1, np.int32), np.zeros((*shape, 4), np.float32), *numbers)
    for view, seen in enumerate(observed):
        places = seen.points * CANDIDATES + best.quality.take(seen.points, axis=0).argmin(1)
        better = np.flatnonzero(seen.quality > best.quality.take(places))
        places = places[better]
        best.views.put(places, view)
        best.colours.reshape(-1, 4)[places] = seen.colours.take(better, axis=0)
        for name in ("detail", "resolution", "quality"):
            getattr(best, name).put(places, getattr(seen, name)[better])
    return best


def sampled_by_view(best: Candidates, count: int) -> list[tuple[Array, Array]]:
    """For each view, some of the probes that it is a candidate of, and its place at each."""
    order = best.views.ravel().argsort(kind="stable")
    groups = np.split(order, np.bincount(best.views.ravel() + 1, minlength=count + 1).cumsum()[:-1])[1:]
    return [np.divmod(group[:: len(group) // EXPOSURE_PROBES + 1], CANDIDATES) for group in groups]


def exposure_of(best: Candidates, sampled: list[tuple[Array, Array]]) -> Exposure:
    def samples_of(view: int) -> tuple[list[int], exposure.Samples]:
        probes = sampled[view][0]
        views = best.views[probes]
        counts = np.bincount(views[(views >= 0) & (views != view)])
        others = [int(other) for other in np.argsort(-counts, kind="stable")[: 2 * CANDIDATES] if counts[other]]
        chosen = views[:, None] == np.array([view, *others])[:, None]
        return others, chosen.astype(np.float32) @ best.colours[probes]

    lens = exposure.fit_vignetting(samples_of(view)[1] for view in exposure.lens_views(len(sampled)))
    each = ((others, exposure.ratios_of(samples, lens)) for others, samples in map(samples_of, range(len(sampled))))
    others, ratios = zip(*each, strict=True)
    return exposure.fit_exposure(others, ratios, lens)


def sharpness_of(best: Candidates, sampled: list[tuple[Array, Array]], fitted: Exposure) -> Array:
    """The square of each photo's usual detail, as a share of the most that any candidate shows at the same probe."""
    gains, shares = fitted.gains.mean(1), np.ones(len(sampled))
    for view, (probes, places) in enumerate(sampled):
        detail = best.detail[probes] * gains[best.views[probes]]
        most = detail.max(1)
        if (textured := most > LEAST_DETAIL).sum() >= LEAST_SHARED:
            shares[view] = np.median(detail[np.arange(len(probes)), places][textured] / most[textured])
    return np.maximum(shares**2, 1e-3).astype(np.float32)


def consensus_of(best: Candidates, count: int) -> Consensus:
    """`count` is the number of views."""
    sampled = sampled_by_view(best, count)
    fitted = exposure_of(best, sampled)
    sharpness = sharpness_of(best, sampled, fitted)

    def agreed(probes: slice) -> tuple[Array, ...]:
        views, raw, quality = best.views[probes], best.colours[probes], best.quality[probes]
        colours = evened(raw, fitted.gains.astype(np.float32).take(views, axis=0), fitted)
        # One near view must not outvote several others.
        votes = np.sqrt(quality / (quality.max(1, keepdims=True) + 1e-30))
        trust = np.ones_like(votes)
        for _ in range(ROUNDS):
            weights = votes * np.sqrt(trust)
            mean = (weights[:, None] @ colours) / (weights.sum(1)[:, None, None] + 1e-30)
            trust = trust_in(colours - mean)
        scores = quality * sharpness[views] * trust
        ranks = np.argsort(-scores, axis=1, kind="stable")
        cut = 0.99 * np.take_along_axis(scores, ranks[:, BLENDED:][:, :1], 1)  # so that a tie leaves some weight
        excess = np.maximum(scores - cut, 0)
        total = excess.sum(1)
        resolution = dot(excess, best.resolution[probes]) / np.maximum(total, 1e-30)
        return mean[:, 0], cut[:, 0], total, resolution, np.take_along_axis(views, ranks[:, :BLENDED], 1)

    batches = [agreed(slice(first, first + BATCH)) for first in range(0, len(best.views), BATCH)]
    return Consensus(fitted, sharpness, *map(np.concatenate, zip(*batches, strict=True)))

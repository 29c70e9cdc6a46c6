"""What the source views say of a depth, and of the planes that might fill a facet."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.native.structs import is_filled, photometric_words
from elasticmvs.stereo.facets.sight import Sight
from elasticmvs.stereo.facets.surfels import sample_matches
from elasticmvs.stereo.maps import SAME_SURFACE

# Shares of the depth. The first two, and the dissent, are those of fusion.
AGREES, SEES_THROUGH, SAME_FACET, HIDDEN = SAME_SURFACE, 0.02, 0.07, 0.1
DISSENT = 3
HIDING, WELL_MATCHED = 0.4, 0.5  # c_pho
SAME_POINT, LEAST_COMPARED = 0.05, 30  # a share of the depth, and matches
WORST_MISMATCH = 8.0  # grey levels
LEAST_SHARED = 5  # samples


@dataclass(frozen=True, eq=False)
class Found:
    """What a source holds where it sees some points."""

    inside: Array  # its photo
    x: Array
    y: Array
    filled: Array
    photo: Array  # the best of any level
    nearer: Array  # the inverse depth of its surface in the reference, less the point's


@dataclass(frozen=True, eq=False)
class Testimony:
    mismatch: Array  # (facets, planes): grey levels by which the photos differ, apart from their exposure
    votes: Array  # (facets, planes, n): sources that have filled a facet about there
    offsets: Array  # the same shape: their inverse depths less the plane's, summed


def look_up(sight: Sight, pixels: Array, w: Array) -> Found:
    """`pixels` (..., 3) of the reference are homogeneous, and broadcast against their inverse depths."""
    there, step = sight.link[0], sight.nodes.step
    x, y, z = (pixels @ row[:3] + w * row[3] for row in there)
    height, width = ((side - 1) * sight.greys.step for side in sight.greys.values.shape)
    inside = (np.minimum(x, y) >= 0) & (x < width * z) & (y < height * z) & (w >= 0)
    scale = inside / np.maximum(z, 1e-9)
    x, y = x * scale, y * scale
    nodes = sight.nodes.at(x, y)
    dx, dy = (along - step * np.floor(along / step + 0.5) for along in (x, y))
    theirs, words = nodes[..., 0] + nodes[..., 1] * dx + nodes[..., 2] * dy, photometric_words(nodes)
    photo = np.maximum(words[..., 0], words[..., 1]) / np.float32(65535)
    return Found(inside, x, y, is_filled(nodes), photo, (theirs * z - w) / np.maximum(1 - theirs * there[2, 3], 0.1))


def support_of(sources: Sequence[Sight], pixels: Array, w: Array) -> Array:
    """What the sources' own matches would add to each point's support in fusion."""
    support = np.zeros_like(w)
    for sight in sources:
        found = look_up(sight, pixels, w)
        vote = (np.abs(found.nearer) < AGREES * w) - np.float32(DISSENT) * (found.nearer < -SEES_THROUGH * w)
        support += found.photo * (found.inside & ~found.filled) * vote
    return support


def scatter_of_matches(own: Sight, sources: Sequence[Sight]) -> float:
    """The share of the depth by which the view and a source typically differ where both match, or 0 if unknown."""
    pixels, planes, _ = sample_matches(own.nodes, WELL_MATCHED)
    w, shares = planes[:, 0], []
    for sight in sources:
        found = look_up(sight, pixels, w)
        share = np.abs(found.nearer) / w
        shares.append(share[found.inside & ~found.filled & (found.photo > WELL_MATCHED) & (share < SAME_POINT)])
    return float(np.median(np.concatenate(shares))) if sum(map(len, shares)) >= LEAST_COMPARED else 0.0


def ask(sources: Sequence[Sight], pixels: Array, greys: Array, w: Array) -> Testimony:
    """`pixels` (facets, n, 3) are homogeneous, and `w` (facets, planes, n) their inverse depths on each plane."""
    votes, offsets, seen, in_view = np.zeros_like(w), np.zeros_like(w), [], []
    for sight in sources:
        found = look_up(sight, pixels[:, None], w)
        agrees = found.inside & found.filled & (np.abs(found.nearer) < SAME_FACET * w)
        votes, offsets = votes + agrees, offsets + found.nearer * agrees
        seen.append(sight.greys.at(found.x, found.y) + 0.01)
        in_view.append(found.inside & ~((found.photo > HIDING) & (found.nearer > HIDDEN * w)))
    return Testimony(mismatch_of(greys[:, None], np.stack(seen), np.stack(in_view)), votes, offsets)


def median_of(values: Array, valid: Array) -> Array:
    """Along the last axis, which is kept."""
    ordered = np.sort(values + np.float32(1e9) * ~valid, -1)
    return np.take_along_axis(ordered, np.maximum(np.count_nonzero(valid, -1, keepdims=True) - 1, 0) // 2, -1)


def mismatch_of(own: Array, seen: Array, in_view: Array) -> Array:
    """`seen` and `in_view` are (sources, facets, planes, n). It is infinite for a plane that no source sees."""
    each = median_of(np.abs(seen * median_of(own / seen, in_view) - own), in_view)[..., 0]
    shared = np.count_nonzero(in_view, -1)
    shared *= shared >= LEAST_SHARED
    total, count = (np.minimum(each, WORST_MISMATCH) * shared).sum(0), shared.sum(0)
    return np.where(count > 0, total / np.maximum(count, 1), np.inf)

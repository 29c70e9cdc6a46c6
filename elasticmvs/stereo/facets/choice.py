"""Chooses each facet's plane, and decides whether the facet is a flat surface at all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array, dot
from elasticmvs.stereo.facets.fit import Evidence, closeness
from elasticmvs.stereo.facets.members import DEEP
from elasticmvs.stereo.facets.sight import Sight
from elasticmvs.stereo.facets.survey import FILLED_TRUST, MATCHED, Survey
from elasticmvs.stereo.facets.witness import ask

DEPTH_SAMPLES, HOLE_SAMPLES = 256, 64
ENOUGH = 2.0  # summed weight at which a facet's depths count half
AXIS_BONUS = 0.5  # added to the score of a plane that faces an axis
AXIS_WORTH = 40.0  # summed weight that halves the bonus
MATCH_BONUS, MATCH_SCALE = 2.0, 0.8  # added where the photos agree; the grey levels at which 1/e is left
CREASE_WIDTH = 2.0  # lattice steps by which a depth at the rim may be misplaced
IN_RANGE = 0.8  # share of a plane's holes that must be within the depth range

NEAR_PLANE, ON_PLANE = 1.5, 0.9  # tolerances, for a plane's support and for its flatness
LEAST_SUPPORT = 0.3  # summed weight on the plane
LEAST_FLAT = 0.6  # share of the matched interior that lies on it
LEAST_SEEN = 0.03  # share of the interior that is matched on it, or that a source has filled
LEAST_SHADING, CLEAR_SHADING = 0.5, 2.0  # grey levels by which the holes vary
DARKEST_SKY = 80  # grey level; a dark, glossy door fits infinity too, by what it mirrors
UNEXPLAINED = 1.5  # grey levels of mismatch beyond the shading; drifting clouds fit neither a plane nor infinity
PUSH = 24.0  # tolerances by which a plane is pushed back, to see if the photos fit it worse
LEAST_SHOWN = 150  # lattice points in the interior of a facet that has only its shading; a small cloud fits by chance
FAR_MARGIN, PUSHED_MARGIN = 0.3, 0.1  # grey levels by which the photos must fit the plane better
FAR_RATIO, PUSHED_RATIO = 3.0, 1.5  # the same as factors, for a facet that has only its shading


@dataclass(frozen=True, eq=False)
class Choice:
    """Per facet."""

    planes: Array
    is_surface: Array  # neither sky nor backdrop
    flat: Array
    on_axis: Array
    leverages: Array  # (3, 3): a ray's quadratic form, less 1, is its squared distance from the evidence, in its spread
    sheen: Array  # inverse depth behind the plane within which a match is taken for a reflection


def choose(
    survey: Survey,
    axes: Array,
    own: Sight,
    sources: Sequence[Sight],
    w_range: tuple[float, float],
    focal: float,
    random: np.random.Generator,
) -> Choice:
    members = survey.members
    drawn, totals = members.draw(survey.weights, DEPTH_SAMPLES), members.sums(survey.weights)[:, None]
    rays, scales = survey.rays[drawn], survey.scales[drawn].astype(np.float32)
    evidence = Evidence(rays.astype(np.float32) * scales[..., None], survey.w[drawn] * scales, members.insets[drawn])
    planes = np.hstack([evidence.free_planes(random), evidence.planes_facing(axes)])
    on_axis = np.arange(planes.shape[1]) > 0

    # The deepest holes: those near the rim may be hidden in a source.
    asked = members.draw(survey.holes * 0.01 ** (DEEP - members.insets), HOLE_SAMPLES)
    pixels, hole_rays = survey.pixels[asked], survey.rays[asked]
    greys = own.greys.at(pixels[..., 0], pixels[..., 1])
    w = (planes @ hole_rays.swapaxes(1, 2)).clip(-1, 2 * w_range[1])
    said = ask(sources, pixels, greys, w.astype(np.float32))

    # At a crease the rim holds the neighbour's plane, which a steep facet leaves within a few pixels.
    steepness = np.hypot(planes[..., 0], planes[..., 1]) * on_axis * (CREASE_WIDTH * survey.loose.step / focal)
    slack = steepness[..., None].astype(np.float32) * (scales * (evidence.insets < DEEP))[:, None]
    errors = evidence.errors(planes)
    scores = evidence.score(errors / np.hypot(1, slack)) * totals / (totals + ENOUGH)
    scores += on_axis * AXIS_BONUS * AXIS_WORTH / (AXIS_WORTH + totals)
    scores += MATCH_BONUS * np.exp(-said.mismatch / MATCH_SCALE)
    possible = ((w > w_range[0]) & (w < w_range[1])).mean(2) > IN_RANGE
    best = np.arange(len(planes)), np.where(possible, scores, -np.inf).argmax(1)

    flat, seen = flat_and_seen(survey, planes[best], (said.votes[best] > 0).mean(1))
    pushed = np.maximum(w[best] - PUSH / survey.scales[asked], w[best] / 2)
    behind = ask(sources, pixels, greys, np.stack([pushed, 0 * pushed], 1, dtype=np.float32)).mismatch
    unlike_sky, placed = judge_shading(greys, said.mismatch[best], *behind.T)
    interior = members.sums(members.deep)
    shown = placed & on_axis[best[1]] & (interior >= LEAST_SHOWN)
    is_surface = possible[best] & unlike_sky & (interior > 0) & (seen | shown)

    # Views that disagree would veto each other's points, so each moves to the mean of all that have filled the facet.
    pull = scatter_of(hole_rays, 1 + said.votes[best]) + np.diag([1e-2, 1e-2, 0])
    agreed = planes[best] + np.linalg.solve(pull, hole_rays.swapaxes(1, 2) @ said.offsets[best][..., None])[..., 0]
    on_plane = closeness(errors[best] / NEAR_PLANE)
    spread = scatter_of(rays, on_plane / on_plane.sum(1, keepdims=True)) + np.diag([1e-5, 1e-5, 0])
    return Choice(agreed, is_surface, flat, on_axis[best[1]], np.linalg.inv(spread), np.zeros(len(agreed)))


def judge_shading(greys: Array, mismatch: Array, pushed: Array, far: Array) -> tuple[Array, Array]:
    """Whether each facet is neither sky nor backdrop, and whether its shading alone places it, as a ceiling's must.

    Sky fits better the farther its plane is pushed back, and a backdrop fits anywhere. A mismatch is infinite where
    no source sees the plane.
    """
    brightness = np.median(greys, 1)
    shading = np.median(np.abs(greys - brightness[:, None]), 1)
    farthest = np.where(np.isfinite(far), far, pushed + FAR_MARGIN)
    fits = (farthest > mismatch + FAR_MARGIN) & (mismatch < shading + UNEXPLAINED)
    unlike_sky = (shading > LEAST_SHADING) & (fits | (brightness < DARKEST_SKY))
    worse_behind = np.isfinite(pushed) & (pushed > PUSHED_RATIO * mismatch + PUSHED_MARGIN)
    return unlike_sky, worse_behind & (far > FAR_RATIO * mismatch) & (shading > CLEAR_SHADING)


def scatter_of(rays: Array, weights: Array) -> Array:
    scatter: Array = (rays.swapaxes(1, 2) * weights[:, None]) @ rays
    return scatter


def flat_and_seen(survey: Survey, planes: Array, vouched: Array) -> tuple[Array, Array]:
    """Whether each facet's depths lie on its plane, and whether some of its interior is known to."""
    members = survey.members
    errors = (survey.w - dot(survey.rays, planes[members.owners])) * survey.scales
    on_plane, firm = closeness(errors / NEAR_PLANE), survey.weights * (members.deep & (survey.trust >= MATCHED))
    flatness = (members.sums(firm * closeness(errors / ON_PLANE)) + ENOUGH) / (members.sums(firm) + ENOUGH)
    matched = members.sums(on_plane * (members.deep & (survey.trust >= FILLED_TRUST)))
    return (
        (flatness > LEAST_FLAT) & (members.sums(on_plane * survey.weights) > LEAST_SUPPORT),
        matched > (LEAST_SEEN - vouched) * members.sums(members.deep),
    )

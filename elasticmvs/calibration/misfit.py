"""How well the cameras fit their tracks, view by view and in all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from elasticmvs.calibration.bundle import linearise
from elasticmvs.calibration.model import FREEDOMS, POSITION, SIZE
from elasticmvs.calibration.tracks import Tracks
from elasticmvs.geometry.camera import Camera
from elasticmvs.geometry.warp import Warp

LEAST_TRACKS = 20
WIDE_PRIOR = 0.01  # radians of misfit that `view_fit` allows for
WIDEST_PRIOR = 0.05  # since one view tells little of what all share
# In pixels. For photos of over USUAL_SIDE, all but the first grow with their size.
TOLERATED = 0.3  # misfit that four views in five must keep under; the tracks' own bias reaches 0.2
INLIER = 1.0  # reprojection error
UNFIT = 1.5  # reprojection error at which depth can no longer be trusted
USUAL_SIDE = 1000
NOISE = 1.0  # standard deviations of an observation; a blurred photo is not wrong for being vague
OUTLYING = 4.0  # multiple of the median from which one view stands out


class ViewFit(TypedDict):
    misfit: float | None  # pixels, RMS, of the error that other cameras would explain; None with too few tracks
    error: float | None  # pixels: the median reprojection error beyond the noise, weighted by sharpness
    inliers: list[int]  # per source
    in_view: list[int]  # per source, the corners that it might have seen


def pixel_scale(camera: Camera) -> float:
    return max(camera.width / USUAL_SIDE, camera.height / USUAL_SIDE, 1)


def view_fit(cameras: Sequence[Camera], tracks: Tracks) -> ViewFit:
    """What a correction explains of both halves of the tracks is g_1 H^-1 g_2: noise adds nothing to that."""
    in_view = tracks.in_view.tolist()
    if len(tracks.points) < LEAST_TRACKS:
        return ViewFit(misfit=None, error=None, inliers=[0] * len(in_view), in_view=in_view)
    equations, sigmas = linearise([(camera, Warp()) for camera in cameras], tracks), np.zeros(SIZE)
    for freedom in FREEDOMS:
        sigmas[freedom.place] = min(WIDE_PRIOR * freedom.sigma, WIDEST_PRIOR)
    sigmas[POSITION] /= np.median(tracks.points[:, 2])
    sigmas = np.tile(sigmas, len(cameras))
    matrix = equations.matrices.sum(0)[:-1, :-1] * np.outer(sigmas, sigmas) + np.eye(len(sigmas))
    first, second = equations.matrices[:, -1, :-1] * sigmas
    explained = max(4 * float(first @ np.linalg.solve(matrix, second)), 0)
    errors, tolerance = equations.errors, INLIER * pixel_scale(cameras[0])
    excess = np.maximum(errors - NOISE / (equations.sharpness + 1e-30), 0)
    order = excess.argsort(axis=None)
    weights = equations.sharpness.flat[order].cumsum()
    return ViewFit(
        misfit=round((explained / equations.information) ** 0.5, 3),
        error=round(float(excess.flat[order[weights.searchsorted(weights[-1] / 2)]]), 3),
        inliers=(errors < tolerance).sum(1).tolist(),
        in_view=in_view,
    )


@dataclass(frozen=True)
class SceneFit:
    """How well all the cameras fit."""

    misfit: float  # pixels: the median over the views
    error: float  # the same of the reprojection error
    needs_adjusting: bool
    has_failed: bool
    outliers: list[int]  # views that stand out, and whose depth cannot be trusted
    mean_square: float  # of the misfits
    inliers: int


def scene_fit(view_fits: Sequence[ViewFit], cameras: Sequence[Camera]) -> SceneFit:
    known = [index for index, own in enumerate(view_fits) if own["misfit"] is not None]
    misfits, errors = np.array([(view_fits[k]["misfit"], view_fits[k]["error"]) for k in known] or [(0, 0)], float).T
    relative = errors / ([pixel_scale(cameras[index]) for index in known] or 1)
    stands_out = misfits > max(OUTLYING * np.median(misfits), 3 * TOLERATED)
    return SceneFit(
        misfit=float(np.median(misfits)),
        error=float(np.median(errors)),
        needs_adjusting=bool(np.percentile(misfits, 80) > TOLERATED or stands_out.any()),
        has_failed=bool(np.median(relative) > UNFIT),
        outliers=[known[place] for place in np.flatnonzero(relative > max(UNFIT, OUTLYING * np.median(relative)))],
        mean_square=float(np.mean(misfits**2)),
        inliers=sum(sum(own["inliers"]) for own in view_fits),
    )

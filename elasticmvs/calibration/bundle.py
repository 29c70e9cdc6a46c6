"""One view's share of a bundle adjustment. Each point stays on the ray of the view that it belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from elasticmvs.calibration.model import SIZE, image_motion
from elasticmvs.calibration.tracks import Tracks
from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.geometry.warp import Warp, readout_times

OUTLIER = 2.0  # multiple of the median residual at which an observation has half its weight (Cauchy)
LEAST_RESIDUAL = 0.05  # standard deviations; no median counts as smaller
DEPTH_STEPS = 3  # Gauss-Newton steps on each point's inverse depth
FOLDS = 2


@dataclass(frozen=True, eq=False)
class Equations:
    """Per fold of the points, cost(step) = [step, 1] `matrices` [step, 1], over the view and then its sources."""

    matrices: Array  # (FOLDS, m + 1, m + 1), with m = SIZE * (1 + sources)
    information: float  # the cost of moving every observation by one pixel
    errors: Array  # (sources, n): pixels off in the direction that the window tells best; infinite where unseen
    sharpness: Array  # (sources, n): 1 / pixels that each observation claims to be good to
    points: Array  # (n, 3), in the world


def linearise(cameras: Sequence[tuple[Camera, Warp]], tracks: Tracks) -> Equations:
    """The robustly weighted normal equations of the first camera's tracks, with the points' depths eliminated."""
    (camera, warp), others = cameras[0], [other for other, _ in cameras[1:]]
    order = np.argsort(np.arange(len(tracks.points)) % FOLDS, kind="stable")
    own_x, own_y, w = tracks.points[order].T.astype(float)
    x, y, xx, xy, yy = tracks.observations[order].T.astype(float, order="C")  # each (sources, n)
    u, v = warp.true_rays(camera, own_x, own_y)
    seen = np.array([own.true_rays(other, *at) for (other, own), *at in zip(cameras[1:], x, y, strict=True)])

    # (a, b; 0, c) is the root of the information, for offsets at depth 1.
    focal, is_seen = np.array([[other.focal] for other in others]), xx > 0
    a = np.sqrt(xx * is_seen)
    b = xy / (a + 1e-30) * is_seen
    a, b, c = focal * a, focal * b, focal * np.sqrt(np.abs(yy - b * b)) * is_seen
    rotations = np.stack([other.cam_from_world[:3, :3] @ camera.world_from_cam[:3, :3] for other in others])
    shifts = np.stack([other.cam_from_world[:3, :3] @ (camera.centre - other.centre) for other in others])[..., None]
    turned = rotations @ np.stack([u, v, np.ones_like(u)])

    def whiten(offsets: Array) -> Array:
        return np.stack([a * offsets[:, 0] + b * offsets[:, 1], c * offsets[:, 1]], 1)

    for step in range(DEPTH_STEPS + 1):
        there = turned + shifts * w
        scale = 1 / np.maximum(there[:, 2:], 1e-3)
        projected = there[:, :2] * scale
        residuals, along = whiten(projected - seen), whiten((shifts[:, :2] - projected * shifts[:, 2:]) * scale)
        squares = (residuals**2).sum(1)
        typical = max(float(np.median(squares[is_seen])), LEAST_RESIDUAL**2)
        weights = 1 / (typical + squares / OUTLIER**2)
        curvature = (weights * (along**2).sum(1)).sum(0) + 1e-3 / w**2
        if step < DEPTH_STEPS:
            w = np.maximum(w - (weights * (along * residuals).sum(1)).sum(0) / curvature, 0.5 * w)

    roots = np.sqrt(weights)[:, None]
    root_x, root_y = (own * roots for own in (np.stack([a, 0 * a], 1), np.stack([b, c], 1)))
    # All is taken at the projection. At the observation, its noise would pull every freedom that can shrink it.
    fx, fy, cx, cy = np.array([other.pinhole for other in others]).T[..., None]
    times = np.array(list(map(readout_times, others, fx * projected[:, 0] + cx, fy * projected[:, 1] + cy)))
    theirs = image_motion(projected[:, 0], projected[:, 1], w * scale[:, 0], times[:, 0], times[:, 1])
    own = image_motion(u, v, w, *readout_times(camera, own_x, own_y))
    carried = [
        whiten((rotations[:, :2, k, None] - projected * rotations[:, 2:, k, None]) * scale) * -roots for k in (0, 1)
    ]

    def combined(motion: Array, first: Array, second: Array) -> Array:
        slopes: Array = motion[..., :1, :] * first[:, None].astype(np.float32)
        slopes += motion[..., 1:, :] * second[:, None].astype(np.float32)
        return slopes

    rows = [combined(own, *carried), combined(theirs, root_x, root_y), (residuals * roots)[:, None]]
    jacobian, along = np.concatenate(rows, 1, dtype=float), along * roots / np.sqrt(curvature)
    ends = np.cumsum([0, *np.bincount(order % FOLDS, minlength=FOLDS)])
    matrices = [normal_equations(jacobian[..., i:j], along[..., i:j]) for i, j in pairwise(ends)]
    errors = np.where(is_seen, np.sqrt(squares / (xx + yy + 1e-30)), np.inf)
    points = camera.centre + (np.stack([u, v, np.ones_like(u)]) / w).T @ camera.world_from_cam[:3, :3].T
    return Equations(
        np.stack(matrices),
        float((weights * (xx + yy) * is_seen).sum() / 2),
        errors,
        np.sqrt((xx + yy) * is_seen),
        points,
    )


def normal_equations(jacobian: Array, along: Array) -> Array:
    """From (sources, 2 SIZE + 1, 2, n): the slopes in the view's and one source's parameters, and the residuals.

    `along` (sources, 2, n) holds the slopes in each point's depth, of unit length. What they explain is taken out.
    """
    count, size = len(jacobian), SIZE * (len(jacobian) + 1) + 1
    flat = jacobian.reshape(count, 2 * SIZE + 1, -1)
    blocks, shares = flat @ flat.swapaxes(1, 2), np.einsum("spin,sin->spn", jacobian, along)
    explained = np.concatenate([shares[:, :SIZE].sum(0), *shares[:, SIZE:-1], shares[:, -1:].sum(0)])
    matrix = np.bincount(block_places(count), blocks.ravel(), size * size).reshape(size, size)
    return np.asarray(matrix - explained @ explained.T)


@cache
def block_places(count: int) -> Array:
    """Of the entries of so many sources' blocks, in the flat matrix over the view, its sources and the residual."""
    size = SIZE * (count + 1) + 1
    places = np.array([np.r_[:SIZE, SIZE * (source + 1) : SIZE * (source + 2), size - 1] for source in range(count)])
    return np.ravel(size * places[:, :, None] + places[:, None])

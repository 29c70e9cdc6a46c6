"""Corrects poses that are slightly wrong, as those of a phone's or a headset's tracking are."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from elasticmvs.calibration.bundle import Bundle, cross_matrices
from elasticmvs.calibration.tracks import Tracks
from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera

ROUNDS = 3
TURN_SIGMA = 0.0007  # radians; holds a pose to the given one in the directions that the photos leave open
SHIFT_SIGMA = 0.001  # the same for its position, as a share of the view's typical depth
LEAST_SIGHTINGS = 30
TOLERATED_PIXELS, TOLERATED_CELLS = 0.6, 0.15  # the offset that four pairs of views in five must keep under


def epipolar_offsets(camera: Camera, sources: Sequence[Camera], tracks: Tracks) -> list[float]:
    """Per source that shares enough points: by how many pixels they lie off their epipolar lines, all to one side."""
    offsets = []
    for other, observations in zip(sources, np.moveaxis(tracks.observations, 1, 0), strict=True):
        seen, transfer = observations[:, 2] > 0, camera.transfer_to(other)
        if seen.sum() < LEAST_SIGHTINGS:
            continue
        x, y, xx, xy, yy = observations[seen].T
        a, b, c = (tracks.points[seen, :2] @ transfer[:, :2].T + transfer[:, 2]).dot(cross_matrices(transfer[:, 3]).T).T
        norm = np.hypot(a, b) + 1e-300
        distances = (a * x + b * y + c) / norm
        certainty = (xx * yy - xy**2) * norm**2 / (yy * a**2 - 2 * xy * a * b + xx * b**2 + 1e-300)
        order = distances.argsort()
        weights = np.abs(certainty[order]).cumsum()
        low, middle, high = distances[order[weights.searchsorted(weights[-1] * np.array([0.25, 0.5, 0.75]))]]
        # Chance matches scatter widely, and their median strays too.
        offsets.append(round(max(abs(float(middle)) - 3 * float(high - low) / np.sqrt(seen.sum()), 0.0), 3))
    return offsets


def needs_correcting(offsets: Sequence[float], image_step: int) -> bool:
    return len(offsets) > 0 and bool(np.percentile(offsets, 80) > max(TOLERATED_PIXELS, TOLERATED_CELLS * image_step))


def corrected(camera: Camera, correction: Array) -> Camera:
    """`correction` is a rotation vector and a shift, both in the camera's frame."""
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(correction[:3])[0], correction[3:]
    return replace(camera, cam_from_world=motion @ camera.cam_from_world)


def adjust(
    given: Sequence[Camera], start: Array, sources: Sequence[Sequence[int]], tracked: Sequence[Tracks]
) -> list[list[float]]:
    """Better corrections (views, 6) of the given poses than those in `start`."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    corrections, size = start, 6 * len(given)
    for _ in range(ROUNDS):
        cameras = list(map(corrected, given, corrections))
        gradient, blocks, depths = np.zeros(size), [], np.zeros(len(given))
        for index, camera in enumerate(cameras):
            tracks = tracked[index]
            if not len(tracks.points):
                continue
            matrix, own = Bundle(camera, [cameras[source] for source in sources[index]], tracks).equations()
            places = (6 * np.array([index, *sources[index]])[:, None] + np.arange(6)).ravel()
            blocks.append((matrix.ravel(), places.repeat(len(places)), np.tile(places, len(places))))
            gradient[places] += own
            depths[index] = 1 / np.median(tracks.points[:, 2])
        if not blocks:
            break
        depths[depths == 0] = np.median(depths[depths > 0])
        # In units of these, the pull of the given poses is the identity matrix.
        sigmas = np.column_stack([np.full((len(given), 3), TURN_SIGMA), np.outer(depths, [SHIFT_SIGMA] * 3)]).ravel()
        values, rows, columns = map(np.concatenate, zip(*blocks, strict=True))
        normal = sparse.csc_array((values * sigmas[rows] * sigmas[columns], (rows, columns)), shape=(size, size))
        step = spsolve(normal + sparse.identity(size, format="csc"), -gradient * sigmas - corrections.ravel() / sigmas)
        corrections = corrections + (step * sigmas).reshape(-1, 6)
    return list(corrections.tolist())

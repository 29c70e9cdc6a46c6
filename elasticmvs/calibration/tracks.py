"""Confident windows of a view, followed into its sources free of the epipolar line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Grid
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.patchmatch import ReferenceView, SourceView, frame_of
from elasticmvs.stereo.schedule import Pass
from elasticmvs.stereo.view_pass import matching_for

TRACKS_PER_VIEW = 400


@dataclass(frozen=True, eq=False)
class Tracks:
    """Points of one view, and where its sources see them."""

    points: Array  # (n, 3): x, y and inverse depth
    observations: Array  # (n, sources, 5): x, y, and the xx, xy and yy of their information; zeros where unseen


def find_tracks(
    reference: ReferenceView, sources: Sequence[SourceView], stage: Pass, options: StereoOptions, backend: Backend
) -> Tracks:
    """From the reference's planes. Clouds, beyond the far end of its range, would drift and are left out."""
    camera, step, count = reference.camera, stage.node_step, len(sources)
    spacing = step * math.ceil(math.sqrt(camera.width * camera.height / TRACKS_PER_VIEW) / step)
    size = [max(math.ceil(side / spacing), 2) for side in (camera.height, camera.width)]
    points, observations = Grid(backend.empty(*size, 3), spacing), backend.empty(*size, 5 * count)
    frame = frame_of(reference, sources, backend)
    backend.kernels.track(frame, matching_for(options, stage), reference.planes, points, observations)
    own, found = backend.download(points.values).reshape(-1, 3), backend.download(observations).reshape(-1, count, 5)
    kept = found[..., 2].any(1) & np.isfinite(found).all((1, 2)) & (own[:, 2] * reference.depth_range[1] > 1)
    return Tracks(own[kept], found[kept])

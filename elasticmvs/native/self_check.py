"""Catches a miscompiled or misbehaving back end before it spoils a run."""

import cv2
import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Frame, Grid, Source
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.pyramid import build_level
from elasticmvs.stereo.schedule import Pass
from elasticmvs.stereo.view_pass import matching_for

SIZE = 48
TOLERANCE = 0.01


def fixed_costs(backend: Backend) -> Array:
    """Window costs of a few fixed planes on a fixed pair of photos."""
    random = np.random.default_rng(0)
    texture = cv2.blur(random.integers(0, 256, (SIZE, SIZE + 4, 3), np.uint8), (3, 3))
    reference, source = (build_level(texture[:, start : start + SIZE].copy(), 1, backend) for start in (0, 4))
    intrinsics, moved = np.array([[40.0, 0, 24], [0, 40, 24], [0, 0, 1]]), np.eye(4)
    moved[:2, 3] = -0.1, 0.001
    camera = Camera(intrinsics, np.eye(4), SIZE, SIZE)
    sources = [Source(camera.link_to(Camera(intrinsics, moved, SIZE, SIZE)), source.texels, None)]
    frame = Frame(camera.pinhole, 0.5, 2.0, reference.texels, reference.colours, sources)
    planes = random.uniform([0.7, -0.01, -0.01, 0], [1.3, 0.01, 0.01, 0], (6, 6, 4)).astype(np.float32)
    costs = backend.empty(6, 6, 1)
    matching = matching_for(StereoOptions().filled_from("default"), Pass(1, 8, 1, 0))
    backend.kernels.evaluate_planes(frame, matching, Grid(backend.upload(planes), 8), costs)
    return backend.download(costs)


def check_against(backend: Backend, trusted: Backend) -> None:
    difference = np.abs(fixed_costs(backend) - fixed_costs(trusted)).max()
    if not difference <= TOLERANCE:
        raise ElasticMVSError(
            f"{backend} fails its self-check: window costs are off by {difference:.3g}; try --device cpu"
        )

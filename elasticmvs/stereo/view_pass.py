"""One PatchMatch pass over one view: the kernels in their order."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from elasticmvs.geometry.arrays import DeviceArray
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import ConfidenceScales, Frame, Grid, Matching, Sweep
from elasticmvs.stereo.facets.fill import fill_facets
from elasticmvs.stereo.facets.surfels import Surfels
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.rounds.fill import fill_rounds
from elasticmvs.stereo.schedule import Pass

NOISE_DECAY = 0.7  # exponent of the pyramid step; 1 for white noise, but an image's noise is correlated
ANCHOR_SPACING = 8  # cells


def matching_for(options: StereoOptions, stage: Pass) -> Matching:
    assert options.propagated is not None and options.perturbed is not None
    return Matching(
        noise=options.noise / stage.image_step**NOISE_DECAY,
        colour_sigma=options.colour_sigma,
        geometric_weight=options.geometric_weight,
        smoothness=options.smoothness,
        propagated=4 if stage.edges_only else options.propagated,
        perturbed=0 if stage.edges_only else options.perturbed,
    )


class ViewPass:
    """`nodes` (rows, columns, 4) holds the planes: inverse depth, its two slopes, and c_pho; see `photometric_of`.

    They start from those of `start`, upsampled, or at random.
    """

    def __init__(
        self,
        frame: Frame,
        camera: Camera,
        stage: Pass,
        start: Grid | None,
        options: StereoOptions,
        seeds: np.random.SeedSequence,
        backend: Backend,
    ) -> None:
        self.frame, self.camera, self.stage, self.options, self.backend = frame, camera, stage, options, backend
        self.random = np.random.default_rng(seeds)
        self.nodes = self.grid(stage.node_step, 4)
        self.anchors: Grid | None = None
        self.priors: Grid | None = None
        if start:
            backend.kernels.upsample_planes(frame, start, self.nodes)
        else:
            backend.kernels.initialise(frame, self.next_seed(), self.nodes)

    def next_seed(self) -> int:
        return int(self.random.integers(2**32))

    def grid(self, step: int, channels: int) -> Grid:
        rows, columns = (max(math.ceil(side / step), 2) for side in (self.camera.height, self.camera.width))
        return Grid(self.backend.empty(rows, columns, channels), step)

    def fit_plane_prior(self) -> None:
        spacing = ANCHOR_SPACING * self.stage.image_step
        self.anchors, self.priors = self.grid(spacing, 8), self.grid(self.stage.node_step, 4)
        self.backend.kernels.fit_plane_prior(
            self.frame, self.next_seed(), self.nodes, self.anchors, self.grid(spacing, 4), self.priors
        )

    def fill_facets(self, around: Callable[[], Surfels], far: float) -> None:
        self.fit_plane_prior()
        self.nodes = fill_facets(
            self.frame, self.camera, self.nodes, self.maps(), around, far, self.random, self.backend
        )

    def fill_rounds(self, colours: Sequence[Grid], far: float) -> None:
        self.nodes = fill_rounds(self.frame, self.camera, self.nodes, self.maps(), colours, far, self.backend)

    def iterate(self, iteration: int, origins: DeviceArray | None = None) -> None:
        """Fits the planar prior, propagates and perturbs in red-black order, and refines the planes."""
        stage, kernels = self.stage, self.backend.kernels
        if self.frame.embedding and (stage.geometric or iteration):
            self.fit_plane_prior()
        measurements = None if stage.edges_only else self.grid(stage.node_step, 4)
        reach = stage.reach / 2**iteration
        assert self.options.sure_from is not None
        sure_from = self.options.sure_from if stage.geometric else 1.0
        sweep = Sweep(
            self.next_seed(), reach, sure_from, stage.edges_only, measurements, self.anchors, self.priors, origins
        )
        kernels.sweep(self.frame, matching_for(self.options, stage), sweep, self.nodes)
        if measurements:
            kernels.refine_planes(self.frame, sweep, self.nodes)

    def maps(self) -> DepthMaps:
        """Depth, normals and the three factors of confidence, on the host."""
        backend, options, size = self.backend, self.options, self.nodes.values.shape[:2]
        scales = ConfidenceScales(options.reprojection_sigma, math.radians(options.normal_sigma), self.priors)
        maps = backend.empty(*size), backend.empty(*size, 3), backend.empty(*size, 3)
        backend.kernels.confidence(self.frame, scales, self.nodes, maps)
        return DepthMaps(self.stage.node_step, *map(backend.download, maps))

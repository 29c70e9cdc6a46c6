"""One PatchMatch pass over one view: the kernels in their order."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from elasticmvs.geometry.arrays import DeviceArray
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import PRIOR_HYPOTHESES, Frame, Grid, Matching, Model, PriorFit, Sweep, evidence_shape
from elasticmvs.stereo.decision import Models
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.schedule import Pass

NOISE_DECAY = 0.7  # exponent of the pyramid step; 1 for white noise, but an image's noise is correlated
SWEPT_SOURCES = 4  # or the better half: among more, a wrong plane finds two that it fits. All judge the result
SHARED_PLANES = 4, 8  # seeds, as the rows and columns of a launch


def matching_for(options: StereoOptions, stage: Pass) -> Matching:
    assert options.propagated is not None and options.perturbed is not None
    return Matching(
        noise=options.noise / stage.image_step**NOISE_DECAY,
        colour_sigma=options.colour_sigma,
        geometric_weight=options.geometric_weight,
        smoothness=options.smoothness,
        reprojection_sigma=options.reprojection_sigma,
        normal_sigma=math.radians(options.normal_sigma),
        propagated=options.propagated if stage.searches else min(options.propagated, 4),
        perturbed=options.perturbed if stage.searches else 0,
    )


class ViewPass:
    """`nodes` (rows, columns, 4) holds the planes: inverse depth, its two slopes, and four bytes; see `shares_of`.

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
        self.priors: Grid | None = None  # the planar prior at each node
        if start:
            backend.kernels.upsample_planes(frame, start, self.nodes)
        else:
            backend.kernels.initialise(frame, self.next_seed(), self.nodes)

    @property
    def searched(self) -> Frame:
        """With the sources that the search takes."""
        half = 0 if self.stage.edges_only else len(self.frame.sources) // 2
        return replace(self.frame, sources=self.frame.sources[: max(half, SWEPT_SOURCES)])

    def next_seed(self) -> int:
        return int(self.random.integers(2**32))

    def grid(self, step: int, channels: int) -> Grid:
        rows, columns = (max(math.ceil(side / step), 2) for side in (self.camera.height, self.camera.width))
        return Grid(self.backend.empty(rows, columns, channels), step)

    def fit_prior(self, nodes: Grid, earlier: Sequence[Grid], models: Models) -> Grid:
        """The planar prior at its sites, from judged nodes. See `PriorFit` for `earlier`."""
        backend, frame, sites = self.backend, self.frame, self.grid(self.stage.node_step, 8)
        evidence = backend.empty(*evidence_shape(len(frame.sources)))
        fitted, shared = (backend.empty(*SHARED_PLANES, 4) for _ in range(2))
        backend.kernels.fit_shared_planes(frame, self.next_seed(), nodes, evidence, fitted, shared)

        def launch(model: Model) -> DeviceArray:
            tried = self.grid(sites.step, PRIOR_HYPOTHESES).values
            fit = PriorFit(self.next_seed(), evidence, shared, list(earlier), tried)
            backend.kernels.fit_plane_prior(frame, model, fit, nodes, sites)
            return tried

        models.run("plane", self.camera, self.frame.tolerance, sites, launch)
        return sites

    def take_prior(self, sites: Grid) -> None:
        self.priors = self.grid(self.stage.node_step, 8)
        self.backend.kernels.interpolate_prior(self.frame, sites, self.priors)

    def judge(self, models: Models) -> None:
        """Gives each node the probability that its depth is right."""
        nodes, matching = self.nodes, matching_for(self.options, self.stage)
        self.nodes, frame = self.grid(nodes.step, 4), self.frame if self.stage.in_all_sources else self.searched

        def launch(model: Model) -> DeviceArray:
            self.backend.kernels.judge_nodes(frame, matching, model, nodes, self.priors, self.nodes)
            return nodes.values

        models.run("node", self.camera, self.frame.tolerance, nodes, launch)

    def iterate(self, iteration: int, origins: DeviceArray | None = None, perturbs: bool = True) -> None:
        """Propagates and perturbs in red-black order, and refines the planes."""
        stage, kernels = self.stage, self.backend.kernels
        measurements = None if stage.edges_only else self.grid(stage.node_step, 4)
        reach = stage.reach / 2**iteration
        assert self.options.sure_from is not None
        sure_from = self.options.sure_from if stage.geometric else 1.0
        sweep = Sweep(self.next_seed(), reach, sure_from, stage.edges_only, measurements, self.priors, origins)
        options = self.options if perturbs else replace(self.options, perturbed=0)
        kernels.sweep(self.searched, matching_for(options, stage), sweep, self.nodes)
        if measurements:
            kernels.refine_planes(self.frame, sweep, self.nodes)

    def maps(self, models: Models | None = None, cell: int = 1) -> DepthMaps:
        """On the host. With `models`, each pixel is judged; `cell` is the step of the level that the nodes were."""
        backend, nodes, size = self.backend, self.nodes, self.nodes.values.shape[:2]
        maps = [backend.empty(*size), backend.empty(*size, 3), backend.empty(*size, 3)]
        backend.kernels.confidence(self.frame, matching_for(self.options, self.stage), nodes, maps)

        def launch(model: Model) -> DeviceArray:
            maps.append(backend.empty(*size, 2))
            backend.kernels.judge_pixels(self.frame, model, cell, nodes, maps[2], maps[3])
            return nodes.values

        if models:
            models.run("pixel", self.camera, self.frame.tolerance, nodes, launch)
        return DepthMaps(self.stage.node_step, *map(backend.download, maps))

"""One pass over one view: the kernels in their order."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from elasticmvs.geometry.arrays import Array, DeviceArray
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Frame, Grading, Grid, Matching, Sweep
from elasticmvs.stereo.facets.fill import fill_facets
from elasticmvs.stereo.facets.surfels import Surfels
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.rounds.fill import fill_rounds
from elasticmvs.stereo.schedule import Pass

NOISE_DECAY = 0.7  # white noise would fall as 1 / step, but a photo's noise is correlated
ANCHOR_SPACING = 8  # cells
TRACKS_PER_VIEW = 400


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
    """`nodes` holds the planes: (rows, columns, 4); see `photo_of`."""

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
        self.keys = np.random.default_rng(seeds)
        self.nodes = self.grid(stage.node_step, 4)
        self.anchors: Grid | None = None
        self.guides: Grid | None = None
        if start:
            backend.kernels.upsample(frame, start, self.nodes)
        else:
            backend.kernels.scatter(frame, self.key(), self.nodes)

    def key(self) -> int:
        return int(self.keys.integers(2**32))

    def grid(self, step: int, channels: int) -> Grid:
        rows, columns = (max(math.ceil(side / step), 2) for side in (self.camera.height, self.camera.width))
        return Grid(self.backend.empty(rows, columns, channels), step)

    def guide(self) -> None:
        spacing = ANCHOR_SPACING * self.stage.image_step
        self.anchors, self.guides = self.grid(spacing, 8), self.grid(self.stage.node_step, 4)
        self.backend.kernels.guide(self.frame, self.key(), self.nodes, self.anchors, self.grid(spacing, 4), self.guides)

    def fill_facets(self, around: Callable[[], Surfels], far: float) -> None:
        self.guide()
        self.nodes = fill_facets(self.frame, self.camera, self.nodes, self.maps(), around, far, self.keys, self.backend)

    def fill_rounds(self, colours: Sequence[Grid], far: float) -> None:
        self.nodes = fill_rounds(self.frame, self.camera, self.nodes, self.maps(), colours, far, self.backend)

    def iterate(self, iteration: int, origins: DeviceArray | None = None) -> None:
        stage, kernels = self.stage, self.backend.kernels
        if self.frame.parts and (stage.geometric or iteration):
            self.guide()
        measurements = None if stage.edges_only else self.grid(stage.node_step, 4)
        reach = stage.reach / 2**iteration
        assert self.options.sure_from is not None
        sure_from = self.options.sure_from if stage.geometric else 1.0
        sweep = Sweep(self.key(), reach, sure_from, stage.edges_only, measurements, self.anchors, self.guides, origins)
        kernels.sweep(self.frame, matching_for(self.options, stage), sweep, self.nodes)
        if measurements:
            kernels.pool(self.frame, sweep, self.nodes)

    def tracks(self, far: float) -> tuple[Array, Array]:
        """Points (n, 3) and their sightings (n, sources, 5); see `Tracks`. Clouds, beyond `far`, would drift."""
        step = self.stage.node_step
        spacing = step * math.ceil(math.sqrt(self.camera.width * self.camera.height / TRACKS_PER_VIEW) / step)
        points, count = self.grid(spacing, 3), len(self.frame.sources)
        sightings = self.backend.empty(*points.values.shape[:2], 5 * count)
        self.backend.kernels.track(self.frame, matching_for(self.options, self.stage), self.nodes, points, sightings)
        own, found = (
            self.backend.download(points.values).reshape(-1, 3),
            self.backend.download(sightings).reshape(-1, count, 5),
        )
        kept = found[..., 2].any(1) & np.isfinite(found).all((1, 2)) & (own[:, 2] * far > 1)
        return own[kept], found[kept]

    def maps(self) -> DepthMaps:
        backend, options, size = self.backend, self.options, self.nodes.values.shape[:2]
        grading = Grading(options.reprojection_sigma, math.radians(options.normal_sigma), self.guides)
        maps = backend.empty(*size), backend.empty(*size, 3), backend.empty(*size, 3)
        backend.kernels.confidence(self.frame, grading, self.nodes, maps)
        return DepthMaps(self.stage.node_step, *map(backend.download, maps))

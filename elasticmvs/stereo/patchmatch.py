"""Drives the kernels over all views, pass by pass.

A pass reads only what the pass before it stored, so the order of the views never changes the result.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Frame, Grid, Matching, Source, Sweep
from elasticmvs.scene.photos import load_photo
from elasticmvs.scene.view import View
from elasticmvs.scratch import Scratch
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.pyramid import build_level
from elasticmvs.stereo.schedule import Pass, plan_passes
from elasticmvs.work import Progress, cached, in_order

LEVEL_CACHE_BYTES = 320 << 20
NOISE_DECAY = 0.7  # white noise would fall as 1 / step, but a photo's noise is correlated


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


class PatchMatch:
    """Depth maps for views that each have a depth range and sources, under options filled from a preset."""

    def __init__(self, views: Sequence[View], options: StereoOptions, seed: int, backend: Backend, scratch: Scratch):
        self.views, self.options, self.seed, self.backend, self.scratch = views, options, seed, backend, scratch
        self.passes = plan_passes([view.camera for view in views], options)
        self.level = cached(
            lambda index, step: build_level(load_photo(views[index]), step, backend),
            LEVEL_CACHE_BYTES,
            lambda level: level.nbytes,
        )

    def run(self, deliver: Callable[[int, DepthMaps], None], progress: Progress) -> None:
        """Calls `deliver` with each view's position and maps, from several threads."""
        indices = range(len(self.views))
        total, done = sum(stage.work for stage in self.passes) * len(indices), 0
        for number, stage in enumerate(self.passes):
            for _ in in_order(partial(self.visit, number, deliver), indices, self.backend.threads):
                done += stage.work
                progress("Depth maps", done / total)
            self.scratch.discard(f"pass{number - 1}")

    def visit(self, number: int, deliver: Callable[[int, DepthMaps], None], index: int) -> None:
        frame = self.frame(number, index)
        nodes = self.improve(number, index, frame)
        if number + 1 < len(self.passes):
            self.scratch.put(f"pass{number}", index, nodes.values)
        else:
            deliver(index, self.finish(frame, nodes))

    def stored_nodes(self, number: int, index: int) -> Grid:
        return Grid(self.scratch.get(f"pass{number}", index), self.passes[number].node_step)

    def frame(self, number: int, index: int) -> Frame:
        view, stage = self.views[index], self.passes[number]
        assert view.depth_range
        sources = [
            Source(
                view.camera.link_to(self.views[other].camera),
                self.level(other, stage.image_step).texels,
                self.stored_nodes(number - 1, other) if stage.geometric else None,
            )
            for other in view.sources[: self.options.sources]
        ]
        level = self.level(index, stage.image_step)
        return Frame(view.camera.pinhole, *view.depth_range, level.texels, level.colours, sources)

    def improve(self, number: int, index: int, frame: Frame) -> Grid:
        """The view's planes after one pass: (rows, columns, 4) of w, its two slopes, and c_pho."""
        stage, camera, kernels = self.passes[number], self.views[index].camera, self.backend.kernels
        matching = matching_for(self.options, stage)
        keys = np.random.SeedSequence([self.seed, index, number]).generate_state(stage.iterations + 1).tolist()
        shape = math.ceil(camera.height / stage.node_step), math.ceil(camera.width / stage.node_step), 4
        nodes = Grid(self.backend.empty(*shape), stage.node_step)
        measurements = None if stage.edges_only else Grid(self.backend.empty(*shape), stage.node_step)
        if number == 0:
            kernels.scatter(frame, keys[-1], nodes)
        else:
            kernels.upsample(frame, self.stored_nodes(number - 1, index), nodes)
        for iteration in range(stage.iterations):
            sweep = Sweep(keys[iteration], stage.reach / 2**iteration, stage.edges_only, measurements)
            kernels.sweep(frame, matching, sweep, nodes)
            if measurements:
                kernels.pool(frame, measurements, nodes)
        return nodes

    def finish(self, frame: Frame, nodes: Grid) -> DepthMaps:
        backend, options, size = self.backend, self.options, nodes.values.shape[:2]
        maps = backend.empty(*size), backend.empty(*size, 3), backend.empty(*size, 3)
        backend.kernels.confidence(frame, options.reprojection_sigma, math.radians(options.normal_sigma), nodes, *maps)
        return DepthMaps(*map(backend.download, maps))

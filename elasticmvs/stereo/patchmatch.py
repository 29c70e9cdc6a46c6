"""Drives the kernels over all views, pass by pass.

A pass reads only what the pass before it stored, so the order of the views never changes the result.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from elasticmvs.arrays import Array
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Frame, Grid, Source
from elasticmvs.scene.photos import load_photo
from elasticmvs.scene.sources import has_baseline, nearby_views
from elasticmvs.scene.view import View
from elasticmvs.scratch import Scratch
from elasticmvs.stereo.bundle import Tracks
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.poses import adjust, corrected, epipolar_offsets, needs_correcting
from elasticmvs.stereo.pyramid import build_level, part_bytes
from elasticmvs.stereo.schedule import Pass, plan_passes
from elasticmvs.stereo.selection import rank_sources
from elasticmvs.stereo.view_pass import ViewPass
from elasticmvs.work import Progress, cached, in_order, silent

log = logging.getLogger(__name__)

Embed = Callable[[Array], tuple[Array, int]]
"""From a photo to unit vectors (rows, columns, 8), and the pixels between them."""

Deliver = Callable[[int, DepthMaps], None]
"""Takes a view's position and its maps. It is called from several threads."""

LEVEL_CACHE_BYTES = 320 << 20
MOST_CANDIDATES = 40


class PatchMatch:
    """Depth maps for views that each have a depth range and sources, under options filled from a preset."""

    def __init__(self, views: Sequence[View], options: StereoOptions, seed: int, backend: Backend, scratch: Scratch):
        self.views, self.options, self.seed, self.backend, self.scratch = views, options, seed, backend, scratch
        self.passes = plan_passes([view.camera for view in views], options)
        self.passes_done = 0
        self.given, self.corrections = [view.camera for view in views], np.zeros((len(views), 6))
        self.part_steps: list[int] = []  # per view; empty without parts
        self.level = cached(
            lambda index, step: build_level(load_photo(views[index]), step, backend),
            LEVEL_CACHE_BYTES,
            lambda level: level.nbytes,
        )

    def use_parts(self, embed: Embed, progress: Progress = silent) -> None:
        """The passes that are still to come use these parts."""

        def store(index: int) -> int:
            vectors, step = embed(load_photo(self.views[index]))
            self.scratch.put("parts", index, self.backend.upload(part_bytes(vectors)))
            return step

        self.part_steps = []
        for step in in_order(store, range(len(self.views)), self.backend.threads):
            self.part_steps.append(step)
            progress("Parts", len(self.part_steps) / len(self.views))

    def run(self, deliver: Deliver, progress: Progress = silent, passes_left: int = 0) -> None:
        """Goes on until `passes_left` remain, and delivers the maps as they are then."""
        indices, stop = range(len(self.views)), len(self.passes) - passes_left
        total = sum(stage.work for stage in self.passes[self.passes_done : stop]) * len(indices)
        done = 0
        for number in range(self.passes_done, stop):
            visit = partial(self.visit, number, deliver if number + 1 == stop else None)
            tracks = []
            for found in in_order(visit, indices, self.backend.threads):
                tracks += [found] if found else []
                done += self.passes[number].work
                progress("Draft depth maps" if passes_left else "Depth maps", done / total)
            self.scratch.discard(f"pass{number - 1}")
            if tracks:
                self.correct_poses(tracks, self.passes[number])
            if number == 0 and self.options.choose_sources:
                self.choose_sources()
        self.passes_done = stop

    def choose_sources(self) -> None:
        views, step = self.views, self.passes[0].node_step
        nearby = nearby_views(views, range(len(views)))

        def choose(index: int) -> View:
            view = views[index]
            others = [other for other in nearby[index] if has_baseline(view, views[other])]
            known = list(dict.fromkeys([index, *view.sources, *others[:MOST_CANDIDATES]]))
            nodes = [self.backend.download(self.scratch.get("pass0", other)) for other in known]
            ranked = rank_sources([views[other].camera for other in known], nodes, step, self.options.sources or 0)
            return replace(view, sources=tuple(known[place] for place in ranked) or view.sources)

        self.views = list(map(choose, range(len(views))))

    def checks_poses(self, number: int) -> bool:
        """Once per level, and after every pass when they prove wrong. The last two passes settle on the result."""
        new_level = not number or self.passes[number].image_step != self.passes[number - 1].image_step
        return self.options.refine_poses and number + 2 < len(self.passes) and (new_level or self.moved_poses)

    @property
    def moved_poses(self) -> bool:
        return bool(self.corrections.any())

    def correct_poses(self, tracks: Sequence[Tracks], stage: Pass) -> None:
        if not self.moved_poses:
            offsets = [
                offset
                for camera, own in zip(self.given, tracks, strict=True)
                for offset in epipolar_offsets(camera, [self.given[source] for source in own.sources], own)
            ]
            if not needs_correcting(offsets, stage.image_step):
                return
            log.info("The poses are off by about %.1f pixels; correcting them", np.percentile(offsets, 80))
        self.corrections = adjust(self.given, self.corrections, tracks.__getitem__)
        cameras = map(corrected, self.given, self.corrections)
        self.views = [replace(view, camera=camera) for view, camera in zip(self.views, cameras, strict=True)]

    def visit(self, number: int, deliver: Deliver | None, index: int) -> Tracks | None:
        view_pass = self.begin(number, index)
        for iteration in range(self.passes[number].iterations):
            view_pass.iterate(iteration)
        if number + 1 < len(self.passes):
            self.scratch.put(f"pass{number}", index, view_pass.nodes.values)
        if deliver:
            deliver(index, view_pass.maps())
        sources = self.views[index].sources[: self.options.sources]
        return Tracks(sources, *view_pass.tracks()) if self.checks_poses(number) else None

    def begin(self, number: int, index: int) -> ViewPass:
        """Its planes start from the pass before, or at random."""
        stage = self.passes[number]
        seeds = np.random.SeedSequence([self.seed, index, number])
        start = self.stored_nodes(number - 1, index) if number else None
        frame, camera = self.frame(index, stage, number - 1 if stage.geometric else None), self.views[index].camera
        return ViewPass(frame, camera, stage, start, self.options, seeds, self.backend)

    def stored_nodes(self, number: int, index: int) -> Grid:
        return Grid(self.scratch.get(f"pass{number}", index), self.passes[number].node_step)

    def frame(self, index: int, stage: Pass, earlier: int | None) -> Frame:
        """With the sources' planes from the pass `earlier`."""
        view = self.views[index]
        assert view.depth_range
        sources = [
            Source(
                view.camera.link_to(self.views[other].camera),
                self.level(other, stage.image_step).texels,
                None if earlier is None else self.stored_nodes(earlier, other),
            )
            for other in view.sources[: self.options.sources]
        ]
        level, parts = self.level(index, stage.image_step), None
        if self.part_steps:
            parts = Grid(self.backend.empty(*level.colours.values.shape[:2], 8, dtype="uint8"), stage.image_step)
            self.backend.kernels.sharpen(
                level.colours, Grid(self.scratch.get("parts", index), self.part_steps[index]), parts
            )
        return Frame(view.camera.pinhole, *view.depth_range, level.texels, level.colours, sources, parts)

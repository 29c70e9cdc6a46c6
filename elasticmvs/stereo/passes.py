"""Runs a pass on the views that need it, and before that the earlier passes on the views that those depend on.

A pass reads only what the pass before it stored. So neither the order of the views, nor who runs them, nor a
restart changes the result.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from elasticmvs.calibration.bundle import Tracks
from elasticmvs.calibration.poses import epipolar_offsets
from elasticmvs.calibration.vignetting import NONE, Vignetting
from elasticmvs.native.structs import Frame, Grid, Source
from elasticmvs.run.workspace import Workspace, key_of
from elasticmvs.scene.view import View
from elasticmvs.stereo.facets.surfels import Surfels
from elasticmvs.stereo.inputs import Inputs, Parts
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.schedule import Pass
from elasticmvs.stereo.view_pass import ViewPass

BEYOND = 0.1  # share of the range of inverse depth
WIDER_CIRCLE = 32  # views whose matches give a view its large planes

Deliver = Callable[[int, DepthMaps], None]
"""Takes a view's position and its maps. It is called from several threads."""


def searched_range(near: float, far: float) -> tuple[float, float]:
    """It goes on past `far`, where depth is dropped. Sky would otherwise pile up there, and agree between views."""
    return near, 1 / max(1 / far - BEYOND * (1 / near - 1 / far), 0.02 / far)


@dataclass(frozen=True)
class Plan:
    """One pass, with the cameras and sources as they are by then."""

    stage: Pass
    views: Sequence[View]
    parts: Parts | None
    tracked: bool
    keys: list[str]  # per view, of its result
    vignetting: Vignetting = NONE


class Passes:
    def __init__(self, inputs: Inputs, stages: list[Pass], options: StereoOptions, seed: int, space: Workspace) -> None:
        self.inputs, self.stages, self.options, self.seed, self.space = inputs, stages, options, seed, space
        self.plans: list[Plan] = []
        self.done = 0.0

    def plan_next(
        self, views: Sequence[View], parts: Parts | None, tracked: bool, vignetting: Vignetting = NONE
    ) -> Plan:
        stage, before = self.stages[len(self.plans)], self.plans[-1].keys if self.plans else self.inputs.keys
        shared = key_of(stage, self.options, self.seed, parts and parts.key, tracked, vignetting, len(self.stages))
        own = [
            key_of(key, view.name, view.camera.numbers, view.depth_range)
            for key, view in zip(before, views, strict=True)
        ]
        keys = [key_of(shared, [own[other] for other in self.read_by(stage, views, k)]) for k in range(len(views))]
        self.plans.append(Plan(stage, views, parts, tracked, keys, vignetting))
        return self.plans[-1]

    def matched(self, view: View) -> tuple[int, ...]:
        return view.sources[: self.options.sources]

    def read_by(self, stage: Pass, views: Sequence[View], index: int) -> list[int]:
        """A view and its sources. For facets, their sources follow, and theirs."""
        found = [index, *self.matched(views[index])]
        for view in found if stage.fills_facets else ():
            found += [other for other in self.matched(views[view]) if other not in found][: WIDER_CIRCLE - len(found)]
        return found

    def has_planes(self, number: int, index: int) -> bool:
        return self.space.scratch.has(f"pass{number}", self.plans[number].keys[index])

    def ensure(self, number: int, indices: Sequence[int]) -> None:
        self.compute(number, self.space.lacking(partial(self.has_planes, number), indices))

    def compute(self, number: int, indices: Sequence[int], deliver: Deliver | None = None) -> None:
        if not indices:
            return
        plan, space = self.plans[number], self.space
        needed = sorted({other for index in indices for other in self.read_by(plan.stage, plan.views, index)})
        if number:
            self.ensure(number - 1, needed)
        self.inputs.prepare(needed, indices, plan.parts)
        space.each(partial(self.visit, number, deliver), indices, partial(self.report, number))
        is_last = number + 1 == len(self.stages)
        if number and (is_last or not space.lacking(partial(self.has_planes, number), range(len(plan.views)))):
            space.scratch.discard(f"pass{number - 1}")

    def report(self, number: int, share: float) -> None:
        work = [stage.work for stage in self.stages]
        self.done = max(self.done, (sum(work[:number]) + share * work[number]) / sum(work))
        self.space.progress("Depth maps", self.done)

    def visit(self, number: int, deliver: Deliver | None, index: int) -> None:
        plan, view_pass = self.plans[number], self.begin(number, index)
        view = plan.views[index]
        assert view.depth_range
        far = view.depth_range[1]
        for iteration in range(plan.stage.iterations):
            view_pass.iterate(iteration)
        if plan.stage.fills_facets:
            view_pass.fill_facets(partial(self.surfels_around, number, index), far)
        if plan.stage.fills_rounds:
            levels = [self.inputs.level(other, plan.stage.image_step, plan.vignetting) for other in self.matched(view)]
            view_pass.fill_rounds([level.colours for level in levels], far)
        if plan.tracked:
            self.store_tracks(plan, index, Tracks(self.matched(view), *view_pass.tracks(far)))
        if number + 1 < len(self.stages):
            self.space.scratch.put(f"pass{number}", plan.keys[index], view_pass.nodes.values)
        if deliver:
            maps = view_pass.maps()
            maps.factors[..., 0] *= maps.depth <= far
            del view_pass  # its sources' arrays would add to the peak
            deliver(index, maps)

    def surfels_around(self, number: int, index: int) -> Surfels:
        plan, before, scratch = self.plans[number], self.plans[number - 1], self.space.scratch

        def sample(view: int) -> Surfels:
            nodes = Grid(scratch.read(f"pass{number - 1}", before.keys[view]), before.stage.node_step)
            return Surfels.of(nodes, plan.views[view].camera, plan.stage.image_step)

        circle = self.read_by(plan.stage, plan.views, index)
        groups = [scratch.cached(("surfels", plan.keys[view]), partial(sample, view)) for view in circle]
        return Surfels.seen_from(plan.views[index].camera, groups)

    def store_tracks(self, plan: Plan, index: int, tracks: Tracks) -> None:
        sources = [plan.views[source].camera for source in tracks.sources]
        offsets = epipolar_offsets(plan.views[index].camera, sources, tracks)
        self.space.scratch.note(plan.keys[index], [round(offset, 3) for offset in offsets])
        sightings = tracks.sightings.reshape(len(tracks.points), 5 * len(sources))
        self.space.scratch.write("tracks", plan.keys[index], np.hstack([tracks.points, sightings]))

    def tracks(self, plan: Plan, index: int) -> Tracks:
        stored, sources = self.space.scratch.read("tracks", plan.keys[index]), self.matched(plan.views[index])
        return Tracks(sources, stored[:, :3], stored[:, 3:].reshape(-1, len(sources), 5))

    def planes(self, number: int, index: int) -> Grid:
        plan = self.plans[number]
        return Grid(self.space.scratch.get(f"pass{number}", plan.keys[index]), plan.stage.node_step)

    def begin(self, number: int, index: int) -> ViewPass:
        """Its planes start from the pass before, or at random."""
        plan = self.plans[number]
        view, frame = plan.views[index], self.frame(plan, index)
        if plan.stage.geometric:
            pairs = zip(frame.sources, self.matched(view), strict=True)
            frame = replace(frame, sources=[replace(one, nodes=self.planes(number - 1, other)) for one, other in pairs])
        seeds = np.random.SeedSequence([self.seed, zlib.crc32(ascii(view.name).encode()), number])
        start = self.planes(number - 1, index) if number else None
        return ViewPass(frame, view.camera, plan.stage, start, self.options, seeds, self.space.backend)

    def frame(self, plan: Plan, index: int) -> Frame:
        view, step, backend = plan.views[index], plan.stage.image_step, self.space.backend
        assert view.depth_range
        sources = [
            Source(
                view.camera.link_to(plan.views[other].camera),
                self.inputs.level(other, step, plan.vignetting).texels,
                None,
            )
            for other in self.matched(view)
        ]
        level, parts = self.inputs.level(index, step, plan.vignetting), None
        if plan.parts:
            parts = Grid(backend.empty(*level.colours.values.shape[:2], 8, dtype="uint8"), step)
            backend.kernels.upsample_embedding(level.colours, self.inputs.parts(index, plan.parts), parts)
        return Frame(
            view.camera.pinhole, *searched_range(*view.depth_range), level.texels, level.colours, sources, parts
        )

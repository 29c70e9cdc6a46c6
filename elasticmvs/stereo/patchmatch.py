"""PatchMatch from coarse to fine, with the poses, the sources and the lens reviewed between passes."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from elasticmvs.calibration import vignetting
from elasticmvs.calibration.poses import adjust, corrected, needs_correcting
from elasticmvs.geometry.arrays import Array
from elasticmvs.native.structs import TEXELS_PER_GREY
from elasticmvs.run.workspace import Workspace, key_of
from elasticmvs.scene.sources import has_baseline, nearby_views
from elasticmvs.scene.view import View
from elasticmvs.stereo.inputs import Inputs, Parts
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.passes import Deliver, Passes
from elasticmvs.stereo.schedule import plan_passes
from elasticmvs.stereo.selection import rank_sources

log = logging.getLogger(__name__)


class PatchMatch:
    """Depth maps for views that each have a depth range and sources, under options filled from a preset.

    `views` follows the corrections. `parts` may be changed between calls of `run`.
    """

    def __init__(self, views: Sequence[View], parts: Parts | None, options: StereoOptions, seed: int, space: Workspace):
        self.views, self.parts, self.options, self.seed, self.space = views, parts, options, seed, space
        self.stages = plan_passes([view.camera for view in views], options, parts is not None)
        self.inputs = Inputs(views, space)
        self.passes = Passes(self.inputs, self.stages, options, seed, space)
        self.given, self.corrections = [view.camera for view in views], np.zeros((len(views), 6))
        self.everyone = range(len(views))
        self.vignetting = vignetting.NONE

    @property
    def keys(self) -> list[str]:
        """Per view, of the maps that `run` delivers."""
        return self.passes.plans[-1].keys

    @property
    def moved_poses(self) -> bool:
        return bool(self.corrections.any())

    def run(self, deliver: Deliver, is_done: Callable[[int], bool] = lambda _: False, passes_left: int = 0) -> None:
        """Goes on until `passes_left` remain, and delivers the maps as they are then, but for those that are done."""
        stop = len(self.stages) - passes_left
        for number in range(len(self.passes.plans), stop):
            plan = self.passes.plan_next(self.views, self.parts, self.checks_poses(number), self.vignetting)
            if number + 1 == stop:
                self.passes.compute(number, self.space.lacking(is_done, self.everyone), deliver)
            if plan.tracked and (self.moved_poses or self.poses_are_wrong(number)):
                self.correct_poses(number)
            if number == 0 and self.options.choose_sources:
                self.choose_sources()
            if number == 0:
                self.find_vignetting()

    def checks_poses(self, number: int) -> bool:
        """Once per level, and after every pass when they prove wrong. The last two sweeps settle on the result."""
        new_level = not number or self.stages[number].image_step != self.stages[number - 1].image_step
        sweeps = sum(not stage.fills_facets for stage in self.stages)
        return self.options.refine_poses and number + 2 < sweeps and (new_level or self.moved_poses)

    def poses_are_wrong(self, number: int) -> bool:
        plan, recall = self.passes.plans[number], self.space.scratch.recall
        self.passes.compute(number, self.space.lacking(lambda k: recall(plan.keys[k]) is not None, self.everyone))
        offsets = self.space.team.decide(lambda: [offset for key in plan.keys for offset in recall(key)])
        if wrong := needs_correcting(offsets, plan.stage.image_step):
            log.info("The poses are off by about %.1f pixels; correcting them", np.percentile(offsets, 80))
        return wrong

    def correct_poses(self, number: int) -> None:
        plan, space, scratch = self.passes.plans[number], self.space, self.space.scratch
        key = key_of("corrections", plan.keys)
        if space.team.decide(lambda: scratch.recall(key) is None):
            self.passes.compute(number, space.lacking(lambda k: scratch.has("tracks", plan.keys[k]), self.everyone))
        solve = partial(adjust, self.given, self.corrections, partial(self.passes.tracks, plan))
        with space.stage("poses"):
            self.corrections = np.array(space.team.decide(lambda: scratch.fact(key, lambda: solve().tolist())))
        cameras = map(corrected, self.given, self.corrections)
        self.views = [replace(view, camera=camera) for view, camera in zip(self.views, cameras, strict=True)]

    def choose_sources(self) -> None:
        views, space, plan = self.views, self.space, self.passes.plans[0]
        known = [
            list(dict.fromkeys([k, *views[k].sources, *(o for o in others if has_baseline(views[k], views[o]))]))
            for k, others in nearby_views(views, self.everyone).items()
        ]
        states = [
            key_of(key, view.camera.numbers, view.points.tobytes()) for key, view in zip(plan.keys, views, strict=True)
        ]
        keys = [key_of("sources", [states[other] for other in group]) for group in known]

        def choose(index: int) -> None:
            planes = [space.backend.download(self.passes.planes(0, other).values) for other in known[index]]
            ranked = rank_sources(
                [views[k] for k in known[index]], planes, plan.stage.node_step, self.options.sources or 0
            )
            space.scratch.note(keys[index], ranked)

        wanted = space.lacking(lambda index: space.scratch.recall(keys[index]) is not None, self.everyone)
        self.passes.ensure(0, sorted({other for index in wanted for other in known[index]}))
        space.each(choose, wanted, lambda _: None)
        ranks = space.team.decide(lambda: list(map(space.scratch.recall, keys)))
        self.views = [
            replace(view, sources=tuple(group[place] for place in ranked) or view.sources)
            for view, group, ranked in zip(views, known, ranks, strict=True)
        ]

    def find_vignetting(self) -> None:
        views, space, plan = self.views, self.space, self.passes.plans[0]
        sampled = self.everyone[:: math.ceil(len(views) / vignetting.SAMPLED_VIEWS)]
        groups = [[index, *self.passes.matched(views[index])] for index in sampled]
        key = key_of("vignetting", [[(plan.keys[k], views[k].camera.numbers) for k in group] for group in groups])

        def compare(group: list[int]) -> list[Array]:
            download, step = space.backend.download, plan.stage.image_step
            planes = [download(self.passes.planes(0, k).values) for k in group]
            greys = [download(self.inputs.level(k, step).texels.values)[..., 0] / TEXELS_PER_GREY for k in group]
            return vignetting.compare([views[k] for k in group], planes, plan.stage.node_step, greys, step)

        def fit() -> list[float]:
            return list(vignetting.fit([pair for group in groups for pair in compare(group)]))

        if space.team.decide(lambda: space.scratch.recall(key) is None):
            needed = sorted({index for group in groups for index in group})
            self.passes.ensure(0, needed)
            self.inputs.prepare(needed, [], None)
        square, fourth = space.team.decide(lambda: space.scratch.fact(key, fit))
        self.vignetting = square, fourth
        if self.vignetting != vignetting.NONE:
            log.info("The lens darkens the corners by %.0f%%; allowing for it", -100 * math.expm1(square + fourth))

"""The passes of PatchMatch, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass

from elasticmvs.geometry.camera import Camera
from elasticmvs.parts.embedder import part_step
from elasticmvs.stereo.options import StereoOptions

COARSEST_LONG_SIDE = 200
COARSEST_SHORT_SIDE = 8
SITE_SPACING = 8  # cells between the sites of the planar prior


@dataclass(frozen=True)
class Pass:
    """One visit to every view."""

    image_step: int  # pixels per cell of the pyramid level
    node_step: int  # pixels between planes
    iterations: int
    reach: float  # share of the depth range that its first perturbations may cross
    geometric: bool = True
    edges_only: bool = False
    fits_prior: bool = False  # in place of sweeps; `node_step` is then that of the prior's sites
    judges: bool = False  # gives each node its probability, after any sweep
    in_all_sources: bool = True  # false: it judges in those of the search alone
    searches: bool = True  # false: a node tries only the planes of the adjacent ones and of a source

    @property
    def work(self) -> int:
        """Its relative time, for the progress bar."""
        if self.fits_prior:
            return 100_000 // self.node_step**2
        return 1 + max(self.iterations, 1) * (1600 if self.edges_only else 10_000) // self.node_step**2


def coarsest_step(cameras: Sequence[Camera], longest: int) -> int:
    """Of the first level that is at most `longest` cells long, or else the last that is not too narrow."""
    long_side = max(max(camera.width, camera.height) for camera in cameras)
    short_side = min(min(camera.width, camera.height) for camera in cameras)
    step = 1
    while long_side > longest * step and short_side >= 2 * COARSEST_SHORT_SIDE * step:
        step *= 2
    return step


def judged_step(cameras: Sequence[Camera]) -> int:
    """Of the level that the learned models read: that of the parts, unless it is too narrow."""
    long_side = max(max(camera.width, camera.height) for camera in cameras)
    return min(part_step(long_side), coarsest_step(cameras, COARSEST_LONG_SIDE))


def first_pass(step: int) -> Pass:
    return Pass(step, 2 * step, iterations=4, reach=0.5, geometric=False)


def probing_pass(cameras: Sequence[Camera]) -> Pass:
    """A first pass at about a quarter of the cost, which shows roughly where the surfaces are."""
    return first_pass(coarsest_step(cameras, COARSEST_LONG_SIDE // 2))


def plan_passes(cameras: Sequence[Camera], options: StereoOptions, has_parts: bool, finest: int = 1) -> list[Pass]:
    """`finest` is the step of the last level that is searched. The next one, if any, only refines the planes."""
    assert options.passes and options.spacing
    step = coarsest_step(cameras, COARSEST_LONG_SIDE)
    finest = max(finest, min(step, 2) if options.match_coarser == "always" else 1)
    passes = [first_pass(step)]
    reach = 0.1
    while step >= finest:
        node_step = 2 * step if step > 1 else min(max(options.spacing, 2), passes[-1].node_step)
        # At full size the nodes lie no closer than on the level before, and so start near their place.
        count = max(options.passes - (node_step == passes[-1].node_step and len(passes) > 1), 1)
        passes += [Pass(step, node_step, iterations=2 if len(passes) == 1 else 1, reach=reach)] * count
        step, reach = step // 2, reach / 2
    cell, node_step = judged_step(cameras), passes[-1].node_step
    passes += [Pass(step, node_step, iterations=1, reach=reach, searches=False)] * (finest > 1)
    fits = has_parts * (options.facet_passes or 0)
    passes.append(Pass(cell, node_step, iterations=0, reach=0, judges=True, in_all_sources=not fits))
    if fits:
        passes += [Pass(cell, SITE_SPACING * cell, iterations=0, reach=0, fits_prior=True)] * fits
        passes.append(Pass(cell, node_step, iterations=1, reach=reach, judges=True))
    if options.spacing == 1:
        passes += [Pass(1, 1, iterations=1, reach=reach)] * 2
    else:
        passes.append(Pass(1, 1, int(finest == 1), reach, edges_only=True, searches=False))  # soft edges gain nothing
    return passes


def detail_probe(camera: Camera, step: int, node_step: int) -> Pass:
    """Measures about a thousand of the planes that lie `node_step` apart, on that level."""
    while camera.width * camera.height > 2000 * node_step**2:
        node_step *= 2
    return Pass(step, node_step, iterations=1, reach=0, searches=False)

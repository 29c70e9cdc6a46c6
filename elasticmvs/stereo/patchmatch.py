"""One PatchMatch pass over one view, from the planes that it and its sources held after the pass before."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import PART_RADIUS, Frame, Grid, Source
from elasticmvs.stereo.decision import Models
from elasticmvs.stereo.depth_prior import with_depth_prior
from elasticmvs.stereo.depth_range import Range, searched_range
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.options import StereoOptions
from elasticmvs.stereo.pyramid import Level
from elasticmvs.stereo.schedule import Pass
from elasticmvs.stereo.view_pass import ViewPass


@dataclass(frozen=True, eq=False)
class ReferenceView:
    camera: Camera
    depth_range: Range
    level: Level
    embedding: Grid | None = None  # as the network gives it
    planes: Grid | None = None  # from the pass before; without them, it starts at random
    depth_prior: Array | None = None  # (rows, columns), 0 where unknown: starts from this where it is known
    plane_prior: Grid | None = None  # at its sites, from the pass before
    tolerance: float = Frame.tolerance


@dataclass(frozen=True, eq=False)
class SourceView:
    camera: Camera
    level: Level
    planes: Grid | None = None  # from the pass before, for geometric consistency
    plane_prior: Grid | None = None


def frame_of(
    reference: ReferenceView, sources: Sequence[SourceView], backend: Backend, part_radius: float = PART_RADIUS
) -> Frame:
    camera, level, embedding = reference.camera, reference.level, None
    if reference.embedding:
        embedding = Grid(backend.empty(*level.colours.values.shape[:2], 8, dtype="uint8"), level.colours.step)
        backend.kernels.upsample_embedding(level.colours, reference.embedding, embedding)
    linked = [Source(camera.link_to(source.camera), source.level.texels, source.planes) for source in sources]
    return Frame(
        camera.pinhole,
        *searched_range(*reference.depth_range),
        level.texels,
        level.colours,
        linked,
        embedding,
        part_radius,
        reference.tolerance,
    )


def patchmatch_pass(
    reference: ReferenceView,
    sources: Sequence[SourceView],
    models: Models | None,
    stage: Pass,
    options: StereoOptions,
    seed: Sequence[int],
    backend: Backend,
) -> ViewPass:
    """Only a pass that judges needs `models`."""
    camera, frame = reference.camera, frame_of(reference, sources, backend, options.part_radius)
    view_pass = ViewPass(frame, camera, stage, reference.planes, options, np.random.SeedSequence(seed), backend)
    if reference.depth_prior is not None:
        view_pass.nodes = with_depth_prior(view_pass.nodes, reference.depth_prior, camera, frame, backend)
        view_pass.iterate(0, perturbs=False)  # a rough prior would lose to a lucky guess, so it is refined first
    if reference.plane_prior and not stage.fits_prior:
        view_pass.take_prior(reference.plane_prior)
    for iteration in range(stage.iterations):
        view_pass.iterate(iteration)
    if models and stage.judges:
        view_pass.judge(models)
    return view_pass


def prior_pass(
    reference: ReferenceView,
    sources: Sequence[SourceView],
    models: Models | None,
    stage: Pass,
    options: StereoOptions,
    seed: Sequence[int],
    backend: Backend,
) -> Grid:
    """The planar prior at its sites."""
    assert reference.planes and models
    earlier = [prior for prior in (reference.plane_prior, *(source.plane_prior for source in sources)) if prior]
    view_pass = patchmatch_pass(reference, sources, models, stage, options, seed, backend)
    return view_pass.fit_prior(reference.planes, earlier, models)


def planes_after(view_pass: ViewPass) -> Grid:
    return view_pass.nodes


def maps_after(view_pass: ViewPass, depth_range: Range, models: Models | None = None, cell: int = 1) -> DepthMaps:
    """Depth beyond the range has no confidence and no probability."""
    maps = view_pass.maps(models, cell)
    in_range = maps.depth <= depth_range[1]
    maps.factors[..., 0] *= in_range
    if maps.decisions is not None:
        maps.decisions[..., 0] *= in_range
    return maps


def on_host(grid: Grid, backend: Backend) -> Grid:
    return Grid(backend.download(grid.values), grid.step)

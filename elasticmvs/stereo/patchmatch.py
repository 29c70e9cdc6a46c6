"""One PatchMatch pass over one view, from the planes that it and its sources held after the pass before."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Frame, Grid, Source
from elasticmvs.stereo.depth_prior import with_depth_prior
from elasticmvs.stereo.depth_range import Range, searched_range
from elasticmvs.stereo.facets.surfels import Surfels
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


@dataclass(frozen=True, eq=False)
class SourceView:
    camera: Camera
    level: Level
    planes: Grid | None = None  # from the pass before, for geometric consistency


def frame_of(reference: ReferenceView, sources: Sequence[SourceView], backend: Backend) -> Frame:
    camera, level, embedding = reference.camera, reference.level, None
    if reference.embedding:
        embedding = Grid(backend.empty(*level.colours.values.shape[:2], 8, dtype="uint8"), level.colours.step)
        backend.kernels.upsample_embedding(level.colours, reference.embedding, embedding)
    linked = [Source(camera.link_to(source.camera), source.level.texels, source.planes) for source in sources]
    return Frame(
        camera.pinhole, *searched_range(*reference.depth_range), level.texels, level.colours, linked, embedding
    )


def patchmatch_pass(
    reference: ReferenceView,
    sources: Sequence[SourceView],
    surfels: Sequence[Surfels],
    stage: Pass,
    options: StereoOptions,
    seed: Sequence[int],
    backend: Backend,
) -> ViewPass:
    """`surfels` are the matches of the views around, to which a pass that fills facets fits its large planes."""
    camera, frame, far = reference.camera, frame_of(reference, sources, backend), reference.depth_range[1]
    view_pass = ViewPass(frame, camera, stage, reference.planes, options, np.random.SeedSequence(seed), backend)
    if reference.depth_prior is not None:
        view_pass.nodes = with_depth_prior(view_pass.nodes, reference.depth_prior, camera, frame, backend)
    for iteration in range(stage.iterations):
        view_pass.iterate(iteration)
    if stage.fills_facets:
        view_pass.fill_facets(lambda: Surfels.seen_from(camera, surfels), far)
    if stage.fills_rounds:
        view_pass.fill_rounds([source.level.colours for source in sources], far)
    return view_pass


def planes_after(view_pass: ViewPass) -> Grid:
    return view_pass.nodes


def maps_after(view_pass: ViewPass, depth_range: Range) -> DepthMaps:
    """Depth beyond the range has no confidence."""
    maps = view_pass.maps()
    maps.factors[..., 0] *= maps.depth <= depth_range[1]
    return maps


def on_host(grid: Grid, backend: Backend) -> Grid:
    return Grid(backend.download(grid.values), grid.step)

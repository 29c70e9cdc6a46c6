"""The stages of fusion. The maps stream through them twice: to be checked, and to give their points."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from elasticmvs.fusion import fuse
from elasticmvs.fusion.fuse import ConsistentDepth, FusionView, Tally
from elasticmvs.fusion.options import FusionOptions
from elasticmvs.fusion.points import Points
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.ply import NORMAL, RGB, XYZ, vertices_from, write_ply
from elasticmvs.run.graph import Stage, Step, known_as, later
from elasticmvs.run.maps import StoredMaps
from elasticmvs.run.record import StoredView
from elasticmvs.run.scheduler import Scheduler


def needs_doubles(views: Sequence[StoredView]) -> bool:
    """Whether float32 would round a position by more than a hundredth of the smallest pixel."""
    offset = max(np.abs(view.camera.centre).max() for view in views)
    return bool(offset * 2.0**-24 > 0.01 * min(view.depth_range[0] / view.camera.focal for view in views))


def vertices_of(points: Points, precise: bool) -> Array:
    """`precise` keeps positions as doubles."""
    positions = points.positions.astype("<f8" if precise else "<f4", copy=False)
    return vertices_from(
        {
            XYZ: positions,
            NORMAL: points.normals,
            RGB: points.colours,
            ("confidence",): points.confidence,
            ("inferred",): points.inferred,
        }
    )


def fused(
    maps: StoredMaps, identity: str, options: FusionOptions, scheduler: Scheduler
) -> Iterator[tuple[Array, Tally]]:
    """The PLY vertices of one view after another. A stopped fusion of maps of the same `identity` goes on."""
    precise = needs_doubles(maps.views)
    backend, cameras, count = scheduler.backend, [view.camera for view in maps.views], len(maps.views)
    neighbours, stored = fuse.neighbours_of([view.sources for view in maps.views]), known_as(identity, maps)

    def load(k: int) -> FusionView:
        depth, confidence = later(StoredMaps.depth, stored, k), later(StoredMaps.probability, stored, k)
        return later(
            fuse.confident_view, k, cameras[k], depth, confidence, options.threshold(maps.is_judged(k)), backend
        )

    def check(k: int) -> ConsistentDepth:
        others = [confident[other] for other in neighbours[k]]
        return later(fuse.check_consistency, confident[k], others, options, backend)

    def points_of(checked: ConsistentDepth, view: FusionView, others: list[FusionView]) -> tuple[Array, Tally]:
        pixels, positions = fuse.deduplicate(view, others, options, backend)
        normals = maps.normals_at(view.number, pixels) @ view.camera.world_from_cam[:3, :3].T.astype(np.float32)
        colours = maps.photo(view.number).reshape(-1, 3).take(pixels, axis=0)[:, ::-1]
        probability, inferred = (
            values.take(pixels) for values in (maps.probability(view.number), maps.inferred(view.number))
        )
        points = Points(positions, normals, colours, probability, inferred.view(np.uint8))
        return vertices_of(points, precise), Tally(checked.confident, checked.confirmed)

    def points(k: int) -> tuple[Array, Tally]:
        view, *others = (later(fuse.consistent_view, n, cameras[n], consistent[n]) for n in [k, *neighbours[k]])
        return later(points_of, consistent[k], view, others)

    confident = Stage("confident", count, load, cached=True)
    shelf, step = scheduler.store.records("consistent", ConsistentDepth, backend), Step("fusion", "Fusion", 0, 0.5)
    consistent = Stage("consistent", count, check, shelf, cached=True, step=step, replaces=[confident])
    yield from scheduler.stream(Stage("points", count, points, step=Step("fusion", "Fusion", 0.5, 1)))
    scheduler.resize_cache(1)


def write_cloud(
    path: Path, maps: StoredMaps, identity: str, options: FusionOptions, scheduler: Scheduler
) -> tuple[int, list[Tally]]:
    """The number of points, and each view's tally. Only the first worker gets them."""
    tallies = []

    def batches() -> Iterator[Array]:
        for vertices, tally in fused(maps, identity, options, scheduler):
            tallies.append(tally)
            yield vertices

    with scheduler.timing("fusion"):
        return write_ply(path, batches()) if scheduler.team.leads else len(list(batches())), tallies

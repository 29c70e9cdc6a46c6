"""The last stages of any run: fusion, the report, and moving the results into place."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.export.report import write_report
from elasticmvs.fusion.fuse import Fusion, Tally, why_empty
from elasticmvs.fusion.options import FusionOptions
from elasticmvs.fusion.points import vertices_of
from elasticmvs.io.config import write_options
from elasticmvs.io.ply import write_ply
from elasticmvs.options import Options
from elasticmvs.run import folder
from elasticmvs.run.maps import SUFFIXES, StoredMaps, map_path
from elasticmvs.run.record import StoredView, write_views
from elasticmvs.run.resume import Finished
from elasticmvs.run.summary import Summary, peak_memory_mb
from elasticmvs.run.workspace import Workspace


def needs_doubles(views: Sequence[StoredView]) -> bool:
    """Whether float32 would round a position by more than a hundredth of the smallest pixel."""
    offset = max(np.abs(view.camera.centre).max() for view in views)
    return bool(offset * 2.0**-24 > 0.01 * min(view.depth_range[0] / view.camera.focal for view in views))


def fusion_of(maps: StoredMaps, key: str, options: FusionOptions, space: Workspace) -> Fusion:
    return Fusion(
        [view.camera for view in maps.views], [view.sources for view in maps.views], maps, key, options, space
    )


def new_summary(maps: StoredMaps, left_out: Sequence[str], space: Workspace, poses_corrected: bool = False) -> Summary:
    """With no points yet."""
    device = space.backend.name, space.backend.instruction_set, space.backend.threads
    return Summary(maps.folder / folder.CLOUD, 0, len(maps.views), tuple(left_out), *device, {}, None, poses_corrected)


def finish(
    maps: StoredMaps, key: str, options: Options, begun: Summary, made_from: Finished, space: Workspace
) -> Summary:
    """Raises if no point is left. The maps are then published for `fuse`, but not in place of an earlier cloud."""
    fusion, precise = fusion_of(maps, key, options.fusion, space), needs_doubles(maps.views)
    cloud, points = space.scratch.path("staged", folder.CLOUD), 0
    with space.stage("fusion"):
        tallies = fusion.find_agreement()
        batches = fusion.points(lambda _, found: vertices_of(found, precise))
        if space.team.leads:
            points = write_ply(cloud, batches)
        deque(batches, 0)
    space.scratch.resize(1)
    return space.team.decide(lambda: publish(maps, options, replace(begun, points=points), tallies, made_from, space))


def publish(
    maps: StoredMaps, options: Options, summary: Summary, tallies: list[Tally], made_from: Finished, space: Workspace
) -> Summary:
    out, staged, names = maps.folder, space.scratch.folder / "staged", [view.name for view in maps.views]
    empty = None if summary.points else ElasticMVSError(f"{out}: no points: {why_empty(tallies, options.fusion)}")
    if empty and (out / folder.CLOUD).exists():
        raise empty
    with space.stage("report"):
        so_far = replace(summary, seconds=summary.seconds | space.seconds, peak_memory_mb=peak_memory_mb())
        write_report(staged / folder.REPORT, staged / folder.CLOUD, maps, tallies, so_far)
    summary = replace(summary, seconds=summary.seconds | space.seconds, peak_memory_mb=peak_memory_mb())
    write_views(staged / folder.VIEWS, maps.views, out)
    write_options(staged / folder.CONFIG, options)
    made_from.write(staged / folder.RESUME)
    folder.write_record(staged / folder.RECORD, summary)

    moves = {map_path(kind, names[index]): maps.path(kind, index) for index in maps.staged for kind in SUFFIXES}
    absent = {target for target, source in moves.items() if not source.exists()}
    moves |= {path: staged / path for path in folder.files_of_run([]) if summary.points or path.name != folder.CLOUD}
    folder.check_free(out, names)
    folder.publish(out, moves, sorted(folder.earlier_files(out) - (set(folder.files_of_run(names)) - absent)))
    folder.clear(space.scratch.folder)
    if empty:
        raise empty
    return summary

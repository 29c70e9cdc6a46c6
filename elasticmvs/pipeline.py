"""The stages in order: scene, parts, stereo, fusion, export."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from elasticmvs.config import read_options, write_options
from elasticmvs.devices import choose_backend
from elasticmvs.errors import ElasticMVSError
from elasticmvs.export.ply import write_ply
from elasticmvs.fusion.fuse import Fusion
from elasticmvs.fusion.options import FusionOptions
from elasticmvs.native.backend import Backend, Device
from elasticmvs.options import Options
from elasticmvs.parts.embedder import Embedder
from elasticmvs.parts.training import require_training_libraries
from elasticmvs.parts.weights import Weights, named_weights
from elasticmvs.run import folder
from elasticmvs.run.maps import StoredMaps
from elasticmvs.run.record import StoredView, read_views, write_views
from elasticmvs.run.summary import Stopwatch, Summary, peak_memory_mb
from elasticmvs.scene.mvsnet import read_mvsnet_scene
from elasticmvs.scene.photos import load_photo
from elasticmvs.scene.prepare import prepare_scene
from elasticmvs.scene.view import View
from elasticmvs.scratch import Scratch
from elasticmvs.stereo.patchmatch import Embed, PatchMatch
from elasticmvs.work import Progress, silent, single_threaded_libraries


def reconstruct(
    scene: str | Path,
    out: str | Path,
    options: Options | None = None,
    progress: Progress = silent,
    *,
    embed: Embed | None = None,
) -> Summary:
    """Turns a folder of posed photos into depth maps and `out`/fused.ply. Raises ElasticMVSError on bad input.

    `embed` stands in for the parts network.
    """
    out, options, clock = Path(out), (options or Options()).resolved(), Stopwatch()
    weights = None if embed else named_weights(options.parts)
    if options.adapt:
        require_training_libraries("--adapt", "torch")
    backend = choose_backend(options.device, options.threads)
    with clock.stage("scene"):
        posed = prepare_scene(read_mvsnet_scene(Path(scene), backend.threads), options.max_size, backend.threads)
    views, names = [StoredView.of(view) for view in posed.views], [view.name for view in posed.views]
    folder.check_free(out, names)

    with single_threaded_libraries(), folder.staging_in(out) as staging:
        maps = StoredMaps(staging, views)
        matched = write_maps(posed.views, maps, weights, embed, options, backend, clock, progress)
        maps.views = views = [StoredView.of(view) for view in matched]
        with clock.stage("fusion"):
            points, why_empty = write_cloud(staging, maps, options.fusion, backend, progress)
        summary = summarise(out, points, len(views), posed.left_out, backend, clock.seconds)
        write_views(staging / folder.VIEWS, views)
        write_options(staging / folder.CONFIG, options)
        folder.write_record(staging, summary)
        # With no points, the maps are still worth keeping for `fuse`, but not in place of an earlier cloud.
        if points or not (out / folder.CLOUD).exists():
            folder.replace_run(staging, out, names)
    if not points:
        raise ElasticMVSError(f"{scene}: no points: {why_empty}")
    return summary


def fuse(
    run: str | Path,
    options: FusionOptions | None = None,
    progress: Progress = silent,
    device: Device = "auto",
    threads: int = 0,
) -> Summary:
    """Fuses a finished run's maps again, by default with its own options, and replaces its cloud."""
    run, clock = Path(run), Stopwatch()
    record, stored = folder.read_record(run), read_options(run / folder.CONFIG, Options)
    options, maps = options or stored.fusion, StoredMaps(run, read_views(run / folder.VIEWS))
    backend = choose_backend(device, threads)
    with single_threaded_libraries(), folder.staging_in(run) as staging:
        with clock.stage("fusion"):
            points, why_empty = write_cloud(staging, maps, options, backend, progress)
        if not points:
            raise ElasticMVSError(f"{run}: no points: {why_empty}")
        write_options(staging / folder.CONFIG, replace(stored, fusion=options))
        seconds = {**record.get("seconds", {}), **clock.seconds}
        folder.save_record(staging, {**record, "points": points, "seconds": seconds})
        folder.publish(staging, run, map(Path, (folder.CLOUD, folder.CONFIG, folder.RECORD)))
    return summarise(run, points, len(maps.views), record.get("left_out", ()), backend, clock.seconds)


def write_maps(
    views: Sequence[View],
    maps: StoredMaps,
    weights: Weights | None,
    embed: Embed | None,
    options: Options,
    backend: Backend,
    clock: Stopwatch,
    progress: Progress,
) -> Sequence[View]:
    """Returns the views with the poses that the maps were made under."""
    matcher = PatchMatch(views, options.stereo, options.seed, backend, Scratch(maps.folder / "planes", backend))
    if embed := Embedder(weights, backend) if weights else embed:
        with clock.stage("parts"):
            matcher.use_parts(embed, progress)
    if weights and options.adapt:
        from elasticmvs.parts.training.adapt import adapt

        with clock.stage("adapt"):
            matcher.use_parts(Embedder(adapt(weights, matcher, maps.folder / "labels", progress), backend))
    with clock.stage("stereo"):
        matcher.run(lambda index, found: maps.write(index, found, load_photo(views[index])), progress)
    return matcher.views


def write_cloud(
    staging: Path, maps: StoredMaps, options: FusionOptions, backend: Backend, progress: Progress
) -> tuple[int, str]:
    """The number of points, and the reason in case that is none."""
    cameras, sources = [view.camera for view in maps.views], [view.sources for view in maps.views]
    fusion = Fusion(cameras, sources, maps, options, backend, Scratch(staging / "fusion", backend))
    points = write_ply(staging / folder.CLOUD, fusion.run(progress), precise=needs_doubles(maps.views))
    if not points:
        (staging / folder.CLOUD).unlink()
    return points, fusion.tally.why_empty(options)


def needs_doubles(views: Sequence[StoredView]) -> bool:
    """Whether float32 would round a position by more than a hundredth of the smallest pixel."""
    offset = max(np.abs(view.camera.centre).max() for view in views)
    return bool(offset * 2.0**-24 > 0.01 * min(view.depth_range[0] / view.camera.focal for view in views))


def summarise(
    run: Path, points: int, views: int, left_out: Sequence[str], backend: Backend, seconds: dict[str, float]
) -> Summary:
    device = backend.name, backend.instruction_set, backend.threads
    return Summary(run / folder.CLOUD, points, views, tuple(left_out), *device, seconds, peak_memory_mb())

"""The stages in order: scene, parts, stereo, fusion, export."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from elasticmvs.errors import ElasticMVSError, require_libraries
from elasticmvs.fusion.options import FusionOptions
from elasticmvs.io.config import read_options
from elasticmvs.io.limits import bytes_of
from elasticmvs.io.progress import Progress, silent
from elasticmvs.native.backend import Device
from elasticmvs.native.devices import choose_backend
from elasticmvs.native.threads import single_threaded_libraries, usable_cores
from elasticmvs.options import Options
from elasticmvs.parts.embedder import parts_of
from elasticmvs.parts.weights import named_weights
from elasticmvs.run import folder
from elasticmvs.run.depth_stage import make_maps, stereo_key
from elasticmvs.run.finish import finish, new_summary
from elasticmvs.run.foreign import import_maps
from elasticmvs.run.maps import StoredMaps
from elasticmvs.run.record import read_views
from elasticmvs.run.resources import fit_memory
from elasticmvs.run.resume import Finished
from elasticmvs.run.summary import Summary
from elasticmvs.run.team import ALONE, Team
from elasticmvs.run.workspace import Workspace, key_of
from elasticmvs.scene.prepare import prepare_scene
from elasticmvs.scene.readers.recognise import read_scene
from elasticmvs.scene.view import Scene
from elasticmvs.stereo.inputs import Embed, Parts

log = logging.getLogger(__name__)


def reconstruct(
    scene: str | Path,
    out: str | Path,
    options: Options | None = None,
    progress: Progress = silent,
    *,
    embed: Embed | None = None,
    team: Team = ALONE,
) -> Summary:
    """Turns a capture into depth maps and `out`/fused.ply. Raises ElasticMVSError on bad input.

    What an earlier or a stopped run left in `out` is used where it still holds. `embed` stands in for the network.
    """
    out, options = Path(out), (options or Options()).resolved()
    weights = None if embed else named_weights(options.parts)
    if options.adapt:
        require_libraries("--adapt", "train", "torch")
        if embed:
            raise ElasticMVSError("adapt tunes the parts network, but embed stands in for it")
    with working_in(out, options, progress, team) as space:
        earlier = Finished.read(out)
        space.scratch.earlier_facts = earlier.facts
        with space.stage("scene"):
            posed = team.decide(lambda: open_scene(Path(scene), out, options, space))
        cameras, stored_pixels = [view.camera for view in posed.views], max(view.stored_pixels for view in posed.views)
        fit_memory(space, cameras, stored_pixels, options.stereo, options.max_memory)
        parts = Parts(embed, uuid.uuid4().hex) if embed else parts_of(weights, space.backend) if weights else None

        inputs = stereo_key(posed.views, parts, options)
        if team.decide(lambda: earlier.inputs == inputs and all(earlier.key(out, name) for name in earlier.maps)):
            log.info("The depth maps are up to date")
            if done := team.decide(lambda: folder.summary_if_fused(out, options.fusion, posed.left_out)):
                team.decide(lambda: folder.clear(space.scratch.folder))
                return replace(done, seconds=space.seconds)
            return fuse_stored(out, options, space, posed.left_out)
        with space.stage("stereo"):
            maps, keys, moved_poses = make_maps(posed.views, parts, options, out, earlier, space)
        made_from = Finished.of(inputs, maps, keys, space.scratch.facts)
        return finish(
            maps, key_of(keys), options, new_summary(maps, posed.left_out, space, moved_poses), made_from, space
        )


def fuse(
    run: str | Path,
    options: FusionOptions | None = None,
    progress: Progress = silent,
    device: Device = "auto",
    threads: int = 0,
    *,
    max_memory: str = "auto",
    team: Team = ALONE,
) -> Summary:
    """Fuses a finished run's maps again, by default with its own options, and replaces its cloud."""
    run = Path(run)
    folder.read_record(run)
    with working_in(run, Options(device=device, threads=threads, max_memory=max_memory), progress, team) as space:
        # Apart from the files of a stopped reconstruction, which must stay.
        space.scratch.folder /= "fuse"
        stored = read_options(run / folder.CONFIG, Options)
        fit_memory(
            space,
            [view.camera for view in read_views(run / folder.VIEWS)],
            0,
            replace(stored.stereo, sources=1),
            max_memory,
        )
        try:
            return fuse_stored(run, replace(stored, fusion=options or stored.fusion), space)
        finally:
            space.scratch.discard(".")


def fuse_depth_maps(
    scene: str | Path,
    out: str | Path,
    options: Options | None = None,
    progress: Progress = silent,
    *,
    depth: str | Path | None = None,
    confidence: str | Path | None = None,
) -> Summary:
    """Fuses the maps that another method wrote for a scene, into a run folder. Their folders are looked for in it."""
    out, options = Path(out), options or Options()
    with working_in(out, options, progress, ALONE) as space:
        space.scratch.folder /= "fuse"
        try:
            with space.stage("scene"):
                folders = [Path(given) if given else None for given in (depth, confidence)]
                maps, left_out = import_maps(Path(scene), folders[0], folders[1], out, options, space)
            return finish(maps, uuid.uuid4().hex, options, new_summary(maps, left_out, space), Finished(), space)
        finally:
            space.scratch.discard(".")


def open_scene(scene: Path, out: Path, options: Options, space: Workspace) -> Scene:
    folder.check_free(out, [])  # before structure from motion, which may take hours
    found = read_scene(scene, space.reading)
    folder.check_free(out, [view.name for view in found.views])
    return prepare_scene(found, options.max_size, space.reading)


def fuse_stored(run: Path, options: Options, space: Workspace, left_out: tuple[str, ...] | None = None) -> Summary:
    earlier, maps = folder.stored_summary(run), StoredMaps(run, read_views(run / folder.VIEWS))
    begun = new_summary(maps, earlier.left_out if left_out is None else left_out, space, earlier.poses_corrected)
    begun = replace(begun, seconds=earlier.seconds)
    summary = finish(maps, space.team.decide(lambda: uuid.uuid4().hex), options, begun, Finished.read(run), space)
    return replace(summary, seconds=space.seconds)


@contextmanager
def working_in(out: Path, options: Options, progress: Progress, team: Team) -> Iterator[Workspace]:
    backend = choose_backend(options.device, options.threads or max(usable_cores() // team.on_this_machine, 1))
    if bytes_of(options.max_memory):
        backend.in_flight = 1  # until the photos' size is known
    with ExitStack() as stack, single_threaded_libraries():
        team.decide(lambda: stack.enter_context(folder.locked(out)))
        yield Workspace(out / folder.WORK, backend, progress, team)

"""Stereo for a run: finds which views still need their maps, and stages those."""

from collections.abc import Sequence
from pathlib import Path

from elasticmvs.options import Options
from elasticmvs.parts.embedder import Embedder, parts_of
from elasticmvs.run.maps import StoredMaps, write_maps
from elasticmvs.run.record import StoredView
from elasticmvs.run.resources import check_disk
from elasticmvs.run.resume import Finished
from elasticmvs.run.workspace import Workspace, key_of
from elasticmvs.scene.view import View
from elasticmvs.stereo.inputs import Parts
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.patchmatch import PatchMatch


def stereo_key(views: Sequence[View], parts: Parts | None, options: Options) -> str:
    each = [
        key_of(view.name, view.picture, view.camera.numbers, view.depth_range, view.sources, view.points.tobytes())
        for view in views
    ]
    return key_of(each, parts and parts.key, options.adapt, options.seed, options.stereo)


def make_maps(
    views: Sequence[View], parts: Parts | None, options: Options, out: Path, earlier: Finished, space: Workspace
) -> tuple[StoredMaps, list[str], bool]:
    """The maps, their keys, and whether the poses were corrected."""
    scratch, matcher = space.scratch, PatchMatch(views, parts, options.stereo, options.seed, space)
    space.team.decide(lambda: check_disk(scratch.folder, [view.camera for view in views], options.stereo))
    if options.adapt and parts and isinstance(parts.embed, Embedder):
        from elasticmvs.training.adapt import adapt

        matcher.parts = parts_of(adapt(parts.embed.weights, matcher), space.backend)

    def is_published(index: int) -> bool:
        return earlier.key(out, views[index].name) == matcher.keys[index]

    def stage(index: int, maps: DepthMaps) -> None:
        vectors = space.backend.download(matcher.inputs.parts(index, matcher.parts).values) if matcher.parts else None
        write_maps(scratch.path("maps", matcher.keys[index]), maps, matcher.inputs.masked(index), vectors)

    matcher.run(stage, lambda index: is_published(index) or scratch.has("maps", matcher.keys[index]))
    for group in ("photos", "parts", "tracks", "labels", "level1"):
        scratch.discard(group)
    staged = {
        index: scratch.path("maps", matcher.keys[index]) for index in space.lacking(is_published, range(len(views)))
    }
    return StoredMaps(out, list(map(StoredView.of, matcher.views)), staged), matcher.keys, matcher.moved_poses

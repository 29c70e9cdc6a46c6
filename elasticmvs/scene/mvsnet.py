"""Scenes in the MVSNet layout, and BlendedMVS's variant of it."""

import logging
from dataclasses import replace
from pathlib import Path

from elasticmvs.errors import ElasticMVSError
from elasticmvs.scene.cam_file import read_cam_file
from elasticmvs.scene.camera import Camera
from elasticmvs.scene.pair_file import read_pair_file
from elasticmvs.scene.photos import PHOTO_SUFFIXES, read_photo
from elasticmvs.scene.view import Scene, View
from elasticmvs.work import in_order

log = logging.getLogger(__name__)

CAM_SUFFIX = "_cam.txt"

Key = int | str  # a file's number, or its stem where that is no number


def read_mvsnet_scene(folder: Path, threads: int = 1) -> Scene:
    """Reads every camera and tries every photo, so that a bad file stops the run before it starts."""
    if not folder.is_dir():
        raise ElasticMVSError(f"{folder}: no such folder")
    photo_folder, cam_folder = child(folder, "images", "blended_images"), child(folder, "cams", "cams_1")
    if not photo_folder or not cam_folder:
        raise ElasticMVSError(f"{folder}: not a scene: it needs the folders images/ and cams/")
    photos = by_key([(p.stem, p) for p in files(photo_folder) if is_photo(p)])
    cams = by_key([(p.name[: -len(CAM_SUFFIX)], p) for p in files(cam_folder) if p.name.lower().endswith(CAM_SUFFIX)])
    pair_file = child(folder, "pair.txt") or child(cam_folder, "pair.txt")
    pairs: dict[Key, list[int]] = dict(read_pair_file(pair_file).items()) if pair_file else {}

    listed = {*pairs, *(source for sources in pairs.values() for source in sources)} or {*photos, *cams}
    keys, left_out = [], []
    for key in sorted(listed, key=lambda key: (isinstance(key, str), key)):
        name = photos[key].stem if key in photos else f"{key:08d}" if isinstance(key, int) else key
        if key in photos and key in cams:
            keys.append(key)
            continue
        missing = cam_folder / f"{name}{CAM_SUFFIX}" if key in photos else photo_folder / f"{name}.*"
        log.warning("%s is missing; that view is left out", missing)
        left_out.append(name)
    if len(keys) < 2:
        raise ElasticMVSError(f"{folder}: {len(keys)} photos have a camera file, and stereo needs 2")

    position = {key: index for index, key in enumerate(keys)}
    views = in_order(lambda key: read_view(photos[key], cams[key]), keys, threads)
    sources = [tuple(position[source] for source in pairs.get(key, []) if source in position) for key in keys]
    return Scene(folder, tuple(replace(v, sources=s) for v, s in zip(views, sources, strict=True)), tuple(left_out))


def read_view(photo: Path, cam_path: Path) -> View:
    cam = read_cam_file(cam_path)
    height, width = read_photo(photo).shape[:2]
    return View(photo.stem, photo, cam_path, Camera(cam.intrinsics, cam.cam_from_world, width, height), cam.depth_range)


def child(folder: Path, *names: str) -> Path | None:
    """The first of `names` that the folder holds, in any letter case."""
    entries = {entry.name.lower(): entry for entry in sorted(folder.iterdir())}
    return next((entries[name] for name in names if name in entries), None)


def files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not path.name.startswith(".") and path.is_file()]


def is_photo(path: Path) -> bool:
    # BlendedMVS keeps a masked copy beside each photo.
    return path.suffix.lower() in PHOTO_SUFFIXES and not path.stem.endswith("_masked")


def by_key(stems: list[tuple[str, Path]]) -> dict[Key, Path]:
    paths: dict[Key, Path] = {}
    for stem, path in stems:
        key = int(stem) if stem.isdecimal() else stem
        if key in paths:
            raise ElasticMVSError(f"{path}: names the same view as {paths[key].name}")
        paths[key] = path
    return paths

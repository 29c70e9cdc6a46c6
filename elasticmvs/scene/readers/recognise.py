"""Telling what kind of capture a folder holds."""

import logging
from pathlib import Path

from elasticmvs.errors import ElasticMVSError
from elasticmvs.io.files import child
from elasticmvs.scene.listing import Listed, assemble
from elasticmvs.scene.names import printable, view_names
from elasticmvs.scene.outputs import is_export, is_run
from elasticmvs.scene.photo_files import find_photos
from elasticmvs.scene.readers.colmap import find_model, list_colmap, model_in
from elasticmvs.scene.readers.llff import list_llff
from elasticmvs.scene.readers.mvsnet import CAM_SUFFIX, list_mvsnet
from elasticmvs.scene.readers.transforms import list_transforms, read_sparse_cloud
from elasticmvs.scene.readers.unposed import list_unposed
from elasticmvs.scene.reading import Reading
from elasticmvs.scene.sparse_cloud import with_cloud
from elasticmvs.scene.view import Scene

log = logging.getLogger(__name__)


def list_posed(folder: Path) -> tuple[list[Listed], list[str]] | None:
    """The views that the folder lists, and the names of those that it lacks."""
    cams = child(folder, "cams", "cams_1")
    if cams and (not (is_run(cams) or is_export(cams)) or any(cams.glob(f"*{CAM_SUFFIX}"))):
        log.info("Found a scene in the MVSNet layout")
        return list_mvsnet(folder)
    model = find_model(folder, "sparse") or model_in(folder)
    if not model and (transforms := child(folder, "transforms.json", "transforms_train.json")):
        log.info("Found a NeRF capture: %s", printable(transforms))
        return list_transforms(transforms), []
    if model := model or find_model(folder, "colmap/sparse"):
        kind = "workspace" if child(folder, "stereo") else "project"
        log.info("Found a COLMAP %s: %s", kind, printable(model.images.parent))
        return list_colmap(folder, model), []
    if poses := child(folder, "poses_bounds.npy"):
        log.info("Found an LLFF capture: %s", printable(poses))
        return list_llff(poses), []
    return None


def list_photos(folder: Path, reading: Reading) -> tuple[list[Listed], list[str]]:
    root, names, unread = find_photos(folder)
    if len(names) < 2:
        kinds = "a COLMAP model, a transforms.json, a poses_bounds.npy, the folders images/ and cams/, or two photos"
        raise ElasticMVSError(f"{folder}: not a scene: it needs {kinds}")
    log.info("Found %d photos with no poses", len(names))
    listing, left_out = list_unposed(folder, root, names, reading)
    return listing, left_out + view_names(unread)


def read_scene(folder: Path, reading: Reading) -> Scene:
    """`folder` may also be a transforms file."""
    left_out: list[str] = []
    if folder.is_file() and folder.suffix.lower() == ".json":
        log.info("Found a NeRF capture: %s", printable(folder))
        folder, listing = folder.parent, list_transforms(folder)
    elif folder.is_dir():
        listing, left_out = list_posed(folder) or list_photos(folder, reading)
    else:
        raise ElasticMVSError(f"{folder}: no such folder")
    scene, source = assemble(folder, listing, reading.in_flight, left_out), listing[0].camera_file
    if source.suffix.lower() == ".json" and source.is_file() and (cloud := read_sparse_cloud(source)):
        return with_cloud(scene, *cloud, reading)
    return scene

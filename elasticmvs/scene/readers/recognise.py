"""Telling what kind of capture a folder holds."""

import logging
from pathlib import Path

from elasticmvs.errors import ElasticMVSError
from elasticmvs.io.files import child
from elasticmvs.scene.listing import Listed, assemble
from elasticmvs.scene.readers.colmap import find_model, list_colmap, model_in
from elasticmvs.scene.readers.mvsnet import list_mvsnet
from elasticmvs.scene.readers.transforms import list_transforms
from elasticmvs.scene.readers.unposed import find_photos, list_unposed
from elasticmvs.scene.reading import Reading
from elasticmvs.scene.view import Scene

log = logging.getLogger(__name__)


def list_posed(folder: Path) -> tuple[list[Listed], list[str]] | None:
    """The views that the folder lists, and the names of those that it lacks."""
    if child(folder, "cams", "cams_1"):
        log.info("Found a scene in the MVSNet layout")
        return list_mvsnet(folder)
    model = find_model(folder, "sparse") or model_in(folder)
    if not model and (transforms := child(folder, "transforms.json", "transforms_train.json")):
        log.info("Found a NeRF capture: %s", transforms)
        return list_transforms(transforms), []
    if model := model or find_model(folder, "colmap/sparse"):
        log.info("Found a COLMAP %s: %s", "workspace" if child(folder, "stereo") else "project", model.images.parent)
        return list_colmap(folder, model), []
    return None


def read_scene(folder: Path, reading: Reading) -> Scene:
    """`folder` may also be a transforms file."""
    if folder.is_file() and folder.suffix.lower() == ".json":
        log.info("Found a NeRF capture: %s", folder)
        return assemble(folder.parent, list_transforms(folder), reading.in_flight)
    if not folder.is_dir():
        raise ElasticMVSError(f"{folder}: no such folder")
    found = list_posed(folder)
    if not found:
        root, names = find_photos(folder)
        if len(names) < 2:
            kinds = "a COLMAP model, a transforms.json, the folders images/ and cams/, or two photos"
            raise ElasticMVSError(f"{folder}: not a scene: it needs {kinds}")
        log.info("Found %d photos with no poses", len(names))
        found = list_unposed(folder, root, names, reading)
    return assemble(folder, found[0], reading.in_flight, found[1])

"""Photos with no poses: structure from motion through pycolmap."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from elasticmvs.errors import ElasticMVSError, require_libraries
from elasticmvs.io.files import child
from elasticmvs.io.limits import check_view_count
from elasticmvs.native.threads import in_order
from elasticmvs.scene.lens import Lens
from elasticmvs.scene.listing import Listed, brief, some_points, view_names
from elasticmvs.scene.photos import Stored, inspect_photo
from elasticmvs.scene.readers.logged_frame import find_log, in_frame_of, logged_poses, with_logged_poses
from elasticmvs.scene.readers.mvsnet import is_photo
from elasticmvs.scene.reading import Reading

log = logging.getLogger(__name__)

MATCH_ALL_UP_TO = 150  # photos; more are matched in the order of their names, and by GPS
LONGEST_SIDE = 1600
ENOUGH_PLACED = 0.9
FIRST_PAIR_DEGREES = 4, 16, 1.5  # in turn; COLMAP's own 16 finds no start in a walk along a street
NOT_PHOTOS = {"masks", "depth", "truth"}
MADE_BY_A_RUN = {"colour", "normal", "factors", "preview"}


def photos_under(folder: Path) -> Iterator[Path]:
    """Leaves out hidden files, masks, and subfolders that are runs, exports or scenes of their own."""
    skipped = NOT_PHOTOS | (MADE_BY_A_RUN if child(folder, "run.json") else set())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield from [path] * is_photo(path)
        elif path.name.lower() not in skipped and not child(path, "run.json", ".working", "sparse", "cams"):
            yield from () if folder.resolve().is_relative_to(path.resolve()) else photos_under(path)


def find_photos(folder: Path) -> tuple[Path, list[str]]:
    """The folder that holds the photos, and their paths within it."""
    root = child(folder, "images", folder.resolve().name) or folder
    root = root if root.is_dir() else folder
    return root, [path.relative_to(root).as_posix() for path in photos_under(root)]


def solve(root: Path, names: Sequence[str], stored: Sequence[Stored], masks: Path | None, reading: Reading) -> Any:
    """The largest model, or None."""
    require_libraries("structure from motion", None, "pycolmap")
    import pycolmap

    log.info("Running structure from motion on %d photos", len(names))
    pycolmap.logging.minloglevel = 3
    pycolmap.set_random_seed(0)
    threads, reader = {"num_threads": reading.threads}, {"mask_path": masks} if masks else {}
    # COLMAP shares a camera only where EXIF names its make, and photos with one each often cannot be placed.
    groups: dict[object, list[str]] = {}
    for name, photo in zip(names, stored, strict=True):
        groups.setdefault((photo.size, photo.device), []).append(name)
    extraction = {"num_threads": reading.in_flight, "max_image_size": LONGEST_SIDE}  # 450 MB a thread
    with tempfile.TemporaryDirectory(dir=reading.scratch) as work:
        database = Path(work, "features.db")
        for group in groups.values():
            pycolmap.extract_features(database, root, group, pycolmap.CameraMode.SINGLE, reader, extraction)
        log.info("Matching their features")
        if len(names) <= MATCH_ALL_UP_TO:
            pycolmap.match_exhaustive(database, threads)
        else:
            pycolmap.match_sequential(database, threads, {"overlap": 6, "quadratic_overlap": False})
            pycolmap.match_sequential(database, threads)
            pycolmap.match_spatial(database, threads)
        log.info("Placing the cameras")
        model = None
        for degrees in FIRST_PAIR_DEGREES:
            mapper = {"init_min_tri_angle": degrees, "init_max_forward_motion": 1.0, "abs_pose_min_num_inliers": 20}
            mapping = {**threads, "random_seed": 0, "extract_colors": False, "mapper": mapper}
            mapping |= {"min_model_size": 2, "triangulation": {"ignore_two_view_tracks": len(names) > MATCH_ALL_UP_TO}}
            models = pycolmap.incremental_mapping(database, root, work, mapping).values()
            model = max(filter(None, [model, *models]), key=lambda one: one.num_reg_images(), default=None)
            if model and model.num_reg_images() >= ENOUGH_PLACED * len(names):
                break
    return model


def plain_model(model: Any, targets: dict[str, Any]) -> dict[str, Any]:
    """Per registered photo: its lens, pose and some points, as plain lists."""
    if not model:
        return {}
    model = with_logged_poses(model, targets) if targets else model
    return {image.name: plain_image(model, image) for image in model.images.values() if image.has_pose}


def plain_image(model: Any, image: Any) -> dict[str, Any]:
    camera, seen = image.camera, [point.point3D_id for point in image.get_observation_points2D()]
    points = np.reshape([model.points3D[point_id].xyz for point_id in some_points(np.array(seen))], (-1, 3))
    lens = [camera.model.name, camera.params.tolist(), camera.width, camera.height]
    return {"lens": lens, "pose": image.cam_from_world().matrix().tolist(), "points": points.round(5).tolist()}


def list_unposed(folder: Path, root: Path, names: Sequence[str], reading: Reading) -> tuple[list[Listed], list[str]]:
    """The photos that structure from motion placed, and the names of the others."""
    check_view_count(root, len(names))
    trajectory = find_log(folder, root)
    targets = logged_poses(trajectory, names) if trajectory else {}
    stored = list(in_order(inspect_photo, (root / name for name in names), reading.in_flight))
    masks = child(folder, "masks")
    masks = masks if masks and all((masks / f"{name}.png").exists() for name in names) else None
    drawn = [hashlib.sha256((masks / f"{name}.png").read_bytes()).hexdigest() for name in names] if masks else None
    inputs = "poses", names, [photo.digest for photo in stored], drawn, [pose.tolist() for pose in targets.values()]
    placed = reading.remember(inputs, lambda: plain_model(solve(root, names, stored, masks, reading), targets))
    if len(placed) < 2:
        causes = "are they black or plain, do they overlap too little, or did the camera only rotate?"
        raise ElasticMVSError(f"{root}: structure from motion placed none of the {len(names)} photos: {causes}")

    listing = []
    for name in filter(placed.__contains__, names):
        (model, params, *size), pose = placed[name]["lens"], np.vstack([placed[name]["pose"], [0, 0, 0, 1]])
        points = np.reshape(placed[name]["points"], (-1, 3))
        listing.append(Listed(name, root / name, root, pose, Lens(model, tuple(params), *size), points=points))
    if lost := [view for name, view in zip(names, view_names(names), strict=True) if name not in placed]:
        log.warning("Structure from motion could not place %d photos, which are left out: %s", len(lost), brief(lost))
    return (in_frame_of(trajectory, targets, listing) if trajectory else listing), lost

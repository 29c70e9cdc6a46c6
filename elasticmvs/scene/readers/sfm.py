"""Structure from motion through pycolmap. Features and matches go to a database, where a stopped run finds them."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from elasticmvs.io.files import require_room
from elasticmvs.io.limits import DATABASE_PER_PHOTO
from elasticmvs.scene.photos import Stored
from elasticmvs.scene.readers.sfm_pairs import choose_pairs
from elasticmvs.scene.reading import Reading

log = logging.getLogger(__name__)

LONGEST_SIDE = 1600
LEAST_SIDE = 640  # pixels; features are found at this size even if stereo runs at a smaller one
MATCH_ALL_UP_TO = 150  # photos, in the last effort
ENOUGH_FEATURES = 1500  # in the median photo; with fewer, SIFT starts at twice the size
NEARLY_ALL, ENOUGH_PLACED = 0.97, 0.9  # shares that spare the next effort, and the next first pair
FIRST_PAIR_DEGREES = 4, 16, 1.5  # in turn; COLMAP's own 16 finds no start in a walk along a street
PHOTOS_PER_BATCH, PAIRS_PER_BATCH = 4, 50  # per thread


@dataclass(frozen=True)
class Effort:
    side: int  # pixels that photos are reduced to
    doubled: bool  # SIFT starts at twice that size: three times the features, in four times the time
    following: int  # see choose_pairs
    alike: int


@dataclass(frozen=True)
class Staged:
    """The photos as COLMAP gets them."""

    root: Path
    names: Sequence[str]
    stored: Sequence[Stored]
    masks: Path | None


def efforts(photos: Staged, max_size: int) -> list[Effort]:
    side = min(max(max_size, LEAST_SIDE), LONGEST_SIDE, max(max(photo.size) for photo in photos.stored))
    alike = MATCH_ALL_UP_TO if len(photos.names) <= MATCH_ALL_UP_TO else 30
    doubled = [Effort(side, True, 3, 6), Effort(side, True, 6, alike)]
    return doubled if side <= LEAST_SIDE else [Effort(side, False, 3, 6), *doubled]


def largest_model(photos: Staged, work: Path, reading: Reading) -> Any:
    """Each effort follows only if the one before has left photos out."""
    import pycolmap

    pycolmap.logging.minloglevel = 3
    pycolmap.set_random_seed(0)
    model, wanted = None, len(photos.names)
    for effort in (planned := efforts(photos, reading.max_size)):
        if model:
            log.info("Placed %d of the %d photos; trying harder", model.num_reg_images(), wanted)
        if not is_sound(database := work / f"{effort.side}-{effort.doubled}.db"):
            for path in work.glob(f"{database.name}*"):
                path.unlink()
        require_room(work, DATABASE_PER_PHOTO * wanted, "structure from motion")
        if not extract_features(database, photos, effort, reading):
            continue
        match_features(database, photos.names, effort, reading)
        for degrees in FIRST_PAIR_DEGREES:
            models = [model, *place_cameras(database, photos, degrees, reading)]
            model = max(filter(None, models), key=lambda one: one.num_reg_images(), default=None)
            if effort is not planned[-1] or (model and model.num_reg_images() >= ENOUGH_PLACED * wanted):
                break
        if model and model.num_reg_images() >= NEARLY_ALL * wanted:
            break
    reading.progress("Placing the cameras", 1)
    return model


def is_sound(database: Path) -> bool:
    """A power cut may have damaged it."""
    try:
        with closing(sqlite3.connect(database)) as connection:
            return bool(connection.execute("PRAGMA quick_check").fetchone() == ("ok",))
    except sqlite3.DatabaseError:
        return False


def extract_features(database: Path, photos: Staged, effort: Effort, reading: Reading) -> bool:
    """Gives up early if they are too few at this size."""
    import pycolmap

    # COLMAP shares a camera only where EXIF names its make, and photos with one each often cannot be placed.
    groups: dict[object, list[str]] = {}
    for name, photo in zip(photos.names, photos.stored, strict=True):
        groups.setdefault((photo.size, photo.device), []).append(name)
    threads = reading.in_flight  # each takes 450 MB, or a quarter of that unless it is doubled
    extraction = {"num_threads": threads, "max_image_size": effort.side, "sift": {"first_octave": -effort.doubled}}
    reader: dict[str, Any] = {"mask_path": photos.masks} if photos.masks else {}
    counts: list[int] = []
    batch = PHOTOS_PER_BATCH * threads
    for group in groups.values():
        own = dict(reader)
        for first in range(0, len(group), batch):
            names = group[first : first + batch]  # COLMAP skips those that it has
            pycolmap.extract_features(database, photos.root, names, pycolmap.CameraMode.SINGLE, own, extraction)
            with pycolmap.Database.open(database) as opened:
                images = list(filter(None, map(opened.read_image_with_name, names)))
                counts += [opened.num_keypoints_for_image(image.image_id) for image in images]
            own |= {"existing_camera_id": images[0].camera_id} if images else {}
            if not effort.doubled and np.median(counts or [0]) < ENOUGH_FEATURES:
                return False
            reading.progress("Features", len(counts) / len(photos.names))
    return True


def match_features(database: Path, names: Sequence[str], effort: Effort, reading: Reading) -> None:
    import pycolmap

    with pycolmap.Database.open(database) as opened:
        images = [image for name in names if (image := opened.read_image_with_name(name))]
        pairs = choose_pairs(
            len(images), lambda k: opened.read_descriptors(images[k].image_id).data, effort.following, effort.alike
        )
    listed, threads = database.with_suffix(".txt"), {"num_threads": reading.threads}
    batch = PAIRS_PER_BATCH * reading.threads
    for first in range(0, len(pairs), batch):
        lines = (f"{images[a].name} {images[b].name}\n" for a, b in pairs[first : first + batch])
        listed.write_text("".join(lines), "utf-8")
        pycolmap.match_image_pairs(database, threads, {"match_list_path": listed})
        reading.progress("Matching", min((first + batch) / len(pairs), 1))
    pycolmap.match_spatial(database, threads, {"max_num_neighbors": effort.alike})  # by GPS


def place_cameras(database: Path, photos: Staged, degrees: float, reading: Reading) -> list[Any]:
    """Incrementally, from a first pair that stands so far apart."""
    import pycolmap

    total, placed = len(photos.names), count(3)
    mapping = {
        "num_threads": reading.threads,
        "random_seed": 0,
        "extract_colors": False,
        "min_model_size": 2,
        "mapper": {"init_min_tri_angle": degrees, "init_max_forward_motion": 1.0, "abs_pose_min_num_inliers": 20},
        "triangulation": {"ignore_two_view_tracks": total > MATCH_ALL_UP_TO},
    }

    def report() -> None:
        reading.progress("Placing the cameras", min(next(placed), total - 1) / total)

    models = pycolmap.incremental_mapping(database, photos.root, database.parent, mapping, next_image_callback=report)
    return list(models.values())

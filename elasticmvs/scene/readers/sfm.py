"""Structure from motion through pycolmap. Features and matches go to a database, where a stopped run finds them."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.io.files import require_room
from elasticmvs.io.limits import DATABASE_PER_PHOTO
from elasticmvs.native.threads import in_order
from elasticmvs.scene.photos import Stored, read_image, resized
from elasticmvs.scene.readers.sfm_folds import unfolded
from elasticmvs.scene.readers.sfm_pairs import choose_pairs
from elasticmvs.scene.reading import Reading
from elasticmvs.scene.tie_points import root_sift

log = logging.getLogger(__name__)

FIRST_SIDE, LONGEST_SIDE = 1024, 1600
LEAST_SIDE = 640  # pixels; features are found at this size even if stereo runs at a smaller one
MATCH_ALL_UP_TO = 150  # photos, in the last effort
NEARLY_ALL, ENOUGH_PLACED = 0.97, 0.9  # shares that spare the next effort, and the next first pair
FEATURES = 4000  # per photo, at most
# In turn: the least angle of the first pair, and the inliers that place a photo. COLMAP's own 16 degrees find no start
# in a walk along a street.
STARTS = (4, 20), (4, 12), (16, 12), (1.5, 12)
PAIRS_PER_BATCH = 50  # per thread


@dataclass(frozen=True)
class Effort:
    side: int  # pixels that photos are reduced to
    following: int  # see choose_pairs
    alike: int


@dataclass(frozen=True)
class Staged:
    """The photos as COLMAP gets them."""

    root: Path
    names: Sequence[str]
    stored: Sequence[Stored]
    masks: Path | None
    has_fixed_pixels: bool = False

    def grey(self, name: str) -> Array:
        pixels = read_image(self.root / name)
        return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)

    def mask(self, name: str) -> Array:
        assert self.masks
        return read_image(self.masks / f"{name}.png")


def efforts(photos: Staged, max_size: int) -> list[Effort]:
    side = min(max(max_size, LEAST_SIDE), LONGEST_SIDE, max(max(photo.size) for photo in photos.stored))
    alike = MATCH_ALL_UP_TO if len(photos.names) <= MATCH_ALL_UP_TO else 30
    return [Effort(min(side, FIRST_SIDE), 3, 6), Effort(side, 6, alike)]


def largest_model(photos: Staged, work: Path, reading: Reading) -> Any:
    """Each effort follows only if the one before has left photos out."""
    import pycolmap

    pycolmap.logging.minloglevel = 3
    pycolmap.set_random_seed(0)
    model, wanted = None, len(photos.names)
    for effort in (planned := efforts(photos, reading.max_size)):
        if model:
            log.info("Placed %d of the %d photos; trying harder", model.num_reg_images(), wanted)
        if not is_sound(database := work / f"{effort.side}.db"):
            for path in work.glob(f"{database.name}*"):
                path.unlink()
        require_room(work, DATABASE_PER_PHOTO * wanted, "structure from motion")
        extract_features(database, photos, effort, reading)
        match_features(database, photos, effort, reading)
        found = best_start(database, photos, STARTS if effort is planned[-1] else STARTS[:2], reading)
        if placed_in(found) > placed_in(model):
            solve = partial(best_start, photos=photos, starts=STARTS[1:3], reading=reading)
            model = unfolded(found, database, photos.names, solve)
        if placed_in(model) >= NEARLY_ALL * wanted:
            break
    reading.progress("Placing the cameras", 1)
    return model


def placed_in(model: Any) -> int:
    return int(model.num_reg_images()) if model else 0


def best_start(database: Path, photos: Staged, starts: Sequence[tuple[float, int]], reading: Reading) -> Any:
    model = None
    for turn, (degrees, inliers) in enumerate(starts):
        model = max([model, *place_cameras(database, photos, degrees, inliers, reading)], key=placed_in)
        if placed_in(model) >= (ENOUGH_PLACED if turn else NEARLY_ALL) * len(photos.names):
            break
    return model


def is_sound(database: Path) -> bool:
    """A power cut may have damaged it."""
    try:
        with closing(sqlite3.connect(database)) as connection:
            return bool(connection.execute("PRAGMA quick_check").fetchone() == ("ok",))
    except sqlite3.DatabaseError:
        return False


def features_of(photos: Staged, name: str, effort: Effort) -> tuple[Array, Array]:
    """As COLMAP has them: pixels with centres at 0.5, and descriptors of length 512 in bytes."""
    grey = photos.grey(name)
    size = np.array(grey.shape[::-1])
    reduced = np.rint(size * min(effort.side / size.max(), 1)).clip(1).astype(int)
    mask = cv2.inRange(resized(photos.mask(name), *reduced), np.array(255), np.array(255)) if photos.masks else None
    pixels, descriptors = root_sift(resized(grey, *reduced), mask, FEATURES)
    return ((pixels + 0.5) * size / reduced).astype(np.float32), np.rint(512 * descriptors).clip(0, 255).astype(
        np.uint8
    )


def extract_features(database: Path, photos: Staged, effort: Effort, reading: Reading) -> None:
    """By OpenCV, whose SIFT is four times as fast as COLMAP's."""
    import pycolmap

    with pycolmap.Database.open(database) as opened:
        known = {image.name: image for image in opened.read_all_images()}
    # COLMAP shares a camera only where EXIF names its make, and photos with one each often cannot be placed.
    groups: dict[object, list[str]] = {}
    for name, photo in zip(photos.names, photos.stored, strict=True):
        groups.setdefault((photo.size, photo.device), []).append(name)
    for group in groups.values():
        if new := [name for name in group if name not in known]:
            reader = {"existing_camera_id": known[group[0]].camera_id} if group[0] in known else {}
            pycolmap.import_images(database, photos.root, pycolmap.CameraMode.SINGLE, new, reader)
    with pycolmap.Database.open(database) as opened:
        lacking = [image for image in opened.read_all_images() if not opened.exists_descriptors(image.image_id)]
        found = in_order(lambda image: features_of(photos, image.name, effort), lacking, reading.in_flight)
        for done, (image, (pixels, descriptors)) in enumerate(zip(lacking, found, strict=True), 1):
            with pycolmap.DatabaseTransaction(opened):
                opened.write_keypoints(image.image_id, pixels)
                sift = pycolmap.FeatureDescriptors(pycolmap.FeatureExtractorType.SIFT, descriptors)
                opened.write_descriptors(image.image_id, sift)
            reading.progress("Features", 1 - (len(lacking) - done) / len(photos.names))
    reading.progress("Features", 1)


def match_features(database: Path, photos: Staged, effort: Effort, reading: Reading) -> None:
    import pycolmap

    with pycolmap.Database.open(database) as opened:
        images = [image for name in photos.names if (image := opened.read_image_with_name(name))]
        pairs = choose_pairs(
            len(images), lambda k: opened.read_descriptors(images[k].image_id).data, effort.following, effort.alike
        )
    listed, threads = database.with_suffix(".txt"), {"num_threads": reading.threads}
    batch = PAIRS_PER_BATCH * reading.threads
    # Masks miss the bits of a backdrop that few photos show.
    stationary = {"filter_stationary_matches": photos.has_fixed_pixels, "stationary_matches_max_error": 1.0}
    verification = {"ransac": {"random_seed": 0}, **stationary}
    for first in range(0, len(pairs), batch):
        lines = (f"{images[a].name} {images[b].name}\n" for a, b in pairs[first : first + batch])
        listed.write_text("".join(lines), "utf-8")
        pycolmap.match_image_pairs(database, threads, {"match_list_path": listed}, verification)
        reading.progress("Matching", min((first + batch) / len(pairs), 1))
    pycolmap.match_spatial(database, threads, {"max_num_neighbors": effort.alike}, verification)  # by GPS


def place_cameras(database: Path, photos: Staged, degrees: float, inliers: int, reading: Reading) -> list[Any]:
    """Incrementally, from a first pair that stands so far apart."""
    import pycolmap

    total, placed = len(photos.names), count(3)
    mapping = {
        "num_threads": reading.threads,
        "random_seed": 0,
        "extract_colors": False,
        "min_model_size": 2,
        "ba_local_function_tolerance": 1e-4,
        "ba_global_function_tolerance": 1e-5,
        "mapper": {"init_min_tri_angle": degrees, "init_max_forward_motion": 1.0, "abs_pose_min_num_inliers": inliers},
        "triangulation": {"ignore_two_view_tracks": total > MATCH_ALL_UP_TO},
    }

    def report() -> None:
        reading.progress("Placing the cameras", min(next(placed), total - 1) / total)

    models = pycolmap.incremental_mapping(database, photos.root, database.parent, mapping, next_image_callback=report)
    return list(models.values())

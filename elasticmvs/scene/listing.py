"""From what a format lists to views: finds the photos and masks, and fits each camera to its photo."""

import hashlib
import logging
import math
import posixpath
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.files import Finder, folded, stays_inside
from elasticmvs.io.limits import check_image_size, check_view_count
from elasticmvs.native.threads import in_order
from elasticmvs.scene.lens import Lens, pinholes_for
from elasticmvs.scene.photos import Stored, inspect_photo, read_mask, same_shape
from elasticmvs.scene.view import Scene, View

log = logging.getLogger(__name__)

KEPT_POINTS = 400
BLANK = 3  # grey levels between the darkest and the brightest pixel

LensFor = Callable[[Stored], Lens]
"""For formats that state no size: the lens, given the photo."""


@dataclass(frozen=True, eq=False)
class Listed:
    name: str  # the photo's relative path, with its suffix
    photo: Path | None  # None if it is gone
    camera_file: Path
    cam_from_world: Array
    lens: Lens | LensFor
    depth_range: tuple[float, float] | None = None
    sources: tuple[int, ...] = ()  # positions in the listing
    points: Array = field(default_factory=lambda: np.empty((0, 3)))
    mask: Path | None = None


def some_points(points: Array) -> Array:
    return points[:: len(points) // KEPT_POINTS + 1].copy()


def brief(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def view_names(listed: Sequence[str]) -> list[str]:
    """Relative paths without their suffix, unless two photos differ in nothing else."""
    paths = [PurePosixPath(name.replace("\\", "/").replace(":", "_").replace("\0", "_")) for name in listed]
    if not all(stays_inside(str(path)) for path in paths):
        paths = below_common_folder(paths)
    stems = [posixpath.splitext(path)[0] for path in paths]
    counts = Counter(map(folded, stems))
    return [stem if counts[folded(stem)] == 1 else str(path) for stem, path in zip(stems, paths, strict=True)]


def below_common_folder(paths: Sequence[PurePosixPath]) -> list[PurePosixPath]:
    parts = [[part for part in path.parts if part.strip("/") not in ("", "..")] or ["_"] for path in paths]
    shared = len(PurePosixPath(posixpath.commonpath(["/".join([".", *own[:-1]]) for own in parts] or ["."])).parts)
    return [PurePosixPath(*own[shared:]) for own in parts]


def scene_levels(photos: Sequence[Stored]) -> tuple[float, float] | None:
    """Black and white for the photos of more than 8 bits. One pair for all keeps their colours in step."""
    deep = [photo for photo in photos if not photo.is_8_bit and math.isfinite(photo.brightest - photo.darkest)]
    if not deep:
        return None
    low, high = min(photo.darkest for photo in deep), max(photo.brightest for photo in deep)
    white = 2.0 ** math.ceil(math.log2(max(high, 1e-6)))
    return (low, high) if 0 < high - low < white / 4 else (0, white)


def fitted(entry: Listed, stored: Stored) -> tuple[Lens, int]:
    """The lens, and the orientation under which it describes the photo."""
    lens = entry.lens if isinstance(entry.lens, Lens) else entry.lens(stored)
    if fault := lens.fault():
        raise ElasticMVSError(f"{entry.camera_file}: {fault}")
    check_image_size(entry.camera_file, lens.width, lens.height)
    if same_shape(stored.size, (lens.width, lens.height)):
        return lens, 1
    if stored.orientation >= 5 and same_shape(stored.size, (lens.height, lens.width)):
        return lens, stored.orientation
    sizes = "is {}x{}, but {} describes {}x{}".format(*stored.size, entry.camera_file.name, lens.width, lens.height)
    raise ElasticMVSError(f"{entry.photo}: {sizes}, which is another shape; was it cropped or turned?")


def views_of(entry: Listed, name: str, stored: Stored, levels: tuple[float, float] | None) -> list[View]:
    assert entry.photo
    lens, orientation = fitted(entry, stored)
    width, height = stored.size[:: 1 if orientation == 1 else -1]
    digest = stored.digest
    if entry.mask:
        digest += hashlib.sha256(read_mask(entry.mask, (width, height), orientation).data).hexdigest()
    levels = None if stored.is_8_bit else levels
    return [
        View(
            *(name + ending, entry.photo, entry.camera_file, camera, entry.depth_range, entry.sources, entry.points),
            *(own_lens, entry.mask, orientation, levels, digest, width * height),
        )
        for ending, (camera, own_lens) in pinholes_for(lens, entry.cam_from_world, width, height).items()
    ]


def with_masks(folder: Path, listing: Sequence[Listed], names: Sequence[str]) -> list[Listed]:
    finder = Finder()
    masks = finder.find(folder, "masks")
    return [
        replace(entry, mask=entry.mask or finder.find(masks, f"{entry.name}.png", f"{name}.png")) if masks else entry
        for entry, name in zip(listing, names, strict=True)
    ]


def assemble(folder: Path, listing: Sequence[Listed], threads: int, left_out: Sequence[str] = ()) -> Scene:
    """Tries every photo, so that a bad file stops the run before it starts."""
    if len(listing) < 2:
        raise ElasticMVSError(f"{folder}: {len(listing)} photos have a camera, and stereo needs 2")
    check_view_count(listing[0].camera_file, len(listing))
    names = view_names([entry.name for entry in listing])
    for name, count in Counter(map(folded, names)).items():
        if count > 1:
            raise ElasticMVSError(f"{listing[0].camera_file}: lists {name} twice")
    listing = with_masks(folder, listing, names)

    present = {index: entry.photo for index, entry in enumerate(listing) if entry.photo}
    if gone := [entry.name for entry in listing if not entry.photo]:
        cause = f"{listing[0].camera_file}: {len(gone)} of its {len(listing)} photos are missing"
        if len(present) < 2:
            raise ElasticMVSError(f"{cause}, and stereo needs 2: {brief(gone, 3)}")
        log.warning("%s, and are left out: %s", cause, brief(gone))

    stored = dict(zip(present, in_order(inspect_photo, present.values(), threads), strict=True))
    usable = [index for index, own in stored.items() if own.brightest - own.darkest > BLANK * own.is_8_bit]
    if blank := [str(present[index]) for index in sorted(set(stored) - set(usable))]:
        if len(usable) < 2:
            raise ElasticMVSError(
                f"{blank[0]}: is all black or of one shade, as {len(blank)} of {len(stored)} photos are"
            )
        log.warning("All black or of one shade, and left out: %s", brief(blank))

    levels = scene_levels([stored[index] for index in usable])
    groups = in_order(lambda index: views_of(listing[index], names[index], stored[index], levels), usable, threads)
    position = {old: new for new, old in enumerate(usable)}
    views = [
        replace(view, sources=tuple(position[source] for source in view.sources if source in position))
        for group in groups
        for view in group
    ]
    return Scene(folder, tuple(views), (*left_out, *(name for k, name in enumerate(names) if k not in position)))

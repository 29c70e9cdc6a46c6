"""Photos with no poses: structure from motion through pycolmap."""

import hashlib
import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from elasticmvs.errors import ElasticMVSError, require_libraries
from elasticmvs.io.limits import check_view_count
from elasticmvs.native.threads import in_order
from elasticmvs.scene.decoding import read_bytes
from elasticmvs.scene.lens import Lens
from elasticmvs.scene.listing import Listed, some_points
from elasticmvs.scene.mask_files import find_masks, report_unmatched
from elasticmvs.scene.names import brief, view_names
from elasticmvs.scene.photos import inspect_photo
from elasticmvs.scene.readers.logged_frame import find_log, in_frame_of, logged_poses, with_logged_poses
from elasticmvs.scene.readers.sfm import Staged, largest_model
from elasticmvs.scene.readers.sfm_files import Unposed, stage
from elasticmvs.scene.reading import Reading

log = logging.getLogger(__name__)


@contextmanager
def working_folder(scratch: Path | None, inputs: object) -> Iterator[Path]:
    """It stays in `scratch` if the work is stopped, for a run on the same `inputs` to go on from."""
    if not scratch:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
        return
    work = scratch / f"sfm-{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:24]}"
    work.mkdir(exist_ok=True)
    yield work
    shutil.rmtree(work)


def solve(
    root: Path, photos: Sequence[Unposed], targets: dict[str, Any], inputs: object, reading: Reading
) -> dict[str, Any]:
    """By the name of each photo that was placed: its lens, pose and some points, as plain lists."""
    require_libraries("structure from motion", None, "pycolmap")
    log.info("Running structure from motion on %d photos", len(photos))
    with working_folder(reading.scratch, inputs) as work:
        root, names, masks = stage(root, photos, work, reading.in_flight)
        model = largest_model(Staged(root, names, [photo.stored for photo in photos], masks), work, reading)
    if not model:
        return {}
    own_name = {name: photo.name for name, photo in zip(names, photos, strict=True)}
    if targets:
        model = with_logged_poses(model, {name: targets[own] for name, own in own_name.items()})
    return {own_name[image.name]: plain_image(model, image) for image in model.images.values() if image.has_pose}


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
    present = {name: root / name for name in names if (root / name).is_file()}
    if gone := [name for name in names if name not in present]:
        if len(present) < 2:
            raise ElasticMVSError(f"{root}: {len(gone)} of its {len(names)} photos are links to nothing: {brief(gone)}")
        log.warning("These are links to nothing, and are left out: %s", brief(gone))
    stored = in_order(inspect_photo, present.values(), reading.in_flight)
    masks, searched = find_masks(folder, list(present.items()))
    photos = list(map(Unposed, present, present.values(), stored, masks))
    drawn = [[hashlib.sha256(read_bytes(path)).hexdigest() for path in photo.mask_files] for photo in photos]
    digests, poses = [photo.stored.digest for photo in photos], [pose.tolist() for pose in targets.values()]
    inputs = "poses", list(present), digests, drawn, poses
    placed = reading.remember(inputs, lambda: solve(root, photos, targets, inputs, reading))
    if len(placed) < 2:
        report_unmatched(searched, list(present), masks)
        plain = "masked, black or plain" if any(drawn) else "black or plain"
        causes = f"are they {plain}, do they overlap too little, or did the camera only rotate?"
        raise ElasticMVSError(f"{root}: structure from motion placed none of the {len(names)} photos: {causes}")

    listing = []
    for photo in (photo for photo in photos if photo.name in placed):
        found = placed[photo.name]
        (model, params, *size), pose = found["lens"], np.vstack([found["pose"], [0, 0, 0, 1]])
        lens, points = Lens(model, tuple(params), *size), np.reshape(found["points"], (-1, 3))
        listing.append(
            Listed(photo.name, photo.path, root, pose, lens, points=points, mask=photo.mask, stored=photo.stored)
        )
    lost = {name: view for name, view in zip(names, view_names(names), strict=True) if name not in placed}
    if unplaced := [view for name, view in lost.items() if name in present]:
        log.warning(
            "Structure from motion could not place %d photos, which are left out: %s", len(unplaced), brief(unplaced)
        )
    return (in_frame_of(trajectory, targets, listing) if trajectory else listing), list(lost.values())

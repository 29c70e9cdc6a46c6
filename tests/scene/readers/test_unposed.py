"""Structure from motion reads the photos and masks that stereo does."""

import os
import sys
from functools import cache

import cv2
import numpy as np
import pycolmap
import pytest
import tifffile
from captures import shots, shots_of
from helpers import cameras
from PIL import Image

from elasticmvs.scene.photos import inspect_photo
from elasticmvs.scene.readers.recognise import read_scene
from elasticmvs.scene.readers.sfm_files import Unposed, stage
from elasticmvs.scene.readers.trajectory import align_poses
from elasticmvs.scene.reading import Reading


@cache
def large_shots():
    return shots_of(cameras(5, 400, 300))


def assert_placed(scene):
    found, true = (np.array([one.camera.world_from_cam for one in group]) for group in (scene.views, large_shots()))
    assert len(found) == 5 and align_poses(found, true)[1] < 1.5


@pytest.mark.parametrize("how", ["masks", "alpha"])
def test_a_backdrop_that_stands_still_is_masked(tmp_path, how):
    backdrop = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 2, (300, 400), np.uint8) * 255, (0, 0), 1.5)
    visible = np.pad(np.full((200, 280), 255, np.uint8), ((50, 50), (60, 60)))
    (tmp_path / "masks").mkdir()
    for number, shot in enumerate(large_shots()):
        photo = np.where(visible[..., None], shot.photo, backdrop[..., None])
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.dstack([photo, visible]) if how == "alpha" else photo)
        if how == "masks" and number:  # one photo has none
            cv2.imwrite(str(tmp_path / f"masks/{number}.png"), visible)
    assert_placed(read_scene(tmp_path, Reading()))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' file names are Unicode")
def test_any_format_and_name(tmp_path, caplog):
    folder = tmp_path / os.fsdecode(b"sc\xe8ne")
    folder.mkdir()
    photos = [Image.fromarray(shot.photo[..., ::-1].copy()) for shot in large_shots()]
    pytest.importorskip("pillow_heif").from_pillow(photos[0]).save(folder / "0.HEIC", quality=90)
    photos[1].save(folder / "1.avif", quality=90)
    tifffile.imwrite(folder / "2.tif", np.asarray(photos[2]) / np.float32(255), photometric="rgb")
    photos[3].save(folder / os.fsdecode(b"3 caf\xe9.png"))
    photos[4].save(folder / "4\nb.png")
    (folder / "5.jpg").symlink_to("gone.jpg")
    (folder / "6.NEF").touch()
    scene = read_scene(folder, Reading(scratch=folder))
    assert_placed(scene)
    assert ([view.name for view in scene.views], scene.left_out) == (["0", "1", "2", "3 caf%E9", "4%0Ab"], ("5", "6"))
    assert "links to nothing, and are left out: 5.jpg" in caplog.text


@pytest.mark.parametrize("suffix", ["avif", "tif"])
def test_a_converted_photo_keeps_its_focal_length_and_position(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x8769], exif[0x8825] = {0xA405: 28}, {1: "N", 2: (48.0, 30.0, 0.0), 3: "E", 4: (9.0, 0.0, 0.0)}
    Image.fromarray(shots()[0].photo).save(path, exif=exif.tobytes())
    root, (name,), _ = stage(tmp_path, [Unposed(path.name, path, inspect_photo(path), None)], tmp_path, 1)
    staged = pycolmap.Bitmap.read(root / name, False)
    assert staged.exif_focal_length() == pytest.approx(28 / 35 * 161, rel=0.05)
    assert staged.exif_latitude() == pytest.approx(48.5)

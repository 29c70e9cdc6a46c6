"""transforms.json, as nerfstudio, Instant NGP and the Blender scenes of NeRF have it."""

import json
import math
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.files import Finder
from elasticmvs.io.limits import LARGE_FILE, check_file_size, check_view_count
from elasticmvs.scene.lens import Lens
from elasticmvs.scene.listing import Listed, below_common_folder
from elasticmvs.scene.photos import PHOTO_SUFFIXES, Stored
from elasticmvs.scene.readers.cam_file import pose_fault

FROM_OPENGL = np.diag([1.0, -1, -1, 1])
PERSPECTIVE = {"OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "PERSPECTIVE"}
DISTORTION = ("k1", "k2", "k3", "k4", "p1", "p2")
NUMBERS = ("w", "h", "fl_x", "fl_y", "cx", "cy", "camera_angle_x", "camera_angle_y", *DISTORTION)


def list_transforms(path: Path) -> list[Listed]:
    check_file_size(path, LARGE_FILE)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ElasticMVSError(f"{path}: not JSON: {error}") from None
    frames = content.get("frames") if isinstance(content, dict) else None
    if not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
        raise ElasticMVSError(f"{path}: holds no list of 'frames'")
    check_view_count(path, len(frames))

    listed = [PurePosixPath(str(frame.get("file_path")).replace("\\", "/")) for frame in frames]
    listing, finder = [], Finder()
    for number, (frame, name) in enumerate(zip(frames, below_common_folder(listed), strict=True)):
        try:
            listing.append(list_frame({**content, **frame}, str(name), path, finder))
        except KeyError as error:
            raise ElasticMVSError(f"{path}: frame {number} has no {error}") from None
        except (ValueError, TypeError, OverflowError) as error:
            raise ElasticMVSError(f"{path}: frame {number}: {error}") from None
    return sorted(listing, key=lambda entry: entry.name)


def find_photo(folder: Path, listed: str, finder: Finder) -> Path | None:
    """The path may lack its suffix, and only a reduced copy such as images_2/ may be left."""
    places = [listed, *(listed.replace("images", f"images_{factor}", 1) for factor in (2, 4, 8))]
    found = (finder.find(folder, place + suffix) for place in places for suffix in ("", *PHOTO_SUFFIXES))
    return next((path for path in found if path and path.is_file()), None)


def list_frame(frame: dict[str, Any], name: str, path: Path, finder: Finder) -> Listed:
    photo, mask = find_photo(path.parent, str(frame["file_path"]), finder), None
    if photo and frame.get("mask_path") and not (mask := finder.find(path.parent, str(frame["mask_path"]))):
        raise ValueError(f"its mask {frame['mask_path']} is missing")
    if not name.lower().endswith(PHOTO_SUFFIXES):
        name += photo.suffix if photo else ".png"

    values = dict(zip(DISTORTION, map(float, frame.get("distortion_params") or ()), strict=False))
    values |= {key: float(frame[key]) for key in NUMBERS if frame.get(key) is not None}
    if not all(map(math.isfinite, values.values())):
        raise ValueError("its camera holds NaN or an infinite number")
    model = "OPENCV_FISHEYE" if frame.get("is_fisheye") else str(frame.get("camera_model", "OPENCV")).upper()
    if model not in {*PERSPECTIVE, "OPENCV_FISHEYE", "EQUIRECTANGULAR"}:
        raise ValueError(f"the camera_model {model[:40]!r} is unknown")
    if model in PERSPECTIVE and values.get("k4"):
        raise ValueError("k4 is given for a camera that is no fisheye, and tools differ on what it means there")
    if model != "EQUIRECTANGULAR" and not any(map(values.get, ("fl_x", "fl_y", "camera_angle_x", "camera_angle_y"))):
        raise ValueError("it has no focal length: neither fl_x nor camera_angle_x is given")
    return Listed(name, photo, path, pose_of(frame["transform_matrix"]), partial(lens_for, model, values), mask=mask)


def pose_of(matrix: Any) -> Array:
    world_from_cam = np.array(matrix, float)
    if world_from_cam.shape not in ((3, 4), (4, 4)):
        raise ValueError("transform_matrix is not 4x4")
    world_from_cam = np.vstack([world_from_cam, [0, 0, 0, 1]])[:4] @ FROM_OPENGL
    with np.errstate(all="ignore"):
        world_from_cam[:3, :3] /= np.linalg.norm(world_from_cam[:3, 0]) or 1  # Blender's cameras may be scaled
    if fault := pose_fault(world_from_cam):
        raise ValueError(fault.replace("the extrinsic matrix", "transform_matrix"))
    pose = np.linalg.inv(world_from_cam)
    pose[3] = 0, 0, 0, 1
    return pose


def lens_for(model: str, values: dict[str, float], stored: Stored) -> Lens:
    width, height = round(values.get("w", stored.size[0])), round(values.get("h", stored.size[1]))
    if model == "EQUIRECTANGULAR":
        return Lens(model, (width, height), width, height)

    def focal(axis: str, side: int) -> float:
        angle = values.get(f"camera_angle_{axis}")
        return values.get(f"fl_{axis}") or (side / 2 / (math.tan(angle / 2) or 1e-300) if angle else 0)

    fx, fy = focal("x", width), values.get("fl_y") or values.get("fl_x") or focal("y", height)
    pinhole = fx or fy, fy or fx, values.get("cx", width / 2), values.get("cy", height / 2)
    k1, k2, k3, k4, p1, p2 = (values.get(key, 0.0) for key in DISTORTION)
    if model == "OPENCV_FISHEYE":
        return Lens(model, (*pinhole, k1, k2, k3, k4), width, height)
    return Lens("FULL_OPENCV", (*pinhole, k1, k2, p1, p2, k3, 0, 0, 0), width, height)

"""The ball before the wall, written as each kind of capture. Lenses are applied by OpenCV, not by the product."""

import json
import struct
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from helpers import PIXEL, ball_before_wall, cameras, columns, distance_to, read_cloud
from scipy.spatial.transform import Rotation

from elasticmvs.geometry.camera import Camera
from elasticmvs.synthetic.render import render


@dataclass(frozen=True)
class Shot:
    name: str
    camera: Camera
    photo: np.ndarray
    depth: np.ndarray
    model: str = "PINHOLE"
    distortion: tuple = ()

    @property
    def params(self):
        return [*np.add(self.camera.pinhole, [0, 0, 0.5, 0.5]).tolist(), *self.distortion]


def shots_of(views, world=None):
    random = np.random.default_rng(0)
    return [
        Shot(f"{k}.png", camera, *render(world or ball_before_wall(), camera, random)) for k, camera in enumerate(views)
    ]


@cache
def shots():
    return shots_of(cameras())


@dataclass(frozen=True, eq=False)
class Bent(Camera):
    """A camera whose rays come from `directions`, a function of the pixels."""

    directions: object = None

    def rays(self, pixels):
        return self.directions(pixels.reshape(-1, 2)).reshape(*pixels.shape[:-1], 3) @ self.cam_from_world[:3, :3]


def distorted_shots(model, distortion):
    undistort = cv2.fisheye.undistortPoints if "FISHEYE" in model else cv2.undistortPoints

    def directions(pixels):
        flat = undistort(pixels[:, None].copy(), cameras()[0].intrinsics, np.array(distortion))[:, 0]
        return np.column_stack([flat, np.ones(len(flat))])

    bent = [Bent(c.intrinsics, c.cam_from_world, c.width, c.height, directions) for c in cameras()]
    return [replace(shot, model=model, distortion=distortion) for shot in shots_of(bent)]


def write_photos(folder, taken):
    for shot in taken:
        (folder / shot.name).parent.mkdir(parents=True, exist_ok=True)
        (folder / shot.name).write_bytes(cv2.imencode("." + shot.name.rpartition(".")[2].lower(), shot.photo)[1])


def pose_of(camera):
    quaternion = np.roll(Rotation.from_matrix(camera.cam_from_world[:3, :3]).as_quat(), 1)
    return [*quaternion.tolist(), *camera.cam_from_world[:3, 3].tolist()]


def write_colmap(folder, taken, photos="images"):
    """A text model with no points."""
    write_photos(folder / photos, taken)
    (folder / "sparse/0").mkdir(parents=True)
    rows = {
        "cameras": [[k, s.model, s.camera.width, s.camera.height, *s.params] for k, s in enumerate(taken, 1)],
        "images": [[k, *pose_of(s.camera), k, s.name + "\n"] for k, s in enumerate(taken, 1)],
    }
    for name, lines in rows.items():
        text = "# a comment\n" + "".join(" ".join(map(str, line)) + "\n" for line in lines)
        (folder / f"sparse/0/{name}.txt").write_text(text, encoding="utf-8")
    return folder


def write_transforms(folder, taken, name="transforms.json", **top):
    write_photos(folder / "images", taken)
    frames = [
        {
            "file_path": f"./images/{shot.name}",
            "transform_matrix": (shot.camera.world_from_cam * [1, -1, -1, 1]).tolist(),
        }
        for shot in taken
    ]
    own = dict(zip(("fl_x", "fl_y", "cx", "cy"), taken[0].params, strict=False))
    (folder / name).write_text(json.dumps({**(top or own), "frames": frames}))
    return folder


def write_colmap_map(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        f"{values.shape[1]}&{values.shape[0]}&1&".encode() + struct.pack(f"<{values.size}f", *values.ravel())
    )


def ply_with_lists(points, lengths, order="<"):
    """A face comes first, and each vertex has two lists of its own length with a scalar between them."""
    header = f"""ply
format binary_{"little" if order == "<" else "big"}_endian 1.0
element face 1
property list uchar int vertex_indices
element vertex {len(points)}
property float32 x
property float32 y
property double z
property list uint8 uint32 view_indices
property short label
property list int float32 view_weights
end_header
"""
    records = [
        struct.pack(f"{order}ffdB{n}Ihi{n}f", *point, n, *range(n), -7, n, *range(n))
        for point, n in zip(points, lengths, strict=True)
    ]
    return header.encode() + struct.pack(f"{order}B3i", 3, 0, 0, 0) + b"".join(records)


def assert_good(run, offset=0, least=12_000, tolerance=0.25 * PIXEL):
    """Half a pixel lost in a format would show as about 2.5 PIXEL of depth."""
    distances = distance_to(ball_before_wall(), columns(read_cloud(run)) - offset)
    assert len(distances) > least
    assert np.median(distances) < tolerance
    assert np.mean(distances < 12 * tolerance) > 0.97

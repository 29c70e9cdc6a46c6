"""What may be wrong with a camera. A correction is a vector of `SIZE` numbers, and all zeros for a camera as given."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.geometry.warp import Warp, zoomed

ROTATION = slice(0, 3)  # a rotation vector in the camera's frame, radians
POSITION = slice(3, 6)  # a shift in that frame, in the units of the poses
FOCAL = slice(6, 7)  # log of the factor on both focal lengths
ASPECT = slice(7, 8)  # log of a further factor on fy
PRINCIPAL_POINT = slice(8, 10)  # its shift, in focal lengths
RADIAL = slice(10, 11)  # this and the next two are those of `Warp`
ROWS = slice(11, 14)
COLUMNS = slice(14, 17)
SIZE = 17


@dataclass(frozen=True, eq=False)
class Freedom:
    """Parameters that are freed together."""

    name: str
    place: slice
    sigma: float  # of its prior, as a multiple of the misfit in radians; a position is a share of the typical depth
    least_gain: float  # share of the held-out cost that it must explain; the tracks' own bias gives up to 0.03
    unit: str  # in which its change is reported
    is_shared: bool = False  # by the photos of one size


# In the order in which they are given up. A shared one is measured by every track, so its prior can be wide.
FREEDOMS = (
    Freedom("rolling shutter by columns", COLUMNS, 0.5, 0.04, "pixels"),
    Freedom("rolling shutter", ROWS, 0.5, 0.04, "pixels"),
    Freedom("aspect ratio", ASPECT, 10, 0.005, "percent", is_shared=True),
    Freedom("radial distortion", RADIAL, 100, 0.005, "pixels", is_shared=True),
    # To first order it turns every camera, and so is held as tightly as the rotations are.
    Freedom("principal point", PRINCIPAL_POINT, 2, 0.04, "pixels", is_shared=True),
    Freedom("shared focal length", FOCAL, 30, 0.005, "percent", is_shared=True),
    Freedom("focal length", FOCAL, 2, 0.04, "percent"),
    Freedom("position", POSITION, 1, 0.04, "percent of the depth"),
    Freedom("rotation", ROTATION, 1, 0.04, "degrees"),
)


def reported(freedom: Freedom, change: float, camera: Camera) -> float:
    """A change of its parameters, in its unit. Distortion counts at a corner."""
    radius = np.hypot(camera.width, camera.height) / 2 / camera.focal
    per_pixel = camera.focal * (radius**3 if freedom.place == RADIAL else 1)
    return round(change * float({"pixels": per_pixel, "degrees": 180 / np.pi}.get(freedom.unit, 100)), 3)


def corrected(camera: Camera, correction: Array) -> tuple[Camera, Warp]:
    """The camera of the photo as it was taken, and what a pinhole leaves over. Zeros change no bit."""
    if correction[:6].any():
        motion = np.eye(4)
        motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(correction[ROTATION].copy())[0], correction[POSITION]
        camera = replace(camera, cam_from_world=motion @ camera.cam_from_world)
    focal, aspect, across, down, radial = correction[6:11].tolist()
    change = np.array([[np.exp(focal), 0, across], [0, np.exp(focal + aspect), down], [0, 0, 1]])
    warp = Warp(radial, tuple(correction[ROWS].tolist()), tuple(correction[COLUMNS].tolist()))
    return replace(camera, intrinsics=camera.intrinsics @ change), warp


def straightened(camera: Camera, correction: Array) -> tuple[Camera, Warp | None]:
    """The corrected pinhole, and the warp that its photo needs, if any."""
    camera, warp = corrected(camera, correction)
    if warp == Warp():
        return camera, None
    warp = warp.filling(camera)
    return zoomed(camera, warp.zoom), warp


def image_motion(u: Array, v: Array, w: Array, across: Array, down: Array) -> Array:
    """(..., SIZE, 2, n): how each parameter moves a point's projection against its pixel's ray, at depth 1.

    (u, v) (..., n) is that ray, w the point's inverse depth, and `across` and `down` the pixel's readout times.
    """
    motion = np.zeros((*u.shape[:-1], SIZE, 2, u.shape[-1]), np.float32)
    x, y = np.moveaxis(motion, (-2, -3), (0, 1))
    x[0], y[0], x[1], y[1], x[2], y[2] = -u * v, -1 - v * v, 1 + u * u, u * v, -v, u
    x[3], y[4], x[5], y[5] = w, w, -w * u, -w * v
    x[6], y[6], y[7], x[8], y[9] = u, v, v, 1, 1
    x[10], y[10] = -(u * u + v * v) * u, -(u * u + v * v) * v
    motion[..., ROWS, :, :] = motion[..., ROTATION, :, :] * -down[..., None, None, :]
    motion[..., COLUMNS, :, :] = motion[..., ROTATION, :, :] * -across[..., None, None, :]
    return motion

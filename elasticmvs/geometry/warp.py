"""What calibration finds in a photo that no pinhole describes: radial distortion and a rolling shutter."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera

INVERSE_STEPS = 6
MAP_SPACING = 8  # pixels between the places where the sampling map is worked out; it is smooth


@dataclass(frozen=True)
class Warp:
    """A photo's ray u = K^-1 (x, y, 1) is really r + (s_y `rows` + s_x `columns`) x r, with r = u (1 + radial |u|^2).

    s_x and s_y run from -1 to 1 across the photo, so `rows` is the camera's turn from the middle row to the last, in
    radians. The straightened photo's camera has `zoom` times the focal length of K.
    """

    radial: float = 0.0
    rows: tuple[float, ...] = (0.0, 0.0, 0.0)
    columns: tuple[float, ...] = (0.0, 0.0, 0.0)
    zoom: float = 1.0

    def true_rays(self, camera: Camera, x: Array, y: Array) -> tuple[Array, Array]:
        """For pixels of the photo as it was taken, with K in `camera`: their rays' x and y at depth 1."""
        (fx, skew, cx), (_, fy, cy), _ = camera.intrinsics.tolist()
        v = (y - cy) / fy
        u = (x - cx - skew * v) / fx
        if self.radial:
            gain = 1 + self.radial * (u * u + v * v)
            u, v = u * gain, v * gain
        if not any(self.rows + self.columns):
            return u, v
        across, down = readout_times(camera, x, y)
        a, b, c = (down * row + across * column for row, column in zip(self.rows, self.columns, strict=True))
        z = 1 + a * v - b * u
        return (u + b - c * v) / z, (v + c * u - a) / z

    def taken_pixels(self, straightened: Camera, x: Array, y: Array) -> tuple[Array, Array]:
        """Where pixels of the straightened photo lie in the photo as it was taken."""
        camera = zoomed(straightened, 1 / self.zoom)
        (fx, fy, cx, cy), wanted = camera.pinhole, Warp().true_rays(straightened, x, y)
        x, y = cx + (x - cx) / self.zoom, cy + (y - cy) / self.zoom
        for _ in range(INVERSE_STEPS):
            u, v = self.true_rays(camera, x, y)
            slope = 1 + 2 * self.radial * (u * u + v * v)  # between the radial and the tangential one
            x, y = x + fx * (wanted[0] - u) / slope, y + fy * (wanted[1] - v) / slope
        return x, y

    def filling(self, camera: Camera) -> "Warp":
        """With the zoom at which the straightened photo just fills its frame. `camera` has K."""
        along, ends = np.tile(np.linspace(0, 1, 17), 2), np.repeat([0.0, 1.0], 17)
        pixels = np.stack([np.r_[ends, along] * (camera.width - 1), np.r_[along, ends] * (camera.height - 1)])
        across, centre = np.repeat(np.eye(2, dtype=bool), 34, 1), camera.intrinsics[:2, 2:]
        edges = across & (np.abs(pixels - centre) > 0.2 * pixels.max(1, keepdims=True))  # one at the centre stays
        warp = self
        for _ in range(INVERSE_STEPS):
            taken = np.stack(warp.taken_pixels(zoomed(camera, warp.zoom), *pixels))
            warp = replace(warp, zoom=warp.zoom * float(((taken - centre)[edges] / (pixels - centre)[edges]).max()))
        return warp

    def straighten(self, photo: Array, straightened: Camera) -> Array:
        """`photo` is BGRA with an alpha of 0 or 255, and has the camera's size."""
        height, width = photo.shape[:2]
        # One more cell all round, so that enlarging never has to repeat the border.
        x, y = np.meshgrid(
            *(MAP_SPACING * (np.arange(-1, side // MAP_SPACING + 2) + 0.5) - 0.5 for side in (width, height))
        )
        coarse = np.dstack(self.taken_pixels(straightened, x, y)).astype(np.float32)
        places = cv2.resize(coarse, None, fx=MAP_SPACING, fy=MAP_SPACING)[MAP_SPACING:, MAP_SPACING:][:height, :width]
        result: Array = cv2.remap(photo, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        result[..., 3] = np.where(result[..., 3] >= 200, 255, 0)
        return result


def readout_times(camera: Camera, x: Array, y: Array) -> tuple[Array, Array]:
    """s_x and s_y of these pixels."""
    return (2 * x + 1) / camera.width - 1, (2 * y + 1) / camera.height - 1


def zoomed(camera: Camera, zoom: float) -> Camera:
    return replace(camera, intrinsics=camera.intrinsics @ np.diag([zoom, zoom, 1]))

"""Pictures of depth maps and clouds."""

import cv2
import numpy as np

from elasticmvs.arrays import Array
from elasticmvs.scene.camera import Camera

BACKGROUND = 32


def draw_depth(depth: Array, near: float, far: float) -> Array:
    """BGR: near is red, far is blue, and unknown is dark."""
    share = (1 / np.maximum(depth, near) - 1 / far) / (1 / near - 1 / far)
    picture = cv2.applyColorMap((255 * share.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_TURBO)
    return np.where(depth[..., None] > 0, picture, np.uint8(BACKGROUND))


def draw_cloud(positions: Array, colours: Array, camera: Camera) -> Array:
    """BGR: the nearest point in each pixel. `colours` is (n, 3) RGB."""
    pixels, depth = camera.project(positions)
    seen = np.flatnonzero(camera.sees(positions))
    seen = seen[np.argsort(depth[seen])]
    x, y = np.rint(pixels[seen]).clip(0, [camera.width - 1, camera.height - 1]).astype(np.int64).T
    cells, nearest = np.unique(y * camera.width + x, return_index=True)
    picture = np.full((camera.height * camera.width, 3), BACKGROUND, np.uint8)
    picture[cells] = colours[seen[nearest], ::-1]
    return picture.reshape(camera.height, camera.width, 3)


def draw_parts(vectors: Array) -> Array:
    """BGR: the three main directions of an embedding (height, width, dimensions), as colours."""
    centred = vectors - vectors.mean((0, 1))
    flat = centred.reshape(-1, centred.shape[-1])
    main = centred @ np.linalg.eigh(flat.T @ flat)[1][:, -3:]
    picture: Array = (128 + 60 * main / (main.std((0, 1)) + 1e-6)).clip(0, 255).astype(np.uint8)
    return picture

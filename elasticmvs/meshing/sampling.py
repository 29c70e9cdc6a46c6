"""Reading images at scattered places, and making images from scattered values."""

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array

ROW = 1024  # OpenCV's maps have fewer than 32,767 rows and columns


def sample(image: Array, pixels: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """(n,) or (n, channels), at pixels (n, 2)."""
    places = np.zeros((len(pixels) // ROW + 1, ROW, 2), np.float32)
    places.reshape(-1, 2)[: len(pixels)] = pixels
    values: Array = cv2.remap(image, places, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(-1, *image.shape[2:])[: len(pixels)]


def rescaled(pixels: Array, size: tuple[int, int], other: tuple[int, int]) -> Array:
    """Pixels (n, 2) of an image of one width and height, in the same image at the other."""
    zoom = np.divide(other, size).astype(np.float32)
    moved: Array = np.column_stack([pixels[:, k] * zoom[k] + (zoom[k] - 1) / 2 for k in range(2)])
    return moved


def filled(sums: Array, weights: Array) -> Array:
    """sums / weights, as (height, width, channels). Where the weights are under 1, coarser levels make up the rest."""
    height, width = weights.shape
    if max(height, width) <= 2:
        return np.broadcast_to(sums.sum((0, 1)) / max(weights.sum(), 1e-20), sums.shape).astype(np.float32)
    coarse = filled(4 * np.atleast_3d(cv2.pyrDown(sums)), 4 * cv2.pyrDown(weights))
    lacking = np.maximum(1 - weights, 0)[..., None]
    means: Array = (sums + lacking * np.atleast_3d(cv2.resize(coarse, (width, height)))) / (
        weights[..., None] + lacking
    )
    return means


def interpolated(pixels: Array, values: Array, weights: Array, size: tuple[int, int], cell: int) -> Array:
    """An image of that size from values (n, channels) at pixels (n, 2), blurred over about `cell` pixels."""
    width, height = (-(-side // cell) for side in size)
    x, y = np.rint(rescaled(pixels, size, (width, height))).astype(np.intp).T
    cells = y.clip(0, height - 1) * width + x.clip(0, width - 1)
    layers = [np.bincount(cells, own, width * height) for own in (weights, *(values.T * weights))]
    blurred = cv2.GaussianBlur(np.stack(layers, -1, dtype=np.float32).reshape(height, width, -1), (5, 5), 0.8)
    return np.atleast_3d(cv2.resize(filled(blurred[..., 1:].copy(), blurred[..., 0].copy()), size))

"""A view's photo and normals as fusion reads them: uncompressed, and with nothing lost that a cloud could hold.

The file is a .npy of uint8 (2, height, width, 4). The first layer is BGRA. The second holds two int16 per pixel: the
stereographic projection (x, y) / (1 - z) of the normal, which faces the camera.
"""

import io
import tokenize
from pathlib import Path

import cv2
import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.files import write_whole

PHOTO, NORMALS = 0, 1
STEPS = 8192  # per unit of the projection: under 0.015 degrees each, for normals up to 152 degrees from the axis


def write_lossless(path: Path, photo: Array, normals: Array, mask: Array | None) -> None:
    """`photo` is BGRA. Both layers are zero where `mask` is."""
    x, y, z = cv2.split(normals)
    away = np.maximum(1 - z, np.float32(1e-6))
    packed = cv2.merge([cv2.divide(part, away, scale=STEPS, dtype=cv2.CV_16S) for part in (x, y)])
    layers = [layer if mask is None else cv2.copyTo(layer, mask) for layer in (photo, packed)]
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (2, *photo.shape)})
    write_whole(path, header.getvalue(), *(np.ascontiguousarray(layer).data for layer in layers))


def read_layer(path: Path, layer: int, width: int, height: int) -> Array:
    """(height, width, 4) uint8."""
    with path.open("rb") as file:
        try:
            np.lib.format.read_magic(file)
            if np.lib.format.read_array_header_1_0(file) != ((2, height, width, 4), False, np.dtype(np.uint8)):
                raise ValueError
            size = 4 * width * height
            return np.fromfile(file, np.uint8, size, offset=layer * size).reshape(height, width, 4)
        except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError):
            raise ElasticMVSError(f"{path}: damaged or cut short; delete it, or run `reconstruct` again") from None


def unpacked_normals(packed: Array) -> Array:
    """(n, 4) uint8 to (n, 3) float32."""
    u, v = packed.view("<i2").T * np.float32(1 / STEPS)
    away = 2 / (1 + u * u + v * v)
    return np.stack([u * away, v * away, 1 - away], -1)

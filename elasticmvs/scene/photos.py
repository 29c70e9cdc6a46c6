"""Reading photos."""

from pathlib import Path

import cv2
import numpy as np

from elasticmvs.arrays import Array
from elasticmvs.errors import ElasticMVSError
from elasticmvs.scene.view import View

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm"}


def read_image(path: Path, flags: int) -> Array:
    data = np.fromfile(path, np.uint8)
    try:
        image = cv2.imdecode(data, flags)
    except cv2.error:
        image = None
    if image is None:
        raise ElasticMVSError(f"{path}: not a readable image (damaged, cut short or of an unknown format)")
    return image


def read_photo(path: Path) -> Array:
    """(height, width, 3) uint8 BGR. Cameras describe the stored pixels, so EXIF rotation is ignored."""
    return read_image(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)


def load_photo(view: View) -> Array:
    """The view's photo at the size of its camera."""
    photo, size = read_photo(view.photo), (view.camera.width, view.camera.height)
    return photo if photo.shape[1::-1] == size else cv2.resize(photo, size, interpolation=cv2.INTER_AREA)

"""Images and maps, in the format that the suffix names."""

from pathlib import Path

import cv2

from elasticmvs.geometry.arrays import Array
from elasticmvs.io.files import write_whole

SETTINGS = {
    ".jpg": [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444],
}


def write_image(path: Path, image: Array) -> None:
    """Colour images are BGR. Encoding in memory lets Python report a full disk or an odd path."""
    write_whole(path, cv2.imencode(path.suffix, image, SETTINGS.get(path.suffix, []))[1].data)

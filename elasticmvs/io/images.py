"""Images and maps, in the format that the suffix names."""

from collections.abc import Sequence
from pathlib import Path

import cv2

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.files import write_whole

SETTINGS = {
    ".jpg": [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444],
}
# For maps of noise, which compression would only halve, in six times the time.
STORED_PNG = cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE


def split_mask(photo: Array) -> tuple[Array, Array | None]:
    """From BGRA with an alpha of 0 or 255: BGR, black where that is 0, and the alpha if it is 0 anywhere."""
    colour, mask = cv2.cvtColor(photo, cv2.COLOR_BGRA2BGR), cv2.extractChannel(photo, 3)
    return (colour, None) if cv2.countNonZero(mask) == mask.size else (cv2.copyTo(colour, mask), mask)


def encoded(image: Array, suffix: str, settings: Sequence[int]) -> Array:
    succeeded, content = cv2.imencode(suffix, image, settings)
    if not succeeded:
        raise ElasticMVSError(f"an image of {image.shape[1]}x{image.shape[0]} could not be encoded as {suffix}")
    return content


def write_image(path: Path, image: Array, settings: Sequence[int] = ()) -> None:
    """Colour images are BGR. Encoding in memory lets Python report a full disk or an odd path."""
    write_whole(path, encoded(image, path.suffix, settings or SETTINGS.get(path.suffix, [])).data)

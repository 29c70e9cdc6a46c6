"""Reading photos and masks."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.limits import MOST_PIXELS, check_file_size, check_image_size
from elasticmvs.scene.lens import undistort
from elasticmvs.scene.view import View

PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm")
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")


@dataclass(frozen=True)
class Stored:
    """What a photo's file holds."""

    size: tuple[int, int]
    orientation: int
    device: str  # the camera and focal length that EXIF names
    digest: str
    is_8_bit: bool
    darkest: float
    brightest: float


def unreadable(path: Path) -> ElasticMVSError:
    return ElasticMVSError(f"{path}: not a readable image (damaged, cut short or of an unknown format)")


def decode(path: Path) -> tuple[Array, Image.Exif, bytes]:
    """The pixels as they are stored. Pillow checks the header first, since OpenCV would take any memory."""
    check_file_size(path, 8 * MOST_PIXELS)
    data = path.read_bytes()
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as header:
            check_image_size(path, *header.size)
            exif = Image.Exif()
            exif.load(header.info.get("exif", b""))
            header.verify()
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except Image.DecompressionBombError:
        raise ElasticMVSError(f"{path}: is over the limit of {MOST_PIXELS // 10**6} megapixels") from None
    except (OSError, SyntaxError, ValueError, IndexError, cv2.error):
        raise unreadable(path) from None
    if image is None:
        raise unreadable(path)
    return image, exif, data


def read_image(path: Path) -> Array:
    return decode(path)[0]


def inspect_photo(path: Path) -> Stored:
    image, exif, data = decode(path)
    colour = np.atleast_3d(image)[..., :3]
    # Percentiles, so that a hot pixel does not set the white level.
    sample = colour[:: len(colour) // 256 + 1, :: len(colour) // 256 + 1]
    low, high = (sample.min(), sample.max()) if image.dtype == np.uint8 else np.nanpercentile(sample, [0.05, 99.95])
    orientation = exif.get(ExifTags.Base.Orientation)
    return Stored(
        (image.shape[1], image.shape[0]),
        orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1,
        f"{exif.get(ExifTags.Base.Model)} {exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLength)}",
        hashlib.sha256(data).hexdigest(),
        image.dtype == np.uint8,
        float(low),
        float(high),
    )


def oriented(image: Array, orientation: int) -> Array:
    """Applies an EXIF orientation that swaps the sides."""
    if orientation < 5:
        return image
    rows, columns = {5: (1, 1), 6: (1, -1), 7: (-1, -1), 8: (-1, 1)}[orientation]
    return np.ascontiguousarray(image.swapaxes(0, 1)[::rows, ::columns])


def same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether one size is the other, scaled and rounded to whole pixels."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= 1.5 * max(*first, *second)


def resized(image: Array, width: int, height: int) -> Array:
    same = image.shape[:2] == (height, width)
    return image if same else cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def read_mask(path: Path, size: tuple[int, int], orientation: int) -> Array:
    """255 where a photo of that size, turned by `orientation`, is to be used."""
    image = np.atleast_3d(read_image(path))
    mask: Array = np.where(image[..., :3].any(-1) & image[..., 3:].all(-1), np.uint8(255), np.uint8(0))
    mask = mask if same_shape(mask.shape[::-1], size) else oriented(mask, orientation)
    if not same_shape(mask.shape[::-1], size):
        stated = f"{image.shape[1]}x{image.shape[0]}"
        raise ElasticMVSError(f"{path}: the mask is {stated}, which is not the shape of its {size[0]}x{size[1]} photo")
    return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)


def load_masked(view: View) -> Array:
    """(height, width, 4) uint8 BGRA, as the view's camera sees it. Alpha is 255, or 0 where it is to be ignored."""
    image, camera = np.atleast_3d(oriented(read_image(view.photo), view.orientation)), view.camera
    height, width, channels = image.shape
    mask = (image[..., 3] > 0).astype(np.uint8) * np.uint8(255) if channels == 4 else None
    if view.mask:
        drawn = read_mask(view.mask, (width, height), view.orientation)
        mask = drawn if mask is None else mask & drawn
    if view.levels:
        black, white = view.levels
        image = cv2.convertScaleAbs(
            image.clip(min=black), alpha=255 / (white - black), beta=-255 * black / (white - black)
        )
    photo = (
        image if channels == 4 else cv2.cvtColor(image, cv2.COLOR_BGR2BGRA if channels == 3 else cv2.COLOR_GRAY2BGRA)
    )
    if mask is not None:
        photo[..., 3] = mask
    if not view.lens:
        photo = resized(photo, camera.width, camera.height)
    else:
        scale = camera.focal / view.lens.focal * view.lens.width / width
        if scale < 0.75:
            photo = resized(photo, round(scale * width), round(scale * height))
        photo, inside = undistort(photo, view.lens, camera)
        photo[..., 3] &= inside
    if mask is not None or view.lens:
        photo[..., 3] = np.where(photo[..., 3] >= 200, 255, 0)
    return photo


def load_photo(view: View) -> Array:
    """(height, width, 3) uint8 BGR, as the view's camera sees it."""
    return cv2.cvtColor(load_masked(view), cv2.COLOR_BGRA2BGR)

"""Maps of floats, as PFM and as COLMAP's .bin."""

import re
from pathlib import Path

import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.files import write_whole
from elasticmvs.io.limits import check_image_size


def read_map(path: Path) -> Array:
    """(height, width) or (height, width, 3) float32, by the file's header."""
    with path.open("rb") as file:
        start = file.read(200)
    if header := re.match(rb"P([fF])\s+(\d{1,9})\s+(\d{1,9})\s+(-?)[\d.eE+-]+[ \t]*\r?\n", start):
        width, height, channels = int(header[2]), int(header[3]), 3 if header[1] == b"F" else 1
        values = read_values(path, header.end(), "<f4" if header[4] else ">f4", width, height, channels)
        image = values.reshape(height, width, channels)[::-1]
    elif header := re.match(rb"(\d{1,9})&(\d{1,9})&([13])&", start):
        width, height, channels = map(int, header.groups())
        values = read_values(path, header.end(), "<f4", width, height, channels)
        image = np.moveaxis(values.reshape(channels, height, width), 0, -1)
    else:
        raise ElasticMVSError(f"{path}: is neither PFM nor a map of COLMAP's")
    return np.ascontiguousarray(image[..., 0] if channels == 1 else image, np.float32)


def read_values(path: Path, offset: int, dtype: str, width: int, height: int, channels: int) -> Array:
    check_image_size(path, width, height)
    if path.stat().st_size < offset + 4 * width * height * channels:
        raise ElasticMVSError(f"{path}: cut short: it holds fewer values than {width}x{height}")
    return np.fromfile(path, dtype, width * height * channels, offset=offset)


def read_depth(path: Path) -> Array:
    """(height, width), with 0 for all that is no positive number."""
    depth = read_map(path)
    if depth.ndim != 2:
        raise ElasticMVSError(f"{path}: has three channels, not one")
    return np.where((depth > 1e-20) & (depth < 1e20), depth, np.float32(0))


def write_pfm(path: Path, values: Array) -> None:
    height, width = values.shape
    write_whole(path, f"Pf\n{width} {height}\n-1\n".encode(), np.ascontiguousarray(values[::-1], "<f4").data)


def write_colmap_map(path: Path, values: Array) -> None:
    planes = np.ascontiguousarray(np.moveaxis(np.atleast_3d(values), -1, 0), "<f4")
    write_whole(path, "{2}&{1}&{0}&".format(*planes.shape).encode(), planes.data)

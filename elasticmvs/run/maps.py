"""The per-view files of a run folder. docs/output.md describes them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from elasticmvs.arrays import Array, unit_length
from elasticmvs.errors import ElasticMVSError
from elasticmvs.export.images import write_image
from elasticmvs.run.record import StoredView
from elasticmvs.scene.photos import read_image
from elasticmvs.stereo.maps import DepthMaps

SUFFIXES = {"depth": ".pfm", "confidence": ".pfm", "normal": ".png", "factors": ".png", "colour": ".jpg"}

KNOWN_FROM = 0.01  # a depth of lower confidence is a guess, and is stored as unknown


def map_path(kind: str, name: str) -> Path:
    return Path(kind, name + SUFFIXES[kind])


def as_bytes(values: Array, low: float) -> Array:
    """Three channels from `low` to 1, as the red, green and blue of an 8-bit image."""
    scale = 255 / (1 - low)
    return cv2.cvtColor(cv2.convertScaleAbs(values, alpha=scale, beta=-low * scale), cv2.COLOR_RGB2BGR)


class StoredMaps:
    def __init__(self, folder: Path, views: Sequence[StoredView]) -> None:
        self.folder, self.views = folder, views

    def write(self, index: int, maps: DepthMaps, photo: Array) -> None:
        confidence = maps.confidence
        images = {
            "depth": np.where(confidence >= KNOWN_FROM, maps.depth, np.float32(0)),
            "confidence": confidence,
            "normal": as_bytes(maps.normals, low=-1),
            "factors": as_bytes(maps.factors, low=0),
            "colour": photo,
        }
        for kind, image in images.items():
            write_image(self.folder / map_path(kind, self.views[index].name), image)

    def read(self, kind: str, index: int) -> Array:
        view = self.views[index]
        path = self.folder / map_path(kind, view.name)
        image = read_image(path, cv2.IMREAD_UNCHANGED)
        size = view.camera.height, view.camera.width
        shape, dtype = (size, np.float32) if path.suffix == ".pfm" else ((*size, 3), np.uint8)
        if image.shape != shape or image.dtype != dtype:
            raise ElasticMVSError(f"{path}: holds {image.dtype} {image.shape}, not {np.dtype(dtype)} {shape}")
        return image

    def depth(self, index: int) -> Array:
        return self.read("depth", index)

    def confidence(self, index: int) -> Array:
        return self.read("confidence", index)

    def rgb_at(self, kind: str, index: int, pixels: Array) -> Array:
        return self.read(kind, index).reshape(-1, 3).take(pixels, axis=0)[:, ::-1]

    def normals_at(self, index: int, pixels: Array) -> Array:
        return unit_length(self.rgb_at("normal", index, pixels) - np.float32(127.5))

    def colours_at(self, index: int, pixels: Array) -> Array:
        return self.rgb_at("colour", index, pixels)

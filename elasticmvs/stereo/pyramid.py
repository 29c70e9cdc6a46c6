"""A photo at one pyramid level, in the layout that the kernels read."""

from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.calibration.vignetting import NONE, Vignetting, evening_gains
from elasticmvs.geometry.arrays import Array
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import TEXELS_PER_GREY, Grid, texels_of

LONGEST_PART_SIDE, HALVED_FROM = 512, 256


@dataclass(frozen=True)
class Level:
    texels: Grid
    colours: Grid

    @property
    def nbytes(self) -> int:
        return int(self.texels.values.nbytes + self.colours.values.nbytes)


def build_level(photo: Array, step: int, backend: Backend, vignetting: Vignetting = NONE) -> Level:
    """From a photo in uint8 BGR or BGRA. pyrDown centres cell i on cell 2 i of the level below."""
    grey = cv2.cvtColor(np.multiply(photo, TEXELS_PER_GREY, dtype=np.uint16), cv2.COLOR_BGRA2GRAY)
    for _ in range(step.bit_length() - 1):
        grey, photo = cv2.pyrDown(grey), cv2.pyrDown(photo)
    if vignetting != NONE:
        grey = cv2.multiply(grey, evening_gains(vignetting, *grey.shape[::-1]), dtype=cv2.CV_16U)
    colours = photo if photo.shape[2] == 4 else cv2.cvtColor(photo, cv2.COLOR_BGR2BGRA)
    return Level(Grid(backend.upload(texels_of(grey)), step), Grid(backend.upload(colours), step))


def part_step(long_side: int) -> int:
    """The step of the level that parts are found on. They are large, and their edges are restored from colour."""
    step = 1
    while long_side > step * (HALVED_FROM if step == 1 else LONGEST_PART_SIDE):
        step *= 2
    return step


def part_bytes(vectors: Array) -> Array:
    """Unit vectors (rows, columns, 8), as the kernels read them."""
    return cv2.convertScaleAbs(vectors, alpha=127, beta=128)

"""A photo at one pyramid level, in the layout that the kernels read."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import TEXELS_PER_GREY, Grid, texels_of


@dataclass(frozen=True)
class Level:
    texels: Grid
    colours: Grid


def build_level(photo: Array, step: int, backend: Backend, gains: Callable[[int, int], Array] | None = None) -> Level:
    """From a photo in uint8 BGR or BGRA. pyrDown centres cell i on cell 2 i of the level below.

    `gains` takes the level's width and height, and gives the factors on its grey levels.
    """
    grey = cv2.cvtColor(np.multiply(photo, TEXELS_PER_GREY, dtype=np.uint16), cv2.COLOR_BGRA2GRAY)
    for _ in range(step.bit_length() - 1):
        grey, photo = cv2.pyrDown(grey), cv2.pyrDown(photo)
    if gains:
        grey = cv2.multiply(grey, gains(*grey.shape[::-1]), dtype=cv2.CV_16U)
    texels = texels_of(grey)
    colours = photo if photo.shape[2] == 4 else cv2.cvtColor(photo, cv2.COLOR_BGR2BGRA)
    return Level(Grid(backend.upload(texels), step), Grid(backend.upload(colours), step))

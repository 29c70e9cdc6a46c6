"""A photo at one pyramid level, in the layout that the kernels read."""

from collections.abc import Callable, Iterator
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


def halvings(photo: Array, coarsest: int) -> Iterator[tuple[Array, Array, int]]:
    """The grey levels, colours and step of each level. pyrDown centres cell i on cell 2 i of the level below."""
    grey, step = cv2.cvtColor(np.multiply(photo, TEXELS_PER_GREY, dtype=np.uint16), cv2.COLOR_BGRA2GRAY), 1
    yield grey, photo, step
    while step < coarsest:
        grey, photo, step = cv2.pyrDown(grey), cv2.pyrDown(photo), 2 * step
        yield grey, photo, step


def level_of(grey: Array, photo: Array, step: int, backend: Backend) -> Level:
    colours = photo if photo.shape[2] == 4 else cv2.cvtColor(photo, cv2.COLOR_BGR2BGRA)
    return Level(Grid(backend.upload(texels_of(grey)), step), Grid(backend.upload(colours), step))


def build_level(photo: Array, step: int, backend: Backend, gains: Callable[[int, int], Array] | None = None) -> Level:
    """From a photo in uint8 BGR or BGRA. `gains` takes the level's width and height, and gives factors on its greys."""
    *_, (grey, photo, _) = halvings(photo, step)
    if gains:
        grey = cv2.multiply(grey, gains(*grey.shape[::-1]), dtype=cv2.CV_16U)
    return level_of(grey, photo, step, backend)


def build_pyramid(photo: Array, coarsest: int, backend: Backend) -> list[Level]:
    """All levels from full size up to that step."""
    return [level_of(*level, backend) for level in halvings(photo, coarsest)]

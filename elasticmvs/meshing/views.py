"""What meshing asks of the views. It asks for one at a time, so that any number of them fits in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.threads import in_order, usable_cores

Result = TypeVar("Result")

THREADS = 4  # each holds several copies of a full-size photo


class Views(Protocol):
    cameras: Sequence[Camera]  # at the size of the maps

    def trusted_depth(self, index: int) -> Array:
        """(height, width), 0 where it is unknown or doubtful."""

    def photo(self, index: int) -> Array:
        """BGRA at the size of the maps, with an alpha of 0 where it is masked."""

    def full_size(self, index: int) -> tuple[int, int]:
        """The width and height of the photo at its full resolution."""

    def full_photo(self, index: int) -> Array:
        """The same as `photo`, at that size where it can be had."""


def for_each(task: Callable[[int], Result], indices: Iterable[int]) -> Iterator[Result]:
    return in_order(task, indices, min(usable_cores(), THREADS))


def nearest_pixels(camera: Camera, pixels: Array, depth: Array) -> tuple[Array, Array]:
    """Of projected points, the places of those inside the photo, and the flat indices of their nearest pixels."""
    x, y = np.rint(pixels).T
    inside = np.flatnonzero((depth > 0) & (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height))
    return inside, (y[inside] * camera.width + x[inside]).astype(np.intp)

"""Surface colour as a function of position, so that every view sees the same pattern."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.synthetic.shapes import Triple, rotation

PERIOD = 32
SKEW = rotation((1, 2, 3), 40)  # keeps the lattice from lining up with walls


@cache
def lattice() -> Array:
    values = np.random.default_rng(0).uniform(-1, 1, (PERIOD,) * 3).astype(np.float32)
    return np.pad(values, (0, 1), "wrap").ravel()


def noise(points: Array) -> Array:
    """Smooth values between -1 and 1 that change over a distance of about 1."""
    skewed = SKEW @ points.T
    cell = np.floor(skewed)
    share = (skewed - cell).astype(np.float32)
    share *= share * (3 - 2 * share)
    strides = (PERIOD + 1) ** np.arange(3)
    first = strides @ (cell.astype(np.int64) % PERIOD)
    corners = [lattice().take(first + strides @ [k & 1, k >> 1 & 1, k >> 2]) for k in range(8)]
    for weight in share:
        corners = [low + weight * (high - low) for low, high in zip(corners[::2], corners[1::2], strict=True)]
    value: Array = corners[0]
    return value


@dataclass(frozen=True)
class Material:
    colour: Triple  # BGR, from 0 to 1
    contrast: float = 0.0  # 0 is plain
    grain: float | Triple = 0.03  # size of the finest pattern, in scene units; per axis for streaks
    pattern: Literal["noise", "blotches", "tiles"] = "noise"
    second_colour: Triple = (0.1, 0.1, 0.1)  # of the blotches or tiles
    gloss: float = 0.0
    glows: bool = False  # takes no shading, like sky or a studio's backdrop

    def albedo(self, points: Array) -> Array:
        if not self.contrast:
            return np.broadcast_to(self.colour, points.shape)
        scaled = points / self.grain
        if self.pattern == "tiles":
            other = np.floor(scaled / 5 + 0.37).sum(1) % 2
        else:
            other = noise(scaled) + 0.7 * noise(scaled / 3.1 + 11)
        if self.pattern == "noise":
            albedo = np.multiply.outer(np.maximum(1 + self.contrast * other, 0.05), self.colour)
        else:
            share = (other * 6).clip(0, 1) * self.contrast
            albedo = self.colour + np.multiply.outer(share, np.subtract(self.second_colour, self.colour))
        return np.asarray(albedo)

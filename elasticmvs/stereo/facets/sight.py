"""A view's arrays on the host, and the nodes among them that a facet has filled."""

from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.arrays import Array
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Grid, photo_words
from elasticmvs.stereo.pyramid import TEXELS_PER_GREY

FILLED = 39321  # kFilled in jobs.h: c_pho 0.6, as both of a node's confidences. A sweep all but never gives that pair.


@dataclass(frozen=True, eq=False)
class Sight:
    link: Array  # from the reference; see Camera.link_to
    greys: Grid  # float32, blurred: shading counts here, and noise does not
    nodes: Grid

    @classmethod
    def of(cls, link: Array, texels: Grid, nodes: Grid, backend: Backend) -> "Sight":
        greys = cv2.boxFilter(backend.download(texels.values)[..., 0], cv2.CV_32F, (3, 3)) / TEXELS_PER_GREY
        return cls(link, Grid(greys, texels.step), Grid(backend.download(nodes.values), nodes.step))

    @property
    def epipole(self) -> Array:
        """Its camera's centre, in homogeneous pixels of the reference."""
        return self.link[1, :, 3]


def is_filled(nodes: Array) -> Array:
    words = photo_words(nodes)
    filled: Array = (words[..., 0] == FILLED) & (words[..., 1] == FILLED)
    return filled


def at(grid: Grid, x: Array, y: Array) -> Array:
    """The values nearest to pixels within the photo."""
    rows, columns = grid.values.shape[:2]
    row, column = (np.minimum(z / grid.step + 0.5, size - 1).astype(np.intp) for z, size in ((y, rows), (x, columns)))
    found: Array = grid.values.reshape(rows * columns, *grid.values.shape[2:]).take(row * columns + column, axis=0)
    return found

"""What the kernels are handed. cuda_ext/python/reader.h reads these by attribute name."""

from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array, DeviceArray

MAX_SOURCES = 16
FILLED = 39321  # kFilled in jobs.h: c_pho 0.6, as both of a node's confidences. A sweep all but never gives that pair.


def photo_words(nodes: Array) -> Array:
    """A view of the two 16-bit confidences in nodes (..., 4), which follow the inverse depth and its two slopes."""
    return nodes.view("uint16")[..., 6:]


def photo_of(nodes: Array) -> Array:
    """c_pho."""
    photo: Array = photo_words(nodes)[..., 0] / 65535
    return photo


def is_filled(nodes: Array) -> Array:
    """Whether each node has its plane from a facet or a round, and not from a match."""
    words = photo_words(nodes)
    filled: Array = (words[..., 0] == FILLED) & (words[..., 1] == FILLED)
    return filled


def fill_nodes(nodes: Array, places: tuple[Array, Array], planes: Array) -> None:
    nodes[..., :3][places], photo_words(nodes)[places] = planes, FILLED


@dataclass(frozen=True)
class Grid:
    """Cell (i, j) of `values` (height, width, channels) lies at pixel (i * step, j * step)."""

    values: DeviceArray
    step: int

    def at(self, x: Array, y: Array) -> Array:
        """The values nearest to pixels within the photo, from a grid on the host."""
        rows, columns, *channels = self.values.shape
        row, column = (np.minimum(z / self.step + 0.5, n - 1).astype(np.intp) for z, n in ((y, rows), (x, columns)))
        found: Array = self.values.reshape(rows * columns, *channels).take(row * columns + column, axis=0)
        return found


@dataclass(frozen=True)
class Source:
    link: Array  # see Camera.link_to
    texels: Grid
    nodes: Grid | None  # its planes from the pass before


@dataclass(frozen=True)
class Frame:
    """A reference photo and its sources at one pyramid level."""

    pinhole: tuple[float, float, float, float]
    near: float
    far: float
    texels: Grid  # int16: 128 x the grey level of a pixel, and of the one below
    colours: Grid  # uint8: three channels, and 255 or, where it is masked, 0
    sources: list[Source]
    parts: Grid | None = None  # uint8: 128 + 127 x a unit vector of 8 dimensions


@dataclass(frozen=True)
class Matching:
    noise: float
    colour_sigma: float
    geometric_weight: float
    smoothness: float
    propagated: int
    perturbed: int


@dataclass(frozen=True)
class Sweep:
    key: int  # of the random numbers
    reach: float  # share of the depth range that a perturbation may cross
    sure_from: float  # c_pho above which a node tries only nearby planes
    edges_only: bool
    measurements: Grid | None
    anchors: Grid | None = None
    guides: Grid | None = None  # each node's part's plane, and its strength
    origins: DeviceArray | None = None  # (rows, columns, 2 K_p): receives the pixels that candidates come from


@dataclass(frozen=True)
class Grading:
    reprojection_sigma: float  # pixels
    normal_sigma: float  # radians
    guides: Grid | None = None


@dataclass(frozen=True)
class Witness:
    link: Array
    depth: DeviceArray
    confidence: DeviceArray | None  # only `agree` reads it
    footprint: float  # its pixel's size at unit depth, over the reference's


@dataclass(frozen=True)
class Convolution:
    weights: DeviceArray  # (kernel * kernel * inputs + 1, outputs); the last row is the bias
    kernel: int
    stride: int
    relu: bool

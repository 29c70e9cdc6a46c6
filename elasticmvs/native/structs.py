"""What the kernels are handed. cuda_ext/python/reader.h reads these by attribute name."""

from dataclasses import dataclass

from elasticmvs.arrays import Array, DeviceArray

MAX_SOURCES = 16


def photo_words(nodes: Array) -> Array:
    """A view of the two 16-bit confidences in nodes (..., 4), which follow the inverse depth and its two slopes."""
    return nodes.view("uint16")[..., 6:]


def photo_of(nodes: Array) -> Array:
    """c_pho."""
    photo: Array = photo_words(nodes)[..., 0] / 65535
    return photo


@dataclass(frozen=True)
class Grid:
    """Cell (i, j) of `values` (height, width, channels) lies at pixel (i * step, j * step)."""

    values: DeviceArray
    step: int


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

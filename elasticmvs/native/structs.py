"""The kernels' arguments. cuda_ext/python/reader.h reads these by attribute name; core/jobs.h defines the terms."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, DeviceArray
from elasticmvs.native._cpu import CONSTANTS as CONSTANTS

# See cuda_ext/core/constants.h.
MAX_SOURCES: int = CONSTANTS["kMaxSources"]
MAX_HYPOTHESES: int = CONSTANTS["kMaxHypotheses"]
TEXELS_PER_GREY: int = CONSTANTS["kTexelsPerGrey"]
FULL_CONFIDENCE: int = CONSTANTS["kFullConfidence"]
FILLED: int = CONSTANTS["kFilled"]


def texels_of(grey: Array) -> Array:
    """From uint16 grey levels times TEXELS_PER_GREY to int16 (height, width, 2): each, and the one below it."""
    return cv2.merge([grey, np.concatenate([grey[1:], grey[-1:]])]).view(np.int16)


def photometric_words(nodes: Array) -> Array:
    """A view of the two 16-bit confidences in nodes (..., 4), which follow the inverse depth and its two slopes."""
    return nodes.view("uint16")[..., 6:]


def photometric_of(nodes: Array) -> Array:
    """The photometric confidence c_pho, from 0 to 1."""
    photometric: Array = photometric_words(nodes)[..., 0] / FULL_CONFIDENCE
    return photometric


def is_filled(nodes: Array) -> Array:
    """Whether each node's origin is Origin::Filled: the fit of a plain segment, and not a match."""
    words = photometric_words(nodes)
    filled: Array = (words[..., 0] == FILLED) & (words[..., 1] == FILLED)
    return filled


def fill_nodes(nodes: Array, places: tuple[Array, Array], planes: Array) -> None:
    nodes[..., :3][places], photometric_words(nodes)[places] = planes, FILLED


def map_arrays(value: Any, change: Callable[[DeviceArray], DeviceArray]) -> Any:
    """A kernel's arguments with each array changed, but for the links, which always stay on the host."""
    if isinstance(value, tuple | list):
        return type(value)(map_arrays(each, change) for each in value)
    if is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in fields(value) if field.name != "link"]
        return replace(value, **{name: map_arrays(getattr(value, name), change) for name in names})
    return change(value) if hasattr(value, "__dlpack__") else value


@dataclass(frozen=True)
class Grid:
    """Cell (i, j) of `values` (height, width, channels) lies at pixel (i * step, j * step)."""

    values: DeviceArray
    step: int

    def at(self, x: Array, y: Array) -> Array:
        """The values nearest to pixels within the image, from a grid on the host."""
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
    """A reference image and its sources at one pyramid level."""

    pinhole: tuple[float, float, float, float]
    near: float
    far: float
    texels: Grid  # see texels_of
    colours: Grid  # uint8: three channels, and 255 or, where it is masked, 0
    sources: list[Source]
    embedding: Grid | None = None  # uint8: 128 + 127 x a unit vector of 8 dimensions


@dataclass(frozen=True)
class Matching:
    """The terms of the cost, and the numbers of hypotheses. See StereoOptions."""

    noise: float
    colour_sigma: float
    geometric_weight: float
    smoothness: float
    propagated: int
    perturbed: int


@dataclass(frozen=True)
class Sweep:
    """One red-black iteration of PatchMatch."""

    seed: int
    reach: float  # share of the depth range that a perturbation may cross
    sure_from: float  # c_pho above which a node tries only nearby planes
    edges_only: bool
    measurements: Grid | None
    anchors: Grid | None = None
    priors: Grid | None = None  # the planar prior at each node: a plane and its strength
    origins: DeviceArray | None = None  # (rows, columns, 2 K_p): receives the pixels that hypotheses come from


@dataclass(frozen=True)
class ConfidenceScales:
    reprojection_sigma: float  # pixels
    normal_sigma: float  # radians
    priors: Grid | None = None


@dataclass(frozen=True)
class NeighbourView:
    """A view that fusion checks the reference's depth against."""

    link: Array
    depth: DeviceArray
    confidence: DeviceArray | None  # only `check_consistency` reads it
    footprint: float  # its pixel's size at unit depth, over the reference's


@dataclass(frozen=True)
class Convolution:
    weights: DeviceArray  # (kernel * kernel * inputs + 1, outputs); the last row is the bias
    kernel: int
    stride: int
    relu: bool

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
FULL_SHARE: int = CONSTANTS["kFullShare"]
PRIOR_HYPOTHESES: int = CONSTANTS["kPriorHypotheses"]

PART_RADIUS = 0.5  # eta: the part of p is the pixels whose unit vector lies within this distance of its own


def texels_of(grey: Array) -> Array:
    """From uint16 grey levels times TEXELS_PER_GREY to int16 (height, width, 2): each, and the one below it."""
    return cv2.merge([grey, np.concatenate([grey[1:], grey[-1:]])]).view(np.int16)


def shares_of(nodes: Array) -> Array:
    """A view of the four bytes in nodes (..., 4), which follow the inverse depth and its two slopes. See `Node`."""
    return nodes.view("uint8")[..., 12:]


def photometric_of(nodes: Array) -> Array:
    """The photometric confidence c_pho, from 0 to 1."""
    photometric: Array = shares_of(nodes)[..., 0] / FULL_SHARE
    return photometric


def evidence_shape(sources: int) -> tuple[int, int]:
    return CONSTANTS["kEvidenceFields"], (1 + sources) * CONSTANTS["kEvidenceSide"] ** 2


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
    part_radius: float = PART_RADIUS
    tolerance: float = 0.01  # see stereo/tolerance.py


@dataclass(frozen=True)
class Matching:
    """The terms of the cost, and the numbers of hypotheses. See StereoOptions."""

    noise: float
    colour_sigma: float
    geometric_weight: float
    smoothness: float
    propagated: int
    perturbed: int
    reprojection_sigma: float = 1.0  # cells
    normal_sigma: float = 0.5  # radians


@dataclass(frozen=True)
class Sweep:
    """One red-black iteration of PatchMatch."""

    seed: int
    reach: float  # share of the depth range that a perturbation may cross
    sure_from: float  # c_pho above which a node tries only nearby planes
    edges_only: bool
    measurements: Grid | None
    priors: Grid | None = None  # the planar prior at each node: see `PlanePrior`
    origins: DeviceArray | None = None  # (rows, columns, 2 K_p): receives the pixels that hypotheses come from


@dataclass(frozen=True)
class Model:
    weights: DeviceArray  # see cuda_ext/core/model.h
    cues: DeviceArray | None = None  # receives its inputs


@dataclass(frozen=True)
class PriorFit:
    """One pass of the planar prior."""

    seed: int
    evidence: DeviceArray  # of `evidence_shape`: points of the view and its sources
    shared: DeviceArray  # (rows, columns, 4): the planes that they share
    earlier: list[Grid]  # empty, or the view's prior from the pass before and then each source's
    tried: DeviceArray | None = None  # (rows, columns, PRIOR_HYPOTHESES): receives their inverse depths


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

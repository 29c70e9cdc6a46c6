"""Array types, and vectors along an array's last axis. Shapes and units stand in the docstrings of their users."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DeviceArray = Any  # a NumPy array on the CPU, a torch tensor on a GPU


def dot(first: Array, second: Array) -> Array:
    products: Array = np.einsum("...k,...k->...", first, second)
    return products


def length(vectors: Array) -> Array:
    lengths: Array = np.sqrt(dot(vectors, vectors))
    return lengths


def unit_length(vectors: Array) -> Array:
    return vectors / (length(vectors)[..., None] + 1e-12)

"""Array types, and vectors along an array's last axis. Shapes and units stand in the docstrings of their users."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from elasticmvs.errors import ElasticMVSError

Array = NDArray[Any]
DeviceArray = Any  # a NumPy array on the CPU, a torch tensor on a GPU


def is_tensor(value: Any) -> bool:
    """Whether it is torch's, without importing torch."""
    return hasattr(value, "detach") and hasattr(value, "device")


def as_array(name: str, value: Any) -> Array:
    """A user's array, tensor or nested list of numbers. The error names it."""
    if is_tensor(value):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        raise ElasticMVSError(f"{name}: its rows are no numbers of one shape") from None
    if array.dtype.kind not in "biuf":
        raise ElasticMVSError(f"{name}: is a {type(value).__name__} of {array.dtype}, not an array of numbers")
    return array


def dot(first: Array, second: Array) -> Array:
    products: Array = np.einsum("...k,...k->...", first, second)
    return products


def length(vectors: Array) -> Array:
    lengths: Array = np.sqrt(dot(vectors, vectors))
    return lengths


def unit_length(vectors: Array) -> Array:
    return vectors / (length(vectors)[..., None] + 1e-12)

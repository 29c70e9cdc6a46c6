"""Array types. Shapes and units stand in the docstrings of their users."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
DeviceArray = Any  # a NumPy array on the CPU, a torch tensor on a GPU

"""Where the kernels run, and how arrays get there and back."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array, DeviceArray

Device = Literal["auto", "cpu", "cuda"]


def instruction_sets() -> list[str]:
    """Those that this processor can run, fastest first."""
    return list(importlib.import_module("elasticmvs.native._cpu").instruction_sets())


class Backend:
    """Kernels over NumPy arrays."""

    name = "cpu"

    def __init__(self, runner: Any, instruction_set: str, threads: int) -> None:
        self.runner = runner
        self.instruction_set = instruction_set
        self.threads = threads
        self.in_flight = min(threads, 4)  # views under way at once; each holds its sources in memory

    @property
    def kernels(self) -> Any:
        """Has the methods of cuda_ext/python/methods.h."""
        return self.runner

    def __str__(self) -> str:
        return f"the CPU ({self.instruction_set}, {self.threads} thread{'s' * (self.threads > 1)})"

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """Within it, running and new kernels raise RuntimeError."""
        self.runner.set_stopped(True)
        try:
            yield
        finally:
            self.runner.set_stopped(False)

    def free_bytes(self) -> int:
        """Of the device's own memory, which a CPU does not have."""
        return 0

    def empty(self, *shape: int, dtype: str = "float32") -> DeviceArray:
        return np.empty(shape, dtype)

    def upload(self, array: Array) -> DeviceArray:
        return array

    def download(self, array: DeviceArray) -> Array:
        return np.asarray(array)


def cpu_backend(threads: int, instruction_set: str | None = None) -> Backend:
    instruction_set = instruction_set or instruction_sets()[0]
    kernels = importlib.import_module("elasticmvs.native._cpu").Runner(instruction_set, threads)
    return Backend(kernels, instruction_set, threads)


class NoUsableGpu(ElasticMVSError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"no usable GPU: {reason}")


class NoGpu(NoUsableGpu):
    """The machine has none, which is no fault."""

    def __init__(self) -> None:
        super().__init__("no NVIDIA GPU with a driver was found")

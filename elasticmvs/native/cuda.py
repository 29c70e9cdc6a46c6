"""The CUDA back end: torch holds the memory, and the kernels run on its current stream."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array, DeviceArray
from elasticmvs.native.backend import Backend, NoUsableGpu


class TorchBackend(Backend):
    """Kernels over the tensors of one torch device."""

    def __init__(self, runner: Any, instruction_set: str, threads: int, device: str) -> None:
        super().__init__(runner, instruction_set, threads)
        self.torch = importlib.import_module("torch")
        self.device = self.torch.device(device)

    def empty(self, *shape: int, dtype: str = "float32") -> DeviceArray:
        with self.naming_a_full_gpu():
            return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=self.device)

    def upload(self, array: Array) -> DeviceArray:
        with self.naming_a_full_gpu():
            return self.torch.from_numpy(array).to(self.device)

    @contextmanager
    def naming_a_full_gpu(self) -> Iterator[None]:
        try:
            yield
        except self.torch.cuda.OutOfMemoryError:
            advice = "resume with a lower --max-memory, or with --device cpu"
            raise ElasticMVSError(f"the GPU is out of memory; finished views are kept: {advice}") from None

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """A launch on a GPU is short, and is left to end."""
        yield

    def download(self, array: DeviceArray) -> Array:
        host: Array = array.cpu().numpy()
        return host


class CudaBackend(TorchBackend):
    """Its `runner` is the class: one is made for each use, since the current stream differs from thread to thread."""

    name = "cuda"

    @property
    def kernels(self) -> Any:
        return self.runner(self.device.index, self.torch.cuda.current_stream(self.device).cuda_stream)

    def __str__(self) -> str:
        return f"the GPU ({self.torch.cuda.get_device_name(self.device)})"


def cuda_backend(threads: int) -> CudaBackend:
    try:
        module = importlib.import_module("elasticmvs.native._cuda")
    except ModuleNotFoundError:
        raise NoUsableGpu("this copy was built without nvcc") from None
    # Asked first, since importing torch takes seconds.
    if reason := module.why_unusable():
        raise NoUsableGpu(reason)
    try:
        import torch
    except ModuleNotFoundError:
        raise NoUsableGpu("torch is not installed") from None
    if not torch.cuda.is_available():
        raise NoUsableGpu(f"torch {torch.__version__} cannot use CUDA here")
    index = torch.cuda.current_device()
    capability = "sm_{}{}".format(*torch.cuda.get_device_capability(index))
    return CudaBackend(module.Runner, capability, threads, f"cuda:{index}")

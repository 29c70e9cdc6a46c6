"""The CUDA back end: torch holds the memory, and the kernels run on its current stream."""

import importlib
from typing import Any

from elasticmvs.arrays import Array, DeviceArray
from elasticmvs.native.backend import Backend, NoUsableGpu


class TorchBackend(Backend):
    """Kernels over the tensors of one torch device."""

    def __init__(self, runner: Any, instruction_set: str, threads: int, device: str) -> None:
        super().__init__(runner, instruction_set, threads)
        self.torch = importlib.import_module("torch")
        self.device = self.torch.device(device)

    def empty(self, *shape: int, dtype: str = "float32") -> DeviceArray:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=self.device)

    def upload(self, array: Array) -> DeviceArray:
        return self.torch.from_numpy(array).to(self.device)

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

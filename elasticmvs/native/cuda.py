"""The CUDA back end: torch holds the memory, and the kernels run on its current stream."""

import importlib
from typing import Any

from elasticmvs.arrays import Array, DeviceArray
from elasticmvs.native.backend import Backend, NoUsableGpu


class TorchBackend(Backend):
    """Kernels over the tensors of one torch device."""

    name = "cuda"

    def __init__(self, kernels: Any, instruction_set: str, threads: int, device: str, label: str) -> None:
        super().__init__(kernels, instruction_set, threads)
        self.torch = importlib.import_module("torch")
        self.device, self.label = device, label

    def __str__(self) -> str:
        return f"the GPU ({self.label})"

    def empty(self, *shape: int, dtype: str = "float32") -> DeviceArray:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=self.device)

    def upload(self, array: Array) -> DeviceArray:
        return self.torch.from_numpy(array).to(self.device)

    def download(self, array: DeviceArray) -> Array:
        host: Array = array.cpu().numpy()
        return host


def cuda_backend(threads: int) -> TorchBackend:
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
    # torch's current stream is per thread, and the views run on worker threads, whose stream is the default one.
    kernels = module.Runner(index, torch.cuda.default_stream(index).cuda_stream)
    capability = "sm_{}{}".format(*torch.cuda.get_device_capability(index))
    return TorchBackend(kernels, capability, threads, f"cuda:{index}", torch.cuda.get_device_name(index))

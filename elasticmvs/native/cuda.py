"""The CUDA back end: torch holds the memory, and the kernels run on its current stream."""

import importlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array, DeviceArray
from elasticmvs.native.backend import Backend, NoGpu, NoUsableGpu

BUILD_NOTE = Path(__file__).with_name("no_cuda.txt")  # setup.py writes there why it left the module out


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

    def free_bytes(self) -> int:
        return int(self.torch.cuda.mem_get_info(self.device)[0])

    def __str__(self) -> str:
        return f"the GPU ({self.torch.cuda.get_device_name(self.device)})"


def cuda_module() -> Any:
    """The compiled module, if this machine can run it."""
    try:
        module = importlib.import_module("elasticmvs.native._cuda")
    except ModuleNotFoundError:
        if not shutil.which("nvidia-smi"):  # it comes with the driver
            raise NoGpu from None
        reason = BUILD_NOTE.read_text("utf-8") if BUILD_NOTE.exists() else "no reason was recorded"
        raise NoUsableGpu(f"this copy was built without its CUDA module ({reason})") from None
    driver, runtime = module.driver_version(), module.runtime_version()
    if not driver or not module.has_device():
        raise NoGpu
    if driver // 1000 < runtime // 1000:
        versions = f"supports CUDA {driver // 1000}, but this copy was built with CUDA {runtime // 1000}"
        raise NoUsableGpu(f"the NVIDIA driver {versions}; update the driver, or build with the older toolkit")
    if reason := module.why_unusable():
        raise NoUsableGpu(reason)
    return module


def cuda_backend(threads: int) -> CudaBackend:
    module = cuda_module()  # first, since importing torch takes seconds
    try:
        import torch
    except ModuleNotFoundError:
        raise NoUsableGpu("torch is not installed; install ElasticMVS with its extra `train`") from None
    if not torch.cuda.is_available():
        raise NoUsableGpu(f"torch {torch.__version__} cannot use CUDA here")
    index = torch.cuda.current_device()
    capability = "sm_{}{}".format(*torch.cuda.get_device_capability(index))
    return CudaBackend(module.Runner, capability, threads, f"cuda:{index}")

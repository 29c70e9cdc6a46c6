"""What each kind of machine is told, with stand-ins for the CUDA module and torch."""

import logging
import sys
import threading
from types import SimpleNamespace

import pytest

from elasticmvs import ElasticMVSError
from elasticmvs.native import cuda, devices
from elasticmvs.native.backend import Backend, cpu_backend
from elasticmvs.native.threads import in_order


def machine(monkeypatch, driver=13000, has_device=True, why_unusable=""):
    module = SimpleNamespace(
        driver_version=lambda: driver,
        runtime_version=lambda: 13010,
        has_device=lambda: has_device,
        why_unusable=lambda: why_unusable,
    )
    monkeypatch.setitem(sys.modules, "elasticmvs.native._cuda", module)
    monkeypatch.setitem(sys.modules, "torch", None)


def built_without_cuda(monkeypatch, has_gpu):
    monkeypatch.setitem(sys.modules, "elasticmvs.native._cuda", None)
    monkeypatch.setattr(cuda.shutil, "which", lambda _: has_gpu)


def assert_falls_back(caplog, cause):
    assert devices.choose_backend("auto", 1).name == "cpu"
    (warning,) = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert cause in warning and warning.endswith("falling back to the CPU") and "\n" not in warning
    with pytest.raises(ElasticMVSError, match=f"^no usable GPU: .*{cause}"):
        devices.choose_backend("cuda", 1)


@pytest.mark.parametrize("lacks", ["driver", "device", "module"])
def test_a_machine_with_no_gpu_hears_only_of_the_cpu(monkeypatch, caplog, lacks):
    machine(monkeypatch, driver=0 if lacks == "driver" else 13000, has_device=lacks != "device")
    if lacks == "module":
        built_without_cuda(monkeypatch, has_gpu=False)
    caplog.set_level(logging.INFO)
    backend = devices.choose_backend("auto", 1)
    assert caplog.messages == [f"Running on the CPU ({backend.instruction_set}, 1 thread)"]
    with pytest.raises(ElasticMVSError, match="no NVIDIA GPU"):
        devices.choose_backend("cuda", 1)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"driver": 12040}, "driver supports CUDA 12, but this copy was built with CUDA 13"),
        ({"why_unusable": "no kernel image is available"}, "no kernel image"),
        ({}, "torch is not installed"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_explained(monkeypatch, caplog, state, cause):
    machine(monkeypatch, **state)
    assert_falls_back(caplog, cause)


def test_the_reason_for_a_failed_build_reaches_the_owner_of_a_gpu(monkeypatch, caplog, tmp_path):
    built_without_cuda(monkeypatch, has_gpu=True)
    monkeypatch.setattr(cuda, "BUILD_NOTE", tmp_path / "note")
    cuda.BUILD_NOTE.write_text("unsupported GNU version")
    assert_falls_back(caplog, "unsupported GNU version")


def test_wrong_results_fall_back(monkeypatch, caplog):
    class Wrong(Backend):
        def download(self, array):
            return array[::-1].copy()

    monkeypatch.setattr(devices, "cuda_backend", lambda _: Wrong(cpu_backend(1).kernels, "wrong", 1))
    assert_falls_back(caplog, "fails its self-check")


def test_a_crash_falls_back(monkeypatch, caplog):
    class Crashing(Backend):
        def download(self, array):
            raise RuntimeError("CUDA error: an illegal memory access\nFor debugging, ...")

    monkeypatch.setattr(devices, "cuda_backend", lambda _: Crashing(cpu_backend(1).kernels, "crashing", 1))
    assert_falls_back(caplog, "illegal memory access")


def test_a_sound_cuda_back_end_is_taken(monkeypatch, emulated_cuda):
    monkeypatch.setattr(devices, "cuda_backend", lambda _: emulated_cuda)
    assert devices.choose_backend("auto", 1) is emulated_cuda


def test_worker_threads_take_their_callers_gpu(monkeypatch):
    own = threading.local()
    torch_cuda = SimpleNamespace(
        is_initialized=lambda: True,
        current_device=lambda: getattr(own, "device", 0),
        set_device=lambda device: setattr(own, "device", device),
    )
    monkeypatch.setitem(sys.modules, "torch.cuda", torch_cuda)
    torch_cuda.set_device(3)
    assert list(in_order(lambda _: torch_cuda.current_device(), range(6), 3)) == [3] * 6

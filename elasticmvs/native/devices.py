"""Choosing the device."""

import logging

from elasticmvs.native.backend import Backend, Device, NoUsableGpu, cpu_backend
from elasticmvs.native.cuda import cuda_backend
from elasticmvs.native.self_check import check_against
from elasticmvs.native.threads import usable_cores

log = logging.getLogger(__name__)


def choose_backend(device: Device, threads: int) -> Backend:
    cpu = cpu_backend(threads or usable_cores())
    if device == "cpu":
        log.info("Running on %s", cpu)
        return cpu
    try:
        gpu = cuda_backend(cpu.threads)
    except NoUsableGpu as error:
        if device == "cuda":
            raise
        log.info("Running on %s; %s", cpu, error)
        return cpu
    check_against(gpu, cpu)
    log.info("Running on %s", gpu)
    return gpu

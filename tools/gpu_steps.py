"""The steps of gpu_check.py that run the package. Each exits with 1 if the GPU's result is not the CPU's."""

import argparse
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.spatial import KDTree

from elasticmvs import Options, Summary, reconstruct
from elasticmvs.io.ply import columns
from elasticmvs.io.ply_reader import read_vertices
from elasticmvs.native.backend import Backend, cpu_backend
from elasticmvs.native.cuda import cuda_backend
from elasticmvs.native.self_check import MAX_MISMATCH, compare_kernels
from elasticmvs.native.threads import usable_cores
from elasticmvs.synthetic.scenes import cameras_on_arc, demo_world, write_scene

SIZES = (75, 58), (1031, 521)  # pixels; the larger takes several launches of a per-pixel kernel
NEAR = 3.0  # the CPU cloud's median spacing; a point this close to the other cloud is in both
MIN_SHARED = 0.95  # share of each cloud's points


def kernels_agree(gpu: Backend) -> bool:
    results = [compare_kernels(gpu, cpu_backend(gpu.threads), *size) for size in SIZES]
    print(f"Share of values in which {gpu} differs from the CPU, at {SIZES} pixels; {MAX_MISMATCH:.0%} may")
    for kernel in results[0]:
        print(f"{kernel:<20}", *(f"{result[kernel]:8.2%}" for result in results))
    return all(share <= MAX_MISMATCH for result in results for share in result.values())


def clouds_agree(found: Summary, expected: Summary) -> bool:
    ours, theirs = (KDTree(columns(read_vertices(summary.cloud))) for summary in (found, expected))
    near = NEAR * np.median(theirs.query(theirs.data[::50], 2)[0][:, 1])
    shared = [np.mean(one.query(other.data[::50])[0] <= near) for one, other in ((theirs, ours), (ours, theirs))]
    print(f"{shared[0]:.1%} of the GPU's points lie on the CPU's cloud, and {shared[1]:.1%} the other way round")
    return bool(min(shared) >= MIN_SHARED)


def scene_agrees(gpu: Backend, scene: Path, work: Path, gpu_runs: int) -> bool:
    with patch("elasticmvs.native.devices.cuda_backend", lambda _: gpu):
        runs = {f"GPU {k + 1}": reconstruct(scene, work / f"gpu{k}", Options(device="cuda")) for k in range(gpu_runs)}
    runs["CPU"] = reconstruct(scene, work / "cpu", Options(device="cpu"))
    stages = list(runs["CPU"].seconds)
    print(f"Seconds by stage for {runs['CPU'].views} views, on {gpu} and on {runs['CPU'].threads} CPU threads")
    print(" " * 6, *(f"{name:>9}" for name in (*stages, "total", "points")))
    for name, run in runs.items():
        seconds = [*(run.seconds.get(stage, 0) for stage in stages), sum(run.seconds.values())]
        print(f"{name:<6}", *(f"{each:9.2f}" for each in seconds), f"{run.points:9}")
    repeats = runs["GPU 1"].cloud.read_bytes() == runs[f"GPU {gpu_runs}"].cloud.read_bytes()
    if not repeats:
        print("Two runs on the GPU gave different clouds")
    return clouds_agree(runs["GPU 1"], runs["CPU"]) and repeats


def passes(step: str, gpu: Backend, scene: Path | None) -> bool:
    if step == "kernels":
        return kernels_agree(gpu)
    with tempfile.TemporaryDirectory() as folder:
        work, small = Path(folder), step == "small"
        if not scene:
            cameras = cameras_on_arc(5, 161, 120) if small else cameras_on_arc(8, 960, 720)
            write_scene(scene := work / "scene", demo_world(), cameras)
        return scene_agrees(gpu, scene, work, gpu_runs=1 if small else 2)  # the second run is warm


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["kernels", "scene", "small"], help="`small` is a scene for the sanitizer.")
    parser.add_argument("scene", type=Path, nargs="?")
    parser.add_argument("--emulate", action="store_true")
    given = parser.parse_args()
    if given.emulate:
        from host_emulation import EmulatedGpu
    return int(not passes(given.step, (EmulatedGpu if given.emulate else cuda_backend)(usable_cores()), given.scene))


if __name__ == "__main__":
    sys.exit(main())

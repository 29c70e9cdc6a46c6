"""Compiles cuda_ext/: the CPU module always, and the CUDA module where nvcc is found.

ELASTICMVS_CUDA=0 leaves the CUDA module out, and ELASTICMVS_CUDA=1 insists on it.
ELASTICMVS_SANITIZE names sanitizers for the host code, such as "address,undefined".
ELASTICMVS_CUDA_ARCHS lists the compute capabilities to compile for, such as "86 90".
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NANOBIND = Path(nanobind.source_dir())
WINDOWS = sys.platform == "win32"
X86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))

if WINDOWS:
    FLAGS, AVX2 = ["/std:c++17", "/O2", "/EHsc"], ["/arch:AVX2"]
else:
    FLAGS = ["-std=c++17", "-O3", "-g0", "-fvisibility=hidden", "-fno-strict-aliasing", "-pthread"]
    FLAGS += ["-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
    AVX2 = ["-mavx2", "-mfma"]
    if sanitizers := os.environ.get("ELASTICMVS_SANITIZE"):
        FLAGS += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-O1", "-g1"]


def find_nvcc() -> str | None:
    wanted = os.environ.get("ELASTICMVS_CUDA")
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=Path(home, "bin"))
    if wanted == "1" and not nvcc:
        raise SystemExit("ELASTICMVS_CUDA=1, but nvcc is neither on PATH nor under CUDA_HOME")
    return None if wanted == "0" else nvcc


def cuda_architectures(nvcc: str) -> list[str]:
    """Machine code for each chosen capability, and PTX of the oldest for every other GPU."""
    known = subprocess.check_output([nvcc, "--list-gpu-arch"], text=True).split()
    chosen = os.environ.get("ELASTICMVS_CUDA_ARCHS", "").split()
    chosen = chosen or [arch for arch in ("75", "80", "90") if f"compute_{arch}" in known]
    oldest = min(chosen, key=int)
    machine_code = [f"-gencode=arch=compute_{oldest},code=sm_{arch}" for arch in chosen]
    return [*machine_code, f"-gencode=arch=compute_{oldest},code=compute_{oldest}"]


def cuda_library_folders(nvcc: str) -> list[str]:
    """Asks nvcc for its toolkit, since the nvcc on PATH may be a link or a wrapper."""
    plan = subprocess.run([nvcc, "--dryrun", "-c", "any.cu"], capture_output=True, text=True, check=True).stderr
    line = next(line for line in plan.splitlines() if line.startswith("#$ TOP="))
    top = Path(line.removeprefix("#$ TOP=").strip())
    return [str(top / folder) for folder in ("lib64", "lib", "lib/x64") if (top / folder).is_dir()]


NVCC = find_nvcc()


class BuildNative(build_ext):  # type: ignore[misc]
    """Gives each source its own flags, which plain setuptools cannot."""

    def build_extension(self, extension: Extension) -> None:
        target = Path(self.get_ext_fullpath(extension.name))
        folder = Path(self.build_temp, extension.name)
        folder.mkdir(parents=True, exist_ok=True)
        sources = [*extension.sources, str(NANOBIND / "nb_combined.cpp")]
        with ThreadPoolExecutor(1 if WINDOWS else os.cpu_count()) as pool:
            objects = list(pool.map(lambda source: self.compile_one(source, extension, folder), sources))
        self.compiler.link_shared_object(
            objects,
            str(target),
            libraries=self.get_libraries(extension),
            library_dirs=extension.library_dirs,
            extra_postargs=[] if WINDOWS else FLAGS,
            target_lang="c++",
        )

    def compile_one(self, source: str, extension: Extension, folder: Path) -> str:
        if NVCC and source.endswith(".cu"):
            output = str(folder / "kernels.obj")
            host_flags = "-Xcompiler=/MD" if WINDOWS else "-Xcompiler=-fPIC,-fvisibility=hidden"
            flags = ["-std=c++17", "-O3", "--prec-div=false", "--prec-sqrt=false", host_flags]
            subprocess.run([NVCC, *flags, *cuda_architectures(NVCC), "-c", source, "-o", output], check=True)
            return output
        objects: list[str] = self.compiler.compile(
            [source],
            output_dir=str(folder),
            macros=extension.define_macros,
            include_dirs=[nanobind.include_dir(), str(NANOBIND.parent / "ext/robin_map/include")],
            extra_postargs=FLAGS + (AVX2 if source.endswith("avx2.cpp") else []),
        )
        return objects[0]


def extensions() -> list[Extension]:
    targets = ["portable", "avx2"] if X86 else ["portable"]
    cpu = Extension(
        "elasticmvs.native._cpu",
        ["cuda_ext/cpu/module.cpp", *(f"cuda_ext/cpu/target_{target}.cpp" for target in targets)],
        define_macros=[("NB_DOMAIN", "elasticmvs_cpu"), *([("ELASTICMVS_X86", None)] if X86 else [])],
    )
    if not NVCC:
        return [cpu]
    cuda = Extension(
        "elasticmvs.native._cuda",
        ["cuda_ext/cuda/launch.cu", "cuda_ext/cuda/module.cpp"],
        define_macros=[("NB_DOMAIN", "elasticmvs_cuda")],
        libraries=["cudart_static", *([] if WINDOWS else ["dl", "rt"])],
        library_dirs=cuda_library_folders(NVCC),
    )
    return [cpu, cuda]


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildNative})

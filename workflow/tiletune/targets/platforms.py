"""The three kinds of target, and how each is built and loaded."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from tiletune.targets.usage import Usage, read_clang, read_ptxas


@dataclass(frozen=True)
class Platform:
    """How one kind of target is built and loaded."""

    compiler: str  # its key under `compilers` in the config
    program: str
    package: str  # what to install for it
    root_variables: tuple[str, ...]
    default_root: str | None
    flags: tuple[str, ...]  # formatted with the target
    headers: tuple[str, ...]  # folders of kernels/platform, in search order
    runtime: str | None  # the library that loaded kernels call into
    link_flags: tuple[str, ...]  # for a shipped library
    vendor_libraries: tuple[tuple[str, str], ...]  # each with its header, in order of preference
    driver_version_file: str | None
    clock_tool: str | None  # the program that pins its clocks
    screen_flags: tuple[str, ...] = ()  # for modules that never ship. They must leave the device code as it is.
    usage_flags: tuple[str, ...] = ()  # with which the compiler tells what `read_usage` reads
    read_usage: Callable[[str], dict[str, Usage]] = lambda _: {}
    reserved_shared_bytes: int = 0  # the driver's, for each workgroup

    def search_path(self) -> str:
        """Where its programs are: under a root variable such as ROCM_PATH, else on PATH, else in the usual place."""
        roots = [f"{os.environ[variable]}/bin" for variable in self.root_variables if os.environ.get(variable)]
        return os.pathsep.join(
            [*roots, *os.get_exec_path(), *([f"{self.default_root}/bin"] if self.default_root else [])]
        )


AMD = Platform(
    compiler="hipcc",
    program="hipcc",
    package="AMD's ROCm SDK, whose package is `rocm` or `amdrocm-core-sdk`",
    root_variables=("ROCM_PATH",),
    default_root="/opt/rocm",
    flags=("-x", "hip", "-O3", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "--offload-arch={architecture}"),
    headers=("amd",),
    runtime="amdhip64",
    link_flags=("-lamdhip64", "-ldl"),
    vendor_libraries=(("hipblaslt", "hipblaslt/hipblaslt.h"), ("rocblas", "rocblas/rocblas.h")),
    driver_version_file="/sys/module/amdgpu/version",
    clock_tool="amd-smi",
    # Where hipcc sees the spelling -O0, it also leaves out its inlining flags for the device.
    screen_flags=("-Xarch_host", "--optimize=0"),
    usage_flags=("-Rpass-analysis=kernel-resource-usage",),
    read_usage=read_clang,
)


NVIDIA = Platform(
    compiler="nvcc",
    program="nvcc",
    package="the CUDA Toolkit, 12.5 or newer, or 12.8 for Blackwell",
    root_variables=("CUDA_PATH", "CUDA_HOME"),
    default_root="/usr/local/cuda",
    flags=(
        *("-x", "cu", "-Xcompiler=-O3,-fPIC,-fvisibility=hidden", "-gencode=arch=compute_{isa},code=sm_{isa}"),
        "--expt-relaxed-constexpr",  # users' HIP kernels call std::max and its like
    ),
    headers=("nvidia",),
    runtime="cudart",
    link_flags=("-lcudart_static", "-ldl", "-lrt", "-pthread", "-Wl,--exclude-libs,ALL"),
    vendor_libraries=(("cublasLt", "cublasLt.h"),),
    driver_version_file="/sys/module/nvidia/version",
    clock_tool=None,
    screen_flags=("-Xcompiler=-O0",),
    usage_flags=("--resource-usage",),
    read_usage=read_ptxas,
    reserved_shared_bytes=1024,
)


EMULATOR = Platform(
    compiler="cxx",
    program="g++",
    package="your distribution's g++ or gcc-c++",
    root_variables=(),
    default_root=None,
    flags=(
        *("-x", "c++", "-O1", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-Wno-psabi"),
        # A GPU faults on a misaligned vector access, so the emulator does too.
        *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"),
        '-DTILETUNE_ARCHITECTURE="{architecture}"',
    ),
    headers=("emulator", "amd"),
    runtime=None,
    link_flags=("-pthread", "-ldl"),
    vendor_libraries=(),
    driver_version_file=None,
    clock_tool="amd-smi",
)

"""The GPUs of this host, as far as they can be told without compiling anything."""

import ctypes
import os
import re
from pathlib import Path

from tiletune.targets import AMD, DEFAULT_EMULATOR, TARGETS, Target

_AMD_DEVICE_LISTS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def visible_gpus(target: Target) -> int:
    """How many jobs can time at once. Which device each gets is the lease's matter, so too many does no harm."""
    installed = installed_architectures().count(target.name)
    lists = filter(None, map(os.environ.get, _AMD_DEVICE_LISTS)) if target.platform is AMD else ()
    return min([installed, *(len(listed.split(",")) for listed in lists)])


def installed_architectures() -> list[str]:
    """The architectures of this host's GPUs, supported or not."""
    return [*_amd_architectures(), *_nvidia_architectures()]


def default_target() -> str:
    return next((name for name in installed_architectures() if name in TARGETS), DEFAULT_EMULATOR)


def _amd_architectures(nodes: Path = Path("/sys/class/kfd/kfd/topology/nodes")) -> list[str]:
    names = []
    for properties in sorted(nodes.glob("*/properties")):
        try:
            found = re.search(r"^gfx_target_version ([1-9]\d*)$", properties.read_text(), re.MULTILINE)
        except PermissionError:  # a card that this container was not given
            continue
        if found:
            version = int(found[1])
            names.append(f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}")
    return names


def _nvidia_architectures() -> list[str]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    return [
        f"sm_{major.value}{minor.value}"
        for device in range(count.value)
        if not driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device)
    ]

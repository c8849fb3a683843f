"""kernels/harness/harness.hip for ctypes. Only a worker process loads it."""

import contextlib
import ctypes as c
import ctypes.util
from pathlib import Path
from typing import Any

from tiletune.bench.harness import Harness
from tiletune.errors import InputError
from tiletune.targets import find_target


class DeviceError(Exception):
    """The runtime reported a fault. The process cannot be trusted with the device after one."""


class TooLargeError(Exception):
    """A problem does not fit the device."""


class Buffer(c.Structure):
    _fields_ = (
        ("base", c.c_void_p),
        *((name, c.c_int64) for name in ("dtype", "copies", "copy_stride", "start", "lines", "length", "pitch")),
    )


class Verdict(c.Structure):
    _fields_ = tuple((name, c.c_ulonglong) for name in ("wrong", "first_wrong", "stray"))


def load_globally(name: str, folders: list[str]) -> None:
    """Modules are linked against no GPU library, so its symbols must be in the process before they load."""
    in_toolkit = (str(path) for folder in folders for path in sorted(Path(folder).glob(f"lib{name}.so*")))
    c.CDLL(next(in_toolkit, None) or ctypes.util.find_library(name) or f"lib{name}.so", c.RTLD_GLOBAL)


class Device:
    def __init__(self, harness: Harness) -> None:
        self.target = target = find_target(harness.target)
        if not Path(harness.module).exists():
            raise InputError(f"{harness.module} has been removed. Run again with -R compile.")
        name, architecture, driver = c.create_string_buffer(256), c.create_string_buffer(256), c.c_int()
        try:
            if target.platform.runtime:
                load_globally(target.platform.runtime, harness.library_folders)
            self._library = c.CDLL(str(Path(harness.module).resolve()))
            self.call("open", name, architecture, len(name), c.byref(driver))
        except (OSError, DeviceError) as error:
            raise InputError(
                f"no usable {target.name} GPU on this host: {error}. The stages up to compile need none."
            ) from None
        if (found := architecture.value.decode().partition(":")[0]) != target.architecture:
            raise InputError(f"the target is {target.name}, but the first visible GPU is a {found}.")
        self.name = name.value.decode()
        if target.platform.driver_version_file:
            version = str(driver.value)
            with contextlib.suppress(OSError):
                version = Path(target.platform.driver_version_file).read_text().strip()
            self.name += f", driver {version}"

    def call(self, name: str, *arguments: Any) -> None:
        """Python integers pass as 64 bits, which suits addresses and sizes, and narrower parameters too."""
        function = self._library[f"harness_{name}"]
        function.restype = c.c_char_p
        if error := function(*(c.c_uint64(value) if isinstance(value, int) else value for value in arguments)):
            raise DeviceError(error.decode())

    def allocate(self, size: int) -> int:
        address = c.c_void_p()
        if size < 2**63:
            self.call("allocate", c.byref(address), size)
        if address.value is None:
            raise TooLargeError(f"the device has no room for {size:,} more bytes")
        return address.value

    def read(self, address: int, size: int) -> bytes:
        host = c.create_string_buffer(size)
        self.call("copy", host, address, size)
        return host.raw

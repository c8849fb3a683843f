"""kernels/harness for ctypes. Only a worker process loads it."""

import contextlib
import ctypes as c
import ctypes.util
import re
from pathlib import Path
from typing import Any, NamedTuple

from tiletune.core import abi
from tiletune.core.errors import MachineError, load_failure
from tiletune.core.status import Status
from tiletune.ops.cases import Array, Data
from tiletune.store.manifests import Harness
from tiletune.targets import find_target
from tiletune.targets.device import Device

DATA_CODES = {data: code for code, data in enumerate(Data)}
POISON = 0xFF


class KernelError(Exception):
    """A candidate has failed. Its process cannot be trusted with the device any more."""

    def __init__(self, status: Status, detail: str, cause: str = "") -> None:
        super().__init__(status, detail, cause)
        self.status, self.detail, self.cause = status, detail, cause

    def __str__(self) -> str:
        return self.detail


class TooLargeError(Exception):
    """A problem does not fit the device."""


class Card(NamedTuple):
    device: Device
    architecture: str
    bus: str  # empty for an emulated device that no other process can use
    memory_bytes: int

    @property
    def physical_bus(self) -> str:
        """The partitions of a GPU share its memory, caches and clocks. Their addresses differ in the PCI function."""
        return re.sub(r"\.[0-7]$", ".0", self.bus)


def _integers(*names: str) -> tuple[tuple[str, type], ...]:
    return tuple((name, c.c_int64) for name in names)


class Buffer(c.Structure):
    _fields_ = (
        *_integers("base", "dtype", "copies", "copy_stride", "start", "lines", "length", "pitch"),
        ("lowest", c.c_double),
        ("highest", c.c_double),
    )


class CheckSpec(c.Structure):
    _fields_ = _integers("answers", "first", "step", "exact")


class Verdict(c.Structure):
    _fields_ = _integers("wrong", "first_wrong", "stray")


class L2Flush(c.Structure):
    _fields_ = _integers("zeros", "count")


class Launch(c.Structure):
    _fields_ = (("launcher", c.POINTER(abi.Launcher)), ("args", abi.Args))


class _Description(c.Structure):
    _fields_ = (
        ("name", c.c_char * 256),
        ("architecture", c.c_char * 256),
        ("bus", c.c_char * 64),
        ("memory_bytes", c.c_int64),
        ("driver", c.c_int),
    )


def load_globally(name: str, folders: list[str]) -> None:
    """Modules are linked against no GPU library, so its symbols must be in the process before they load."""
    in_toolkit = (str(path) for folder in folders for path in sorted(Path(folder).glob(f"lib{name}.so*")))
    c.CDLL(next(in_toolkit, None) or ctypes.util.find_library(name) or f"lib{name}.so", c.RTLD_GLOBAL)


class DeviceApi:
    """It lists the visible cards, and takes none of them before `open`."""

    def __init__(self, harness: Harness) -> None:
        self.target = target = find_target(harness.target)
        count = c.c_int()
        try:
            if target.platform.runtime:
                load_globally(target.platform.runtime, harness.library_folders)
            self._library = c.CDLL(str(Path(harness.module).resolve()))
            self.call("count", c.byref(count))
            self.cards = [self._describe(index) for index in range(count.value)]
        except OSError as error:
            raise MachineError(
                f"the code for {target.name} does not load on this host: {load_failure(error)} "
                "The stages up to compile do not load it."
            ) from None
        except (KernelError, MachineError) as error:
            raise MachineError(
                f"no usable {target.name} GPU on this host: {error}. The stages up to compile need none."
            ) from None

    def open(self, card: Card) -> None:
        if card not in self.cards:
            raise MachineError(f"the GPU {card.bus} is gone.")
        self.card = card
        self.call("open", self.cards.index(card))

    def call(self, name: str, *arguments: Any) -> None:
        """Python integers pass as 64 bits, which suits addresses and sizes, and narrower parameters too."""
        function = getattr(self._library, f"harness_{name}")
        function.restype = c.c_char_p
        if error := function(*(c.c_uint64(value) if isinstance(value, int) else value for value in arguments)):
            if self._library.harness_blames_machine():
                raise MachineError(f"the device reported: {error.decode()}")
            raise KernelError(Status.CRASH, error.decode())

    def allocate(self, size: int, byte: int = POISON) -> int:
        address = c.c_uint64()
        self.call("allocate", c.byref(address), size)
        self.call("set", address.value, byte, size)
        return address.value

    def read(self, address: int, size: int) -> bytes:
        host = c.create_string_buffer(size)
        self.call("copy", host, address, size)
        return host.raw

    def write(self, address: int, array: Array) -> None:
        self.call("copy", address, array.ctypes.data, array.nbytes)

    def checksum(self, address: int, size: int) -> int:
        total = c.c_uint64()
        self.call("checksum", address, size, c.byref(total))
        return total.value

    def _describe(self, index: int) -> Card:
        found = _Description()
        self.call("describe", index, c.byref(found))
        driver = ""
        if version_file := self.target.platform.driver_version_file:
            driver = str(found.driver)
            with contextlib.suppress(OSError):
                driver = Path(version_file).read_text().strip()
        return Card(
            Device(found.name.decode(), driver),
            architecture=found.architecture.decode().partition(":")[0],
            bus=found.bus.decode().lower(),
            memory_bytes=found.memory_bytes,
        )

"""A card's clocks and temperature, where it reports them."""

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tiletune.targets import NVIDIA, Target

PCI_DEVICES = Path("/sys/bus/pci/devices")

Readers = dict[str, Callable[[], float]]


class Sensors:
    def __init__(self, target: Target, bus: str) -> None:
        self._readers = _nvidia_readers(bus) if target.platform is NVIDIA else _amd_readers(bus)

    def read(self) -> dict[str, float]:
        readings = {}
        for name, reader in self._readers.items():
            # A virtual machine hides some, and each library has errors of its own for that.
            with contextlib.suppress(Exception):
                readings[name] = reader()
        return readings


def _amd_readers(bus: str) -> Readers:
    def read(path: Path, unit: float) -> float:
        return int(path.read_text()) / unit

    # The first temperature is the edge's, or the junction's on a card without that sensor.
    files = {"clock_mhz": ("freq1", 1e6), "memory_mhz": ("freq2", 1e6), "temperature_c": ("temp[12]", 1e3)}
    return {
        name: partial(read, paths[0], unit)
        for name, (stem, unit) in files.items()
        if (paths := sorted((PCI_DEVICES / bus).glob(f"hwmon/hwmon*/{stem}_input")))
    }


def _nvidia_readers(bus: str) -> Readers:
    import pynvml

    try:
        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByPciBusId(bus)
    except pynvml.NVMLError:
        return {}
    return {
        "clock_mhz": partial(pynvml.nvmlDeviceGetClockInfo, card, pynvml.NVML_CLOCK_SM),
        "memory_mhz": partial(pynvml.nvmlDeviceGetClockInfo, card, pynvml.NVML_CLOCK_MEM),
        "temperature_c": partial(pynvml.nvmlDeviceGetTemperature, card, pynvml.NVML_TEMPERATURE_GPU),
    }

"""The process that runs candidates, and may die of them. bench/supervisor.py starts it and calls its methods."""

import ctypes as c
import math
import os
import sys
from functools import cache
from multiprocessing.connection import Connection
from typing import NamedTuple

from tiletune import abi
from tiletune.bench.device import Device, DeviceError, TooLargeError, load_globally
from tiletune.bench.harness import Harness
from tiletune.bench.setup import Setup
from tiletune.errors import InputError
from tiletune.ops import OPS
from tiletune.ops.base import Case
from tiletune.store import OK, UNSUPPORTED

_ROTATED_BYTES = 256 << 20


class Candidate(NamedTuple):
    """A launcher in a shared object. Without a symbol, the object is a library, and its dispatcher chooses."""

    name: str
    module: str
    symbol: str | None


_launcher, _dispatcher = cache(abi.load_launcher), cache(abi.Dispatcher)


class Worker:
    _setup: Setup | None = None
    _workspace = _workspace_bytes = 0

    def open(self, harness: Harness) -> str:
        """Returns the name of the device and its driver."""
        self._harness, self._device = harness, Device(harness)
        self._recordings: dict[Candidate, c.c_void_p] = {}
        self._eviction_bytes = 2 * self._device.target.cache_bytes
        self._eviction = self._zeros(self._eviction_bytes + 1)
        return self._device.name

    def open_vendor(self) -> tuple[str | None, dict[str, str]]:
        """Returns the best vendor library that loads, and why those before it do not."""
        reasons = dict(self._harness.missing_vendors)
        for library, module in self._harness.vendors.items():
            try:
                load_globally(library, self._harness.library_folders)
                c.CDLL(os.path.abspath(module))
            except OSError as error:
                reasons[library] = str(error)
            else:
                return library, reasons
        return None, reasons

    def load(self, case: Case, launches: int) -> None:
        """Makes fresh inputs and their reference, for timings of `launches` launches each."""
        self._unload()
        target, op = self._device.target, OPS[case.problem.op]
        rotated = max(_ROTATED_BYTES, 3 * target.cache_bytes)
        self._launches, self._setup = launches, Setup(self._device, case)
        reference = _launcher(self._harness.module, f"reference_{case.problem.variant}")
        self._setup.fill(reference, copies=min(launches, 1 + math.ceil(rotated / op.least_bytes(case.problem))))

    def verify(self, candidate: Candidate) -> tuple[str, str]:
        """Returns a status, and either what is wrong or the name of the kernel that ran."""
        assert self._setup is not None
        launcher, args = self._resolve(candidate), self._setup.args()
        if launcher is None or not launcher.supports(args):
            return UNSUPPORTED, ""
        self._reserve_workspace(needed := launcher.workspace(args))
        if needed:  # so that no kernel passes on what another left there
            self._device.call("set", self._workspace + abi.COUNTER_BYTES, 0xFF, needed - abi.COUNTER_BYTES)
        self._setup.poison_output()
        self._device.call("run", c.byref(launcher), c.byref(args), self._workspace)
        fault = self._setup.judge()
        if needed and self._device.read(self._workspace, abi.COUNTER_BYTES) != bytes(abi.COUNTER_BYTES):
            fault = "the workspace's counters were not left zero"
        return ("wrong", fault) if fault else (OK, launcher.name.decode())

    def sample(self, candidate: Candidate) -> float:
        """Microseconds per launch, by the device's timer."""
        assert self._setup is not None
        milliseconds = c.c_float()
        if candidate not in self._recordings:
            launcher, recording = self._resolve(candidate), c.c_void_p()
            assert launcher is not None
            blocks = (abi.Args * self._launches)(*map(self._setup.args, range(self._launches)))
            self._reserve_workspace(launcher.workspace(blocks[0]))
            self._device.call("record", c.byref(launcher), blocks, self._launches, self._workspace, c.byref(recording))
            self._recordings[candidate] = recording
            if not self._device.target.emulated:  # the first replay uploads the graph
                self._device.call("replay", recording, None, 0, c.byref(milliseconds))
        self._device.call(
            "replay", self._recordings[candidate], self._eviction, self._eviction_bytes, c.byref(milliseconds)
        )
        return 1000 * milliseconds.value / self._launches

    def _resolve(self, candidate: Candidate) -> abi.Launcher | None:
        assert self._setup is not None
        if candidate.symbol:
            return _launcher(candidate.module, candidate.symbol)
        return _dispatcher(candidate.module).select(self._setup.case.problem.op, self._setup.args())

    def _zeros(self, size: int) -> int:
        address = self._device.allocate(size)
        self._device.call("set", address, 0, size)
        return address

    def _reserve_workspace(self, size: int) -> None:
        if size > self._workspace_bytes:
            self._forget_recordings()  # they point into the old one
            self._device.call("free", self._workspace)
            self._workspace = self._workspace_bytes = 0
            self._workspace, self._workspace_bytes = self._zeros(size), size

    def _forget_recordings(self) -> None:
        while self._recordings:
            self._device.call("forget", self._recordings.popitem()[1])

    def _unload(self) -> None:
        self._forget_recordings()
        if self._setup:
            self._setup.free()


def serve(connection: Connection) -> None:
    worker = Worker()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(getattr(worker, method)(*arguments))
        except (DeviceError, TooLargeError, InputError) as error:
            connection.send(error)


def main() -> None:
    serve(Connection(int(sys.argv[1])))

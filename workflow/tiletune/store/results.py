"""What the store holds of a kernel: the outcome of its compilation, and its results."""

import msgspec

from tiletune.compilers.resources import Resources
from tiletune.core.problem import Instance, Problem
from tiletune.core.status import Stage, Status
from tiletune.ops.cases import Trial
from tiletune.store import migrations
from tiletune.system.records import Format, LargeFormat, Record
from tiletune.targets.device import Device


class Binary(Record, frozen=True, kw_only=True):
    instance: Instance
    run: str
    status: Status
    module: str = ""  # a shared object in the build's folder, which holds its whole compiler batch, of any builds
    detail: str = ""
    timeout_s: float = 0  # the limit that it ran under
    resources: Resources = Resources()
    cost_s: float = 0  # its share of the time that its batch took to compile


class Result(Record, frozen=True, kw_only=True):
    """What became of one kernel on one problem. A time is only ever that of a kernel that has just verified."""

    kernel: str
    problem: Problem | None  # None for a probe, and for a kernel that did not compile
    status: Status
    time_us: float | None = None
    noise: float | None = None  # the standard error of time_us, relative to it
    samples_us: list[float] = msgspec.field(default_factory=list)
    sensors: dict[str, float] = msgspec.field(default_factory=dict)  # clock_mhz, memory_mhz, temperature_c
    detail: str = ""
    cause: str = ""  # the part of `detail` that other kernels may share, if it is not all of it
    trial: Trial | None = None  # the call and the inputs on which it failed
    stage: Stage = Stage.FINALISTS
    device: Device | None = None
    bus: str = ""
    reference: str = ""  # a digest of the code that verified and timed it: the harness, and its own op's reference
    protocol: str = ""  # the cache mode, and all else that makes times comparable
    run: str = ""
    retiming: str = ""
    timeout_s: float = 0  # the limit that it ran under
    recorded: float = 0  # seconds since the epoch
    cost_s: float = 0  # the time that the screen took over it


class Baseline(Record, frozen=True):
    """The vendor's time on one problem, taken as the screen takes ours. It only ever steers the search."""

    time_us: float | None  # None if it has no kernel for the problem
    run: str


class LibraryUse(Record, frozen=True):
    """A library that has kernels from this store."""

    link: str


BINARY = Format(Binary, [migrations.nested_records_from_1])
RESULT = LargeFormat(Result, [migrations.result_from_1])
BASELINE = Format(Baseline)
RESOURCES = Format(Resources)
LIBRARY_USE = Format(LibraryUse, remedy="Delete it. The next merge of the library that it names writes it again.")

"""The files that the stages of a run hand to each other, in the order in which they are written."""

from enum import StrEnum

import msgspec

from tiletune.compilers.resources import Resources
from tiletune.core.problem import AxisValue, Instance, Pick, Problem, Variant
from tiletune.core.ranges import ProblemRange
from tiletune.core.solutions import Solution, TunedSolution
from tiletune.core.status import Status
from tiletune.ops.tiling import CostFactors
from tiletune.store import migrations
from tiletune.store.results import Result
from tiletune.system.records import Format, LargeFormat, Record
from tiletune.targets.device import Device

_CORES_FOR_EACH_GPU = 16


class StoredPool(Record, frozen=True, kw_only=True):
    variant: Variant
    family: str
    weight: float
    axes: dict[str, list[AxisValue]]
    positions: list[int]  # in the product of the axes


class Pools(Record, frozen=True):
    pools: list[StoredPool]


class Scale(Record, frozen=True, array_like=True):
    """What the estimates of a pool's instances on one problem are measured against."""

    least_fill: float  # of the device. An instance with less is not timed.
    lowest_cost: float | None  # None if no instance supports the problem
    highest_suited: float | None  # as a multiple of the lowest. None if all that support the problem suit it.


class Candidacy(Record, frozen=True):
    """What one pass over a pool's problems has found. The masks have a bit for each instance."""

    scales: list[Scale]  # for each problem
    suits_any: bytes
    new: bytes  # it lacks a result that it would be timed for


class Candidacies(Record, frozen=True):
    pools: list[Candidacy]


class PoolShare(Record, frozen=True, kw_only=True):
    variant: Variant
    family: str
    feasible: int
    stored: int  # instances that have results
    new: int  # instances that lack one
    share: int  # of the budget


class Allocation(Record, frozen=True, kw_only=True):
    budget: int
    weights: dict[str, float]
    ops: dict[str, int]  # each one's share of the budget
    pools: list[PoolShare]


class Sample(Record, frozen=True):
    round: int
    picks: list[Pick]
    has_nothing_to_gain: bool = False  # so a time budget's search has stopped early
    sampled_at_s: float = 0  # of a time budget


class Sources(Record, frozen=True):
    sources: dict[str, str]  # each kernel's file


class Harness(Record, frozen=True, kw_only=True):
    """What a worker loads beside the candidates."""

    target: str
    module: str
    library_folders: list[str]
    vendors: dict[str, str]  # a module for each vendor library whose headers were found, best first
    missing_vendors: dict[str, str]  # the reason for each of the others


class Compiled(Record, frozen=True):
    compiled: int  # how many of the picks the store lacked, and now has a binary of
    picks: list[Pick]
    errors: dict[str, str] = msgspec.field(default_factory=dict)  # of the picks that do not compile, by kernel


class Cost(Record, frozen=True, array_like=True):
    """Of one instance, in whichever run it was paid."""

    compile_s: float
    screen_s: float

    @property
    def host_seconds(self) -> float:
        """The ratio of cores to GPUs is fixed, so that a stage makes the same choices on any host."""
        return self.compile_s / _CORES_FOR_EACH_GPU + self.screen_s


class Screened(Record, frozen=True, kw_only=True):
    timed: int = 0  # how many of the instances the store lacked results for
    spilling: int = 0
    resources: dict[str, Resources] = msgspec.field(default_factory=dict)  # by kernel
    instances: list[Instance] = msgspec.field(default_factory=list)
    results: list[Result] = msgspec.field(default_factory=list)
    costs: dict[str, Cost] = msgspec.field(default_factory=dict)  # by kernel
    vendor_us: dict[str, float] = msgspec.field(default_factory=dict)  # by the problem's key, to steer the search


class Nomination(Record, frozen=True):
    problem: Problem
    solution: Solution


class VendorSearch(Record, frozen=True, kw_only=True):
    nominations: list[Nomination]  # for the final comparison: each library's best solution for each problem
    tried: int  # pairs of a solution and a problem
    failed: int


class Need(StrEnum):
    """Why a problem's finalists are compared. The most urgent comes first."""

    REQUIRED = "required"  # its row cannot stay without that
    NEW = "new"  # it has no row
    CHALLENGED = "challenged"  # its row may stay as it is, if time runs out
    SETTLED = "settled"  # its row has no challenger, so it is only compared if it turns out to be stale
    COVERING = "covering"  # it is made up, to bring in a kernel for shapes that are not tuned


class Shortlist(Record, frozen=True):
    problem: Problem
    kernels: list[Instance]
    need: Need = Need.REQUIRED


class CostFit(Record, frozen=True, kw_only=True):
    """A fit of the dispatcher's cost model. An efficiency is the mean over problems that were held out of it."""

    variant: Variant
    problems: int
    times: int
    efficiency: float  # the fastest screened kernel's time over that of the one with the lowest cost
    unfitted_efficiency: float
    factors: dict[str, CostFactors]  # by kernel

    @property
    def is_trusted(self) -> bool:
        """Unless it is clearly worse. On one weight, both models may choose nearly every winner."""
        return self.efficiency > self.unfitted_efficiency - 0.01


class Finalists(Record, frozen=True, kw_only=True):
    barred: list[str]  # the kernels that have failed anywhere
    failures: list[Result]  # of those that did not compile alone
    problems: list[Shortlist]
    built: list[Instance] = msgspec.field(default_factory=list)  # for later jobs to load or ship
    late: list[Instance] = msgspec.field(default_factory=list)  # those that the final comparison builds itself
    fits: list[CostFit] = msgspec.field(default_factory=list)


class Entry(Record, frozen=True):
    kernel: Instance
    result: Result


class Check(Record, frozen=True):
    """The failures that probes or a stress test have found."""

    entries: list[Entry]


class Comparison(Record, frozen=True, kw_only=True):
    """Several kernels and the baseline on one problem, timed in turns."""

    problem: Problem
    candidates: list[str]  # all that competed. After a rematch, only two of them have entries.
    entries: list[Entry]
    vendor_us: float | None = None
    vendor_noise: float | None = None
    vendor_note: str | None = None
    vendor: str = ""  # the library and its version
    measured_in: str = ""  # an earlier run, if this only repeats what a row says
    vendor_missed_tolerance: bool = False
    solutions: list[TunedSolution] = msgspec.field(default_factory=list)  # those that verified


class Swept(Record, frozen=True):
    """The comparisons between the tuned points of a range. They replace all of its earlier breakpoints."""

    m_range: ProblemRange
    comparisons: list[Comparison]


class Vendor(Record, frozen=True):
    """The libraries that are the baseline. Where there are two, the faster counts on each problem."""

    library: str | None
    why_absent: str = ""
    version: str = ""  # empty if it is not known
    others: dict[str, str] = msgspec.field(default_factory=dict)  # the version of each further library

    def __str__(self) -> str:
        return " and ".join(self.versions) or f"absent ({self.why_absent})"

    @property
    def versions(self) -> dict[str, str]:
        return {self.library: self.version, **self.others} if self.library else {}

    @property
    def with_version(self) -> str:
        return " and ".join(f"{library} {version}".strip() for library, version in self.versions.items())


class FailedOp(Record, frozen=True, kw_only=True):
    """A user's op whose fallback kernel or reference does not work. The library keeps the op as it had it."""

    op: str
    kernel: str
    status: Status
    detail: str


class Final(Record, frozen=True, kw_only=True):
    vendor: Vendor
    device: Device
    barred: list[str]
    failures: list[Result]
    skipped: list[str]
    comparisons: list[Comparison]
    survey: list[Comparison]
    swept: list[Swept] = msgspec.field(default_factory=list)
    covering: list[Problem] = msgspec.field(default_factory=list)  # the made-up problems among the comparisons
    fits: list[CostFit] = msgspec.field(default_factory=list)  # those that replace the library's
    failed_ops: list[FailedOp] = msgspec.field(default_factory=list)

    def has_failed(self, op: str) -> bool:
        return any(failure.op == op for failure in self.failed_ops)


class Staleness(StrEnum):
    """What is new since a row was timed."""

    DEVICE = "device"
    PROTOCOL = "timing protocol"
    COMPILER = "compiler"
    SOURCE = "kernel source or flags"
    DRIVER = "driver"
    ON_DEMAND = "timing on demand"


class Change(Record, frozen=True):
    problem: Problem
    before: str | None = msgspec.field(name="from")  # a kernel's name
    after: str | None = msgspec.field(name="to")


class StaleRow(Record, frozen=True):
    problem: Problem
    cause: Staleness


class Merged(Record, frozen=True, kw_only=True):
    library: str  # its folder
    changes: list[Change]
    stale: list[StaleRow]
    regressions: list[str]
    version_name: str = ""  # such as day1@2, which `tiletune rollback` takes. Release 1 did not state it.
    finished: str = ""  # in ISO 8601 and UTC; likewise
    is_preview: bool = False  # the version was built for a report, and library/<target> was left as it was


POOLS = LargeFormat(Pools, [migrations.pools_from_1])
CANDIDACIES = LargeFormat(Candidacies)
ALLOCATION = Format(Allocation, [migrations.pools_from_1])
SAMPLE = Format(Sample, [migrations.nested_records_from_1])
SOURCES = Format(Sources)
HARNESS = Format(Harness)
COMPILED = Format(Compiled, [migrations.nested_records_from_1])
SCREENED = LargeFormat(Screened, [migrations.nested_records_from_1])
VENDOR_SEARCH = Format(VendorSearch)
FINALISTS = Format(Finalists, [migrations.nested_records_from_1])
CHECK = Format(Check, [migrations.nested_records_from_1], indent=None)
COMPARISON = Format(Comparison, [migrations.comparison_from_1], indent=None)
FINAL = Format(Final, [migrations.final_from_1])
MERGED = Format(Merged, [migrations.nested_records_from_1])

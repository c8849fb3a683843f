"""All that a run on one target depends on, with the files that the config names read in."""

import msgspec

from tiletune.compilers.toolchain import Compiler
from tiletune.config.policy import Policy
from tiletune.config.settings import CountOrAll, LibrarySettings, MergeSettings, SearchSettings
from tiletune.core.display import percent
from tiletune.core.problem import Pick, Problem
from tiletune.core.ranges import ProblemRange
from tiletune.formats.spaces import Space
from tiletune.ops import Registry
from tiletune.ops.declared.definition import Definition
from tiletune.system.records import Record


class Demand(Record, frozen=True):
    problem: Problem
    calls: int


class WorkloadShare(Record, frozen=True):
    """How much of the workload is tuned. The whole includes what is skipped, for whatever reason."""

    tuned: int  # problems
    of: int
    share: float  # of the estimated time
    tuned_calls: int = 0  # release 1 stated neither these nor the next
    all_calls: int = 0
    dispatched: int = 0  # problems beyond max_problems, which the dispatcher serves from other rows

    @property
    def is_whole(self) -> bool:
        return self.tuned == self.of and self.tuned_calls == self.all_calls

    def __str__(self) -> str:
        text = f"{self.tuned:,} of {self.of:,} problems are tuned"
        if not self.all_calls:  # release 1 left the skipped problems out of its share
            return text
        share = ">99.9%" if self.share >= 0.9995 and not self.is_whole else percent(self.share)
        text += f", which hold {share} of the estimated time and {self.tuned_calls:,} of {self.all_calls:,} calls"
        if self.dispatched:
            text += f". The dispatcher serves {self.dispatched:,} more from their rows"
        return text


class Checkout(Record, frozen=True):
    """Another project's headers, from which a back end compiles."""

    flags: list[str]
    headers: dict[str, str]  # a digest of each folder's, by the folder


class RunSettings(Record, frozen=True, kw_only=True):
    tier: str | None
    budget: int  # instances. For a time budget, they only give the graph its shape.
    seconds: float | None = None  # if the budget is a time
    rounds: int
    has_release_1_jobs: bool = False  # it cut overlapping rounds into smaller ones
    weights: dict[str, float]  # by op
    declared: dict[str, Definition]  # likewise
    spaces: dict[str, Space]  # likewise
    max_instances: dict[str, int]  # likewise
    problems: list[Demand]
    ranges: list[ProblemRange] = msgspec.field(default_factory=list)  # whose points are among the problems
    skipped: list[str]
    coverage: WorkloadShare
    instances: list[Pick] | None = None  # another run's, to try in place of a search
    seed: int | None = None
    search: SearchSettings
    compiler: Compiler
    checkouts: dict[str, Checkout]  # by back end
    vendor_solutions: CountOrAll | None = None  # to try on each problem, if they are searched
    compile_timeout_s: float
    benchmark: Policy
    store: str
    retime: bool
    redo: list[str]
    merge: MergeSettings
    library: LibrarySettings

    @property
    def wants_covering(self) -> bool:
        """Pruning asks for the fewest kernels."""
        return self.library.covering_kernels > 0 and self.merge.prune_loss is None

    def vendor_problems(self, ops: Registry) -> list[Problem]:
        """Those on which the vendor's solutions are searched."""
        problems = [] if self.vendor_solutions is None else [demand.problem for demand in self.problems]
        return [problem for problem in problems if ops[problem.op].has_vendor_solutions(problem.types)]

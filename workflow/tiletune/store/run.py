"""run.json: one run on one target, as the validate stage froze it. Every later stage starts from this."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tiletune.compilers.toolchain import Toolchain
from tiletune.config.policy import Policy, RankBy
from tiletune.config.run_settings import RunSettings
from tiletune.core.problem import Instance, Problem
from tiletune.ops import BUILT_IN, Registry
from tiletune.store import migrations
from tiletune.store.schedule import UNLIMITED, Clock, Schedule
from tiletune.store.store import Store
from tiletune.system.files import digest
from tiletune.system.job_records import seconds_used
from tiletune.system.records import Format, Record
from tiletune.targets import Target, find_target


class _FoundCompiler(Record, frozen=True):
    version: str
    library_folders: list[str]


class _StoredRun(Record, frozen=True, kw_only=True):
    run: str
    target: str
    builds: dict[str, str]
    references: dict[str, str]
    retiming: str
    toolchain: _FoundCompiler
    settings: RunSettings
    origin: str = ""
    schedule: Schedule | None = None


_RUN = Format(_StoredRun, [migrations.run_from_1])


@dataclass(frozen=True, kw_only=True)
class Run:
    name: str
    settings: RunSettings
    ops: Registry
    toolchain: Toolchain
    builds: dict[str, str]  # the fingerprint of each "op/family"
    references: dict[str, str]  # for each op, a digest of the code that verifies and times its kernels
    retiming: str = ""  # if earlier times do not count, what tells this run's from them
    origin: str = ""  # a digest of the settings, the compiler and tiletune. With another, the run must start afresh.
    schedule: Schedule | None = None  # if the budget is a time

    @property
    def target(self) -> Target:
        return self.toolchain.target

    @property
    def policy(self) -> Policy:
        return self.settings.benchmark

    @cached_property
    def store(self) -> Store:
        return Store(self.settings.store, self.target.name)

    @cached_property
    def calls(self) -> dict[Problem, int]:
        return {demand.problem: demand.calls for demand in self.settings.problems}

    @cached_property
    def has_equal_calls(self) -> bool:
        """Such a workload is a list of shapes that all matter alike. In any other, a problem counts by its time."""
        return len(set(self.calls.values())) <= 1

    @property
    def problems(self) -> list[Problem]:
        return list(self.calls)

    @property
    def vendor_problems(self) -> list[Problem]:
        return self.settings.vendor_problems(self.ops)

    @property
    def seed(self) -> int:
        return int(digest(self.name, self.target.name)[:8], 16) if self.settings.seed is None else self.settings.seed

    def clock(self, log: str) -> Clock:
        """For the job that has this log."""
        return Clock(self.schedule, seconds_used(Path(log).parent)) if self.schedule else UNLIMITED

    def build_of(self, instance: Instance) -> str:
        return self.builds[f"{instance.op}/{instance.family}"]

    def weight(self, instance: Instance, problem: Problem) -> float:
        """Kernels are ranked by their time multiplied by this."""
        if self.policy.rank_by is RankBy.DEVICE:
            return 1
        return float(self.ops.tiling_of(instance, self.target).busy_share(problem))

    def save(self, path: str | Path) -> None:
        stored = _StoredRun(
            run=self.name,
            target=self.target.name,
            builds=self.builds,
            references=self.references,
            retiming=self.retiming,
            toolchain=_FoundCompiler(self.toolchain.version, self.toolchain.library_folders),
            settings=self.settings,
            origin=self.origin,
            schedule=self.schedule,
        )
        _RUN.write(path, stored)

    @staticmethod
    def load(path: str | Path) -> "Run":
        stored = _RUN.read(path)
        toolchain = Toolchain(
            find_target(stored.target),
            stored.settings.compiler.path,
            version=stored.toolchain.version,
            extra_flags=stored.settings.compiler.flags,
            library_folders=stored.toolchain.library_folders,
        )
        return Run(
            name=stored.run,
            settings=stored.settings,
            ops=BUILT_IN.with_declared(stored.settings.declared),
            toolchain=toolchain,
            builds=stored.builds,
            references=stored.references,
            retiming=stored.retiming,
            origin=stored.origin,
            schedule=stored.schedule,
        )

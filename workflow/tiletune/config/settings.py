"""What a user can state. schemas/config.schema.yaml describes each key, and holds its default."""

from enum import StrEnum
from typing import Literal

import msgspec

from tiletune.config.policy import BenchmarkSettings
from tiletune.system.records import Record

CountOrAll = int | Literal["all"]


class SearchMethod(StrEnum):
    GUIDED = "guided"
    COVERAGE = "coverage"


class SearchSettings(Record, frozen=True):
    method: SearchMethod
    explore: float
    floor: float
    shares: Literal["moving", "fixed"] = "fixed"  # as in release 1, whose runs did not state it
    least_share: float = 1

    @property
    def follows_gain(self) -> bool:
        return self.method is SearchMethod.GUIDED and self.shares == "moving"


class CkSettings(Record, frozen=True):
    flags: str | list[str]
    memory_mb: int
    path: str | None = None


class VendorSettings(Record, frozen=True):
    solutions: CountOrAll
    path: str | None = None


class Nodes(Record, frozen=True):
    """Where a cluster runs one kind of job."""

    partition: str | int | None = None
    account: str | int | None = None
    qos: str | int | None = None
    constraint: str | int | None = None
    gpu_model: str | None = None
    minutes: int | None = None


class ClusterSettings(Record, frozen=True):
    compile: Nodes
    benchmark: dict[str, Nodes]  # by target


class CompilerSettings(Record, frozen=True):
    flags: str | list[str]
    path: str | None = None


class CompileSettings(Record, frozen=True):
    timeout_s: float
    memory_mb: int
    jobs: CountOrAll


class MergeSettings(Record, frozen=True):
    min_gain: float
    regression_loss: float
    fail_on_regression: bool
    prune_loss: float | None = None


class LibrarySettings(Record, frozen=True):
    distance: str
    formats: list[str]
    covering_kernels: int = 0  # in a run of release 1


class Settings(Record, frozen=True, kw_only=True):
    """A field that is None was not stated, and its default depends on the host or the target."""

    run: str | None = None
    target: list[str] | None = None
    budget: int | str | None = None
    ops: list[str] | None = None
    custom_ops: list[str] = msgspec.field(default_factory=list)
    shapes: list[str] = msgspec.field(default_factory=list)
    dtype: str | None = None
    out_dtype: str | None = None
    scales: str | None = None
    layout: str
    max_problems: int | None = None
    tiers: dict[str, CountOrAll]
    max_instances: dict[str, int]
    rounds: int | None = None
    seed: int | None = None
    instances: str | None = None
    search: SearchSettings
    op_weights: str
    spaces: dict[str, str]
    kernels: list[str]
    vendor: VendorSettings
    ck: CkSettings
    store: str
    retime: bool
    redo: list[Literal["benchmark", "merge"]]
    sources_only: bool
    gpus: CountOrAll
    retries: int
    cluster: ClusterSettings
    compilers: dict[str, CompilerSettings]
    compile: CompileSettings
    benchmark: BenchmarkSettings
    merge: MergeSettings
    library: LibrarySettings

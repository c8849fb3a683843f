"""What an op tells the pipeline. No stage knows more about an op than this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tiletune.core.dtypes import DType, Types
from tiletune.core.problem import FULL_ALIGNMENT, Instance, Problem, Sizes, Variant
from tiletune.ops.cases import Answer, Array, Case
from tiletune.ops.family import Family
from tiletune.targets import Target


class DispatchKey(NamedTuple):
    """What tells the rows of one variant apart. The op's `read_key` in C++ makes the same numbers of a call.

    For a call without a row, the dispatcher takes the nearest alignment, then the nearest sizes, then the nearest rest.
    """

    alignment: int
    sizes: tuple[int, ...]  # three, which the library's distance compares
    rest: tuple[int, ...]

    @property
    def numbers(self) -> tuple[int, ...]:
        return (self.alignment, *self.sizes, *self.rest)


class Op(ABC):
    """The folder `templates` holds the families' templates and `variant.j2`, which names a variant in C++.

    It may also hold `reference.hip.j2`, unless `answers` is the reference, and `vendor.hip.j2`, the baseline.
    """

    name: str
    dimensions: tuple[str, ...]
    types: tuple[Types, ...]  # each combination that it has kernels for
    layouts: tuple[str, ...]
    families: Mapping[str, Family]
    templates: Path
    typed_tensor: int | None = 0  # the place of the first tensor that has a problem's `dtype`
    compile_cost: float = 1  # of an instance, relative to a plain GEMM's. It only balances the compile jobs.

    @property
    def serves(self) -> str:
        """The op whose problems its kernels compete for."""
        return self.name

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(dict.fromkeys(types.dtype for types in self.types))

    @property
    def variants(self) -> list[Variant]:
        return [Variant(self.name, types, layout) for types in self.types for layout in self.layouts_for(types)]

    @property
    def fingerprint(self) -> str:
        """Whatever shapes its kernels, beside the templates and their headers."""
        return ""

    def layouts_for(self, types: Types) -> tuple[str, ...]:
        return self.layouts

    def nearest_types(self, wanted: Types) -> Types:
        """Among those that it has kernels for. The inputs' types matter most."""
        return min(self.types, key=lambda types: [part != vars(wanted)[name] for name, part in vars(types).items()])

    def variants_on(self, target: Target) -> list[Variant]:
        return [variant for variant in self.variants if target.multiplies(variant.types)]

    def why_no_variant(self, types: Types, target: Target) -> str:
        """For types that it has kernels for, but not on this target."""
        return target.why_not_multiplied(types)

    def families_for(self, types: Types, target: Target) -> dict[str, Family]:
        return {name: family for name, family in self.families.items() if not family.why_absent(types, target)}

    def has_template(self, name: str) -> bool:
        return (self.templates / f"{name}.hip.j2").exists()

    def sizes(self, values: Sequence[int]) -> Sizes:
        """Names the first values after the op's dimensions."""
        return Sizes(**dict(zip(self.dimensions, values, strict=False)))

    def adopt(self, problem: Problem) -> Problem:
        """A stored problem under today's names of the dimensions, which the user of an op may have changed."""
        return replace(problem, sizes=self.sizes(problem.sizes.padded))

    def flaw(self, problem: Problem) -> str | None:
        """Why this op cannot mean such a problem."""
        if tuple(problem.sizes) != self.dimensions:
            return f"{self.name} has the sizes {', '.join(self.dimensions)}"
        if problem.expert_load:
            return f"{self.name} has no experts, and so no expert_load"
        return f"{self.name} has no epilogue" if problem.epilogue else None

    def alignment(self, problem: Problem) -> int:
        """The alignment of the problem's inputs when they are contiguous."""
        return FULL_ALIGNMENT

    def dispatch_key(self, problem: Problem) -> DispatchKey:
        sizes = problem.sizes.padded
        return DispatchKey(problem.alignment, sizes[:3], sizes[3:])

    def baseline_is_usual_call(self, problem: Problem) -> bool:
        """Whether the baseline is the very call that a framework makes, so that a win over it holds in a model."""
        return False

    def has_vendor_solutions(self, types: Types) -> bool:
        """Whether a problem of these types can be one call of a vendor's library, whose solutions can then be tuned."""
        return False

    def input_values(self, case: Case, target: Target, seed: int) -> dict[int, Array]:
        """Those that the harness's random numbers do not suit, by the operand's place."""
        return {}

    def answers(self, case: Case, target: Target, read: Callable[[int], Array]) -> list[Answer] | None:
        """One for each output, if the reference runs on the host. `read` gives the operand at a place."""
        return None

    @abstractmethod
    def case(self, problem: Problem, target: Target) -> Case:
        """The call that is timed for a problem."""

    @abstractmethod
    def probes(self, variant: Variant, target: Target) -> list[Case]:
        """Awkward calls that a kernel must get right, since a library also hands it problems it was not tuned on."""

    @abstractmethod
    def fallback(self, variant: Variant, target: Target) -> Instance:
        """A kernel that supports every problem of the variant."""

    @abstractmethod
    def flops(self, problem: Problem) -> float: ...

    @abstractmethod
    def least_bytes(self, problem: Problem) -> float: ...

    def least_seconds(self, problem: Problem, target: Target) -> float:
        """Below which a time is impossible."""
        return target.least_seconds(problem.dtype, self.flops(problem), self.least_bytes(problem))

    def seconds_at_peak(self, problem: Problem, target: Target) -> tuple[float, float]:
        """For the arithmetic, and for the memory traffic."""
        return self.flops(problem) / target.flop_rate(problem.dtype), self.least_bytes(problem) / target.peak_bandwidth

    def floor_seconds(self, problem: Problem, target: Target) -> float:
        return max(self.seconds_at_peak(problem, target))

"""What an op tells the pipeline. No stage knows more about an op than this."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tiletune.files import Json
from tiletune.problem import Instance, Problem, Variant
from tiletune.targets import Target

# One attribute for each axis. They are NumPy arrays that broadcast, so a rule judges a whole space at once.
Points = Any
Rule = Callable[[Points, Target, Variant], Any]


@dataclass(frozen=True)
class Axis:
    """A tunable parameter. Names omit an axis at its default, so adding one with a default renames no kernel."""

    name: str
    default: int | bool | str | None = None
    choices: tuple[int | bool | str, ...] = ()

    def allows(self, value: object) -> bool:
        if self.choices:
            return any(value == choice and type(value) is type(choice) for choice in self.choices)
        return type(value) is int and 1 <= value <= 4096

    def label(self, value: object) -> str:
        word = self.name.replace("_", "")
        return word if value is True else value if isinstance(value, str) else f"{word}{value}"


@dataclass(frozen=True)
class Tiling:
    """How a kernel cuts a problem up, and what the pieces cost. kernels/dispatch/tiling.hpp has the same sum.

    It ranks a library's kernels on a shape that was not tuned, and is never reported. For many points, its fields
    are arrays.
    """

    m: int
    n: int
    k: int
    slices: int  # of k, which run at the same time
    slots: int  # pieces in one wave
    step_us: float  # for each step of k
    piece_us: float
    output_us: float  # for each element of each slice
    fixed_us: float

    def cost(self, problem: Problem) -> float:
        steps = -(-problem.k // self.k)
        slices = min(self.slices, steps)
        pieces = self._tiles(problem) * slices
        waves = -(-pieces // self.slots) * (-(-steps // slices) * self.step_us + self.piece_us)
        return self.fixed_us + waves + self.output_us * (problem.m * problem.n * problem.batch) * slices

    def tile_fill(self, problem: Problem) -> Any:
        """The share of its tiles' elements that lie inside the output."""
        return float(problem.m * problem.n * problem.batch) / self._tiles(problem) / (self.m * self.n)

    def wave_fill(self, problem: Problem) -> Any:
        return self._waves(problem) / np.ceil(self._waves(problem))

    def busy_share(self, problem: Problem) -> Any:
        """The share of the compute units that get any work."""
        return np.minimum(self._waves(problem), 1)

    def _tiles(self, problem: Problem) -> int:
        return -(-problem.m // self.m) * -(-problem.n // self.n) * problem.batch

    def _waves(self, problem: Problem) -> Any:
        return self._tiles(problem) / self.slots * np.minimum(self.slices, -(-problem.k // self.k))


@dataclass(frozen=True)
class Family:
    """Kernels that come from one template, `<name>.hip.j2`."""

    name: str
    axes: tuple[Axis, ...]
    shape: str  # the part of a name that states the axes without a default
    runs_on: Callable[[Target], bool]
    rules: Mapping[str, Rule]
    # A relative cost, infinite where a kernel does not support the problem. It steers effort and is never reported.
    estimate: Callable[[Points, Target, Problem], Any]
    tiling: Callable[[Points, Target], Tiling]

    def instance(self, variant: Variant, given: Mapping[str, Any]) -> Instance:
        values = {axis.name: given.get(axis.name, axis.default) for axis in self.axes}
        options = [axis.label(values[axis.name]) for axis in self.axes if axis.default not in (None, values[axis.name])]
        name = "_".join([str(variant), self.name, self.shape.format(**values), *options])
        return Instance(name, *variant, self.name, values)

    def named(self, variant: Variant, name: str) -> Instance | None:
        """The instance with this name, which may leave out the op, type and layout."""
        name = f"{variant}_{name.removeprefix(f'{variant}_')}"
        shape = re.match(f"{variant}_{self.name}_" + re.sub(r"{(\w+)}", r"(?P<\1>[0-9]{1,4})", self.shape), name)
        if shape is None:
            return None
        given: dict[str, Any] = {axis: int(digits) for axis, digits in shape.groupdict().items()}
        for word in name[shape.end() :].split("_"):
            numbers = map(int, re.findall(r"[0-9]{1,4}$", word))
            for value in (*numbers, word, True):
                given |= {axis.name: value for axis in self.axes if axis.allows(value) and axis.label(value) == word}
        instance = self.instance(variant, given)
        return instance if instance.name == name and all(given.values()) else None


@dataclass(frozen=True)
class Operand:
    """A matrix argument, stored as `lines` of `length` neighbouring elements."""

    dtype: str
    lines: int
    length: int
    pitch: int
    transposed: bool = False  # whether the lines are its columns
    offset: int = 0  # elements between an aligned address and its first one


@dataclass(frozen=True)
class Case:
    """One call of an op. Operands are in the order of its argument block, None if absent, and the output is last."""

    problem: Problem
    operands: tuple[Operand | None, ...]
    scalars: tuple[float, ...]
    in_place: int | None = None  # the input that is passed in the output's buffer

    def __str__(self) -> str:
        scalars = ", ".join(f"{scalar:g}" for scalar in self.scalars)
        return f"{self.problem} with the scalars {scalars}{'' if self.in_place is None else ', in place'}"

    @staticmethod
    def from_json(data: Json) -> "Case":
        operands = tuple(operand and Operand(**operand) for operand in data["operands"])
        return Case(Problem(**data["problem"]), operands, tuple(data["scalars"]), data["in_place"])


class Op(ABC):
    """`templates` also holds `reference.hip.j2`, `vendor.hip.j2`, and the C++ names of a variant in `variant.j2`."""

    name: str
    dtypes: tuple[str, ...]
    layouts: tuple[str, ...]
    families: Mapping[str, Family]
    templates: Path

    @property
    def variants(self) -> list[Variant]:
        return [Variant(self.name, dtype, layout) for dtype in self.dtypes for layout in self.layouts]

    @abstractmethod
    def case(self, problem: Problem) -> Case:
        """The call that is timed for a problem."""

    @abstractmethod
    def probes(self, variant: Variant, target: Target) -> list[Case]:
        """Awkward calls that a kernel must get right, since a library also hands it problems it was not tuned on."""

    @abstractmethod
    def general(self, variant: Variant, target: Target) -> Instance:
        """A kernel that supports every problem of the variant."""

    @abstractmethod
    def flops(self, problem: Problem) -> float: ...

    @abstractmethod
    def least_bytes(self, problem: Problem) -> float: ...

    def floor_seconds(self, problem: Problem, target: Target) -> float:
        return max(self.flops(problem) / target.peak_flops, self.least_bytes(problem) / target.peak_bandwidth)

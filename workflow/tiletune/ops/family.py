"""A family of kernels: its axes, its rules, and the names of its instances."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tiletune.core.dtypes import Types
from tiletune.core.problem import AxisValue, Instance, Parameters, Problem, Variant
from tiletune.ops.cases import Case
from tiletune.ops.tiling import NEUTRAL, Tiling
from tiletune.targets import Target

OURS = "tiletune"  # the back end of our own templates

# One attribute for each axis. They are NumPy arrays that broadcast, so a rule judges a whole space at once.
Points = Any
Rule = Callable[[Points, Target, Variant], Any]


def by_name(*rules: Rule) -> dict[str, Rule]:
    return {rule.__name__: rule for rule in rules}


def _spelling(value: AxisValue) -> str:
    return str(value).replace("-", "minus")


@dataclass(frozen=True)
class Axis:
    """A tunable parameter. Names omit an axis at its default, so adding one with a default renames no kernel."""

    name: str
    default: AxisValue | None = None
    choices: tuple[AxisValue, ...] = ()  # without any, it takes the whole numbers from `smallest` to `largest`
    largest: int = 4096
    smallest: int = 1

    def allows(self, value: object) -> bool:
        if self.choices:
            return any(value == choice and type(value) is type(choice) for choice in self.choices)
        return type(value) is int and self.smallest <= value <= self.largest

    @property
    def names(self) -> tuple[str, ...]:
        """Its choices, if those are text."""
        return tuple(choice for choice in self.choices if isinstance(choice, str))

    @property
    def pattern(self) -> str:
        """Matches each of its values, as a name spells it."""
        words = sorted(map(_spelling, self.choices), key=len, reverse=True)
        return "|".join(map(re.escape, words)) or "(?:minus)?[0-9]{1,18}"

    def value_of(self, word: str) -> AxisValue | None:
        values = self.choices or (int(word.replace("minus", "-")),)
        return next((value for value in values if _spelling(value) == word and self.allows(value)), None)

    def held(self) -> "Axis":
        assert self.default is not None
        return replace(self, choices=(self.default,))

    def label(self, value: object) -> str:
        word = self.name.replace("_", "")
        if isinstance(value, str):
            return value
        return word if value is True else f"{word}{value}"


@dataclass(frozen=True, kw_only=True)
class Family:
    """Kernels that differ only in the values of some axes. Its back end lists, builds and packages them."""

    name: str
    axes: tuple[Axis, ...]
    name_pattern: str  # the part of an instance's name that states the axes without a default
    # A relative cost, infinite where a kernel does not support the problem. It steers effort and is never reported.
    estimate: Callable[[Points, Target, Problem], Any]
    estimate_ignores: tuple[str, ...] = ()  # axes that it is not shown, so that alike instances are estimated once
    tie_breakers: tuple[str, ...] = ()  # of instances with the same estimate, that with these axes' defaults goes first
    backend: str = OURS
    template: str = ""  # for a back end that renders one
    imported_templates: tuple[str, ...] = ()  # those that it uses beside variant.j2
    compiles_alone: bool = False  # whether two of its instances cannot share a source file
    runs_on: Callable[[Target], bool] = lambda _: True
    multiplies: Callable[[Types], bool] = lambda _: True  # which of its op's types it has kernels for
    rules: Mapping[str, Rule] = field(default_factory=dict)
    tiling: Callable[[Points, Target, Variant], Tiling] = lambda *_: NEUTRAL
    probes: Callable[[Instance, Target], list[Case]] = lambda *_: []  # for one kernel, beyond its op's
    uses_counters: Callable[[Parameters], bool] = lambda _: True  # those at the start of a kernel's workspace
    instruction: tuple[str, ...] = ()  # the axes that choose its matrix instruction

    def fixing(self, *names: str) -> "Family":
        """The family with these axes, where it has them, held at their defaults."""
        held = (axis.held() if axis.name in names else axis for axis in self.axes)
        return replace(self, axes=tuple(held))

    def obeying(self, *rules: Rule) -> "Family":
        return replace(self, rules={**self.rules, **by_name(*rules)})

    def allows(self, given: Mapping[str, AxisValue]) -> bool:
        """Whether these values, with the defaults, give each axis a value that it takes, and name no other axis."""
        valid = all(axis.allows(given.get(axis.name, axis.default)) for axis in self.axes)
        return valid and given.keys() <= {axis.name for axis in self.axes}

    def with_defaults(self, given: Mapping[str, AxisValue]) -> Parameters:
        return {
            axis.name: given[axis.name] if axis.default is None else given.get(axis.name, axis.default)
            for axis in self.axes
        }

    def why_absent(self, types: Types, target: Target) -> str | None:
        if not self.runs_on(target):
            return f"the {self.name} family does not run on {target.name}"
        return None if self.multiplies(types) else f"the {self.name} family has no kernels for {types}"

    def instance(self, variant: Variant, given: Mapping[str, AxisValue]) -> Instance:
        values = self.with_defaults(given)
        options = [axis.label(values[axis.name]) for axis in self.axes if axis.default not in (None, values[axis.name])]
        required = self.name_pattern.format_map({name: _spelling(value) for name, value in values.items()})
        name = "_".join([str(variant), required, *options])
        return Instance(name, variant.op, variant.types, variant.layout, self.name, values)

    def named(self, variant: Variant, name: str) -> Instance | None:
        """The instance with this name, which may leave out the op, types and layout."""
        name = f"{variant}_{name.removeprefix(f'{variant}_')}"
        fields = self.name_pattern.format_map({axis.name: f"(?P<{axis.name}>{axis.pattern})" for axis in self.axes})
        required = re.match(f"{variant}_{fields}", name)
        if required is None:
            return None
        given: Parameters = {}
        for axis in self.axes:
            if axis.name in required.groupdict():
                if (value := axis.value_of(required[axis.name])) is None:
                    return None
                given[axis.name] = value
        for word in name[required.end() :].split("_"):
            numbers = map(int, re.findall(r"[0-9]{1,18}$", word))
            options: tuple[AxisValue, ...] = (*numbers, word, True)
            for option in options:
                given |= {axis.name: option for axis in self.axes if axis.allows(option) and axis.label(option) == word}
        instance = self.instance(variant, given)
        return instance if instance.name == name else None

"""Search spaces, and the feasible instances in them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiletune.errors import InputError, nearest_name
from tiletune.files import Json
from tiletune.formats.documents import read_document
from tiletune.formats.schemas import check
from tiletune.ops import OPS
from tiletune.ops.base import Axis, Family, Op
from tiletune.problem import Instance, Problem, Variant
from tiletune.targets import Target

MAX_RAW_POINTS = 200_000_000
Axes = dict[str, list[Any]]


@dataclass(frozen=True, eq=False)
class Pool:
    """The feasible instances of one family and variant, as positions in the product of the axes."""

    variant: Variant
    family: Family
    weight: float
    axes: Axes
    positions: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def ranks(self) -> NDArray[np.intp]:
        """For each instance, which value it takes on each axis."""
        return np.stack(np.unravel_index(self.positions, [len(values) for values in self.axes.values()]), axis=1)

    @cached_property
    def points(self) -> SimpleNamespace:
        columns = zip(self.axes.items(), self.ranks.T, strict=True)
        return SimpleNamespace(**{name: np.array(values)[ranks] for (name, values), ranks in columns})

    def instance(self, row: int) -> Instance:
        values = {name: values[rank] for (name, values), rank in zip(self.axes.items(), self.ranks[row], strict=True)}
        return self.family.instance(self.variant, values)

    def row_of(self, instance: Instance) -> int | None:
        if (instance.variant, instance.family) != (self.variant, self.family.name):
            return None
        position = 0
        for name, values in self.axes.items():
            if instance.parameters[name] not in values:
                return None
            position = position * len(values) + values.index(instance.parameters[name])
        row = int(np.searchsorted(self.positions, position))
        return row if row < len(self) and self.positions[row] == position else None

    def estimates(self, target: Target, problems: list[Problem]) -> NDArray[np.float64]:
        """Instances by problems: the estimated cost over the problem's lowest, and infinity where it is unsupported."""
        costs = np.stack([self.family.estimate(self.points, target, problem) for problem in problems], axis=1)
        lowest = costs.min(axis=0)
        return np.asarray(costs / np.where(np.isfinite(lowest), lowest, 1))

    def to_json(self) -> Json:
        described = {**self.variant._asdict(), "family": self.family.name, "weight": self.weight, "axes": self.axes}
        return {**described, "count": len(self), "positions": self.positions.tolist()}

    @staticmethod
    def from_json(data: Json) -> "Pool":
        variant = Variant(data["op"], data["dtype"], data["layout"])
        family = OPS[variant.op].families[data["family"]]
        return Pool(variant, family, data["weight"], data["axes"], np.array(data["positions"], dtype=np.intp))


def read_space(path: Path, op: Op) -> Json:
    """Each family's weight and the values of all its axes, in order and without repeats."""
    families = check(read_document(path), "space", path)["families"]
    space = {}
    for name, section in families.items():
        if name not in op.families:
            raise InputError(f"{path}: {op.name} has no family {name!r}. {nearest_name(name, op.families)}")
        place, given = f"{path}: families.{name}.axes", section["axes"]
        known = {axis.name: axis for axis in op.families[name].axes}
        for key in given.keys() - known.keys():
            raise InputError(f"{place}: unknown axis {key!r} (set to {given[key]!r}). {nearest_name(key, known)}")
        axes = {key: _axis_values(axis, given.get(key, axis.default), place) for key, axis in known.items()}
        if (size := math.prod(map(len, axes.values()))) > MAX_RAW_POINTS:
            raise InputError(f"{place}: {size:,} combinations, and the limit is {MAX_RAW_POINTS:,}.")
        space[name] = {"weight": section.get("weight", 1), "axes": axes}
    return {"file": str(path), "families": space}


def _axis_values(axis: Axis, given: Any, place: str) -> list[Any]:
    if given is None:
        raise InputError(f"{place}: the axis {axis.name!r} is missing.")
    values = given if isinstance(given, list) else [given]
    for value in values:
        if axis.choices and not axis.allows(value):
            raise InputError(f"{place}: {axis.name} has {value!r}. {nearest_name(value, map(str, axis.choices))}")
        if not axis.allows(value):
            raise InputError(f"{place}: {axis.name} has {value!r}, but takes whole numbers from 1 to 4096.")
    return sorted(set(values))


def enumerate_variant(space: Json, variant: Variant, target: Target) -> tuple[list[Pool], list[str]]:
    """The feasible pools, and an account of what each rule rejects of that which the rules before it left."""
    pools, account, emptied = [], [], []
    for name, section in space["families"].items():
        family, axes = OPS[variant.op].families[name], section["axes"]
        if not family.runs_on(target):
            emptied.append(f"the {name} family does not run there")
            continue
        mesh = SimpleNamespace(**dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij", sparse=True), strict=True)))
        feasible = np.ones([len(values) for values in axes.values()], dtype=bool)
        left = feasible.size
        account.append(f"{name}: {left} combinations")
        for rule_name, rule in family.rules.items():
            feasible &= rule(mesh, target, variant)
            before, left = left, int(np.count_nonzero(feasible))
            account.append(f"{name}: {rule_name} rejects {before - left}, leaving {left}")
            if not left:
                emptied.append(f"the rule {rule_name} rejects the last {before} of the {name} family")
                break
        else:
            pools.append(Pool(variant, family, section["weight"], axes, np.flatnonzero(feasible)))
    if not pools:
        raise InputError(
            f"{space['file']}: no instance for {variant.dtype} {variant.layout} on {target.name}: {'; '.join(emptied)}."
        )
    return pools, account


def enumerate_pools(spaces: Json, problems: Iterable[Problem], target: Target) -> list[Pool]:
    """The pools of every variant that the problems need."""
    variants = sorted({problem.variant for problem in problems})
    return [pool for variant in variants for pool in enumerate_variant(spaces[variant.op], variant, target)[0]]

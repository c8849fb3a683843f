"""The feasible instances of one family and variant."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from tiletune.core.problem import AxisValue, Instance, Parameters, Problem, Variant
from tiletune.ops import Registry
from tiletune.ops.family import Family
from tiletune.store.history import Kernels
from tiletune.store.manifests import StoredPool
from tiletune.targets import Target

Axes = dict[str, list[AxisValue]]


@dataclass(frozen=True, eq=False)
class Pool:
    """Instances are positions in the product of the axes."""

    variant: Variant
    family: Family
    weight: float
    axes: Axes
    positions: NDArray[np.intp]

    @staticmethod
    def of_list(variant: Variant, family: Family, weight: float, instances: Sequence[Parameters]) -> "Pool":
        """The pool of a back end whose candidates are a plain list. Each axis has the values that occur in it."""
        complete = list(map(family.with_defaults, instances))
        axes = {axis.name: sorted({instance[axis.name] for instance in complete}) for axis in family.axes}
        return Pool(variant, family, weight, axes, positions_of(complete, axes))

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

    @cached_property
    def plainest_first(self) -> NDArray[np.intp]:
        """The rows, by how many of the family's tie breakers differ from their defaults."""
        departures = np.zeros(len(self), dtype=np.uint8)
        for axis in self.family.axes:
            if axis.name in self.family.tie_breakers:
                departures += getattr(self.points, axis.name) != axis.default
        return np.argsort(departures, kind="stable")

    def instance(self, row: int) -> Instance:
        values = {name: values[rank] for (name, values), rank in zip(self.axes.items(), self.ranks[row], strict=True)}
        return self.family.instance(self.variant, values)

    def estimates(self, target: Target, problem: Problem) -> NDArray[np.float64]:
        points, places = self._distinct_for_estimates
        return np.asarray(self.family.estimate(points, target, problem))[places]

    @cached_property
    def _distinct_for_estimates(self) -> tuple[SimpleNamespace, NDArray[np.intp]]:
        shown = np.array([name not in self.family.estimate_ignores for name in self.axes])
        positions = np.ravel_multi_index((self.ranks * shown).T, [len(values) for values in self.axes.values()])
        _, rows, places = np.unique(positions, return_index=True, return_inverse=True)
        columns = vars(self.points_at(rows)).items()
        return SimpleNamespace(
            **{name: each for name, each in columns if name not in self.family.estimate_ignores}
        ), places

    def points_at(self, rows: NDArray[np.intp]) -> SimpleNamespace:
        return SimpleNamespace(**{name: values[rows] for name, values in vars(self.points).items()})

    def levels_of(self, kernels: Kernels) -> NDArray[np.intp]:
        """Which value each kernel of this family takes on each axis, whatever its type. -1 is none of the pool's."""
        columns = []
        for axis in self.family.axes:
            levels: dict[AxisValue | None, int] = {value: level for level, value in enumerate(self.axes[axis.name])}
            levels[None] = levels.get(axis.default, -1)
            values = kernels.parameters.get(axis.name) or [None] * len(kernels)
            columns.append(np.array([levels.get(value, -1) for value in values], dtype=np.intp))
        return np.stack(columns, axis=1)

    def rows_of(self, kernels: Kernels) -> NDArray[np.intp]:
        """For kernels of this variant and family. One that is not in the pool gets -1."""
        levels = self.levels_of(kernels)
        positions = np.ravel_multi_index(levels.clip(0).T, [len(values) for values in self.axes.values()])
        rows = np.searchsorted(self.positions, positions).clip(max=len(self) - 1)
        return np.where((levels >= 0).all(axis=1) & (self.positions[rows] == positions), rows, -1)

    def rows_among(self, instances: Iterable[Instance]) -> NDArray[np.intp]:
        """The rows of those that are in the pool."""
        kernels = Kernels(self.variant, self.family.name)
        for instance in instances:
            if (instance.variant, instance.family) == (self.variant, self.family.name):
                kernels.add(instance)
        rows = self.rows_of(kernels)
        return rows[rows >= 0]

    def to_stored(self) -> StoredPool:
        positions = self.positions.tolist()
        return StoredPool(
            variant=self.variant, family=self.family.name, weight=self.weight, axes=self.axes, positions=positions
        )

    @staticmethod
    def from_stored(stored: StoredPool, ops: Registry) -> "Pool":
        family = ops[stored.variant.op].families[stored.family]
        return Pool(stored.variant, family, stored.weight, stored.axes, np.array(stored.positions, dtype=np.intp))


def positions_of(instances: Sequence[Parameters], axes: Axes) -> NDArray[np.intp]:
    """The distinct positions of these instances in the product of the axes, in order."""
    if not instances:
        return np.zeros(0, dtype=np.intp)
    levels = [np.searchsorted(values, [instance[name] for instance in instances]) for name, values in axes.items()]
    return np.unique(np.ravel_multi_index(levels, [len(values) for values in axes.values()]))

"""A set of ops, and what it can tell about their kernels and problems."""

import math
from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace

import numpy as np

from tiletune.core.errors import InputError, nearest_name
from tiletune.core.problem import Instance, Parameters, Problem, Variant
from tiletune.ops.base import Op
from tiletune.ops.cases import Case
from tiletune.ops.declared import DeclaredOp
from tiletune.ops.declared.definition import Definition, Language
from tiletune.ops.declared.triton import TritonOp
from tiletune.ops.family import Family
from tiletune.ops.tiling import Tiling
from tiletune.targets import Target


def declared_op(definition: Definition) -> DeclaredOp:
    return TritonOp(definition) if definition.language is Language.TRITON else DeclaredOp(definition)


class Registry(Mapping[str, Op]):
    """Ops by name. A registry never changes: a config or a library that brings ops makes a new one."""

    def __init__(self, ops: Iterable[Op]) -> None:
        self._ops = {op.name: op for op in ops}

    def __getitem__(self, name: str) -> Op:
        return self._ops[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ops)

    def __len__(self) -> int:
        return len(self._ops)

    def with_ops(self, ops: Iterable[Op]) -> "Registry":
        """Each of `ops` replaces an op of the same name."""
        return Registry([*self.values(), *ops])

    def with_declared(self, definitions: Mapping[str, Definition]) -> "Registry":
        return self.with_ops(map(declared_op, definitions.values()))

    @property
    def definitions(self) -> dict[str, Definition]:
        """Those of the users' ops. This is the form in which an op reaches another process."""
        return {name: op.definition for name, op in self.items() if isinstance(op, DeclaredOp)}

    def served(self, kernels: Instance | Variant) -> Variant:
        """The variant of the problems that these kernels compete for."""
        return Variant(self[kernels.op].serves, kernels.types, kernels.layout)

    def family_of(self, instance: Instance) -> Family:
        return self[instance.op].families[instance.family]

    def fallback(self, variant: Variant, target: Target) -> Instance:
        return self[variant.op].fallback(variant, target)

    def case_of(self, problem: Problem, target: Target) -> Case:
        return self[problem.op].case(problem, target)

    def probes_of(self, instance: Instance, target: Target) -> list[Case]:
        return [*self[instance.op].probes(instance.variant, target), *self.family_of(instance).probes(instance, target)]

    def uses_counters(self, instance: Instance) -> bool:
        return self.family_of(instance).uses_counters(instance.parameters)

    def tiling_of(self, instance: Instance, target: Target) -> Tiling:
        tiling = self.family_of(instance).tiling(self._point_of(instance), target, instance.variant)
        return Tiling(**{name: np.asarray(value).item() for name, value in vars(tiling).items()})

    def estimate(self, instance: Instance, target: Target, problem: Problem) -> float:
        return float(self.family_of(instance).estimate(self._point_of(instance), target, problem))

    def expected_to_support(self, instance: Instance, target: Target, problem: Problem) -> bool:
        """What the launcher's `supports` would answer, for a host that cannot ask it."""
        return math.isfinite(self.estimate(instance, target, problem))

    def _point_of(self, instance: Instance) -> SimpleNamespace:
        """A stored kernel lacks the axes that were added since."""
        parameters = self.family_of(instance).with_defaults(instance.parameters)
        return SimpleNamespace(**{axis: np.array(value) for axis, value in parameters.items()})

    def is_possible_time(self, time_us: float | None, problem: Problem, target: Target) -> bool:
        """Zero, a negative time, NaN or one beyond the hardware's peak shows a broken timer, never a fast kernel."""
        least_us = max(1e6 * self[problem.op].least_seconds(problem, target), 0.001)
        return time_us is not None and least_us <= time_us < math.inf

    def named_instance(self, name: str, target: Target) -> Instance:
        """The instance whose name a user has given."""
        variants = (variant for op in self.values() for variant in op.variants_on(target))
        for variant in (variant for variant in variants if name.startswith(f"{variant}_")):
            for family in self[variant.op].families_for(variant.types, target).values():
                if instance := family.named(variant, name):
                    return instance
        raise InputError(f"{name!r} names no kernel for {target.name}. `tiletune enumerate` lists names.")

    def checked_instance(
        self, name: str, variant: Variant, family_name: str, parameters: Parameters, target: Target
    ) -> Instance:
        """An instance as a user's file states it."""
        if variant.op not in self or variant not in self[variant.op].variants_on(target):
            raise InputError(f"the kernel {name} is for {variant.title}, which this tiletune has no kernels for.")
        families = self[variant.op].families_for(variant.types, target)
        if family_name not in families:
            raise InputError(f"the kernel {name} has an unknown family. {nearest_name(family_name, families)}")
        family = families[family_name]
        if not family.allows(parameters) or (kernel := family.instance(variant, parameters)).name != name:
            raise InputError(f"the kernel {name} does not follow from its parameters, {parameters}.")
        return kernel

"""Chooses the sizes that the instances of a user's op are probed on."""

import ast
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from tiletune.core.errors import InputError
from tiletune.core.problem import Problem, Variant
from tiletune.ops.expressions import names_in, parsed
from tiletune.ops.family import Points
from tiletune.targets import Target

if TYPE_CHECKING:
    from tiletune.ops.declared import DeclaredOp

_MOST_BYTES = 64 * 2**20
_MULTIPLES = (16, 256, 768, 4096)  # to which sizes are rounded up, for an instance that needs whole tiles


class ProbedProblems:
    """Of the sizes that it makes up, it takes only those that the op accepts. The reference need take no others."""

    def __init__(self, op: "DeclaredOp", variant: Variant, target: Target) -> None:
        self._op, self._types, self._target = op, variant.types, target
        self._fallback = SimpleNamespace(**{axis.name: axis.fallback for axis in op.definition.axes})

    @cached_property
    def shared(self) -> list[Problem]:
        """Those that every instance is given."""
        op = self._op
        if op.definition.probes:
            return [op.problem(self._types, sizes) for sizes in op.definition.probes]
        if usual := list(filter(self._is_accepted, (op.problem(self._types, sizes) for sizes in op.usual_sizes()))):
            return usual
        raise InputError(
            f"the fallback of {op.name} supports none of the usual small sizes. "
            "State 'probes' in its op.yaml, as a list of small problems that meet 'supports'."
        )

    def reach(self, points: Points) -> Any:
        """Where a point supports one of them."""
        runs = partial(self._op.can_run, points, self._target)
        reached = np.any(list(map(runs, self.shared)), axis=0)
        for rounded in self._rounded:
            if reached.all():
                break
            reached = reached | runs(rounded)
        return reached

    def supported_by(self, point: Points) -> Problem | None:
        """A shared one, or else one that is rounded only where this instance needs it."""
        runs = partial(self._op.can_run, point, self._target)
        if shared := list(filter(runs, self.shared)):
            return min(shared, key=_ones)
        rounded = next(filter(runs, self._rounded), None)
        return rounded and self._moved(rounded, self._rounded[rounded].sizes, runs)

    @cached_property
    def _rounded(self) -> dict[Problem, Problem]:
        """Each with the shared problem that it was made from. The least rounded come first."""
        divided, rounded = self._divided_sizes(), dict[Problem, Problem]()
        for multiple in _MULTIPLES:
            for problem in sorted(self.shared, key=_ones):
                sizes = {name: size + -size % multiple for name, size in problem.sizes.items() if name in divided}
                rounded.setdefault(self._moved(problem, sizes), problem)
        return {problem: origin for problem, origin in rounded.items() if problem not in self.shared}

    def _divided_sizes(self) -> set[str]:
        """The names before a % in the conditions that differ between instances."""
        conditions = map(parsed, self._op.definition.supports)
        varying = (each for each in conditions if names_in(each) & vars(self._fallback).keys())
        terms = (node for each in varying for node in ast.walk(each) if isinstance(node, ast.BinOp))
        return {name for term in terms if isinstance(term.op, ast.Mod) for name in names_in(term.left)}

    def _moved(self, problem: Problem, sizes: Mapping[str, int], fits: Callable[[Problem], Any] = bool) -> Problem:
        """With each of those sizes in turn, as far as the op accepts that and it still fits."""
        for name, size in sizes.items():
            moved = self._op.problem(self._types, list({**problem.sizes, name: size}.values()))
            if self._is_accepted(moved) and fits(moved):
                problem = moved
        return problem

    def _is_accepted(self, problem: Problem) -> bool:
        is_small = not self._op.flaw(problem) and self._op.least_bytes(problem) <= _MOST_BYTES
        return bool(is_small and self._op.can_run(self._fallback, self._target, problem))


def _ones(problem: Problem) -> int:
    """A size of 1 could hide a fault."""
    return list(problem.sizes.values()).count(1)

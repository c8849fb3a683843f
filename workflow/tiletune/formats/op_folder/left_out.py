"""Warns of the problems and instances of an op.yaml that a run would leave out."""

from collections.abc import Iterable
from types import SimpleNamespace

import numpy as np

from tiletune.core.errors import InputError
from tiletune.core.problem import Problem
from tiletune.formats.op_folder.checks import unmet_condition
from tiletune.formats.spaces import Section
from tiletune.ops.declared import DeclaredOp
from tiletune.ops.expressions import holds
from tiletune.ops.vocabulary import names_for
from tiletune.targets import DEFAULT_EMULATOR, TARGETS

_SAMPLES = 4096  # a space may be too large to look at whole


def unserved_notice(op: DeclaredOp, problems: Iterable[Problem]) -> str | None:
    for problem in problems:
        if condition := unmet_condition(op, problem.sizes):
            return f"{problem} is skipped, since it does not meet {condition!r} under 'supports'."
    return None


def unprobed_notice(op: DeclaredOp, section: Section, problems: Iterable[Problem]) -> str | None:
    """For instances that could win a problem, but that no probe reaches."""
    rng, target = np.random.default_rng(0), TARGETS[DEFAULT_EMULATOR]
    points = {axis: rng.choice(np.array(values), _SAMPLES) for axis, values in section.axes.items()}
    for problem in problems:
        try:
            is_lost = ~op.runs_a_probe(SimpleNamespace(**points), target, problem.variant)
        except InputError:  # the run says so itself, if its own target has no probes either
            return None
        if not is_lost.any():
            continue
        is_lost = is_lost & op.can_run(SimpleNamespace(**points), target, problem)
        for text in section.constraints.values():
            is_lost = is_lost & holds(text, {**names_for(problem.variant, target), **points}, op.text_values)
        if is_lost.any():
            example = ", ".join(f"{axis}: {values[is_lost.argmax()]}" for axis, values in points.items())
            return (
                f"some instances that could run {problem} are left out, since they support no probe. "
                f"Add a small problem to 'probes' that {{{example}}} supports."
            )
    return None

"""Writes the winners of a Triton op as JSON, with the arguments of `triton.Config` for each problem."""

import ast
import json
from collections.abc import Iterable
from typing import NamedTuple

from tiletune.core.problem import Instance, Problem
from tiletune.ops.declared.triton import TritonLaunch, TritonOp, foreign_options
from tiletune.ops.expressions import names_in, parsed
from tiletune.targets import Target

_CONFIG_FIELDS = ("num_warps", "num_stages", "maxnreg")  # AMD's options are passed as a kernel's own constants are


class Winner(NamedTuple):
    problem: Problem
    kernel: Instance
    time_us: float
    card: str


def configs_text(op: TritonOp, target: Target, winners: Iterable[Winner]) -> str:
    entries = [
        {
            "kernel": launch.launch.kernel,
            "dtype": winner.problem.dtype,
            "sizes": dict(winner.problem.sizes),
            "config": _config(launch),
            "device": winner.card,
            "time_us": winner.time_us,
        }
        for winner in winners
        for launch in op.launches_of(winner.kernel, target)
    ]
    return json.dumps(entries, indent=1)


def options_of(launch: TritonLaunch) -> dict[str, object]:
    """Triton refuses a call with another vendor's option, unless the kernel has a parameter of that name."""
    kernel = ast.parse(launch.source.definition.kernel)
    functions = (
        each for each in kernel.body if isinstance(each, ast.FunctionDef) and each.name == launch.launch.kernel
    )
    refused = set(foreign_options(launch.source.target)) - {each.arg for it in functions for each in it.args.args}
    return {name: value for name, value in launch.compilation.options.items() if name not in refused}


def _config(launch: TritonLaunch) -> dict[str, object]:
    """A program passes its fixed constants itself, and Triton's autotuner refuses a config that has them too."""
    compilation, axes = launch.compilation, {axis.name for axis in launch.source.definition.axes}
    constexprs = (each for each in launch.launch.parameters or () if each.is_constant)
    tuned = [each.name for each in constexprs if names_in(parsed(str(each.value))) & axes]
    values = {name: value for name, value in compilation.constants.items() if name in tuned} | options_of(launch)
    fields = {name: values.pop(name) for name in _CONFIG_FIELDS if name in values}
    return {"kwargs": values, **fields}

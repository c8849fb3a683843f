"""The ops that can be tuned, by name."""

import math
from types import SimpleNamespace

import numpy as np

from tiletune.ops.base import Family, Op, Points, Tiling
from tiletune.ops.gemm_universal import GemmUniversal
from tiletune.problem import Instance, Problem
from tiletune.targets import Target

OPS: dict[str, Op] = {op.name: op for op in (GemmUniversal(),)}


def family_of(instance: Instance) -> Family:
    return OPS[instance.op].families[instance.family]


def tiling_of(instance: Instance, target: Target) -> Tiling:
    return family_of(instance).tiling(SimpleNamespace(**instance.parameters), target)


def expected_to_support(instance: Instance, target: Target, problem: Problem) -> bool:
    """For a host that cannot ask the compiled kernel."""
    point: Points = SimpleNamespace(**{axis: np.array(value) for axis, value in instance.parameters.items()})
    return math.isfinite(family_of(instance).estimate(point, target, problem))

"""The ops that can be tuned, by name."""

import math
from types import SimpleNamespace

import numpy as np

from tiletune.errors import InputError, nearest_name
from tiletune.files import Json
from tiletune.ops.base import Family, Op, Points, Tiling
from tiletune.ops.gemm_universal import GemmUniversal
from tiletune.problem import Instance, Problem, Variant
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


def checked_instance(name: str, entry: Json, target: Target) -> Instance:
    """An instance as a user's file states it."""
    variant = Variant(entry["op"], entry["dtype"], entry["layout"])
    if variant.op not in OPS or variant not in OPS[variant.op].variants:
        raise InputError(f"the kernel {name} is for {' '.join(variant)}, which this tiletune has no kernels for.")
    families = {name: family for name, family in OPS[variant.op].families.items() if family.runs_on(target)}
    if entry["family"] not in families:
        raise InputError(f"the kernel {name} has an unknown family. {nearest_name(entry['family'], families)}")
    family = families[entry["family"]]
    kernel = family.instance(variant, entry["parameters"])
    allowed = all(axis.allows(kernel.parameters[axis.name]) for axis in family.axes)
    if kernel.name != name or not allowed or entry["parameters"].keys() - kernel.parameters.keys():
        raise InputError(f"the kernel {name} does not follow from its parameters, {entry['parameters']}.")
    return kernel

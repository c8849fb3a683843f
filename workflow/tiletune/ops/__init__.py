"""The ops that can be tuned, by name."""

from tiletune.ops.base import Family, Op
from tiletune.ops.gemm_universal import GemmUniversal
from tiletune.problem import Instance

OPS: dict[str, Op] = {op.name: op for op in (GemmUniversal(),)}


def family_of(instance: Instance) -> Family:
    return OPS[instance.op].families[instance.family]

"""Persistent workgroups share the k-iterations evenly. These kernels compete for the plain GEMM's rows."""

from dataclasses import replace

from tiletune.core.problem import PLAIN_OP
from tiletune.ops.family import Axis, Family
from tiletune.ops.gemm import Gemm


class GemmStreamK(Gemm):
    name = "gemm_streamk"
    compile_cost = 1.4
    stream_k = True

    @property
    def serves(self) -> str:
        return PLAIN_OP

    def adapted(self, family: Family) -> Family:
        resident = [Axis("blocks_per_cu", 1, choices=(1, 2, 3, 4))] if family.name == "tiled" else []
        axes = (*family.axes, *resident, Axis("peers", 4, choices=(1, 2, 3, 4, 6, 8, 16, 32, 64)))
        return replace(family, axes=axes).fixing("split_k", "cluster_k", "pingpong", "by_die")

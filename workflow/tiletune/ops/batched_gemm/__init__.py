"""A stack of equal GEMMs, a fixed stride apart, in one launch."""

from dataclasses import replace

from tiletune.core.problem import Problem
from tiletune.ops.cases import Operand
from tiletune.ops.family import Family
from tiletune.ops.gemm import Gemm
from tiletune.ops.gemm.probes import Call
from tiletune.targets import Target

_LARGE = 4096


class BatchedGemm(Gemm):
    name = "batched_gemm"
    compile_cost = 1.1
    form = "batched"
    dimensions = ("m", "n", "k", "batch")

    def adapted(self, family: Family) -> Family:
        return family.fixing("split_k", "cluster_k")

    def varied(self, problem: Problem, turn: int) -> Problem:
        m, n = problem.sizes["m"], problem.sizes["n"]
        if m < _LARGE:
            return replace(problem, sizes=problem.sizes.changed(batch=2 + turn % 2))
        # As much work, with more batches than a grid's last dimension holds where the probe is tall.
        height = n if n < _LARGE else m // 256 * 16
        return replace(problem, sizes=problem.sizes.changed(m=height, batch=m // height))

    def matrices(self, call: Call, target: Target) -> tuple[Operand, Operand, Operand]:
        stack = (call.problem.sizes["batch"],)
        a, b, d = self.stacked_matrices(call, stack, stack)
        # One probe shares a single B among its batches.
        return a, replace(b, strides=(0, *b.strides[1:])) if call.in_place else b, d

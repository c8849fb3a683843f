"""Sum, mean, mean of squares, min and max over the trailing dimensions, in one pass: m rows of n elements."""

import math
from dataclasses import replace
from pathlib import Path

from tiletune.core.abi import REDUCTIONS
from tiletune.core.dtypes import DType, Types
from tiletune.core.problem import ROW_MAJOR, Instance, Problem, Sizes, Variant, alignment_of
from tiletune.ops.base import Op
from tiletune.ops.cases import Case, Operand
from tiletune.ops.reduce.families import MULTIBLOCK, THREADWISE
from tiletune.targets import Target

_TIMED = ("sum", "mean_square")  # a kernel computes them all, so the choice hardly matters


class Reduce(Op):
    name = "reduce"
    compile_cost = 0.7
    types = (Types.of("fp16"), Types.of("bf16"), Types.of("fp32"))
    layouts = (ROW_MAJOR,)
    dimensions = ("m", "n")
    families = {family.name: family for family in (THREADWISE, MULTIBLOCK)}  # noqa: RUF012
    templates = Path(__file__).parent / "templates"

    def flaw(self, problem: Problem) -> str | None:
        return super().flaw(problem) or (None if problem.beta_zero else f"{self.name} has no beta")

    def alignment(self, problem: Problem) -> int:
        return alignment_of(problem.dtype, problem.sizes["n"])

    def case(self, problem: Problem, target: Target) -> Case:
        shift = problem.alignment // problem.dtype.bytes if problem.alignment < self.alignment(problem) else 0
        return _case(problem, (problem.sizes["m"],), (problem.sizes["n"],), _TIMED, padding=shift, offset=shift)

    def probes(self, variant: Variant, target: Target) -> list[Case]:
        def probe(kept: tuple[int, ...], reduced: tuple[int, ...], wanted: tuple[str, ...], padding: int = 0) -> Case:
            problem = Problem(*variant, Sizes(m=math.prod(kept), n=math.prod(reduced)))
            return _case(problem, kept, reduced, wanted, padding)

        cases = [
            probe((37,), (2096,), REDUCTIONS, padding=16),
            probe((3, 47), (7, 19), REDUCTIONS),
            probe((2,), (3, 67, 176), ("mean", "max")),
            probe((5, 53), (16,), ("sum", "min")),
        ]
        if not target.emulated:
            # More iterations than a row has workgroups, and then more rows than a grid's second dimension holds.
            cases += [probe((3,), (20_000_048,), REDUCTIONS), probe((1_100_003,), (48,), REDUCTIONS)]
        return cases

    def fallback(self, variant: Variant, target: Target) -> Instance:
        rows = {"tile_m": 1, "warp_per_block_m": 1, "warp_tile_m": 1, "thread_tile_m": 1}
        columns = {"tile_n": 1024, "warp_per_block_n": 2, "warp_tile_n": 64, "thread_tile_n": 1}
        return MULTIBLOCK.instance(variant, rows | columns)

    def flops(self, problem: Problem) -> float:
        return 3.0 * problem.sizes["m"] * problem.sizes["n"]

    def least_bytes(self, problem: Problem) -> float:
        return float(problem.sizes["m"] * (problem.sizes["n"] * problem.dtype.bytes + 4 * len(_TIMED)))


def _case(
    problem: Problem,
    kept: tuple[int, ...],
    reduced: tuple[int, ...],
    wanted: tuple[str, ...],
    padding: int,
    offset: int = 0,
) -> Case:
    rows = Operand.of_shape(problem.dtype, (*kept, problem.sizes["n"]), padding, offset)
    strides = (*rows.strides[:-1], *Operand.of_shape(problem.dtype, reduced).strides)
    outputs = (Operand.of_shape(DType.FP32, kept).as_output() if result in wanted else None for result in REDUCTIONS)
    return Case(problem, (replace(rows, sizes=(*kept, *reduced), strides=strides), *outputs))

"""D = alpha A B + beta C, with fp32 accumulation."""

from dataclasses import replace
from pathlib import Path

from tiletune.ops.base import Case, Op, Operand
from tiletune.ops.gemm_universal import hopper, model, tiled
from tiletune.problem import DTYPE_BYTES, Instance, Problem, Variant, alignment_of
from tiletune.targets import Target


class GemmUniversal(Op):
    name = "gemm_universal"
    dtypes = ("fp16", "bf16")
    layouts = ("rcr", "rrr", "crr", "ccr")
    families = {family.name: family for family in (tiled.FAMILY, hopper.FAMILY)}  # noqa: RUF012
    templates = Path(__file__).parent / "templates"

    def case(self, problem: Problem) -> Case:
        return _case(problem, alpha=1.0, beta=0.0 if problem.beta_zero else 1.0, padding=0)

    def probes(self, variant: Variant, target: Target) -> list[Case]:
        m, n, k = (136, 152, 200) if target.emulated else (584, 616, 1096)
        ragged = Problem(*variant, m, n, k, beta_zero=False)
        odd = Problem(*variant, m // 2 + 1, n // 2 - 1, k + 1, alignment=DTYPE_BYTES[variant.dtype], beta_zero=False)
        cases = [
            _case(ragged, 0.75, -1.5, 8),
            _case(odd, -1.25, 0.5, 2),
            _case(Problem(*variant, 8, 8, 8), 2.0, 0.0, 8),
            replace(_case(replace(ragged, m=m // 2 + 4, n=n // 16 * 8 + 8), -0.5, 2.0, 0), in_place=2),
        ]
        if not target.emulated:
            # So large that each block of a persistent kernel takes several tiles.
            cases.append(_case(Problem(*variant, 4360, 4376, 328), 1.5, 0.0, 0))
            # So tall that its tiles outnumber what a grid's second dimension holds.
            cases.append(_case(Problem(*variant, 4_200_008, 8, 8), 0.5, 0.0, 0))
        return cases

    def general(self, variant: Variant, target: Target) -> Instance:
        shape = dict(zip(("warp_tile_m", "warp_tile_n", "warp_tile_k"), target.matrix_shapes[0], strict=True))
        tile = {"tile_m": 64, "tile_n": 64, "tile_k": 32, "warp_m": 2, "warp_n": 2}
        return tiled.FAMILY.instance(variant, {**tile, **shape, "vector": 1})

    def flops(self, problem: Problem) -> float:
        return 2.0 * problem.m * problem.n * problem.k

    def least_bytes(self, problem: Problem) -> float:
        return model.least_bytes(problem)


def _case(problem: Problem, alpha: float, beta: float, padding: int) -> Case:
    def operand(rows: int, columns: int, order: str, misalign: int = 0) -> Operand:
        lines, length = (rows, columns) if order == "r" else (columns, rows)
        return Operand(problem.dtype, lines, length, length + padding + misalign, order == "c", misalign)

    m, n, k, layout = problem.m, problem.n, problem.k, problem.layout
    # A problem can be less aligned than its sizes are, through its leading dimensions or its addresses.
    by_size = alignment_of(problem.dtype, k if layout[0] == "r" else m, n if layout[1] == "r" else k)
    misalign = problem.alignment // DTYPE_BYTES[problem.dtype] if problem.alignment < by_size else 0
    a, b, d = operand(m, k, layout[0], misalign), operand(k, n, layout[1], misalign), operand(m, n, "r")
    return Case(problem, (a, b, None if problem.beta_zero else d, d), (alpha, beta))

"""The awkward calls that every GEMM kernel must get right."""

from dataclasses import dataclass

from tiletune.core.problem import Problem, Sizes, Variant
from tiletune.targets import Target

GPU_DEPTH = 1096  # the k of the deeper probes on a GPU, before it is rounded up


@dataclass(frozen=True)
class Call:
    problem: Problem
    alpha: float
    beta: float
    padding: int = 0  # elements after each line
    in_place: bool = False
    broadcast: bool = False  # whether C repeats one row, as a bias does
    other_scales: bool = False  # whether the scales have the less usual order, gaps, and no zero points


def awkward_calls(variant: Variant, target: Target) -> list[Call]:
    size = variant.dtype.unit_bytes
    unit = max(8, 128 // variant.types.staged_b.bits)  # elements that keep a line aligned for the widest loads

    def aligned(m: int, n: int, k: int, beta_zero: bool = True) -> Problem:
        m, n, k = (-(-extent // unit) * unit for extent in (m, n, k))
        return Problem(*variant, Sizes(m=m, n=n, k=k), beta_zero=beta_zero)

    m, n, k = (136, 168, 200) if target.emulated else (584, 616, GPU_DEPTH)
    odd = Problem(*variant, Sizes(m=m // 2 + 1, n=n // 2 - 1, k=k + 1), alignment=size, beta_zero=False)
    calls = [
        Call(aligned(m, n, k, beta_zero=False), alpha=0.75, beta=-1.5, padding=unit),
        Call(odd, alpha=-1.25, beta=0.5, padding=2),
        Call(aligned(1, 1, 1), alpha=2.0, beta=0.0, padding=unit),
        Call(
            aligned(m // 2 + 1, n // 2 + 1, k, beta_zero=False), alpha=-0.5, beta=2.0, in_place=True, other_scales=True
        ),
    ]
    if not target.emulated:
        # So large that each block of a persistent kernel takes several tiles.
        calls.append(Call(aligned(4360, 4376, 328), alpha=1.5, beta=0.0))
        # So tall that its tiles outnumber what a grid's second dimension holds.
        calls.append(Call(aligned(4_200_008, 1, 1), alpha=0.5, beta=0.0))
    calls.append(Call(aligned(m // 2 + 1, n // 2 + 1, 1, beta_zero=False), alpha=1.0, beta=1.0, broadcast=True))
    return calls

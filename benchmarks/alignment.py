"""Which problems count in a mean. Odd leading dimensions slow the vendor down several times, which would carry it."""

from tiletune.core.problem import FULL_ALIGNMENT, Problem


def is_aligned(problem: Problem) -> bool:
    return problem.alignment == FULL_ALIGNMENT and problem.sizes["n"] % 8 == 0

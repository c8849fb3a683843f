"""Made-up shapes that stand for the calls that a library has no row for. Each day draws the same from the same."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import replace

from tiletune.core.problem import FULL_ALIGNMENT, Problem
from tiletune.core.ranges import ProblemRange
from tiletune.library.logic import Logic
from tiletune.store.run import Run

_AROUND, _MOST_INSIDE = 400, 480  # shapes
_SMALLER, _LARGER = 4, 2  # how far they reach beyond the tuned sizes
_PER_DOUBLING = 16  # of m. At a few waves, each step of the tiles' width is the best for only that narrow a span.


def shapes_around(run: Run, tuned: Sequence[Problem], incumbents: Logic) -> list[Problem]:
    """Log-uniform, and none costlier than the costliest tuned problem."""
    rng, op = random.Random(0), run.ops[tuned[0].op]
    by_dimension = zip(*(problem.sizes.padded[:3] for problem in tuned), strict=True)
    bounds = [(max(1, min(sizes) / _SMALLER), max(sizes) * _LARGER) for sizes in by_dimension]
    most_flops, most_bytes = max(map(op.flops, tuned)), max(map(op.least_bytes, tuned))

    def draw(least: float, most: float, step: int) -> int:
        return step * math.ceil(least * math.pow(most / least, rng.random()) / step)

    def around(problem: Problem) -> Problem:
        steps = (1 if problem.layout[0] == "r" else 16, 64, 128)  # as in models, and aligned in every type
        drawn = [draw(*each, step) for each, step in zip(bounds, steps, strict=True)]
        return replace(problem, sizes=op.sizes([*drawn, *problem.sizes.padded[3:]]))

    def is_fit(problem: Problem) -> bool:
        is_small = op.flops(problem) <= most_flops and op.least_bytes(problem) <= most_bytes
        return is_small and _is_usable(run, problem, incumbents)

    shapes = filter(is_fit, map(around, rng.choices(tuned, k=4 * _AROUND)))
    return list(dict.fromkeys(itertools.islice(shapes, _AROUND)))


def shapes_inside(run: Run, ranges: Sequence[ProblemRange], incumbents: Logic) -> list[Problem]:
    steps = {problem for each in ranges for problem in each.steps(_PER_DOUBLING)}
    shapes = sorted(problem for problem in steps if _is_usable(run, problem, incumbents))
    return random.Random(0).sample(shapes, min(len(shapes), _MOST_INSIDE))


def _is_usable(run: Run, problem: Problem, incumbents: Logic) -> bool:
    op, is_new = run.ops[problem.op], problem not in run.calls and problem not in incumbents.rows
    return is_new and not op.flaw(problem) and op.alignment(problem) == FULL_ALIGNMENT

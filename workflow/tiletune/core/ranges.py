"""A problem with a whole range of m, and the values of m at which it is tuned."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tiletune.core.problem import Problem

MOST_M = 1 << 22

# Up to 16 rows, one tile holds them all and little changes. From 128 to 2,048 there are only a few waves, and the best
# tile changes fastest. The values between the powers of two also bring in the tiles that are no power of two.
_TUNED_M = sorted([1, 4, *(1 << power for power in range(4, MOST_M.bit_length())), 192, 384, 768, 1536])


def m_of(problem: Problem) -> int:
    """A shape file's name for any op's first size."""
    return problem.sizes.padded[0]


def with_m(problem: Problem, m: int) -> Problem:
    return replace(problem, sizes=problem.sizes.changed(**{next(iter(problem.sizes)): m}))


def series_of(problem: Problem) -> Problem:
    """It is the same for all problems that a dispatcher tells apart by m alone."""
    return with_m(problem.without_load, 1)


@dataclass(frozen=True, order=True)
class ProblemRange:
    """`problem` with any m from `least_m` up to its own."""

    problem: Problem
    least_m: int

    @property
    def most_m(self) -> int:
        return m_of(self.problem)

    @property
    def bounds(self) -> str:
        return f"{self.least_m}-{self.most_m}"

    @property
    def title(self) -> str:
        m, _, rest = self.problem.title.partition(f"{self.most_m}x")
        return f"{m}({self.bounds})x{rest}"

    @property
    def tuned_m(self) -> list[int]:
        """All ranges share the values between their ends, so ranges that overlap share their results."""
        return sorted({self.least_m, self.most_m, *(m for m in _TUNED_M if self.least_m < m < self.most_m)})

    def points(self) -> list[Problem]:
        """The problems that the search tunes."""
        return [with_m(self.problem, m) for m in self.tuned_m]

    def samples(self) -> list[Problem]:
        """The points, and a problem between each two of them. The points alone would flatter a library."""
        between = (math.isqrt(below * above) for below, above in itertools.pairwise(self.tuned_m))
        return [with_m(self.problem, m) for m in sorted({*self.tuned_m, *between})]

    def steps(self, per_doubling: int) -> list[Problem]:
        """Problems between the points, evenly spaced in the logarithm of m. A tile's edge is a multiple of 8."""
        exponents = range(per_doubling * self.most_m.bit_length())
        values = {8 * math.ceil(2 ** (exponent / per_doubling) / 8) for exponent in exponents}.difference(self.tuned_m)
        return [with_m(self.problem, m) for m in sorted(values) if self.least_m < m < self.most_m]

    def steps_below(self, point: Problem, per_doubling: int) -> list[Problem]:
        """Those down to the next point, the nearest first. There are none if the range lacks this point."""
        if not (self.holds(point) and m_of(point) in self.tuned_m):
            return []
        below = max((m for m in self.tuned_m if m < m_of(point)), default=self.least_m)
        return [step for step in reversed(self.steps(per_doubling)) if below < m_of(step) < m_of(point)]

    def holds(self, problem: Problem) -> bool:
        m, *others = problem.sizes.padded
        is_within = self.least_m <= m <= self.most_m and tuple(others) == self.problem.sizes.padded[1:]
        return is_within and series_of(problem) == series_of(self.problem)


def joined(ranges: Iterable[ProblemRange]) -> list[ProblemRange]:
    """Ranges that overlap or touch become one. The result is sorted, whatever the order of `ranges`."""
    result: list[ProblemRange] = []
    for each in sorted(ranges, key=lambda each: (series_of(each.problem), each.least_m, each)):
        last = result[-1] if result else None
        if last is None or series_of(last.problem) != series_of(each.problem) or each.least_m > last.most_m + 1:
            result.append(each)
        elif each.most_m > last.most_m:
            result[-1] = replace(each, least_m=last.least_m)
    return result

"""How a run's work is cut into jobs."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")

REPLAY_ROUNDS = 8
_MOST_ROUNDS, _LEAST_TO_LEARN_FROM = 12, 64
_OVERLAPPING_ROUNDS, _OVERLAPPING_SIZE = 4, 300  # the least of each
_LEAST_TIMED_ROUNDS, _SECONDS_FOR_A_ROUND = 3, 30
_ROUNDS_OF_A_LONG_RUN = 8
_SMALLEST_SHARD = 8
_VENDOR_JOB_SIZE = 8  # problems. A round's screen may have to wait for one such job.


class _JobSizes(NamedTuple):
    """Each compile job pays for the headers, and each screen for a GPU context and its problems' references."""

    parallel_shards: int
    largest_shard: int  # instances
    screen: int  # likewise


_WAITING_ROUNDS = _JobSizes(16, 32, 160)
# Several rounds are at work at once, so each needs fewer jobs. Two of 16 cores are left to the screen and the sampler.
_OVERLAPPED_ROUNDS = _JobSizes(14, 64, 680)
_LONG_RUN = _JobSizes(14, 64, 400)  # a round's first screen starts while its other shards compile


@dataclass(frozen=True)
class Shards:
    """The jobs of each round. They follow from the budget alone, so the graph is known before any job runs."""

    budget: int
    rounds: int
    emulated: bool
    learns: bool = True  # whether a round waits for the times of those before it
    vendor_problems: int = 0  # on which the vendor's solutions are searched
    is_timed: bool = False  # whether the budget only stands in for a time
    has_release_1_jobs: bool = False  # a run that it has made keeps its files

    @property
    def compile_jobs(self) -> int:
        size, sizes = self.budget / self.rounds, self._sizes
        parallel = min(sizes.parallel_shards, math.ceil(size / _SMALLEST_SHARD))
        return max(1, math.ceil(size / sizes.largest_shard), parallel)

    @property
    def benchmark_jobs(self) -> int:
        return self.compile_jobs if self.emulated else math.ceil(self.budget / self.rounds / self._sizes.screen) or 1

    @property
    def vendor_jobs(self) -> int:
        return math.ceil(self.vendor_problems / _VENDOR_JOB_SIZE)

    def learned_from(self, index: int) -> range:
        """The rounds whose times one waits for. A large round compiles while the one before it is timed.

        A long run samples one round further ahead, so that a slow shard leaves no core idle.
        """
        lag = 2 if self._sizes is _LONG_RUN and index > 2 else int(self._overlaps)
        return range(index - lag if self.learns else 0)

    def feeding(self, benchmark_job: int) -> list[int]:
        """The compile jobs whose kernels a benchmark job screens."""
        return part(list(range(self.compile_jobs)), benchmark_job, self.benchmark_jobs)

    @property
    def _overlaps(self) -> bool:
        if self.is_timed and not self.emulated:
            return self.rounds >= _LEAST_TIMED_ROUNDS
        return _are_large(self.budget, self.rounds)

    @property
    def _sizes(self) -> _JobSizes:
        if self.has_release_1_jobs or not self._overlaps:
            return _WAITING_ROUNDS
        return _LONG_RUN if self.rounds >= _ROUNDS_OF_A_LONG_RUN else _OVERLAPPED_ROUNDS


def usual_rounds(budget: int) -> int:
    """More rounds learn more, but small ones leave the cores and the GPU waiting for each other."""
    if budget >= _OVERLAPPING_ROUNDS * _OVERLAPPING_SIZE:
        return min(_MOST_ROUNDS, budget // _OVERLAPPING_SIZE)
    return 1 if budget < _LEAST_TO_LEARN_FROM else max(2, math.isqrt(budget // 100))


def timed_rounds(seconds: float) -> int:
    """On a GPU. A round that comes too late to try anything still holds up the final comparison."""
    return min(_MOST_ROUNDS, max(_LEAST_TIMED_ROUNDS, int(seconds // _SECONDS_FOR_A_ROUND)))


def dealing_order(budget: int, rounds: int) -> list[int]:
    """The rounds to which instances go in turn. If they overlap, the first gets half as many as the others.

    Its times are then in before the second has been compiled, so the compilers never wait for the third. The last two
    rounds of a long run shrink too, so that little is left to screen when the compilers have finished.
    """
    if not _are_large(budget, rounds):
        return list(range(rounds))
    is_long = rounds >= _ROUNDS_OF_A_LONG_RUN
    turns = [2, *[4] * (rounds - 3), 3, 2] if is_long else [1, *[2] * (rounds - 1)]
    return [index for turn in range(max(turns)) for index in range(rounds) if turn < turns[index]]


def _are_large(budget: int, rounds: int) -> bool:
    return rounds >= _OVERLAPPING_ROUNDS and budget >= rounds * _OVERLAPPING_SIZE


def round_size(total: int, index: int, rounds: int) -> int:
    return len(range(index, total, rounds))


def in_turns(lists: Iterable[Sequence[Item]]) -> list[Item]:
    return [item for turn in itertools.zip_longest(*lists) for item in turn if item is not None]


def part(items: list[Item], index: int, parts: int) -> list[Item]:
    return items[len(items) * index // parts : len(items) * (index + 1) // parts]


def part_by_cost(items: list[Item], costs: Sequence[float], index: int, parts: int) -> list[Item]:
    """The parts cost about the same. An item goes to the one in which its middle lies."""
    total, ends = sum(costs), itertools.accumulate(costs)
    places = (int((end - cost / 2) * parts / total) for end, cost in zip(ends, costs, strict=True))
    return [item for item, place in zip(items, places, strict=True) if place == index]

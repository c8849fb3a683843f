"""Chooses one round's instances. The pipeline and `tiletune replay` both search through this."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tiletune.search.coverage import Coverage
from tiletune.search.grid import Grid, Mask, Numbers, Rows
from tiletune.search.model import Evidence, Model

_LEAST_EVIDENCE = 4
_UCB_WEIGHT = 3.5  # standard deviations. The best instances lie far out in the tail, where a Gaussian expects none.
_TRUSTING_UCB_WEIGHT = 1  # for every other pick, where estimates already point to the tail
_FAVOURITES = 6
_SHORTLIST = 20_000  # candidates in all, but see _LEAST_SHORTLIST
_LEAST_SHORTLIST = 2_000
_GUESS_DRAWS = 3


@dataclass(frozen=True)
class Task:
    """One problem. A guess rates every instance, higher for faster, and steers picks without counting as a time."""

    name: str
    suited: Mask
    evidence: Evidence
    rows: Rows  # of the evidence
    guesses: Callable[[], Sequence[Numbers]]
    weight: float = 1  # how often it gets a turn
    favourites: Sequence[int] = ()  # rows to try before any other
    owed: int = 0  # turns that come before those of the other problems

    def due(self, turn: int) -> float:
        """When that turn comes. The first is number 1."""
        return max(0, turn - self.owed) / self.weight


Choice = tuple[int, str]  # a row, and why


def choose_batch(
    grid: Grid,
    tasks: Sequence[Task],
    free: Mask,
    tried: Sequence[int],
    count: int,
    explore: float,
    rng: np.random.Generator,
) -> list[Choice]:
    """Problems take turns to name a specialist. Coverage gets its share, and the turns of those that know nothing."""
    free, picks = free.copy(), list[Choice]()
    exploring = math.floor(max(0, count - sum(task.owed for task in tasks)) * explore + rng.random())
    shortlist = max(_LEAST_SHORTLIST, _SHORTLIST // max(1, len(tasks)))
    order = [tasks[place] for place in rng.permutation(len(tasks))]
    turns = [(task.due(1), place, 1, _proposals(grid, task, free, shortlist, rng)) for place, task in enumerate(order)]
    heapq.heapify(turns)
    while turns and len(picks) < count - exploring:
        _, place, turn, proposals = heapq.heappop(turns)
        if pick := next(proposals, None):
            picks.append(pick)
            free[pick[0]] = False
            heapq.heappush(turns, (order[place].due(turn + 1), place, turn + 1, proposals))

    coverage = Coverage(grid, [*tried, *(row for row, _ in picks)], rng)
    suited = np.logical_or.reduce([task.suited for task in tasks] or [free])
    for allowed in (free & suited, free & ~suited):
        if len(picks) < count:
            picks += coverage.picks(count - len(picks), allowed)
    return picks


def favourites_by(estimates: Numbers, rows: Rows) -> list[int]:
    """For each of the few lowest estimates, the first of these rows that has it. If all tie, none is better."""
    _, firsts = np.unique(estimates[rows].round(6), return_index=True)
    return list(map(int, rows[firsts[:_FAVOURITES]])) if len(firsts) > 1 else []


def guess_from(grid: Grid, evidence: Evidence, rng: np.random.Generator) -> Numbers:
    """Rates every instance by what was measured on another problem, type, GPU or build."""
    model = Model(grid, evidence, np.zeros((len(evidence), 0)), rng)
    return model.means(np.arange(len(grid)), np.zeros((len(grid), 0)))


def _proposals(grid: Grid, task: Task, free: Mask, shortlist: int, rng: np.random.Generator) -> Iterator[Choice]:
    """`free` changes between proposals, as other problems take their turns."""
    yield from ((row, f"guess, for {task.name}") for row in task.favourites if free[row])
    rows = np.flatnonzero(free & task.suited)
    if not len(rows):
        return
    guesses = np.array([_rescaled(guess, task.suited) for guess in task.guesses()]).reshape(-1, len(grid)).T
    if len(task.evidence) < _LEAST_EVIDENCE:
        if guesses.shape[1]:
            yield from _by_guesses(grid, task.name, rows, guesses.mean(axis=1), free, rng)
        return
    model = Model(grid, task.evidence, guesses[task.rows], rng)
    if len(rows) > shortlist:
        ranked = rows[np.argsort(-model.means(rows, guesses[rows]))]
        rows = np.concatenate(
            [ranked[: shortlist // 2], rng.choice(ranked[shortlist // 2 :], shortlist // 2, replace=False)]
        )
    weights = itertools.cycle([_TRUSTING_UCB_WEIGHT, _UCB_WEIGHT] if task.favourites else [_UCB_WEIGHT])
    for row in model.best_first(rows, guesses[rows], free, weights):
        yield row, f"model, for {task.name}"


def _rescaled(guess: Numbers, among: Mask) -> Numbers:
    return np.asarray(np.clip((guess - guess[among].mean()) / (guess[among].std() or 1), -4, 8))


def _by_guesses(
    grid: Grid, name: str, rows: Rows, ratings: Numbers, free: Mask, rng: np.random.Generator
) -> Iterator[Choice]:
    """Of the best-rated few, the one least like those before it. The few grow in number, since a guess may be wrong."""
    rows = rng.permutation(rows)  # many ratings tie
    ranked, chosen = rows[np.argsort(-ratings[rows], kind="stable")], list[int]()
    while len(drawn := ranked[free[ranked]][: 1 + _GUESS_DRAWS * len(chosen)]):
        gaps = (
            np.abs(grid.coordinates[drawn, None] - grid.coordinates[chosen[-32:]])
            .sum(axis=2)
            .min(axis=1, initial=np.inf)
        )
        chosen.append(int(drawn[gaps.argmax()]))
        yield chosen[-1], f"guess, for {name}"

"""Which row serves a problem. The shipped dispatcher is generated from these tables, and chooses alike."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from tiletune.abi import STEP_CODES
from tiletune.library.logic import Row
from tiletune.matching.table import DEFAULT_DISTANCE, Entry, Table
from tiletune.ops import OPS, tiling_of
from tiletune.problem import Instance, Problem
from tiletune.targets import Target

KEY = ("m", "n", "k", "batch", "alignment", "beta_zero", "epilogue")  # as in kernels/dispatch/key.hpp

_REST = ("batch", "beta_zero", "epilogue")
_MOST_RIVALS = 12  # as in kernels/dispatch/catalog.hpp


def key_of(problem: Problem) -> dict[str, int]:
    """An epilogue's steps are the digits of an octal number."""
    epilogue = sum(STEP_CODES[step] * 8**place for place, step in enumerate(reversed(problem.steps)))
    return {name: epilogue if name == "epilogue" else int(getattr(problem, name)) for name in KEY}


class Selector:
    """The rows of one op, type and layout."""

    def __init__(self, target: Target, rows: Iterable[Row], distance: str) -> None:
        self.rows = sorted(rows, key=lambda row: row.problem)
        self._distance = distance
        self._exact = {row.problem: row for row in self.rows}
        self._tilings = {kernel: tiling_of(kernel, target) for kernel in {row.kernel for row in self.rows}}
        self.table = self._by_alignment()
        self.rivals = self._most_successful()

    def choose(self, problem: Problem, supports: Callable[[Instance], bool], seed: int = 0) -> Row | None:
        """None leaves the problem to the general kernel."""
        exact = self._exact.get(problem)
        if exact and supports(exact.kernel):
            return exact
        found = self.table.match(key_of(problem), lambda place: supports(self.rows[place].kernel), seed=seed)
        if found is None:
            return None
        nearest = self.rows[found.innermost]
        return self._best_fit(problem, nearest, supports) if self._distance == DEFAULT_DISTANCE else nearest

    def _best_fit(self, problem: Problem, nearest: Row, supports: Callable[[Instance], bool]) -> Row:
        """A rival whose tiles fill the device better takes over.

        The nearest row's kernel won that row. If the cost says otherwise there, it flatters the rival by as much.
        """
        own = self._tilings[nearest.kernel]
        best, least = nearest, own.cost(problem)
        for rival in self.rivals:
            tiling = self._tilings[rival.kernel]
            cost = tiling.cost(problem) * max(1.0, own.cost(nearest.problem) / tiling.cost(nearest.problem))
            if cost < least and supports(rival.kernel):
                best, least = rival, cost
        return best

    def _by_alignment(self) -> Table:
        """Alignment decides first, since narrow loads are slow at any size. Then come the sizes, and the rest last."""
        groups: dict[int, dict[tuple[int, ...], list[int]]] = defaultdict(lambda: defaultdict(list))
        for place, row in enumerate(self.rows):
            groups[row.problem.alignment][row.problem.m, row.problem.n, row.problem.k].append(place)
        entries = (
            Entry((alignment,), 0, nested=Table(KEY[:3], self._distance, map(self._by_the_rest, sizes, sizes.values())))
            for alignment, sizes in groups.items()
        )
        return Table(["alignment"], "Ratio", entries, replaceable=False)

    def _by_the_rest(self, sizes: tuple[int, ...], places: list[int]) -> Entry:
        row = self.rows[places[0]]
        rests = (Entry(tuple(map(key_of(self.rows[place].problem).__getitem__, _REST)), place) for place in places)
        nested = Table(_REST, "Manhattan", rests, replaceable=False) if len(places) > 1 else None
        return Entry(sizes, places[0], OPS[row.problem.op].flops(row.problem) / row.time_us, nested)

    def _most_successful(self) -> list[Row]:
        """A row for each of the tilings that win most often."""
        wins = Counter(row.kernel for row in self.rows)
        first_rows = {row.kernel: row for row in reversed(self.rows)}
        by_tiling: dict[object, Row] = {}
        for kernel, _ in wins.most_common():
            by_tiling.setdefault(self._tilings[kernel], first_rows[kernel])
        return list(by_tiling.values())[:_MOST_RIVALS]

"""Times a library's winners between the tuned points of its ranges of m."""

import contextlib
from collections.abc import Iterator, Mapping

from tiletune.bench.breakpoints import likeliest, wave_edges
from tiletune.bench.device import TooLargeError
from tiletune.bench.journal import Journal
from tiletune.bench.methods import Effort, warm_up_share
from tiletune.core.problem import Instance, Problem
from tiletune.core.ranges import ProblemRange
from tiletune.core.status import Stage
from tiletune.library.logic import Logic, Row
from tiletune.library.merge.contest import as_compared, why_stale
from tiletune.library.spans import Span, spans_of
from tiletune.ops.cases import Data
from tiletune.ops.tiling import Tiling
from tiletune.store.manifests import Comparison, Swept
from tiletune.store.run import Run
from tiletune.store.schedule import Clock

_SAMPLES = 5


class Sweep:
    """Only kernels that hold a row take part. They are built and stress-tested already, and the library does not grow.

    `winners` has the rows that the library will have, apart from its breakpoints.
    """

    def __init__(self, run: Run, journal: Journal, winners: Logic, incumbents: Logic, clock: Clock) -> None:
        self._run, self._journal, self._winners, self._clock = run, journal, winners, clock
        self._known = {row.kernel for row in incumbents.rows.values() if not row.is_breakpoint}
        verified = set(winners.kernels())
        self._held = {
            problem: row
            for problem, row in incumbents.rows.items()
            if row.is_breakpoint and row.kernel in verified and problem not in winners.rows
        }

    def run(self) -> list[Swept]:
        return [Swept(each, list(self._comparisons_in(each))) for each in self._winners.ranges]

    def _comparisons_in(self, tuned: ProblemRange) -> Iterator[Comparison]:
        rows = self._winners.rows_of(tuned.problem.variant)
        tilings = self._winners.tilings(row.kernel for row in rows)
        spans = spans_of(tuned, rows)
        for place, span in enumerate(spans):
            neighbours = [each.row.kernel for each in spans[max(0, place - 1) : place + 1]]
            yield from self._comparisons_below(span, neighbours, tilings)

    def _comparisons_below(
        self, span: Span, neighbours: list[Instance], tilings: Mapping[Instance, Tiling]
    ) -> list[Comparison]:
        run, top = self._run, span.row.problem
        tilings = {it: tilings[it] for it in tilings if run.ops.expected_to_support(it, run.target, top)}
        comparisons = []
        for problem in wave_edges(top, span.least_m, tilings, run.policy.breakpoints):
            kernels, row = [*neighbours, *likeliest(problem, tilings)], self._held.get(problem)
            if row and self._is_current(row) and self._known.issuperset(kernels):
                comparisons.append(as_compared(row))
            elif self._clock.left_to_compare <= 0:
                return self._as_it_was(span, comparisons)
            else:
                with contextlib.suppress(TooLargeError):
                    comparisons.append(self._compare(problem, [row.kernel, *kernels] if row else kernels))
        return comparisons

    def _compare(self, problem: Problem, kernels: list[Instance]) -> Comparison:
        run = self._run
        warm_up = warm_up_share(run.ops[problem.op], problem, run.target)
        effort = Effort(_SAMPLES, inputs=1 + (run.policy.data is not Data.NORMAL), warm_up=warm_up)
        self._journal.recall_failures(kernels)
        return self._journal.compare(problem, self._journal.not_barred(kernels), effort, Stage.SURVEY)

    def _is_current(self, row: Row) -> bool:
        return not why_stale(row, self._run, self._journal.device) and row.vendor == self._journal.vendor.with_version

    def _as_it_was(self, span: Span, done: list[Comparison]) -> list[Comparison]:
        """A time budget has run out, so the old breakpoints stay beside the new ones."""
        whole, new = ProblemRange(span.row.problem, span.least_m), {each.problem for each in done}
        kept = (row for problem, row in self._held.items() if whole.holds(problem) and problem not in new)
        return [*done, *(as_compared(row) for row in kept if not why_stale(row, self._run, self._journal.device))]

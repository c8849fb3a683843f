"""The careful second pass: each problem's finalists and the vendor library, timed in turns."""

import contextlib
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from tiletune.bench.device import TooLargeError
from tiletune.bench.entrants import Entrants
from tiletune.bench.failures import BrokenOpError, repro_command
from tiletune.bench.finalists import indispensable, needed_fallbacks
from tiletune.bench.journal import Journal
from tiletune.bench.late_builds import LateBuilds
from tiletune.bench.methods import BRIEF_WARM_UP, Effort, warm_up_share
from tiletune.bench.shortlists import by_urgency
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.survey import survey
from tiletune.bench.sweep import Sweep
from tiletune.core.errors import InputError
from tiletune.core.problem import Instance, Problem
from tiletune.core.solutions import Solution
from tiletune.core.status import Stage, Status
from tiletune.library.logic import Logic, Purpose, Row
from tiletune.library.merge.contest import as_compared, valid_solutions, verified_rows, why_stale, winner
from tiletune.library.merge.costs import is_due, with_costs
from tiletune.store.manifests import Comparison, FailedOp, Final, Finalists, Harness, Need, Nomination, Vendor
from tiletune.store.run import Run
from tiletune.store.schedule import OUT_OF_TIME, UNLIMITED, Clock

_ROOM_FOR_A_LARGE_PROBLEM = 3


def compare_finalists(
    run: Run,
    harness: Harness,
    finalists: Finalists,
    incumbents: Logic,
    journal: Path,
    clock: Clock = UNLIMITED,
    nominations: Iterable[Nomination] = (),
    compilers: int = 1,
    last_try: bool = True,
) -> Final:
    with (
        contextlib.closing(LateBuilds(run, finalists.late, compilers, last_try)) as builds,
        Supervisor(harness, run.policy, run.ops, Stage.FINAL) as supervisor,
    ):
        return FinalPass(run, supervisor, finalists, incumbents, journal, clock, nominations, builds).run()


class FinalPass:
    def __init__(
        self,
        run: Run,
        supervisor: Supervisor,
        finalists: Finalists,
        incumbents: Logic,
        journal: Path,
        clock: Clock = UNLIMITED,
        nominations: Iterable[Nomination] = (),
        builds: LateBuilds | None = None,
    ) -> None:
        self._run, self._library, self._clock = run, incumbents, clock
        self._journal = Journal(run, supervisor, finalists, journal, indispensable(run, incumbents))
        self._fallbacks = needed_fallbacks(run, incumbents)
        incumbents = incumbents.without_breakpoints(but=run.calls)  # the sweep sees to those
        self._incumbents = incumbents.rows
        self._effort, self._full_seconds = Effort.full(run.policy), list[float]()
        kernels = {problem: [row.kernel] for problem, row in incumbents.rows.items()}
        kernels |= {shortlist.problem: shortlist.kernels for shortlist in finalists.problems}
        self._entrants = Entrants(kernels, self._journal, builds or LateBuilds(run, []))
        self._needs = {shortlist.problem: shortlist.need for shortlist in finalists.problems}
        self._fits = finalists.fits
        self._covering = {problem for problem, need in self._needs.items() if need is Need.COVERING}
        self._covering |= {it for it, row in incumbents.rows.items() if row.purpose is Purpose.COVERING}
        self._covering -= run.calls.keys()
        self._comparisons: dict[Problem, Comparison] = {}
        self._skipped: dict[Problem, str] = {}
        self._failed_ops: list[FailedOp] = []
        self._solutions = _solutions_to_compare(run, incumbents, nominations, self._journal.vendor)
        # Only here are the device and the vendor's library known, and with them the rows that are out of date.
        for problem, row in incumbents.rows.items():
            if why_stale(row, run, supervisor.device):
                self._needs[problem] = Need.REQUIRED
            elif self._needs.get(problem) is Need.SETTLED and self._has_new_solutions(row):
                self._needs[problem] = Need.CHALLENGED
            elif self._needs.get(problem) is Need.SETTLED and row.vendor == self._journal.vendor.with_version:
                self._comparisons[problem] = as_compared(row)
        self._journal.recall_failures(incumbents.rows[problem].kernel for problem in self._comparisons)

    def run(self) -> Final:
        while True:
            try:
                return self._compare_all()
            except BrokenOpError as error:  # the journal has what was done until then
                self._give_up(error.failure)

    def _has_new_solutions(self, row: Row) -> bool:
        held = {each.solution for each in valid_solutions(self._run, row, self._journal.vendor)}
        return not held.issuperset(self._solutions[row.problem])

    def _compare_all(self) -> Final:
        self._settle()
        compared = (self._comparisons[problem] for problem in self._run.problems if problem in self._comparisons)
        winners = {row.problem: row for row in map(self._winner, compared) if row}
        run, before, standing, device = self._run, self._library, self._standing(), self._journal.device
        fits = [fit for fit in self._fits if is_due(run, before, standing, fit.variant, device)]
        swept = Sweep(run, self._journal, with_costs(before, standing, fits, device), before, self._clock).run()
        surveyed = survey(self._run, self._journal, winners, self._incumbents, self._clock)
        self._settle()  # the sweep or the survey may have found a winner wrong on another problem
        return Final(
            vendor=self._journal.vendor,
            device=self._journal.device,
            barred=sorted(self._journal.barred),
            failures=self._journal.failures,
            skipped=[
                f"{problem}: {cause}" for problem, cause in self._skipped.items() if problem not in self._covering
            ],
            comparisons=[self._comparisons[problem] for problem in self._problems if problem in self._comparisons],
            survey=surveyed,
            swept=swept,
            covering=sorted(self._covering),
            fits=fits,
            failed_ops=self._failed_ops,
        )

    def _standing(self) -> Logic:
        """The rows and ranges that the library will have, apart from its breakpoints."""
        rows = self._incumbents | {it.problem: row for it in self._comparisons.values() if (row := self._winner(it))}
        sound = {
            problem: row
            for problem, row in rows.items()
            if problem not in self._skipped and row.kernel.name not in self._journal.barred
        }
        logic = Logic(self._run.target, sound, ops=self._run.ops, ranges=self._library.ranges)
        return logic.with_ranges(self._run.settings.ranges)

    def _give_up(self, failure: FailedOp) -> None:
        self._failed_ops.append(failure)
        self._fallbacks = [kernel for kernel in self._fallbacks if kernel.op != failure.op]
        for problem in (*self._run.problems, *self._entrants):
            if problem.op == failure.op:
                self._skipped[problem] = f"the op {failure.op} has failed"
                self._comparisons.pop(problem, None)

    @property
    def _problems(self) -> list[Problem]:
        return list(dict.fromkeys([*self._run.problems, *self._entrants]))

    def _fallback(self, problem: Problem) -> Instance:
        return self._run.ops.fallback(problem.variant, self._run.target)

    def _verified(self, comparison: Comparison) -> list[Row]:
        return verified_rows(self._run, comparison, self._journal.barred)

    def _winner(self, comparison: Comparison) -> Row | None:
        rows = self._verified(comparison)
        return winner(self._run, rows, self._incumbents.get(comparison.problem)) if rows else None

    def _settle(self) -> None:
        """One comparison can bar the winner of another, so this goes on until every problem has a sound winner."""
        while True:
            waiting = self._next_problems()
            self._entrants.expect(waiting, self._fallbacks)
            self._require_fallbacks()
            if not waiting and self._winners_pass_stress_test():
                return
            for place, problem in enumerate(waiting):
                try:
                    self._decide_in_time(problem, len(waiting) - place)
                except TooLargeError as error:
                    self._skipped[problem] = str(error)

    def _next_problems(self) -> list[Problem]:
        """The most urgent come first. No covering kernel is even probed while another problem waits."""
        unsettled = (problem for problem in self._problems if problem not in self._skipped and self._is_open(problem))
        waiting = by_urgency(self._run, {problem: self._need(problem) for problem in unsettled})
        if urgent := [it for it in waiting if it not in self._covering or self._need(it) is Need.REQUIRED]:
            return urgent
        if self._clock.left_to_compare > 0:
            return waiting
        for problem in waiting:
            self._postpone(problem)
        return []

    def _postpone(self, problem: Problem) -> None:
        if self._need(problem) in (Need.NEW, Need.COVERING):
            self._skipped[problem] = OUT_OF_TIME
        else:
            self._comparisons[problem] = as_compared(self._incumbents[problem])

    def _need(self, problem: Problem) -> Need:
        row = self._incumbents.get(problem)
        has_lost_its_kernel = row is not None and row.kernel.name in self._journal.barred
        return Need.REQUIRED if has_lost_its_kernel else self._needs.get(problem, Need.REQUIRED)

    def _decide_in_time(self, problem: Problem, waiting: int) -> None:
        """A time budget may cost a problem its extra samples and finalists, or its turn, but never any verification."""
        time_left, started = self._clock.left_to_compare, time.monotonic()
        if time_left <= 0 and self._can_wait(problem):
            self._postpone(problem)
        elif problem in self._covering:  # outside a range, it only has to show which kernel to add
            warm_up = self._warm_up_for(problem) if self._is_in_a_range(problem) else BRIEF_WARM_UP
            self._decide(problem, self._effort._replace(most_samples=0, warm_up=warm_up))
        elif time_left < self._seconds_in_full(waiting):
            self._decide(problem, self._effort._replace(most_samples=0, warm_up=BRIEF_WARM_UP), most_kernels=2)
        else:
            self._decide(problem, self._effort._replace(warm_up=self._warm_up_for(problem)))
            self._full_seconds.append(time.monotonic() - started)

    def _can_wait(self, problem: Problem) -> bool:
        """A problem without a row borrows another's kernel. If its variant has none, the slow fallback would run."""
        if (need := self._need(problem)) is not Need.NEW:
            return need is not Need.REQUIRED
        has_neighbour = any(each.variant == problem.variant for each in (*self._incumbents, *self._comparisons))
        return has_neighbour and self._clock.left_for_new_rows <= 0

    def _is_in_a_range(self, problem: Problem) -> bool:
        return any(each.holds(problem) for each in (*self._library.ranges, *self._run.settings.ranges))

    def _warm_up_for(self, problem: Problem) -> float:
        return warm_up_share(self._run.ops[problem.op], problem, self._run.target)

    def _seconds_in_full(self, problems: int) -> float:
        """One that is still to come may take several times as long as any so far."""
        seconds = self._full_seconds or [0]
        return problems * statistics.fmean(seconds) + _ROOM_FOR_A_LARGE_PROBLEM * max(seconds)

    def _winners_pass_stress_test(self) -> bool:
        barred = len(self._journal.barred)
        for problem in self._comparisons:
            if problem not in self._skipped:
                self._stress_test(problem)
        return len(self._journal.barred) == barred

    def _stress_test(self, problem: Problem) -> None:
        comparison = self._comparisons[problem]
        if not comparison.measured_in and (row := self._winner(comparison)):
            self._journal.stress_test(problem, row.kernel)

    def _is_open(self, problem: Problem) -> bool:
        if problem not in self._comparisons:
            return problem in self._needs or not self._entrants.left_for(problem)
        comparison = self._comparisons[problem]
        return self._winner(comparison) is None and comparison.candidates != [self._fallback(problem).name]

    def _decide(self, problem: Problem, effort: Effort, most_kernels: int | None = None) -> None:
        kernels = self._entrants.ready_for(problem, most_kernels) or [self._fallback(problem)]
        comparison = self._journal.compare(problem, kernels, effort, solutions=self._solutions[problem])
        self._solutions[problem] = [each.solution for each in comparison.solutions]
        # Those that declined, or gave no real time, would do the same again.
        verified = [row.kernel for row in self._verified(comparison)]
        self._entrants.drop(problem, set(kernels).difference(verified))
        leader, incumbent = self._winner(comparison), self._incumbents.get(problem)
        if leader and incumbent and incumbent.kernel in verified and leader.kernel != incumbent.kernel:
            # Among many challengers on many problems, some lead by luck. Luck does not repeat on fresh samples.
            effort = Effort(2 * effort.samples, 2 * effort.most_samples, warm_up=self._warm_up_for(problem))
            pair = [incumbent.kernel, leader.kernel]
            rematch = self._journal.compare(problem, pair, effort, solutions=self._solutions[problem])
            comparison = replace(rematch, candidates=comparison.candidates)
        self._comparisons[problem] = comparison
        self._stress_test(problem)

    def _require_fallbacks(self) -> None:
        for instance in self._fallbacks:
            if instance.name in self._journal.barred:
                build = self._run.build_of(instance)
                stored = (each for each in self._run.store.results(build, instance.name) if each.status.is_failure)
                failure = next(
                    (each for each in (*self._journal.failures, *stored) if each.kernel == instance.name), None
                )
                status, detail = (failure.status, failure.detail) if failure else (Status.NOT_RUN, "it failed before")
                if instance.op in self._run.ops.definitions:
                    raise BrokenOpError(FailedOp(op=instance.op, kernel=instance.name, status=status, detail=detail))
                raise InputError(
                    f"a fallback kernel fails on {self._journal.device} ({status}: {detail}), so no library is made. "
                    f"To replay it: {repro_command(self._run, instance.name)}. To try it again unchanged, run "
                    f"`tiletune unbar {instance.name}`, and then the pipeline with -R validate."
                )


def _solutions_to_compare(
    run: Run, incumbents: Logic, nominations: Iterable[Nomination], vendor: Vendor
) -> defaultdict[Problem, list[Solution]]:
    """Today's nominees. A row that the run has not searched is timed again with those that it has."""
    solutions, searched = defaultdict[Problem, list[Solution]](list), set(run.vendor_problems)
    for problem, row in incumbents.rows.items():
        if problem not in searched:
            solutions[problem] = [each.solution for each in valid_solutions(run, row, vendor)]
    for nomination in nominations:
        solutions[nomination.problem].append(nomination.solution)
    for listed in solutions.values():
        listed[:] = [solution for solution in listed if solution.library in vendor.versions]
    return solutions

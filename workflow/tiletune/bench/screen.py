"""The cheap first pass: verifies and briefly times each sampled instance on its problems."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from tiletune.bench.device import TooLargeError
from tiletune.bench.failures import BrokenOpError, stop_at_once
from tiletune.bench.methods import (
    SCREEN_SAMPLE_SECONDS,
    add_screen_samples,
    probe,
    record,
    results_on,
    screen_vendor,
    warm_up,
    why_spilling,
)
from tiletune.bench.outcome import Outcome
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.compilers.resources import Resources
from tiletune.core.errors import InputError
from tiletune.core.problem import Instance, Pick, Problem
from tiletune.core.status import Stage, Status
from tiletune.store.manifests import Cost, Harness, Screened
from tiletune.store.results import Baseline, Result
from tiletune.store.run import Run
from tiletune.store.schedule import UNLIMITED, Clock
from tiletune.store.validity import usable_binary

_DRIFT = 0.85  # of a kernel's first time: if it is now below that, the device was slow when the problem began


@dataclass
class _Entry:
    pick: Pick
    candidate: Candidate
    wanted: list[Problem]
    results: dict[str, Result] = field(default_factory=dict)  # by the problem's key
    fault: Outcome | None = None
    resources: Resources = field(default_factory=Resources)
    compile_s: float = 0

    @property
    def instance(self) -> Instance:
        return self.pick.instance

    @property
    def cost(self) -> Cost:
        return Cost(self.compile_s, round(sum(result.cost_s for result in self.results.values()), 4))

    def lacking(self) -> list[Problem]:
        return [problem for problem in self.wanted if problem.key not in self.results]


def screen(run: Run, harness: Harness, picks: list[Pick], clock: Clock = UNLIMITED) -> Screened:
    if not picks or clock.left_to_screen <= 0:
        return Screened()
    with Supervisor(harness, run.policy, run.ops, Stage.SCREEN) as supervisor:
        return Screen(run, supervisor, picks, clock).run()


class Screen:
    def __init__(self, run: Run, supervisor: Supervisor, picks: list[Pick], clock: Clock = UNLIMITED) -> None:
        self._run, self._supervisor, self._policy, self._clock = run, supervisor, run.policy, clock
        self._problems = {problem.key: problem for problem in run.problems}
        self._entries = list(map(self._stored_entry, picks))
        self._warm = False
        self._vendor = cache(supervisor.open_vendor)

    def run(self) -> Screened:
        spilling = [entry for entry in self._entries if self._declines_for_spills(entry)]
        pending = [entry for entry in self._entries if entry.fault is None and entry.lacking()]
        for entry in self._entries:
            self._retire(entry, entry.fault)
        for variant in sorted({entry.instance.variant for entry in pending}):
            probed = [entry for entry in pending if entry.instance.variant == variant]
            with self._unless_op_is_broken():
                faults = probe(self._supervisor, variant, {entry.candidate: entry.instance for entry in probed})
                for entry in probed:
                    self._retire(entry, faults.get(entry.instance))
        needs = [(entry, set(entry.lacking())) for entry in pending]
        self._screen_all({it: [entry for entry, lacking in needs if it in lacking] for it in self._run.problems})
        results = (entry.results.get(problem.key) for entry in self._entries for problem in entry.wanted)
        return Screened(
            timed=sum(entry.fault is not None or len(entry.lacking()) < len(lacking) for entry, lacking in needs),
            spilling=len(spilling),
            resources={entry.instance.name: entry.resources for entry in self._entries},
            instances=[entry.instance for entry in self._entries],
            results=[result for result in results if result],
            costs={entry.instance.name: entry.cost for entry in self._entries if not entry.lacking()},
            vendor_us=self._vendor_times(),
        )

    def _screen_all(self, waiting: dict[Problem, list[_Entry]]) -> None:
        """A time budget is shared among the problems. Those for which the most instances were picked come first."""
        problems, pairs_left = list(waiting), sum(map(len, waiting.values()))
        if self._clock.schedule:
            problems.sort(key=lambda problem: -sum(entry.pick.is_for(problem) for entry in waiting[problem]))
        for problem in (problem for problem in problems if waiting[problem] and self._clock.left_to_screen > 0):
            share = len(waiting[problem]) / pairs_left
            pairs_left -= len(waiting[problem])
            entries = self._in_time(problem, [entry for entry in waiting[problem] if not entry.fault], share)
            try:
                with self._unless_op_is_broken():
                    self._screen(problem, entries)
            except TooLargeError as error:
                print(f"{problem} is skipped: {error}")  # the final comparison finds the same, and reports it

    def _in_time(self, problem: Problem, entries: list[_Entry], share: float) -> Iterator[_Entry]:
        """Those that were picked for the problem, and then the others while its share of the time lasts."""
        reserved_s = (1 - share) * self._clock.left_to_screen if self._clock.schedule else 0
        yield from (entry for entry in entries if entry.pick.is_for(problem))
        others = (entry for entry in entries if not entry.pick.is_for(problem))
        yield from itertools.takewhile(lambda _: self._clock.left_to_screen > reserved_s, others)

    def _vendor_times(self) -> dict[str, float]:
        problems = dict.fromkeys(problem for entry in self._entries for problem in entry.wanted)
        baselines = ((problem, self._stored_baseline(problem)) for problem in problems)
        return {problem.key: baseline.time_us for problem, baseline in baselines if baseline and baseline.time_us}

    def _stored_baseline(self, problem: Problem) -> Baseline | None:
        return self._run.store.baseline(self._supervisor.device, self._policy.protocol, problem)

    def _time_vendor(self, problem: Problem) -> None:
        """Once for each problem, so that later rounds know where we lose."""
        if self._run.settings.search.follows_gain and not self._stored_baseline(problem) and self._vendor().library:
            baseline = Baseline(screen_vendor(self._supervisor, problem), self._run.name)
            self._run.store.add_baseline(self._supervisor.device, self._policy.protocol, problem, baseline)

    @contextlib.contextmanager
    def _unless_op_is_broken(self) -> Iterator[None]:
        try:
            yield
        except BrokenOpError as error:
            for entry in self._entries:
                if entry.instance.op == error.failure.op and entry.fault is None:
                    self._retire(entry, Outcome(Status.NOT_RUN, error.failure.detail))

    def _stored_entry(self, pick: Pick) -> _Entry:
        run, instance = self._run, pick.instance
        build, wanted = run.build_of(instance), [self._problems[key] for key in pick.problems]
        if pick.deferred is not None:
            return _Entry(pick, Candidate("", "", None), wanted, fault=Outcome(Status.DEFERRED, pick.deferred))
        if not (binary := usable_binary(run, instance)):
            raise InputError(
                f"{run.store.folder(build, instance.name)} has lost its binary since it was compiled. "
                "Run the same command again, which builds it anew."
            )
        valid = results_on(run, self._supervisor.device, instance)
        faults = [Outcome(binary.status, binary.detail), *(Outcome(it.status, it.detail, it.cause) for it in valid)]
        return _Entry(
            pick,
            Candidate(instance.name, str(run.store.folder(build) / binary.module), instance.name),
            wanted,
            results={it.problem.key: it for it in valid if it.problem and it.stage is Stage.SCREEN},
            fault=next((outcome for outcome in faults if outcome.status.is_failure), None),
            resources=binary.resources,
            compile_s=binary.cost_s,
        )

    def _declines_for_spills(self, entry: _Entry) -> bool:
        if not (cause := why_spilling(self._policy, entry.resources)):
            return False
        if entry.fault is None:
            for problem in entry.lacking():
                self._record(entry, problem, Outcome(Status.UNSUPPORTED, cause))
        return True

    def _retire(self, entry: _Entry, fault: Outcome | None) -> None:
        """A kernel that has failed is run no further. Its failure stands for its other problems."""
        if fault:
            entry.fault = fault
            for problem in entry.lacking():
                self._record(entry, problem, fault)
            stop_at_once(self._run, entry.instance.name, fault.status, fault.detail)

    def _screen(self, problem: Problem, waiting: Iterator[_Entry]) -> None:
        if not (first := next(waiting, None)):
            return
        self._supervisor.load(self._run.ops.case_of(problem, self._run.target), SCREEN_SAMPLE_SECONDS, screening=True)
        timed = self._time(problem, itertools.chain([first], waiting))
        if timed and self._policy.warm_up_s and self._has_sped_up(problem, timed[0]):
            self._time(problem, [entry for entry in timed if entry.fault is None])
        self._time_vendor(problem)

    def _time(self, problem: Problem, entries: Iterable[_Entry]) -> list[_Entry]:
        """Returns those that got a time."""
        best, timed = math.inf, []
        for entry in entries:
            started = time.monotonic()
            outcome = self._supervisor.verify(entry.candidate)
            if outcome.status is Status.OK and not self._warm:
                warm_up(self._supervisor, [(entry.candidate, outcome)])
                self._warm, started = True, time.monotonic()
            weight = self._run.weight(entry.instance, problem)
            add_screen_samples(self._supervisor, entry.candidate, outcome, best / weight)
            best = min(best, weight * (outcome.time_us or math.inf))
            self._record(entry, problem, replace(outcome, cost_s=time.monotonic() - started))
            self._retire(entry, outcome if outcome.status.is_failure else None)
            if outcome.status is Status.OK:
                timed.append(entry)
        return timed

    def _has_sped_up(self, problem: Problem, first: _Entry) -> bool:
        self._supervisor.add_sample(first.candidate, again := Outcome(Status.OK))
        if again.status.is_failure:
            self._record(first, problem, again)
            self._retire(first, again)
        return (again.time_us or math.inf) < _DRIFT * (first.results[problem.key].time_us or 0)

    def _record(self, entry: _Entry, problem: Problem, outcome: Outcome) -> None:
        entry.results[problem.key] = record(self._run, self._supervisor, Stage.SCREEN, entry.instance, problem, outcome)

"""Checks and compares the binaries that would ship, and keeps account of those that fail."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tiletune.bench.failures import stop_at_once
from tiletune.bench.methods import Effort, fastest_of, probe, record, results_on, stress_test, time_with_baselines
from tiletune.bench.outcome import Outcome
from tiletune.bench.solutions import attempt_of
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.build.shippable import shippable
from tiletune.core.errors import MachineError
from tiletune.core.problem import Instance, Problem, Variant
from tiletune.core.solutions import Solution, TunedSolution
from tiletune.core.status import Stage
from tiletune.store.manifests import CHECK, COMPARISON, Check, Comparison, Entry, Finalists
from tiletune.store.results import Result
from tiletune.store.run import Run
from tiletune.store.solutions import SolutionFile
from tiletune.system.files import digest
from tiletune.system.notices import notify
from tiletune.system.records import AnyRecord, Format


class Journal:
    """Each finished step goes into `folder`, where a job that takes over from a killed one finds it."""

    def __init__(
        self, run: Run, supervisor: Supervisor, finalists: Finalists, folder: Path, indispensable: set[str]
    ) -> None:
        self._run, self._supervisor, self._folder, self._indispensable = run, supervisor, folder, indispensable
        self.device, self.vendor = supervisor.device, supervisor.open_vendor()
        self.failures: list[Result] = []
        self.barred = set(finalists.barred)
        self._probed: set[Instance] = set()
        self.note(finalists.failures)

    def not_barred(self, kernels: Iterable[Instance]) -> list[Instance]:
        return [kernel for kernel in dict.fromkeys(kernels) if kernel.name not in self.barred]

    def note(self, results: Iterable[Result]) -> None:
        for result in results:
            if not result.status.is_sound:
                self.failures.append(result)
                self.barred.add(result.kernel)
                stop_at_once(self._run, result.kernel, result.status, result.detail)

    def recall_failures(self, kernels: Iterable[Instance]) -> None:
        """A stored failure stands, or a rerun could let a flaky kernel through."""
        for kernel in self.not_barred(kernels):
            self.note(results_on(self._run, self.device, kernel))

    def qualify(self, kernels: Iterable[Instance]) -> None:
        """Probes each kernel once."""
        new = sorted(set(self.not_barred(kernels)) - self._probed)
        for variant in sorted({kernel.variant for kernel in new}):
            alike = [kernel for kernel in new if kernel.variant == variant]
            self.recall_failures(alike)
            self._probe(variant, self.not_barred(alike))
            self._probed.update(alike)

    def compare(
        self,
        problem: Problem,
        kernels: list[Instance],
        effort: Effort,
        stage: Stage = Stage.FINAL,
        solutions: Sequence[Solution] = (),
    ) -> Comparison:
        names = [kernel.name for kernel in kernels]

        def step() -> Comparison:
            theirs = [self._supervisor.solution_for(problem, solution) for solution in solutions]
            candidates = [*map(self._candidate, kernels), *theirs]
            outcomes, baselines = time_with_baselines(self._supervisor, problem, candidates, effort)
            vendor = fastest_of(baselines.values())
            tuned = [
                self._if_sound(problem, solution, outcome, baselines[solution.library])
                for solution, outcome in zip(solutions, outcomes[len(kernels) :], strict=True)
            ]
            return Comparison(
                problem=problem,
                candidates=names,
                entries=self._entries(stage, problem, dict(zip(kernels, outcomes, strict=False))),
                solutions=list(filter(None, tuned)),
                vendor=self.vendor.with_version,
                vendor_us=vendor.time_us if vendor else None,
                vendor_noise=vendor.noise if vendor else None,
                vendor_note=vendor.detail if vendor else None,
                vendor_missed_tolerance=bool(vendor and vendor.missed_tolerance),
            )

        comparison = self._once(
            step, COMPARISON, kernels, stage, problem.key, effort, [each.name for each in solutions]
        )
        self.note(entry.result for entry in comparison.entries)
        return comparison

    def stress_test(self, problem: Problem, winner: Instance) -> None:
        def step() -> Check:
            fault = stress_test(self._supervisor, problem, self._candidate(winner))
            return Check(self._entries(Stage.FINAL, problem, {winner: fault} if fault else {}))

        self.note(entry.result for entry in self._once(step, CHECK, [winner], "stress", problem.key).entries)

    def _if_sound(self, problem: Problem, solution: Solution, timed: Outcome, default: Outcome) -> TunedSolution | None:
        """Any of them may be exported, so each gets a winner's stress test. A failure is stored."""
        supervisor, version = self._supervisor, self.vendor.versions[solution.library]
        fault = timed.time_us and stress_test(supervisor, problem, supervisor.solution_for(problem, solution))
        outcome = fault or timed
        if outcome.time_us is None:
            if not outcome.status.is_inconclusive:
                file = SolutionFile(self._run, self.device, solution.library, version, problem)
                file.write(file.read().with_attempt(attempt_of(self._run, solution.numbers, outcome)))
            notify(f"{solution.name} is left out on {problem}: {outcome.status}. {outcome.detail}")
            return None
        return TunedSolution(
            library=solution.library,
            version=version,
            numbers=solution.numbers,
            time_us=round(outcome.time_us, 3),
            noise=round(outcome.noise or 0, 4),
            default_us=default.time_us and round(default.time_us, 3),
            default_noise=default.noise and round(default.noise, 4),
        )

    def _probe(self, variant: Variant, kernels: list[Instance]) -> None:
        def step() -> Check:
            faults = probe(self._supervisor, variant, {self._candidate(kernel): kernel for kernel in kernels})
            return Check(self._entries(Stage.FINAL, None, faults))

        self.note(entry.result for entry in self._once(step, CHECK, kernels, "probe").entries)

    def _once(
        self, step: Callable[[], AnyRecord], file_format: Format[AnyRecord], kernels: list[Instance], *key: object
    ) -> AnyRecord:
        """A step is done again for a kernel that has been built anew."""
        binaries = [(kernel.name, shippable(self._run, kernel).checksum()) for kernel in kernels]
        path = self._folder / f"{digest(self.device, binaries, *key)}.json"
        if (done := file_format.read_if_whole(path, "That step of the final comparison is done again.")) is not None:
            return done
        file_format.write(path, step())
        return file_format.read(path)

    def _entries(self, stage: Stage, problem: Problem | None, outcomes: dict[Instance, Outcome]) -> list[Entry]:
        entries = [
            Entry(kernel, record(self._run, self._supervisor, stage, kernel, problem, outcome))
            for kernel, outcome in outcomes.items()
        ]
        for kernel, outcome in outcomes.items():
            if outcome.status.is_inconclusive and kernel.name in self._indispensable:
                raise MachineError(
                    f"{kernel.name} could not be compared, so the library stays as it is: {outcome.detail}"
                )
        return entries

    def _candidate(self, kernel: Instance) -> Candidate:
        return Candidate(kernel.name, str(shippable(self._run, kernel).module), kernel.name)

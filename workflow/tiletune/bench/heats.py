"""Races the binaries that would ship, and keeps account of those that fail."""

from collections.abc import Iterable
from dataclasses import asdict

from tiletune.bench.methods import probe, race, record, results_on
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.build.binaries import shippable
from tiletune.files import Json
from tiletune.problem import Instance, Problem
from tiletune.run import Run
from tiletune.store import Result, is_failure


class Heats:
    def __init__(self, run: Run, supervisor: Supervisor, barred: Iterable[str], failures: Iterable[Json]) -> None:
        self._run, self._supervisor, self.device = run, supervisor, supervisor.device
        self.failures = list(failures)
        self.barred = {*barred, *(failure["kernel"] for failure in self.failures)}
        self._probed: set[Instance] = set()

    def standing(self, instances: Iterable[Instance]) -> list[Instance]:
        return [instance for instance in dict.fromkeys(instances) if instance.name not in self.barred]

    def qualify(self, instances: Iterable[Instance]) -> None:
        """Probes each kernel once. A stored failure stands, or a rerun could let a flaky kernel through."""
        new = sorted(set(self.standing(instances)) - self._probed)
        self._probed.update(new)
        for instance in new:
            self._note(results_on(self._run, self.device, instance))
        for variant in sorted({instance.variant for instance in new}):
            members = {instance.name: instance for instance in self.standing(new) if instance.variant == variant}
            failures = probe(self._supervisor, variant, [self._candidate(instance) for instance in members.values()])
            self._note(
                record(self._run, self.device, "final", members[name], "probe", failures[name]) for name in failures
            )

    def race(self, problem: Problem, field: list[Instance], samples: int, stage: str = "final") -> Json:
        outcomes, vendor = race(self._supervisor, problem, [self._candidate(instance) for instance in field], samples)
        results = [
            record(self._run, self.device, stage, instance, problem.key, outcome)
            for instance, outcome in zip(field, outcomes, strict=True)
        ]
        self._note(results)
        return {
            "problem": asdict(problem),
            "vendor_us": vendor and vendor.time_us,
            "vendor_note": vendor and vendor.detail,
            "field": [instance.name for instance in field],
            "entries": [
                {"kernel": asdict(instance), "result": asdict(result)}
                for instance, result in zip(field, results, strict=True)
            ],
        }

    def _note(self, results: Iterable[Result]) -> None:
        for result in results:
            if is_failure(result.status):
                self.failures.append(asdict(result))
                self.barred.add(result.kernel)

    def _candidate(self, instance: Instance) -> Candidate:
        return Candidate(instance.name, str(shippable(self._run, instance).module), instance.name)

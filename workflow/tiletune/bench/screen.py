"""The cheap first pass: verifies and briefly times each sampled instance on its problems."""

import math
from dataclasses import asdict, dataclass

from tiletune.bench.device import TooLargeError
from tiletune.bench.harness import Harness
from tiletune.bench.methods import SCREEN_SAMPLE_SECONDS, probe, record, results_on
from tiletune.bench.supervisor import Outcome, Supervisor
from tiletune.bench.worker import Candidate
from tiletune.errors import InputError
from tiletune.files import Json
from tiletune.ops import OPS
from tiletune.problem import Instance, Problem
from tiletune.run import Run
from tiletune.store import Binary, Result, is_failure

_SAMPLES = 3
_CLEAR_LOSER = 1.25  # times the best so far: one sample is enough to tell


@dataclass
class _Entry:
    instance: Instance
    candidate: Candidate
    wanted: list[str]
    results: dict[str, Result]
    failure: Outcome | None

    def needs(self, problem: str) -> bool:
        return self.failure is None and problem in self.wanted and problem not in self.results


def screen(run: Run, harness: Harness, picks: list[Json]) -> Json:
    if not picks:
        return {"timed": 0, "instances": [], "results": []}
    with Supervisor(harness, run.settings["benchmark"]["timeout_s"]) as supervisor:
        entries = [_stored_entry(run, supervisor.device, pick) for pick in picks]
        pending = [entry for entry in entries if any(map(entry.needs, entry.wanted))]
        for variant in sorted({entry.instance.variant for entry in pending}):
            probed = [entry for entry in pending if entry.instance.variant == variant]
            failures = probe(supervisor, variant, [entry.candidate for entry in probed])
            for entry in probed:
                entry.failure = failures.get(entry.instance.name)
        for problem in run.problems:
            _screen_problem(run, supervisor, problem, entries)

        # A kernel that has failed is run no further. Its failure stands for its other problems.
        for entry in entries:
            for key in entry.wanted:
                if entry.failure and key not in entry.results:
                    entry.results[key] = record(run, supervisor.device, "screen", entry.instance, key, entry.failure)
    return {
        "timed": len(pending),
        "instances": [asdict(entry.instance) for entry in entries],
        "results": [asdict(entry.results[key]) for entry in entries for key in entry.wanted if key in entry.results],
    }


def _stored_entry(run: Run, device: str, pick: Json) -> _Entry:
    instance = Instance(**pick["instance"])
    build = run.build_of(instance)
    binary = run.stored_binary(build, instance.name)
    if binary is None:
        raise InputError(f"{run.store.folder(build, instance.name)} has been removed. Run again with -R compile.")
    valid = results_on(run, device, instance)
    causes: list[Result | Binary] = [binary, *valid]
    failure = next((Outcome(cause.status, cause.detail) for cause in causes if is_failure(cause.status)), None)
    candidate = Candidate(instance.name, str(run.store.folder(build) / binary.module), instance.name)
    return _Entry(
        instance,
        candidate,
        pick["problems"],
        {result.problem: result for result in valid if result.stage == "screen"},
        failure,
    )


def _screen_problem(run: Run, supervisor: Supervisor, problem: Problem, entries: list[_Entry]) -> None:
    waiting = [entry for entry in entries if entry.needs(problem.key)]
    if not waiting:
        return
    best = math.inf
    try:
        supervisor.load(OPS[problem.op].case(problem), SCREEN_SAMPLE_SECONDS)
        for entry in waiting:
            outcome = supervisor.verify(entry.candidate)
            for _ in range(_SAMPLES):
                supervisor.add_sample(entry.candidate, outcome)
                if min(outcome.samples_us, default=math.inf) > _CLEAR_LOSER * best:
                    break
            best = min(best, outcome.time_us or math.inf)
            entry.results[problem.key] = record(run, supervisor.device, "screen", entry.instance, problem.key, outcome)
            entry.failure = outcome if is_failure(outcome.status) else None
    except TooLargeError as error:
        print(f"{problem} is skipped: {error}")

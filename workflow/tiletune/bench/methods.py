"""The steps that the screen, the final comparison and `tiletune compare` are made of."""

import time
from dataclasses import replace

from tiletune.bench.supervisor import Outcome, Supervisor
from tiletune.bench.worker import Candidate
from tiletune.ops import OPS
from tiletune.problem import Instance, Problem, Variant
from tiletune.run import Run
from tiletune.store import OK, Result, is_failure

# How long a sample would last at the hardware's peak rate.
SCREEN_SAMPLE_SECONDS = 1.5e-4
RACE_SAMPLE_SECONDS = 1.5e-3
_WARM_UP_SECONDS = 0.3


def probe(supervisor: Supervisor, variant: Variant, candidates: list[Candidate]) -> dict[str, Outcome]:
    """Runs the op's awkward cases, and returns the failures by candidate."""
    failures: dict[str, Outcome] = {}
    for case in OPS[variant.op].probes(variant, supervisor.target) if candidates else []:
        supervisor.load(case)
        for candidate in candidates:
            if candidate.name not in failures and is_failure((outcome := supervisor.verify(candidate)).status):
                failures[candidate.name] = replace(outcome, detail=f"on the probe {case.problem}: {outcome.detail}")
    return failures


def race(
    supervisor: Supervisor, problem: Problem, candidates: list[Candidate], samples: int
) -> tuple[list[Outcome], Outcome | None]:
    """Verifies on fresh inputs, then times in turns, so that drifting clocks favour none. The vendor's comes apart."""
    supervisor.load(OPS[problem.op].case(problem), RACE_SAMPLE_SECONDS)
    entries = [(candidate, supervisor.verify(candidate)) for candidate in candidates]
    outcomes, vendor_outcome = [outcome for _, outcome in entries], None
    if vendor := supervisor.vendor_for(problem):
        vendor_outcome = _as_yardstick(supervisor.verify(vendor))
        entries.append((vendor, vendor_outcome))
    _warm_up(supervisor, entries)
    for turn in range(samples):
        for place in range(len(entries)):
            supervisor.add_sample(*entries[(turn + place) % len(entries)])
    return outcomes, vendor_outcome


def _warm_up(supervisor: Supervisor, entries: list[tuple[Candidate, Outcome]]) -> None:
    """A heavy problem lowers the clocks after a moment. Samples from both sides of that would not compare."""
    deadline = time.monotonic() + (0 if supervisor.target.emulated else _WARM_UP_SECONDS)
    while time.monotonic() < deadline:
        for candidate, outcome in entries:
            supervisor.add_sample(candidate, outcome)
            outcome.samples_us.clear()


def _as_yardstick(outcome: Outcome) -> Outcome:
    """A vendor's kernel may round its partial sums to 16 bits. It never ships, so it is still timed, with a note."""
    if outcome.status == "wrong":
        return Outcome(OK, f"timed, though it misses the tolerance that our kernels must meet: {outcome.detail}")
    return Outcome(OK) if outcome.status == OK else replace(outcome, detail=f"{outcome.status} {outcome.detail}")


def results_on(run: Run, device: str, instance: Instance) -> list[Result]:
    return [result for result in run.stored_results(run.build_of(instance), instance.name) if result.device == device]


def record(run: Run, device: str, stage: str, instance: Instance, problem: str, outcome: Outcome) -> Result:
    """Stores an outcome at once, so that an interruption loses no finished work."""
    result = Result(
        kernel=instance.name,
        problem=problem,
        status=outcome.status,
        time_us=outcome.time_us,
        noise=outcome.noise,
        samples_us=[round(sample, 3) for sample in outcome.samples_us],
        detail=outcome.detail if is_failure(outcome.status) else "",
        stage=stage,
        device=device,
        protocol=run.protocol,
        run=run.name,
        timeout_s=run.settings["compile" if outcome.status == "compile_timeout" else "benchmark"]["timeout_s"],
        recorded=time.time(),
    )
    run.store.add_result(run.build_of(instance), result)
    return result

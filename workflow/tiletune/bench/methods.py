"""The steps that the screen, the final comparison and the commands that time are made of."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tiletune.bench.outcome import Outcome, note_drifts
from tiletune.bench.supervisor import SHORTEST_LAUNCH_SECONDS, Supervisor
from tiletune.bench.worker import Candidate
from tiletune.compilers.resources import Resources
from tiletune.config.policy import Policy
from tiletune.core.problem import Instance, Problem, Variant
from tiletune.core.status import Stage, Status
from tiletune.ops.base import Op
from tiletune.ops.cases import Case, Data
from tiletune.store.results import Result
from tiletune.store.run import Run
from tiletune.store.validity import timeout_for, valid_results
from tiletune.targets import Target
from tiletune.targets.device import Device

# How long a sample would last at the hardware's peak rate.
SCREEN_SAMPLE_SECONDS = 1.5e-4
FINAL_SAMPLE_SECONDS = 1.5e-3
BRIEF_WARM_UP = 0.15  # of benchmark.warm_up_s. It raises the clocks, but a heavy problem may still be lowering them.
_LAUNCHES_ON_ONE_INPUT = 8
_HEAVY_LOAD = 1 / 3  # the share of a launch for which the matrix cores are busy


class Effort(NamedTuple):
    samples: int
    most_samples: int = 0  # while an interval is still wide
    inputs: int = 1
    warm_up: float = 1  # the share of benchmark.warm_up_s
    sample_seconds: float = FINAL_SAMPLE_SECONDS

    @staticmethod
    def full(policy: Policy) -> "Effort":
        # Data that is not random verifies too little to count as one of the inputs.
        return Effort(policy.final_samples, policy.max_samples, policy.verify_inputs + (policy.data is not Data.NORMAL))


def find_faults(
    supervisor: Supervisor, cases: Iterable[Case], candidates: list[Candidate], launches: int = 1
) -> dict[Candidate, Outcome]:
    """Verifies in full, on fresh inputs for each case. Returns the candidates that neither passed nor declined."""
    faults: dict[Candidate, Outcome] = {}
    for case in cases:
        if len(faults) == len(candidates):
            break
        supervisor.load(case)
        faults |= supervisor.find_faults([candidate for candidate in candidates if candidate not in faults] * launches)
    return faults


def probe(supervisor: Supervisor, variant: Variant, kernels: dict[Candidate, Instance]) -> dict[Instance, Outcome]:
    """Runs the op's awkward cases, then each kernel's own, and returns the faults."""
    ops, target = supervisor.ops, supervisor.target
    faults = find_faults(supervisor, ops[variant.op].probes(variant, target), list(kernels))
    by_probes = defaultdict[tuple[Case, ...], list[Candidate]](list)  # kernels with the same ones share their inputs
    for candidate, instance in kernels.items():
        if candidate not in faults:
            by_probes[tuple(ops.family_of(instance).probes(instance, target))].append(candidate)
    for cases, candidates in by_probes.items():
        faults |= find_faults(supervisor, cases, candidates)
    for outcome in faults.values():
        if outcome.trial:
            outcome.cause = outcome.cause or outcome.detail
            outcome.detail = f"on the probe {outcome.trial.case}: {outcome.detail}"
    return {instance: faults[candidate] for candidate, instance in kernels.items() if candidate in faults}


def stress_test(supervisor: Supervisor, problem: Problem, candidate: Candidate) -> Outcome | None:
    """Verifies a winner over and over, since a race in it may show only now and then. Returns its fault, if any."""
    launches = supervisor.policy.winner_launches
    cases = [supervisor.ops.case_of(problem, supervisor.target)] * -(-launches // _LAUNCHES_ON_ONE_INPUT)
    fault = find_faults(supervisor, cases, [candidate], min(launches, _LAUNCHES_ON_ONE_INPUT)).get(candidate)
    if fault or not cases or supervisor.policy.data is Data.NORMAL:
        return fault
    supervisor.load(cases[0], launches=2)  # so far, its graph has only met the user's kind of data
    supervisor.add_sample(candidate, replayed := Outcome(Status.OK))
    return None if replayed.status is Status.OK else replayed


def time_interleaved(
    supervisor: Supervisor, problem: Problem, candidates: list[Candidate], effort: Effort
) -> tuple[list[Outcome], Outcome | None]:
    """The candidates' outcomes, and that of the faster baseline."""
    outcomes, baselines = time_with_baselines(supervisor, problem, candidates, effort)
    return outcomes, fastest_of(baselines.values())


def fastest_of(outcomes: Iterable[Outcome]) -> Outcome | None:
    return min(outcomes, key=lambda outcome: outcome.time_us or math.inf, default=None)


def time_with_baselines(
    supervisor: Supervisor, problem: Problem, candidates: list[Candidate], effort: Effort
) -> tuple[list[Outcome], dict[str, Outcome]]:
    """Verifies on fresh inputs, then times in turns, so that drifting clocks favour none. Baselines go by library."""
    case = supervisor.ops.case_of(problem, supervisor.target)
    faults = find_faults(
        supervisor, [case] * (effort.inputs - 1), [each for each in candidates if not each.is_baseline]
    )
    supervisor.load(case, effort.sample_seconds)
    everyone = [*candidates, *supervisor.baselines_for(problem)]
    entries = [(each, faults.get(each) or _verified(supervisor, each)) for each in everyone]
    warm_up(supervisor, entries, effort.warm_up)
    for turn in range(max(effort.samples, effort.most_samples)):
        if turn >= effort.samples and all(2 * (each.noise or 0) <= supervisor.policy.precision for _, each in entries):
            break
        supervisor.add_samples([entries[(turn + place) % len(entries)] for place in range(len(entries))])
    note_drifts(outcome for _, outcome in entries)
    baselines = {baseline.name: outcome for baseline, outcome in entries[len(candidates) :]}
    return [outcome for _, outcome in entries[: len(candidates)]], baselines


def add_screen_samples(
    supervisor: Supervisor, candidate: Candidate, outcome: Outcome, best_us: float = math.inf
) -> None:
    """One that is far behind the best so far gets only one sample."""
    supervisor.add_sample(candidate, outcome)
    if min(outcome.samples_us, default=math.inf) <= (supervisor.policy.slow_ratio or math.inf) * best_us:
        supervisor.add_samples([(candidate, outcome)] * (supervisor.policy.screen_samples - 1))


def screen_vendor(supervisor: Supervisor, problem: Problem) -> float | None:
    """The baseline's time on the problem that is loaded."""
    times_us = []
    for baseline in supervisor.baselines_for(problem):
        add_screen_samples(supervisor, baseline, outcome := _verified(supervisor, baseline))
        times_us.append(outcome.time_us)
    return min(filter(None, times_us), default=None)


def warm_up_share(op: Op, problem: Problem, target: Target) -> float:
    """A problem that may reach the power limit needs all of it, since that takes a while to lower the clocks."""
    computing_s, _ = op.seconds_at_peak(problem, target)
    is_heavy = computing_s > _HEAVY_LOAD * max(op.floor_seconds(problem, target), SHORTEST_LAUNCH_SECONDS)
    return 1 if is_heavy else BRIEF_WARM_UP


def warm_up(supervisor: Supervisor, entries: list[tuple[Candidate, Outcome]], share: float = 1) -> None:
    """An idle card's clocks soon rise, and a heavy problem lowers them. Samples across that do not compare."""
    deadline = time.monotonic() + share * supervisor.policy.warm_up_s
    while time.monotonic() < deadline and any(outcome.status is Status.OK for _, outcome in entries):
        supervisor.add_samples(entries)
        for _, outcome in entries:
            outcome.samples_us.clear()


def _verified(supervisor: Supervisor, candidate: Candidate) -> Outcome:
    """A vendor's kernel may round its partial sums to 16 bits. As a baseline it is still timed, with a note."""
    outcome = supervisor.verify(candidate)
    if not candidate.is_baseline:
        return outcome
    if outcome.status is Status.WRONG:
        note = f"timed, though it misses the tolerance that our kernels must meet: {outcome.detail}"
        return Outcome(Status.OK, note, missed_tolerance=True)
    return (
        Outcome(Status.OK)
        if outcome.status is Status.OK
        else replace(outcome, detail=f"{outcome.status} {outcome.detail}")
    )


def why_spilling(policy: Policy, resources: Resources) -> str | None:
    """Why a kernel that spills registers is left out, if it is."""
    if policy.allow_spills or not resources.spilled_bytes:
        return None
    return f"it spills {resources.spilled_bytes} bytes of registers, and benchmark.allow_spills is off"


def results_on(run: Run, device: Device, instance: Instance) -> list[Result]:
    return [result for result in valid_results(run, instance) if result.device == device]


def record(
    run: Run, supervisor: Supervisor, stage: Stage, instance: Instance, problem: Problem | None, outcome: Outcome
) -> Result:
    """Stores an outcome at once, so that an interruption loses no finished work. The machine's faults stay out."""
    result = Result(
        kernel=instance.name,
        problem=problem,
        status=outcome.status,
        time_us=outcome.time_us,
        noise=outcome.noise,
        samples_us=[round(sample, 3) for sample in outcome.samples_us],
        sensors=outcome.sensors,
        detail=outcome.detail,
        cause=outcome.cause,
        trial=outcome.trial,
        stage=stage,
        device=supervisor.device,
        bus=supervisor.bus,
        reference=run.references[instance.op],
        protocol=run.policy.protocol,
        run=run.name,
        retiming=run.retiming,
        timeout_s=timeout_for(run, outcome.status),
        recorded=time.time(),
        cost_s=round(outcome.cost_s, 4),
    )
    if not result.status.is_inconclusive:
        run.store.add_result(run.build_of(instance), result)
    return result

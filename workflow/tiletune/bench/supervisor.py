"""Runs candidates on a leased device, and tells their failures from the machine's."""

import contextlib
import math
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Concatenate, Self

from tiletune.bench.device import Card, KernelError
from tiletune.bench.failures import BrokenOpError
from tiletune.bench.outcome import Outcome
from tiletune.bench.process import Answer, Arguments, WorkerProcess
from tiletune.bench.setup import WRONG_ELEMENTS
from tiletune.bench.worker import TURNS_ON_STREAMS, Candidate, Worker
from tiletune.config.policy import Policy
from tiletune.core.errors import DamagedFileError, InputError, MachineError
from tiletune.core.problem import Problem
from tiletune.core.solutions import Solution
from tiletune.core.status import Stage, Status
from tiletune.ops import Registry
from tiletune.ops.cases import Case, Trial
from tiletune.store.manifests import FailedOp, Harness, Vendor
from tiletune.system.checksums import require_whole_binary
from tiletune.system.lease import leased
from tiletune.targets import AMD, find_target
from tiletune.targets.clocks import pinned_clocks
from tiletune.targets.host import only_hip_devices
from tiletune.targets.sensors import Sensors

_REMEDY = "Run the same command again, which builds it anew."
SHORTEST_LAUNCH_SECONDS = 1e-5  # which bounds the size of a graph
_PAUSES = (0, 0, 2)  # seconds before each try of a call that the machine fails
_LEAST_SETUP_TIMEOUT = 600
_MOST_REPLAYS = 8  # for one sample, in kernels/harness/timing.hpp
_SENSOR_SECONDS = 0.1  # they change no faster, and reading them takes longer than a short sample


class Supervisor:
    """After any failure the worker is replaced, since a bad kernel may have spoilt the inputs or the context."""

    def __init__(self, harness: Harness, policy: Policy, ops: Registry, stage: Stage | None = None) -> None:
        self._harness, self.policy, self.ops, self.target = harness, policy, ops, find_target(harness.target)
        # Even with a seed, one stage's inputs are new to the next.
        self._seeds = random.Random(None if policy.data_seed is None else f"{policy.data_seed} {stage}")
        self._worker: WorkerProcess | None = None
        self._variables: dict[str, str] = {}  # for the worker's environment
        self._trial: Trial | None = None
        self._vendors: list[str] = []
        self._launch_seconds: dict[Candidate, float] = {}  # at most, as seen when it was verified
        self._readings: tuple[float, dict[str, float]] = (0, {})

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.callback(self._stop)
            cards = self._usable(visible := self._connect())
            self._card = cards[0]
            if self._card.bus:
                lease = stack.enter_context(leased(list(dict.fromkeys(card.physical_bus for card in cards))))
                stack.enter_context(pinned_clocks(self.target, lease, self.policy.pin_clocks))
                stack.callback(self._stop)  # before the device goes to another job
                self._card = next(card for card in cards if card.physical_bus == lease.bus)
            self.device, self.bus = self._card.device, self._card.bus
            self._sensors = Sensors(self.target, self._card.physical_bus)
            self._hide_other_architectures(visible)
            self._prepare(Worker.open, self._card)
            self._exit = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._exit.close()

    def open_vendor(self) -> Vendor:
        vendor = self._prepare(Worker.open_vendor)
        self._vendors = list(vendor.versions)
        return vendor

    def baselines_for(self, problem: Problem) -> list[Candidate]:
        """Each has the name of its library."""
        libraries = self._vendors if self.ops[problem.op].has_template("vendor") else []
        return [Candidate(name, self._harness.vendors[name], f"vendor_{problem.variant}", True) for name in libraries]

    def solution_for(self, problem: Problem, solution: Solution) -> Candidate:
        module = self._harness.vendors[solution.library]
        return Candidate(solution.name, module, f"solution_{problem.variant}", numbers=solution.numbers)

    def list_solutions(self, library: str) -> list[tuple[int, ...]]:
        """For the case that is loaded."""
        return self._with_retries(lambda: self._prepare(Worker.list_solutions, library))

    def load(self, case: Case, sample_seconds: float = 0, screening: bool = False, launches: int = 1) -> None:
        """Makes fresh inputs. Those that are timed are the user's kind, but zeros would verify nothing."""
        policy, trial = self.policy, Trial(case, self._seeds.getrandbits(53), launches=launches)
        if sample_seconds:
            # The number of launches depends on the problem alone, so all candidates share a sample's overhead.
            floor_seconds = self.ops[case.problem.op].floor_seconds(case.problem, self.target)
            launches = policy.launches or round(sample_seconds / max(floor_seconds, SHORTEST_LAUNCH_SECONDS))
            trial = replace(trial, data=policy.data, launches=max(launches, policy.code_copies))
        if screening:
            elements = policy.verify_elements if isinstance(policy.verify_elements, int) else None
            trial = replace(trial, elements=elements, bounds_check=policy.bounds_check)
        self.load_trial(trial)

    def load_trial(self, trial: Trial) -> None:
        self._trial = None
        try:
            self._with_retries(lambda: self._prepare(Worker.load, trial))
        except DamagedFileError:
            raise
        except InputError as error:  # from the reference of a user's op
            problem = trial.case.problem
            fallback = self.ops.fallback(problem.variant, self.target)
            failure = FailedOp(op=problem.op, kernel=fallback.name, status=Status.NOT_RUN, detail=str(error))
            raise BrokenOpError(failure) from None
        self._trial = trial

    def verify(self, candidate: Candidate) -> Outcome:
        require_whole_binary(Path(candidate.module), _REMEDY)
        outcome, start = Outcome(Status.OK), time.monotonic()
        if answer := self._try(Worker.verify, candidate, outcome, launches=0):
            outcome = answer
            self._launch_seconds[candidate] = time.monotonic() - start
        return outcome

    def find_faults(self, candidates: Sequence[Candidate]) -> dict[Candidate, Outcome]:
        """Verifies each as often as it is listed, or until it fails."""
        for module in {candidate.module for candidate in candidates}:
            require_whole_binary(Path(module), _REMEDY)
        faults = {}
        with self._expecting(Worker.verify, candidates):
            for candidate in candidates:
                if candidate not in faults and not (outcome := self.verify(candidate)).status.is_sound:
                    faults[candidate] = outcome
        return faults

    def verify_on_streams(self, candidate: Candidate) -> Outcome:
        """With a stream for each of the trial's launches."""
        if (outcome := self.verify(candidate)).status is not Status.OK:
            return outcome
        assert self._trial is not None
        self._try(Worker.run_on_streams, candidate, outcome, self._trial.launches * TURNS_ON_STREAMS)
        return outcome

    def add_sample(self, candidate: Candidate, outcome: Outcome) -> None:
        """Times a candidate once more, unless it has failed."""
        if outcome.status is not Status.OK:
            return
        assert self._trial is not None
        # A first sample also holds its verified replay and the warm-ups.
        launches = self._trial.launches * (_MOST_REPLAYS + self.policy.warm_ups)
        if (time_us := self._try(Worker.sample, candidate, outcome, launches)) is None:
            return
        if not self.ops.is_possible_time(time_us, self._trial.case.problem, self.target):
            outcome.status = Status.IMPOSSIBLE_TIME
            outcome.detail = f"the timer gave {time_us:g} us, which no {self.target.architecture} could reach"
            return
        outcome.samples_us.append(time_us)
        if time.monotonic() > self._readings[0] + _SENSOR_SECONDS:
            self._readings = time.monotonic(), self._sensors.read()
        outcome.sensors = self._readings[1]
        if self.policy.cool_down:
            time.sleep(self.policy.cool_down * self._trial.launches * time_us / 1e6)

    def add_samples(self, entries: Sequence[tuple[Candidate, Outcome]]) -> None:
        """One of each candidate, in their order."""
        sound = [candidate for candidate, outcome in entries if outcome.status is Status.OK]
        with self._expecting(Worker.sample, [] if self.policy.cool_down else sound):
            for candidate, outcome in entries:
                self.add_sample(candidate, outcome)

    @contextlib.contextmanager
    def _expecting(
        self, method: Callable[[Worker, Candidate], object], candidates: Sequence[Candidate]
    ) -> Iterator[None]:
        """Waking a process takes longer than many a launch. A failure replaces the worker, which drops the rest."""
        if self._worker:
            self._worker.expect(method, candidates)
        try:
            yield
        finally:
            if self._worker and self._worker.is_expecting:
                self._stop()

    def _usable(self, cards: list[Card]) -> list[Card]:
        """Those of the first one's model, since times from two models do not compare."""
        fitting = [card for card in cards if card.architecture == self.target.architecture]
        if not fitting:
            found = ", ".join(card.architecture for card in cards) or "none"
            raise InputError(f"the target is {self.target.name}, but the visible GPUs are: {found}.")
        return [card for card in fitting if card.device == fitting[0].device]

    def _hide_other_architectures(self, visible: list[Card]) -> None:
        """HIP aborts at the launch of a module that lacks code for any visible GPU."""
        if self.target.platform is AMD and len({card.architecture for card in visible}) > 1:
            self._variables = {"HIP_VISIBLE_DEVICES": only_hip_devices(visible.index(self._card))}
            self._stop()
            self._connect()

    def _try(
        self, method: Callable[[Worker, Candidate], Answer], candidate: Candidate, outcome: Outcome, launches: int
    ) -> Answer | None:
        """Returns the worker's answer, or else writes into `outcome` what kept it."""
        # The user's limit is for one launch.
        timeout = self.policy.timeout_s + math.ceil(launches * self._launch_seconds.get(candidate, 0))
        try:
            return self._with_retries(lambda: self._run(method, candidate, timeout))
        except KernelError as error:
            require_whole_binary(Path(candidate.module), _REMEDY)  # it may have been damaged while it was loaded
            outcome.status, outcome.detail, outcome.cause = error.status, error.detail, error.cause
            outcome.trial = self._trial
        except MachineError as error:
            self._restart()  # raises if the machine fails without this candidate too
            outcome.status, outcome.detail = Status.DEFERRED, str(error)
        return None

    def _with_retries(self, call: Callable[[], Answer]) -> Answer:
        for pause in _PAUSES:
            time.sleep(pause)
            try:
                if self._worker is None:
                    self._restart()
                return call()
            except MachineError as error:
                self._stop()
                print(f"The machine failed: {error}", file=sys.stderr, flush=True)
                failure = error
        raise failure

    def _run(self, method: Callable[[Worker, Candidate], Answer], candidate: Candidate, timeout: float) -> Answer:
        assert self._worker is not None
        try:
            return self._worker.call(timeout, method, candidate)
        except KernelError as error:
            # A baseline that only misses our tolerance has spoilt nothing, and is not blamed.
            if not (candidate.is_baseline and error.cause == WRONG_ELEMENTS):
                self._restart()  # a kernel is only blamed if the device still runs the reference
            raise

    def _prepare(
        self,
        method: Callable[Concatenate[Worker, Arguments], Answer],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Answer:
        """No candidate takes part in such a call, so none is to blame."""
        assert self._worker is not None
        try:
            return self._worker.call(max(self.policy.timeout_s, _LEAST_SETUP_TIMEOUT), method, *arguments, **keywords)
        except KernelError as error:
            raise MachineError(f"the device failed with no candidate on it: {error.detail}") from None

    def _connect(self) -> list[Card]:
        for module in (self._harness.module, *self._harness.vendors.values()):
            require_whole_binary(Path(module), _REMEDY)
        self._worker = WorkerProcess(self._variables)
        return self._prepare(Worker.connect, self._harness, self.policy, self.ops.definitions)

    def _restart(self) -> None:
        self._stop()
        self._connect()
        self._prepare(Worker.open, self._card)
        if self._vendors:
            self._prepare(Worker.open_vendor)
        if self._trial:
            self._prepare(Worker.load, self._trial)

    def _stop(self) -> None:
        if self._worker is not None:
            self._worker.stop()
            self._worker = None

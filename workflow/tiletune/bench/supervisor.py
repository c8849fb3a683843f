"""Runs candidates through a worker process, and turns whatever happens to it into a status."""

import contextlib
import math
import multiprocessing
import signal
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Self

from tiletune.bench.device import DeviceError
from tiletune.bench.harness import Harness
from tiletune.bench.worker import Candidate
from tiletune.ops import OPS
from tiletune.ops.base import Case
from tiletune.problem import Problem
from tiletune.store import OK, is_failure
from tiletune.targets import find_target

_SHORTEST_LAUNCH_SECONDS = 1e-5  # which bounds the size of a graph
_WORKER_COMMAND = (sys.executable, "-c", "from tiletune.bench.worker import main; main()")


class WorkerLostError(Exception):
    def __init__(self, status: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status


@dataclass
class Outcome:
    status: str
    detail: str = ""
    samples_us: list[float] = field(default_factory=list)

    @property
    def time_us(self) -> float | None:
        return statistics.median(self.samples_us) if self.status == OK and self.samples_us else None

    @property
    def noise(self) -> float | None:
        """The median's relative standard error, from the median absolute deviation, which outliers do not sway."""
        if self.time_us is None or len(self.samples_us) < 3:
            return None
        deviation = statistics.median(abs(sample - self.time_us) for sample in self.samples_us)
        return 1.858 * deviation / math.sqrt(len(self.samples_us)) / self.time_us


class Supervisor:
    """After any failure the worker is replaced, since a bad kernel may have spoilt the inputs or the context."""

    def __init__(self, harness: Harness, timeout: float) -> None:
        self._harness, self._timeout = harness, timeout
        self.target = find_target(harness.target)
        self._process: subprocess.Popen[bytes] | None = None
        self._loaded: tuple[Case, int] | None = None
        self._vendor: str | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            undo.callback(self._stop)
            self._start()
            undo.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stop()

    def open_vendor(self) -> str:
        """Returns the vendor library's name, or says that it is absent and why."""
        self._vendor, reasons = self._call("open_vendor")
        why = "; ".join(f"{library}: {reason}" for library, reason in reasons.items()) or "the emulator has none"
        return self._vendor or f"absent ({why})"

    def vendor_for(self, problem: Problem) -> Candidate | None:
        if self._vendor is None:
            return None
        return Candidate(self._vendor, self._harness.vendors[self._vendor], f"vendor_{problem.variant}")

    def load(self, case: Case, sample_seconds: float = 0) -> None:
        """The number of launches in a sample depends on the problem alone, so all candidates share its overhead."""
        floor_seconds = OPS[case.problem.op].floor_seconds(case.problem, self.target)
        launches = round(sample_seconds / max(floor_seconds, _SHORTEST_LAUNCH_SECONDS))
        self._loaded = case, 1 if self.target.emulated else max(launches, 1)
        if self._process is None:
            self._start()
        else:
            self._call("load", *self._loaded)

    def verify(self, candidate: Candidate) -> Outcome:
        try:
            outcome = Outcome(*self._call_for_candidate("verify", candidate))
        except WorkerLostError as error:
            outcome = Outcome(error.status, str(error))
        if is_failure(outcome.status):
            self._stop()
        return outcome

    def add_sample(self, candidate: Candidate, outcome: Outcome) -> None:
        """Times a candidate once more, unless it has failed."""
        if outcome.status == OK:
            try:
                outcome.samples_us.append(self._call_for_candidate("sample", candidate))
            except WorkerLostError as error:
                outcome.status, outcome.detail = error.status, str(error)

    def _call_for_candidate(self, method: str, candidate: Candidate) -> Any:
        if self._process is None:
            try:
                self._start()
            except WorkerLostError as error:  # no candidate has run yet, so none is to blame
                raise OSError(f"the benchmark worker cannot start: {error}") from None
        return self._call(method, candidate, timeout=self._timeout)

    def _start(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [*_WORKER_COMMAND, str(theirs.fileno())], pass_fds=[theirs.fileno()], stdout=sys.stderr.fileno()
            )
        self.device: str = self._call("open", self._harness)
        if self._vendor:
            self._call("open_vendor")
        if self._loaded:
            self._call("load", *self._loaded)

    def _call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        assert self._process is not None
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(timeout):
                self._stop()
                raise WorkerLostError("timeout", f"no answer within {timeout:g} s")
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            code = self._process.wait()
            self._stop()
            if code == -signal.SIGKILL:
                raise OSError("the benchmark worker was killed, perhaps for lack of memory") from None
            raise WorkerLostError(
                "crash", signal.strsignal(-code) or "" if code < 0 else f"exit status {code}"
            ) from None
        if isinstance(answer, DeviceError):
            self._stop()
            raise WorkerLostError("crash", str(answer))
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._connection.close()
            self._process = None

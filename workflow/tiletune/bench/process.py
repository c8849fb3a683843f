"""A worker process, seen from outside: each call returns, or raises for whatever became of it."""

import contextlib
import itertools
import multiprocessing
import os
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Concatenate, ParamSpec, TypeVar

from tiletune.bench.device import KernelError
from tiletune.bench.worker import Candidate, Worker
from tiletune.core.errors import MachineError
from tiletune.core.status import Status
from tiletune.system.processes import happens_within, tethered, was_stopped_from_outside

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

_COMMAND = (sys.executable, "-c", "from tiletune.bench.worker import main; main()")
_MOST_UNANSWERED = 8  # requests. Far more fit in the pipe, so sending never waits for a kernel that hangs.


class WorkerProcess:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._resources = contextlib.ExitStack()
        self._requests, self._unanswered = deque[tuple[object, ...]](), 0
        ours, theirs = multiprocessing.Pipe()
        self._connection = self._resources.enter_context(ours)
        scratch = self._resources.enter_context(tempfile.TemporaryDirectory())
        environment = {**os.environ, **variables, "TMPDIR": scratch}
        with theirs:
            command = [*_COMMAND, str(theirs.fileno())]
            self._process = self._resources.enter_context(
                tethered(command, pass_fds=[theirs.fileno()], stdout=sys.__stderr__, env=environment)
            )

    @property
    def is_expecting(self) -> bool:
        return bool(self._requests)

    def expect(self, method: Callable[[Worker, Candidate], object], candidates: Iterable[Candidate]) -> None:
        """Names the calls that come next. The worker then goes from one to the next without waiting for the caller."""
        self._requests.extend((method, (candidate,), {}) for candidate in candidates)

    def call(
        self,
        timeout: float,
        method: Callable[Concatenate[Worker, Arguments], Answer],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Answer:
        if not self._requests:
            self._requests.append((method, arguments, keywords))
        assert self._requests[0] == (method, arguments, keywords)
        try:
            self._send_ahead()
            if not happens_within(timeout, self._connection.poll):
                raise KernelError(Status.TIMEOUT, f"no answer within {timeout:g} s")
            answer: Answer | Exception = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            cause = str(signal.strsignal(-status)) if status < 0 else f"exit status {status}"
            if was_stopped_from_outside(status):
                raise MachineError(f"the benchmark worker was stopped ({cause}), perhaps for lack of memory") from None
            raise KernelError(Status.CRASH, cause) from None
        self._requests.popleft()
        self._unanswered -= 1
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        self._resources.close()

    def _send_ahead(self) -> None:
        # A worker that has died may have answered first. Its answers show which call it died of.
        with contextlib.suppress(ConnectionError):
            for request in itertools.islice(self._requests, self._unanswered, _MOST_UNANSWERED):
                self._unanswered += 1
                self._connection.send(request)

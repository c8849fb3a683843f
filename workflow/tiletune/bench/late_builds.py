"""Builds finalists on the idle cores, while the final comparison times those that are ready."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tiletune.bench.methods import why_spilling
from tiletune.build.backends import Backends
from tiletune.build.shippable import build_shippable, shippable
from tiletune.compilers.command import CompileError, CompilerKilledError
from tiletune.core.problem import Instance
from tiletune.store.results import Result
from tiletune.store.run import Run


class Unfit(NamedTuple):
    """A kernel that cannot take part. One that only spills registers has no failure."""

    kernel: Instance
    failure: Result | None


def as_unfit(run: Run, kernel: Instance, error: CompileError | CompilerKilledError | None) -> Unfit | None:
    """After its build. Compiled alone, a kernel may come out otherwise than in its batch."""
    if error:
        return Unfit(kernel, Result(kernel=kernel.name, problem=None, status=error.status, detail=str(error)))
    return Unfit(kernel, None) if why_spilling(run.policy, shippable(run, kernel).resources()) else None


class LateBuilds:
    """Starts on the kernels at once, in their order. Closing it drops those that nobody has waited for."""

    def __init__(self, run: Run, kernels: list[Instance], compilers: int = 1, last_try: bool = True) -> None:
        self._run, self._last_try, self._pool = run, last_try, ThreadPoolExecutor(compilers)
        if kernels:
            run.toolchain.require_same_version()
        backends = Backends.for_run(run)
        self._pending = {kernel: self._pool.submit(build_shippable, run, backends, kernel) for kernel in kernels}

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def is_pending(self, kernel: Instance) -> bool:
        """Until it has been collected."""
        return kernel in self._pending

    def has_ended(self, kernel: Instance) -> bool:
        return kernel not in self._pending or self._pending[kernel].done()

    def collect(self, kernels: Iterable[Instance]) -> list[Unfit]:
        """Waits for them. A compiler that was killed fails the job, unless this is its last try."""
        unfit = []
        for kernel in filter(self.is_pending, kernels):
            error = self._pending.pop(kernel).result()
            if isinstance(error, CompilerKilledError) and not self._last_try:
                raise error
            unfit.append(as_unfit(self._run, kernel, error))
        return list(filter(None, unfit))

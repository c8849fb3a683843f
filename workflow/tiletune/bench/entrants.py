"""Each problem's kernels in the final comparison. None is handed out before it is built and probed."""

from collections.abc import Iterable, Iterator, Sequence

from tiletune.bench.journal import Journal
from tiletune.bench.late_builds import LateBuilds
from tiletune.core.problem import Instance, Problem


class Entrants:
    def __init__(self, kernels: dict[Problem, list[Instance]], journal: Journal, builds: LateBuilds) -> None:
        self._kernels, self._journal, self._builds = kernels, journal, builds
        self._expected: Sequence[Problem] = ()

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._kernels)

    def expect(self, problems: Sequence[Problem], fallbacks: list[Instance]) -> None:
        """Probes share their inputs, so all kernels that are built by now are probed together."""
        self._expected = problems
        self._journal.qualify([*fallbacks, *self._built_for(problems)])

    def has_any(self, problem: Problem) -> bool:
        return bool(self._journal.not_barred(self._kernels[problem]))

    def ready_for(self, problem: Problem) -> list[Instance]:
        """Waits until an expected problem's kernels are built and probed, and returns those that have not failed."""
        if any(map(self._builds.is_pending, self._kernels[problem])):
            self._collect(self._kernels[problem])
            self._journal.qualify(self._built_for(each for each in self._expected if each.variant == problem.variant))
        return self._journal.not_barred(self._kernels[problem])

    def narrow(self, problem: Problem, kernels: list[Instance]) -> None:
        self._kernels[problem] = kernels

    def _built_for(self, problems: Iterable[Problem]) -> list[Instance]:
        kernels = (kernel for problem in problems for kernel in self._kernels[problem])
        return self._collect([kernel for kernel in kernels if self._builds.has_ended(kernel)])

    def _collect(self, kernels: list[Instance]) -> list[Instance]:
        """Returns those that are fit. The others leave every list."""
        unfit = self._builds.collect(kernels)
        self._journal.note(each.failure for each in unfit if each.failure)
        dropped = {each.kernel for each in unfit}
        if dropped:
            self._kernels = {key: [it for it in each if it not in dropped] for key, each in self._kernels.items()}
        return [kernel for kernel in kernels if kernel not in dropped]

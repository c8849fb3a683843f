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

    def left_for(self, problem: Problem) -> list[Instance]:
        """Those that have not failed, whether or not they are built yet."""
        return self._journal.not_barred(self._kernels[problem])

    def ready_for(self, problem: Problem, most: int | None = None) -> list[Instance]:
        """The first kernels of an expected problem. This waits until they are built and probed."""
        while any(map(self._builds.is_pending, first := self.left_for(problem)[:most])):
            self._collect(first)
            self._journal.qualify(self._built_for(each for each in self._expected if each.variant == problem.variant))
        return first

    def drop(self, problem: Problem, kernels: set[Instance]) -> None:
        self._kernels[problem] = [kernel for kernel in self._kernels[problem] if kernel not in kernels]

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

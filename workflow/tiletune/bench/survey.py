"""Times the winners on each other's problems, which pruning and the leave-one-out figures need."""

import contextlib
from collections import Counter
from collections.abc import Mapping

from tiletune.bench.device import TooLargeError
from tiletune.bench.journal import Journal
from tiletune.bench.methods import BRIEF_WARM_UP, SCREEN_SAMPLE_SECONDS, Effort
from tiletune.core.problem import Problem
from tiletune.core.status import Stage
from tiletune.library.logic import Row
from tiletune.store.manifests import Comparison
from tiletune.store.run import Run
from tiletune.store.schedule import Clock

# Its times only go into the report, so they are taken as the screen's are.
_BRIEF = Effort(samples=3, warm_up=BRIEF_WARM_UP, sample_seconds=SCREEN_SAMPLE_SECONDS)


def survey(
    run: Run, journal: Journal, winners: Mapping[Problem, Row], incumbents: Mapping[Problem, Row], clock: Clock
) -> list[Comparison]:
    pruning = run.settings.merge.prune_loss is not None
    # Where no row was timed in this run, the dispatcher serves as it did before.
    timed = {problem.variant for problem, row in winners.items() if pruning or row.run == run.name}
    problems = [problem for problem in winners if problem.variant in timed]
    problems.sort(key=lambda problem: -run.calls[problem] * winners[problem].time_us)
    problems = problems if pruning else problems[: run.policy.survey]
    kernels = {winners[problem].kernel for problem in problems}
    if pruning:
        kernels |= {incumbents[problem].kernel for problem in problems if problem in incumbents}
    variants, comparisons = Counter(problem.variant for problem in problems), []
    effort = Effort.full(run.policy) if pruning else _BRIEF
    for problem in problems:
        if variants[problem.variant] > 1 and clock.left_to_compare > 0:
            serving = (kernel for kernel in kernels if run.ops.served(kernel) == problem.variant)
            candidates = journal.not_barred(sorted({run.ops.fallback(problem.variant, run.target), *serving}))
            with contextlib.suppress(TooLargeError):
                comparisons.append(journal.compare(problem, candidates, effort, Stage.SURVEY))
    return comparisons

"""Which instances still cost budget, and which problems each would be timed on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tiletune.history import History
from tiletune.problem import Problem
from tiletune.run import Run
from tiletune.space import Pool


@dataclass
class Candidates:
    pool: Pool
    problems: list[Problem]
    estimates: NDArray[np.float64]  # instances by problems
    wanted: NDArray[np.bool_]  # likewise
    promising: NDArray[np.bool_]  # instances that some problem is expected to suit
    new: NDArray[np.bool_]  # instances that lack a result which they want


def find_candidates(run: Run, pool: Pool, history: History) -> Candidates:
    problems = [problem for problem in run.problems if problem.variant == pool.variant]
    estimates = pool.estimates(run.target, problems)
    supported = np.isfinite(estimates)
    suited = supported & (estimates <= (run.settings["benchmark"]["skip_ratio"] or np.inf))
    promising = np.asarray(suited.any(axis=1))
    # The others come last, and get every problem that they support, so a large budget leaves none untried.
    wanted = np.where(promising[:, None], suited, supported)
    missing = wanted.copy()
    keys = [problem.key for problem in problems]
    for record in history.values():
        if (row := pool.row_of(record.instance)) is not None:
            missing[row] &= [not record.failed and key not in record.times_us for key in keys]
    return Candidates(pool, problems, estimates, wanted, promising, np.asarray(missing.any(axis=1)))

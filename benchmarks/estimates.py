"""How well the estimates rank what a finished run has timed: python benchmarks/estimates.py results/RUN/TARGET FAMILY

A ratio is the best time among the one or six kernels with the lowest estimates, over the best time of all. Only kernels
that the run has screened take part. The estimates are today's, so an old run can judge a change to them.
"""

import statistics
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from tiletune.store.manifests import SCREENED
from tiletune.store.run import Run

LEAST_KERNELS = 12


def times_by_problem(folder, family):
    times = defaultdict(dict)
    for screen in map(SCREENED.read, folder.glob("round*/screen/*.json")):
        instances = {instance.name: instance for instance in screen.instances if instance.family == family}
        for result in screen.results:
            if result.time_us and result.kernel in instances:
                times[result.problem][instances[result.kernel]] = result.time_us
    return {problem: each for problem, each in times.items() if len(each) >= LEAST_KERNELS}


def main(folder, family):
    run, rows = Run.load(folder / "run.json"), []
    print("problem,kernels,rank correlation,lowest estimate,six lowest")
    for problem, times in sorted(times_by_problem(folder, family).items(), key=lambda pair: pair[0].key):
        estimates = [run.ops.estimate(instance, run.target, problem) for instance in times]
        ratios = np.array(list(times.values())) / min(times.values())
        ranked = ratios[np.argsort(estimates, kind="stable")]
        rows.append((spearmanr(estimates, ratios).statistic, ranked[0], ranked[:6].min()))
        print(problem.key, len(times), *(f"{figure:.3f}" for figure in rows[-1]), sep=",")
    if not rows:
        sys.exit(f"The run has timed {LEAST_KERNELS} kernels of the family {family} on no problem.")
    correlations, firsts, sixes = zip(*rows, strict=True)
    print(f"mean,,{statistics.fmean(correlations):.3f},{statistics.fmean(firsts):.3f},{statistics.fmean(sixes):.3f}")
    print(f"worst,,{min(correlations):.3f},{max(firsts):.3f},{max(sixes):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

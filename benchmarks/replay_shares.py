"""Moving shares against fixed weights, on a finished run's times: python benchmarks/replay_shares.py results/RUN/TARGET

The run must have started from an empty store. Each pool gives its instances in the order in which the run tried them,
with the times and costs that it recorded, so the two methods differ only in how they split the rounds. The split is the
pipeline's own. A pool whose record has run out leaves its share to the others.

In the first workload, all problems weigh alike, as in the run. In the others, the ops' calls are drawn from a
log-normal distribution, and a problem weighs by its time.
"""

import dataclasses
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from moving_budget import time_to_match_between_rounds
from msgspec.structs import replace

from tiletune.config.run_settings import Demand
from tiletune.search.allocate import allocate
from tiletune.search.candidates import stored_candidates
from tiletune.search.prospects import Prospects
from tiletune.search.shares import round_shares
from tiletune.store.history import History
from tiletune.store.manifests import CANDIDACIES, POOLS, SCREENED, Screened
from tiletune.store.run import Run

ROUNDS, SHARES_OF_THE_RUN, SCENARIOS = 12, (0.0375, 0.075, 0.15, 0.3), 32


class Recording:
    def __init__(self, folder):
        self.run = Run.load(folder / "run.json")
        pools, candidacies = POOLS.read(folder / "instances.json"), CANDIDACIES.read(folder / "candidates.json")
        self.candidates = stored_candidates(self.run, pools, candidacies)
        rounds = (sorted(folder.glob(f"round{index}/screen/*.json")) for index in range(self.run.settings.rounds))
        screens = [SCREENED.read(path) for paths in rounds for path in paths]
        self.whole, self.courses = History().with_screens(screens), defaultdict(list)
        for screen in screens:
            results = defaultdict(list)
            for result in screen.results:
                results[result.kernel].append(result)
            for instance in (each for each in screen.instances if each.name in screen.costs):
                costs = {instance.name: screen.costs[instance.name]}
                step = Screened(instances=[instance], results=results[instance.name], costs=costs)
                self.courses[instance.variant, instance.family].append(step)

    def course_of(self, pool):
        return self.courses[pool.variant, pool.family.name]


def replay(recording, calls, budget, shares):
    """The seconds spent, and the workload's time over the best in the record, after each round."""
    settings = recording.run.settings
    demands = [Demand(problem, count) for problem, count in calls.items()]
    search = replace(settings.search, shares=shares)
    settings = replace(settings, budget=budget, rounds=ROUNDS, problems=demands, search=search)
    run, history = dataclasses.replace(recording.run, settings=settings), History(vendor_us=recording.whole.vendor_us)
    allocation, steps, curve = allocate(run, recording.candidates, history), [], []
    for index in range(ROUNDS):
        prospects, taken = Prospects(run, recording.candidates, history, []), []
        waiting = [recording.course_of(each.pool)[len(each.measured.tried) :] for each in prospects.pools]
        for prospect, course in zip(prospects.pools, waiting, strict=True):
            prospect.free, prospect.taken = np.ones(len(course), dtype=bool), prospect.measured.tried
        for course, share in zip(waiting, round_shares(run, allocation, index, prospects, None), strict=True):
            taken += course[:share]
        history, steps = history.with_screens(taken), [*steps, *taken]
        seconds = sum(cost.host_seconds for step in steps for cost in step.costs.values())
        curve.append((seconds, workload_time(recording, calls, history)))
    return np.array(curve)


def workload_time(recording, calls, history):
    """A problem that has no time yet counts with the slowest in the record."""
    best, found = [], []
    for problem in calls:
        times = [time for _, each in recording.whole.sound_times(problem.key) for time in each.values()]
        best.append(min(times))
        found.append(history.fastest_us(problem.key) or max(times))
    if len(set(calls.values())) == 1:
        return statistics.fmean(np.divide(found, best))
    return np.dot(list(calls.values()), found) / np.dot(list(calls.values()), best)


def workloads(run, spread):
    for number in range(SCENARIOS if spread else 1):
        draws = np.random.default_rng(number).lognormal(np.log(1000), spread, len(run.ops))
        by_op = dict(zip(run.ops, draws, strict=True))
        yield {problem: round(by_op[problem.op]) + 1 for problem in run.problems}


def main(folder):
    recording = Recording(Path(folder))
    settings = recording.run.settings
    print("spread,budget,time to match in the mean curves,median of scenarios,fixed over best,moving over best")
    for spread in (0, 1, 2):
        for budget in (round(share * settings.budget) for share in SHARES_OF_THE_RUN):
            methods = "fixed", "moving"
            drawn = workloads(recording.run, spread)
            curves = np.array([[replay(recording, calls, budget, each) for each in methods] for calls in drawn])
            fixed, moving = curves.mean(axis=0)
            median = statistics.median(time_to_match_between_rounds(*pair) for pair in curves)
            figures = time_to_match_between_rounds(fixed, moving), median, fixed[-1, 1], moving[-1, 1]
            print(spread, budget, *(f"{figure:.3f}" for figure in figures), sep=",", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

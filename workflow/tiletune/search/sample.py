"""A seeded space-filling sampler."""

from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from tiletune.files import Json
from tiletune.history import History
from tiletune.problem import Instance
from tiletune.run import Run
from tiletune.search.candidates import Candidates, find_candidates
from tiletune.space import Pool

METHOD = "best-candidate"
_DRAWS = 8


def _cheapest_first(
    candidates: Candidates, problem: int, allowed: NDArray[np.bool_], rng: np.random.Generator
) -> NDArray[np.intp]:
    rows = rng.permutation(np.flatnonzero(allowed & candidates.wanted[:, problem]))  # many estimates tie
    return rows[np.argsort(candidates.estimates[rows, problem], kind="stable")]


def spread_out(
    candidates: Candidates, count: int, taken: list[int], estimated_share: float, rng: np.random.Generator
) -> list[int]:
    """Problems take turns. Each draws a few of its instances, and keeps the one farthest from all that are taken.

    Taking the farthest of all instead would spend a small budget on the corners of the space. In `estimated_share`
    of the turns the few are those with the lowest estimates.
    """
    ranks = candidates.pool.ranks
    coordinates = (ranks / np.maximum(ranks.max(axis=0), 1)).astype(np.float32)
    free = candidates.new.copy()
    free[taken] = False
    chosen = list(taken)
    for allowed in (candidates.promising, ~candidates.promising):
        problems = rng.permutation(len(candidates.problems))
        queues = [_cheapest_first(candidates, problem, free & allowed, rng) for problem in problems]
        while queues and len(chosen) < len(taken) + count:
            rows = queues.pop(0)
            rows = rows[free[rows]]
            if len(rows):
                drawn = rows[:_DRAWS] if rng.random() < estimated_share else rng.choice(rows, _DRAWS)
                gaps = np.abs(coordinates[drawn, None] - coordinates[chosen]).sum(axis=2).min(axis=1, initial=np.inf)
                chosen.append(int(drawn[gaps.argmax()]))
                free[chosen[-1]] = False
                queues.append(rows)
    return chosen[len(taken) :]


def sample_round(
    run: Run, round_index: int, pools: list[Pool], allocation: Json, history: History, earlier: list[Json]
) -> Json:
    """This round's part of each pool's share. `earlier` holds the samples of the rounds before it."""
    rounds, estimated_share = run.settings["rounds"], 0.5 if run.settings["benchmark"]["skip_ratio"] else 0
    sampled = [Instance(**pick["instance"]) for sample in earlier for pick in sample["picks"]]
    picks = []
    for index, (pool, allocated) in enumerate(zip(pools, allocation["pools"], strict=True)):
        count = len(range(round_index, allocated["share"], rounds))
        candidates = find_candidates(run, pool, history)
        taken = [row for row in map(pool.row_of, sampled) if row is not None]
        for row in spread_out(
            candidates, count, taken, estimated_share, np.random.default_rng([run.seed, round_index, index])
        ):
            problems = [
                problem.key
                for problem, wanted in zip(candidates.problems, candidates.wanted[row], strict=True)
                if wanted
            ]
            picks.append({"instance": asdict(pool.instance(row)), "problems": problems})
    return {"round": round_index, "picks": picks}


def chosen_instances(run: Run, samples: list[Json]) -> Json:
    instances = [{**pick["instance"], "round": sample["round"]} for sample in samples for pick in sample["picks"]]
    return {
        "run": run.name,
        "target": run.target.name,
        "seed": run.seed,
        "sampler_method": METHOD,
        **{key: run.settings[key] for key in ("tier", "budget", "rounds", "spaces")},
        "instance_count": len(instances),
        "instances": instances,
    }

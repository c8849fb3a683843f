"""A time budget's search serves the problems for which it goes on, so that it comes to an end."""

from collections import Counter

import numpy as np
import pytest

import synthetic
from pipeline import tiled_space
from support import candidates_of, new_run
from tiletune.search.allocate import allocate
from tiletune.search.batch import Task, choose_batch
from tiletune.search.gain import Stake, results_lacking
from tiletune.search.grid import Grid
from tiletune.search.model import Evidence
from tiletune.search.sample import sample_round
from tiletune.store.history import History

LONE = "batched_gemm"
SHAPES = "op,m,n,k,batch,dtype,calls\ngemm_universal,64,64,64,1,fp16,100000\nbatched_gemm,64,64,64,2,fp16,1\n"


@pytest.fixture
def search(project):
    """Rounds of the given sizes, each of which has to do without the times of the one before. All kernels tie."""
    for op in ("gemm_universal", LONE):
        space = tiled_space(group_m={"min": 1, "max": 64}, stages=[1, 2], vector=[4, 8])
        project.write(f"config/spaces/{op}.yaml", space)
    project.write("shapes.csv", SHAPES)

    def rounds(sizes, lone_weight=1, is_timed=True, **config):
        project.write("weights.json", f'{{"weights": {{"gemm_universal": 19, "{LONE}": {lone_weight}}}}}')
        usual = {"shapes": "shapes.csv", "op_weights": "weights.json", "benchmark": {"skip_ratio": 0}}
        run = new_run("gfx942", **usual | config, ops=["gemm_universal", LONE], budget=sum(sizes), rounds=len(sizes))
        candidates, samples, screens = candidates_of(run), [], []
        allocation = allocate(run, candidates, History())
        for index, size in enumerate(sizes):
            history, count = History().with_screens(screens[:-1]), size if is_timed else None
            samples.append(sample_round(run, index, candidates, allocation, history, samples, count=count))
            screens.append(synthetic.screen_of(run, samples[-1].picks, lambda *_: 100))
        return samples

    return rounds


def lone_picks(samples):
    return [sum(pick.instance.op == LONE for pick in sample.picks) for sample in samples]


def test_a_problem_with_a_small_claim_gets_the_results_that_it_lacks_once(search):
    samples = search([40] * 6)
    assert lone_picks(samples) == [2, 2, 28, 0, 0, 0]
    assert [len(sample.picks) for sample in samples] == [40, 40, 40, 40, 0, 0]
    assert [sample.has_nothing_to_gain for sample in samples] == [False] * 4 + [True] * 2


def test_nothing_is_owed_until_a_round_has_room_for_all_of_it(search):
    assert lone_picks(search([20, 20, 20, 40])) == [1, 1, 0, 30]


def test_a_budget_of_instances_owes_nothing(search):
    assert sum(lone_picks(search([40] * 6, is_timed=False))) < 12


@pytest.mark.parametrize(("config", "picks"), [({"max_instances": {LONE: 10}}, 10), ({"lone_weight": 0}, 0)])
def test_a_problem_that_may_get_no_more_does_not_keep_the_search_going(search, config, picks):
    samples = search([40] * 5, **config)
    assert (sum(lone_picks(samples)), samples[-1].has_nothing_to_gain) == (picks, True)


def test_what_a_problem_lacks_finishes_it():
    def lacking(times):
        return results_lacking([(Stake(1, 10), [times])])[0]

    for times in (np.full(5, 10.0), np.repeat([12.0, 10], [39, 1]), np.repeat([12.0, 10], [99, 1])):
        assert lacking(times) > 0
        assert lacking(np.append(times, np.full(lacking(times), 10.0))) == 0


@pytest.mark.parametrize(("count", "expected"), [(6, {"light": 6}), (10, {"light": 6, "heavy": 2, "coverage": 2})])
def test_owed_turns_come_before_other_turns_and_before_exploring(count, expected):
    grid, everything = Grid([list(range(100))], np.arange(100)[:, None]), np.ones(100, bool)
    nothing = Evidence(grid.levels[:0], np.zeros(0)), np.zeros(0, int), list
    tasks = [
        Task("heavy", everything, *nothing, weight=1000, favourites=range(50)),
        Task("light", everything, *nothing, favourites=range(50, 100), owed=6),
    ]
    chosen = choose_batch(grid, tasks, everything, [], count, 0.5, np.random.default_rng(0))
    assert Counter(why.partition(", for ")[2] or "coverage" for _, why in chosen) == expected

"""The budget's split, and the sample stage."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import support
from pipeline import command, thorough, tiled_space
from support import GEMM, candidates_of, tiled_instance
from tiletune.build.backends import Backends
from tiletune.build.listing import enumerate_pools
from tiletune.core.dtypes import Types
from tiletune.core.errors import InputError
from tiletune.core.status import Stage, Status
from tiletune.search.allocate import allocate, split
from tiletune.search.batch import favourites_by
from tiletune.search.grid import Grid
from tiletune.search.sample import sample_round
from tiletune.store.history import History
from tiletune.store.past import Past
from tiletune.store.results import Binary, Result
from tiletune.targets.device import Device

new_run = partial(support.new_run, ops=GEMM.name)


@given(st.integers(0, 300), st.lists(st.tuples(st.sampled_from([0, 0.01, 0.3, 1, 9]), st.integers(0, 100)), max_size=6))
def test_a_split_is_exact_within_limits_and_starves_nobody(total, members):
    weights, limits = [weight for weight, _ in members], [limit for _, limit in members]
    shares = split(total, weights, limits)
    assert sum(shares) == min(total, sum(limits))
    assert all(0 <= share <= limit for share, limit in zip(shares, limits, strict=True))
    claimants = [share for share, (weight, limit) in zip(shares, members, strict=True) if weight and limit]
    assert total < len(claimants) or all(claimants)


def test_only_those_who_are_owed_one_get_it_before_the_weights_decide():
    weights, limits = [100, 1, 1], [9, 9, 9]
    assert split(4, weights, limits) == [2, 1, 1]
    assert split(4, weights, limits, is_owed=[False, False, True]) == [3, 0, 1]
    assert split(4, weights, limits, is_owed=[False] * 3) == [4, 0, 0]


def test_a_split_follows_the_weights_and_hands_on_what_is_left():
    assert split(8000, [0.35, 0.30, 0.20, 0.15], [8000] * 4) == [2800, 2400, 1600, 1200]
    assert split(100, [2, 1, 1], [10, 100, 100]) == [10, 45, 45]


def pools_of(run):
    return enumerate_pools(Backends.for_run(run), run.settings.spaces, run.problems)


def history_of(times, failed=(), history=None):
    """`times` has each kernel's by problem."""
    history = history or History()
    for kernel, own in times.items():
        history.add(kernel, own, kernel in failed)
    return history


def sampled(run, history=None, elsewhere=()):
    history, samples = history or History(), []
    candidates = candidates_of(run, history)
    allocation = allocate(run, candidates, history)
    for index in range(run.settings.rounds):
        samples.append(sample_round(run, index, candidates, allocation, history, samples, elsewhere))
    return {pick.instance: pick.problems for sample in samples for pick in sample.picks}


@pytest.mark.parametrize("target", ["sm_90", *thorough("gfx942")])
def test_a_sample_reaches_every_problem(project, target):
    run = support.new_run(target, budget=400, rounds=2)  # so that each op has a pick for each of its problems
    picks = sampled(run)
    assert len(picks) == 400
    assert set(itertools.chain(*picks.values())) == {problem.key for problem in run.problems}


def test_a_sample_is_seeded_by_the_run(project):
    first, again, second = (sampled(support.new_run("sm_90", name, budget=400, rounds=2)) for name in "aab")
    assert first == again
    assert len(second.keys() - first.keys()) > len(first) / 8  # so small a budget is mostly the favourites


def test_a_problem_s_first_picks_have_its_lowest_estimates_even_if_it_has_results(project):
    shapes = project.write("shapes.csv", "m,n,k,dtype\n320,4608,3584,bf16\n")
    run = new_run("sm_90", budget=40, rounds=1, shapes=str(shapes), search={"shares": "fixed"})
    pool = next(pool for pool in pools_of(run) if pool.family.name == "hopper")
    estimates = pool.estimates(run.target, run.problems[0])
    others = np.argsort(estimates)[100:110]
    history = history_of({pool.instance(row): {run.problems[0]: 20 + row % 7} for row in others})
    rows = pool.rows_among([each for each in sampled(run, history) if each.family == "hopper"])
    assert estimates[rows[:6]] == pytest.approx(np.unique(estimates.round(15))[:6])


def test_estimates_that_all_tie_have_no_favourite():
    rows = np.array([0, 2, 1])
    assert favourites_by(np.array([1.0, 1, 1, 5]), rows) == []
    assert favourites_by(np.array([1.2, 1, 1, 0.5]), rows) == [2, 0]


def test_a_sample_spreads_wider_than_chance(project):
    shapes = project.write("shapes.csv", "m,n,k,dtype\n512,512,512,fp16\n")
    run = new_run("gfx942", budget=40, shapes=str(shapes), search={"method": "coverage"})
    pool, _skinny = pools_of(run)

    def closest(rows):
        points = Grid(list(pool.axes.values()), pool.ranks).coordinates[rows]
        return min(abs(a - b).sum() for a, b in itertools.combinations(points, 2))

    by_chance = [closest(np.random.default_rng(seed).choice(len(pool), 40, replace=False)) for seed in range(20)]
    assert closest(pool.rows_among(sampled(run))) > max(by_chance)


def shares(run, history=None):
    pools = allocate(run, candidates_of(run, history), history or History()).pools
    return {(pool.variant.dtype, pool.variant.layout): pool.share for pool in pools if pool.share}


def test_types_and_layouts_share_by_time_above_a_floor(project):
    shapes = project.write(
        "s.csv", "m,n,k,dtype,layout,calls\n8192,8192,8192,fp16,rcr,3\n8192,8192,8192,bf16,rcr,1\n8,8,8,bf16,rrr,1\n"
    )
    run = new_run("gfx942", budget=1000, shapes=str(shapes))
    assert shares(run) == {("fp16", "rcr"): 625, ("bf16", "rcr"): 275, ("bf16", "rrr"): 100}
    kernel = tiled_instance(run.problems[0].variant)
    measured = history_of({kernel: dict(zip(run.problems, (1, 3, 1), strict=True))})
    assert shares(run, measured) == {("fp16", "rcr"): 400, ("bf16", "rcr"): 400, ("bf16", "rrr"): 200}
    assert list(shares(new_run("gfx942", budget=3, shapes=str(shapes))).values()) == [1, 1, 1]
    assert sum(shares(new_run("gfx942", shapes=str(shapes), max_instances={"gemm_universal": 77})).values()) == 77


def test_seven_days_of_coverage_reach_the_whole_space(project):
    project.write(
        "config/spaces/gemm_universal.yaml", tiled_space(group_m={"min": 1, "max": 17}, stages=[1, 2], vector=[4, 8])
    )
    shapes, history = project.write("shapes.csv", "m,n,k,dtype\n64,64,64,fp16\n"), History()
    for day in range(7):
        run = new_run("gfx942", f"day{day}", budget=10, shapes=str(shapes), search={"method": "coverage"})
        history_of({kernel: dict.fromkeys(run.problems, 1.0) for kernel in sampled(run, history)}, history=history)
    assert len(history.names()) == 17 * 2 * 2


@pytest.fixture
def two_problems(project):
    """The first is fastest with group_m = 4 and the second with 28, which no estimate knows."""
    project.write(
        "config/spaces/gemm_universal.yaml", tiled_space(group_m={"min": 1, "max": 32}, stages=[1, 2], vector=[4, 8])
    )
    shapes = project.write("shapes.csv", "m,n,k,dtype\n64,64,64,fp16\n4096,4096,64,fp16\n")
    return lambda target, **config: new_run(
        target, shapes=str(shapes), benchmark={"skip_ratio": 0}, **{"budget": 10, **config}
    )


def times_of(run, dtype="fp16"):
    """They are far above the roofline, so both problems have something to gain."""
    first, second = (replace(problem, types=Types.of(dtype)) for problem in run.problems)
    return {
        tiled_instance(first.variant, group_m=group): {
            first: 100 * (1 + abs(group - 4)),
            second: 100 * (1 + abs(group - 28)),
        }
        for group in range(1, 33, 2)
    }


def specialists(picks):
    groups = [kernel.parameters["group_m"] for kernel in picks]
    return [sum(abs(group - best) <= 2 for group in groups) for best in (4, 28)]


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_each_problem_gets_its_specialists_from_earlier_days_or_another_type(two_problems, dtype):
    run = two_problems("gfx942")
    assert min(specialists(sampled(run, history_of(times_of(run, dtype))))) >= 3


def test_another_gpus_times_steer_the_search_but_never_count(two_problems):
    other, run = two_problems("gfx90a"), two_problems("gfx942", name="later")
    screened = {"stage": Stage.SCREEN, "run": other.name, "device": Device("MI250"), "status": Status.OK}
    for kernel, times in times_of(other).items():
        other.store.add_binary(other.build_of(kernel), Binary(instance=kernel, run=other.name, status=Status.OK))
        for problem, time in times.items():
            result = Result(kernel=kernel.name, problem=problem, time_us=time, **screened)
            other.store.add_result(other.build_of(kernel), result)
    assert Past(run).own() == History()
    assert min(specialists(sampled(run, History(), Past(run).elsewhere()))) >= 3
    assert Past(two_problems("emu-gfx942", name="later")).elsewhere() == []


def test_a_seed_stands_in_for_the_name(two_problems):
    assert sampled(two_problems("gfx942", name="a", seed=5)) == sampled(two_problems("gfx942", name="b", seed=5))


def test_only_instances_that_lack_a_result_cost_budget(project):
    project.write("config/spaces/gemm_universal.yaml", tiled_space(vector=[1, 8], group_m=[1, 2, 3]))
    shapes = project.write("shapes.csv", "m,n,k,dtype\n64,64,64,fp16\n64,64,65,fp16\n")
    run = new_run("gfx942", shapes=str(shapes), benchmark={"skip_ratio": 0})
    aligned, odd = run.problems

    def kernel(vector, group_m):
        return tiled_instance(run.problems[0].variant, vector=vector, group_m=group_m)

    times = {
        kernel(8, 1): {aligned: 5.0},  # it does not support the odd problem
        kernel(1, 1): {aligned: 5.0},
        kernel(1, 2): {aligned: 5.0, odd: 6.0},
        kernel(1, 3): {},
        kernel(8, 7): {aligned: 5.0},  # no longer in the space
    }
    picks = sampled(run, history_of(times, failed=[kernel(1, 3)]))
    assert picks == {kernel(1, 1): [aligned.key, odd.key], kernel(8, 2): [aligned.key], kernel(8, 3): [aligned.key]}


@pytest.mark.parametrize("family", ["tiled", "hopper"])
def test_each_instance_has_a_name_of_its_own(project, family):
    run = new_run("sm_90")
    pool = next(pool for pool in pools_of(run) if pool.family.name == family)
    instances = [pool.instance(row) for row in range(len(pool))]
    assert len({instance.name for instance in instances}) == len(pool)
    assert all(instance.name.isidentifier() for instance in instances)
    assert pool.rows_among(instances[::97]).tolist() == list(range(0, len(pool), 97))


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
def test_instances_that_are_estimated_once_get_their_own_estimate(project, target):
    run = support.new_run(target)
    for candidates in candidates_of(run):
        pool, problem = candidates.pool, candidates.problems[-1]
        own = pool.family.estimate(pool.points, run.target, problem)
        np.testing.assert_array_equal(pool.estimates(run.target, problem), own)


def test_the_enumerate_command_takes_an_output_type(project):
    space = project.write("space.yaml", tiled_space(tile_k=64, warp_tile_k=32))
    flags = ["--op=gemm_universal", "--target=gfx942", "--dtype=fp8", "--layout=rcr"]
    listed = command("enumerate", space, *flags, "--out-dtype=bf16").stdout
    assert listed == "gemm_universal_fp8_to_bf16_rcr_tiled_32x32x64_1x2_16x16x32\n"
    with pytest.raises(InputError, match="--out-dtype: gemm_universal has no kernels for 'fp64'"):
        command("enumerate", space, *flags, "--out-dtype=fp64")


def test_the_enumerate_command_explains_its_rules(project):
    space = project.write("space.yaml", tiled_space(tile_m=[24, 32, 32], stages=[2, 3]))
    done = project.call(
        "enumerate", space, *["--op=gemm_universal", "--target=gfx942", "--dtype=bf16", "--layout=rrr", "--explain"]
    )
    assert done.stdout == "gemm_universal_bf16_rrr_tiled_32x32x32_1x2_16x16x16\n"
    assert "the rule waves_divide_tile rejects 2, leaving 2" in done.stderr
    assert "deep_pipeline_needs_async_copy rejects 1, leaving 1" in done.stderr

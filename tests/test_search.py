"""Enumeration, the budget's split and the sampler."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import tiled_space
from support import GEMM, new_run, tiled_instance
from tiletune.history import Record
from tiletune.problem import Instance
from tiletune.search.allocate import allocate, split
from tiletune.search.sample import sample_round
from tiletune.space import enumerate_pools


@given(st.integers(0, 300), st.lists(st.tuples(st.sampled_from([0, 0.01, 0.3, 1, 9]), st.integers(0, 100)), max_size=6))
def test_a_split_is_exact_within_limits_and_starves_nobody(total, members):
    weights, limits = [weight for weight, _ in members], [limit for _, limit in members]
    shares = split(total, weights, limits)
    assert sum(shares) == min(total, sum(limits))
    assert all(0 <= share <= limit for share, limit in zip(shares, limits, strict=True))
    claimants = [share for share, (weight, limit) in zip(shares, members, strict=True) if weight and limit]
    assert total < len(claimants) or all(claimants)


def test_a_split_follows_the_weights_and_hands_on_what_is_left():
    assert split(8000, [0.35, 0.30, 0.20, 0.15], [8000] * 4) == [2800, 2400, 1600, 1200]
    assert split(100, [2, 1, 1], [10, 100, 100]) == [10, 45, 45]


def sampled(run, history=None):
    history, samples = history or {}, []
    pools = enumerate_pools(run.settings["spaces"], run.problems, run.target)
    allocation = allocate(run, pools, history)
    for index in range(run.settings["rounds"]):
        samples.append(sample_round(run, index, pools, allocation, history, samples))
    return {Instance(**pick["instance"]): pick["problems"] for sample in samples for pick in sample["picks"]}


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
def test_a_sample_is_seeded_by_the_run_and_reaches_every_problem(project, target):
    run = new_run(target, budget=90, rounds=2)
    picks = sampled(run)
    assert len(picks) == 90
    assert set(itertools.chain(*picks.values())) == {problem.key for problem in run.problems}
    assert sampled(run) == picks
    assert len(sampled(new_run(target, "second", budget=90)).keys() & picks.keys()) < 20


def test_a_sample_spreads_wider_than_chance(project):
    shapes = project.write("shapes.csv", "m,n,k,dtype\n512,512,512,fp16\n")
    run = new_run("gfx942", budget=40, shapes=str(shapes), benchmark={"skip_ratio": 0})
    (pool,) = enumerate_pools(run.settings["spaces"], run.problems, run.target)

    def closest(rows):
        points = pool.ranks[rows] / np.maximum(pool.ranks.max(axis=0), 1)
        return min(abs(a - b).sum() for a, b in itertools.combinations(points, 2))

    by_chance = [closest(np.random.default_rng(seed).choice(len(pool), 40, replace=False)) for seed in range(20)]
    assert closest([pool.row_of(instance) for instance in sampled(run)]) > max(by_chance)


def test_only_instances_that_lack_a_result_cost_budget(project):
    project.write("config/spaces/gemm_universal.yaml", tiled_space(vector=[1, 8], group_m=[1, 2, 3]))
    shapes = project.write("shapes.csv", "m,n,k,dtype\n64,64,64,fp16\n64,64,65,fp16\n")
    run = new_run("gfx942", shapes=str(shapes), benchmark={"skip_ratio": 0})
    aligned, odd = (problem.key for problem in run.problems)

    def kernel(vector, group_m):
        return tiled_instance(run.problems[0].variant, vector=vector, group_m=group_m)

    records = [
        Record(kernel(8, 1), times_us={aligned: 5.0}),  # it does not support the odd problem
        Record(kernel(1, 1), times_us={aligned: 5.0}),
        Record(kernel(1, 2), times_us={aligned: 5.0, odd: 6.0}),
        Record(kernel(1, 3), failed=True),
        Record(kernel(8, 7), times_us={aligned: 5.0}),  # no longer in the space
    ]
    picks = sampled(run, {record.instance.name: record for record in records})
    assert picks == {kernel(1, 1): [aligned, odd], kernel(8, 2): [aligned], kernel(8, 3): [aligned]}


@pytest.mark.parametrize("family", GEMM.families)
def test_each_instance_has_a_name_of_its_own(project, family):
    run = new_run("sm_90")
    pool = next(
        pool for pool in enumerate_pools(run.settings["spaces"], run.problems, run.target) if pool.family.name == family
    )
    instances = [pool.instance(row) for row in range(len(pool))]
    assert len({instance.name for instance in instances}) == len(pool)
    assert all(instance.name.isidentifier() for instance in instances)
    assert [pool.row_of(instance) for instance in instances[::97]] == list(range(0, len(pool), 97))


def test_the_enumerate_command_explains_its_rules(project):
    space = project.write("space.yaml", tiled_space(tile_m=[24, 32, 32], stages=[2, 3]))
    done = project.call(
        "enumerate", space, *["--op=gemm_universal", "--target=gfx942", "--dtype=bf16", "--layout=rrr", "--explain"]
    )
    assert done.stdout == "gemm_universal_bf16_rrr_tiled_32x32x32_1x2_16x16x16\n"
    assert "waves_divide_tile rejects 2, leaving 2" in done.stderr
    assert "deep_pipeline_needs_async_copy rejects 1, leaving 1" in done.stderr

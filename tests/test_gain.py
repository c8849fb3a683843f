"""The budget follows the gain."""

import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synthetic
from pipeline import tiled_space
from scripted import ScriptedDevice
from support import candidates_of, new_run, tiled_instance
from tiletune.bench.screen import Screen
from tiletune.core.problem import Pick
from tiletune.core.status import Status
from tiletune.search.allocate import allocate
from tiletune.search.gain import (
    Stake,
    blended,
    gain_rate,
    has_gain_left,
    moved,
    rooflines_within_reach,
    standings,
    usual_lag,
)
from tiletune.search.prospects import Prospects
from tiletune.search.sample import sample_round
from tiletune.store.history import History
from tiletune.store.manifests import Cost
from tiletune.store.past import Past
from tiletune.store.results import Binary

FLAT, FALLING = np.full(100, 10.0), np.linspace(20, 10, 100)
STAKE = Stake(weight=1, best=10)


@pytest.mark.parametrize(
    ("more", "less"),
    [
        ((FALLING, STAKE), (FLAT, STAKE)),
        ((FLAT[:0], Stake(1, None)), (FALLING, STAKE)),
        ((FLAT[:10], STAKE), (FLAT, STAKE)),
        ((FLAT, STAKE._replace(vendor=8)), (FLAT, STAKE._replace(vendor=12))),
        ((FALLING, STAKE._replace(roofline=5)), (FALLING, STAKE._replace(roofline=9.9))),
        ((FALLING, STAKE), (1.1 * FALLING, STAKE)),
        ((FLAT, STAKE), (FLAT, STAKE._replace(weight=0.1))),
    ],
    ids=["progress", "a new problem", "few tries", "a loss", "the roofline", "a pool that lags", "calls"],
)
def test_what_raises_a_search_s_claim(more, less):
    assert gain_rate(*more) > gain_rate(*less)


@given(st.lists(st.one_of(st.floats(1, 1e6), st.just(np.nan)), max_size=20), st.none() | st.floats(0.5, 1))
def test_a_rate_is_a_number(times, best):
    assert 0 <= gain_rate(np.array(times), Stake(1, best, roofline=0.7, vendor=0.6)) <= 1


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([[10], []], [1, 1]),
        ([[10.5], [10], [30], []], [0.25, 1, 0.25, 0.25]),
        ([[10.25], [np.nan]], [0.5, 0.5]),
        ([[]], [1]),
    ],
)
def test_a_pool_s_claims_halve_with_each_fortieth_that_it_usually_lags_except_where_it_leads(times, expected):
    searches = [(STAKE, np.array(each, float)) for each in times]
    assert standings(searches, usual_lag(searches) or 0) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fastest", "expected"),
    [
        ([np.inf] * 3, [100, 10, 20]),
        ([125, 50, np.inf], [100 / 0.85, 10 / 0.4, 20 / 0.4]),
        ([125, 50, 25], [100 / 0.85, 10 / 0.85, 20 / 0.85]),
    ],
    ids=["no times", "each rate apart", "another problem shows more"],
)
def test_a_roofline_lies_a_quarter_of_the_way_from_the_highest_rate_to_the_peak(fastest, expected):
    at_peak = np.array([[100.0, 1], [1, 10], [1, 20]])
    assert rooflines_within_reach(at_peak, np.array(fastest)) == pytest.approx(expected)


@given(st.lists(st.tuples(st.floats(0, 1e4), st.floats(0.01, 1e4), st.floats(0.01, 1e6)), max_size=6))
def test_no_problem_is_faster_than_its_roofline(rows):
    columns = np.reshape(rows, (-1, 3))
    assert (rooflines_within_reach(columns[:, :2], columns[:, 2]) <= columns[:, 2] * (1 + 1e-9)).all()


def test_one_problem_s_old_gain_does_not_keep_a_search_going():
    def left(times):
        return has_gain_left([*[(Stake(1 / 50, 10), [FLAT])] * 49, (Stake(1 / 50, 10), [times])])

    assert [left(np.repeat([12.0, 10], [fell_at, 100 - fell_at])) for fell_at in (60, 90)] == [False, True]


def test_every_share_keeps_its_floor():
    assert blended(np.array([6.0, 4]), np.array([0.0, 1]), floor=0.25).tolist() == [1.5, 8.5]


def test_twice_the_rate_gets_four_times_the_share():
    assert moved(np.array([5.0, 5]), np.array([1.0, 2]), floor=0) == pytest.approx([2, 8])


def test_a_search_has_nothing_to_gain_only_when_every_problem_has_stopped_gaining():
    def left(*last):
        stake = Stake(1 / 50, 10)
        return has_gain_left([*[(stake, [FLAT])] * 49, (stake, last)])

    assert [left(FLAT), left(), left(FALLING), left(FLAT[:5]), left(FLAT, 2 * FALLING)] == [
        False,
        False,
        True,
        True,
        False,
    ]


SHAPES = "op,m,n,k,batch,dtype\ngemm_universal,64,64,64,1,fp16\nbatched_gemm,64,64,64,2,fp16\n"
OPS = ["gemm_universal", "batched_gemm"]


@pytest.fixture
def two_ops(project):
    """They start with equal shares."""
    for op in OPS:
        project.write(
            f"config/spaces/{op}.yaml", tiled_space(group_m={"min": 1, "max": 64}, stages=[1, 2], vector=[4, 8])
        )
    project.write("shapes.csv", SHAPES)
    project.write("weights.json", '{"weights": {"gemm_universal": 1, "batched_gemm": 1}}')
    usual = {"shapes": "shapes.csv", "ops": OPS, "op_weights": "weights.json", "benchmark": {"skip_ratio": 0}}
    return lambda name="first", **config: new_run("gfx942", name, **usual | {"budget": 120, "rounds": 3} | config)


def rounds_by_op(run, vendor_us=None, costs_s=(1, 1)):
    """Every kernel is as fast as any other."""
    history, samples, candidates = History(), [], candidates_of(run)
    allocation = allocate(run, candidates, history)
    for index in range(run.settings.rounds):
        samples.append(sample_round(run, index, candidates, allocation, history, samples))
        screen = synthetic.screen_of(run, samples[-1].picks, lambda *_: 100)
        screen.costs.update({each.name: Cost(0, costs_s[OPS.index(each.op)]) for each in screen.instances})
        screen.vendor_us.update({run.problems[1].key: vendor_us} if vendor_us else {})
        history = history.with_screens([screen])
    counts = [Counter(pick.instance.op for pick in sample.picks) for sample in samples]
    assert len({pick.instance for sample in samples for pick in sample.picks}) == run.settings.budget
    return [[count[op] for op in OPS] for count in counts]


@pytest.mark.parametrize(("vendor_efficiency", "within_reach"), [(None, 0.85), (0.84, 0.88)])
def test_a_run_expects_no_gain_beyond_the_rates_that_the_card_has_shown(project, vendor_efficiency, within_reach):
    """Our kernels reach 0.8 of the peak, so the datasheet alone would promise a fifth of their time."""
    project.write("config/spaces/gemm_universal.yaml", tiled_space(group_m={"min": 1, "max": 8}))
    shapes = project.write("s.csv", "m,n,k,dtype\n4096,4096,4096,fp16\n").name
    run = new_run("gfx942", shapes=shapes, ops="gemm_universal", budget=4, rounds=1)
    (problem,), candidates = run.problems, candidates_of(run)
    picks = sample_round(run, 0, candidates, allocate(run, candidates, History()), History(), []).picks
    at_peak_us = 1e6 * run.ops[problem.op].floor_seconds(problem, run.target)
    screen = synthetic.screen_of(run, picks, lambda *_: at_peak_us / 0.8)
    screen.vendor_us.update({problem.key: at_peak_us / vendor_efficiency} if vendor_efficiency else {})
    prospects = Prospects(run, candidates, History().with_screens([screen]), [])
    expected = gain_rate(np.full(4, 1 / 0.8), Stake(1, best=1 / 0.8, roofline=1 / within_reach))
    assert prospects.rates(prospects.pools[0]) == pytest.approx([expected])


def test_the_op_that_loses_to_the_vendor_gets_more_after_the_first_round(two_ops):
    first, second, _ = rounds_by_op(two_ops(), vendor_us=50)
    assert first == [20, 20]
    assert 0 < second[0] < 17


def test_no_op_gets_less_than_its_least_share(two_ops):
    assert rounds_by_op(two_ops(search={"least_share": 0.5}), costs_s=(1000, 1))[1:] == [[10, 30]] * 2


def test_a_floor_of_less_than_one_instance_is_kept_over_the_run_and_not_in_each_round(two_ops):
    rounds = rounds_by_op(two_ops(budget=48, rounds=12, search={"least_share": 0.2}), costs_s=(1000, 1))
    assert [costly for costly, _ in rounds] == [2, 0, 0, 0, 1, 0, 0, 1, 0, 1, 0, 0]


def test_the_op_whose_instances_cost_less_gets_more(two_ops):
    assert rounds_by_op(two_ops(), costs_s=(1, 4))[1][0] > 25


@pytest.mark.parametrize("search", [{"shares": "fixed"}, {"method": "coverage"}])
def test_fixed_shares_never_move(two_ops, search):
    assert rounds_by_op(two_ops(search=search), vendor_us=50) == [[20, 20]] * 3


def test_an_op_s_cap_holds_for_shares_that_move(two_ops):
    rounds = rounds_by_op(two_ops(max_instances={"batched_gemm": 65}), vendor_us=20)
    assert sum(batched for _, batched in rounds) == 65


def test_the_screen_records_costs_and_times_the_vendor_once(two_ops):
    run, timed = two_ops(benchmark={"warm_up_s": 0}), []
    problem = run.problems[0]
    device = ScriptedDevice(
        run, lambda _, name: timed.append(name) or (70 if name == "vendor" else 100), vendor_version="1"
    )
    for group in (1, 2):
        kernel = tiled_instance(problem.variant, group_m=group)
        binary = Binary(instance=kernel, run=run.name, status=Status.OK, module=sys.executable, cost_s=1.5)
        run.store.add_binary(run.build_of(kernel), binary)
        screen = Screen(run, device, [Pick(kernel, [problem.key], "test")]).run()
        assert (screen.vendor_us, screen.costs[kernel.name].compile_s) == ({problem.key: 70}, 1.5)
    assert timed.count("vendor") == 1 + run.policy.screen_samples
    assert Past(run).own().vendor_us == {}
    assert Past(two_ops("second")).own().vendor_us == {problem.key: 70}

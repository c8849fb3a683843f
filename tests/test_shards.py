"""How a budget becomes rounds and jobs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import candidates_of, new_run
from tiletune.core.shards import Shards, part_by_cost, timed_rounds, usual_rounds
from tiletune.core.status import Stage
from tiletune.report.time_spent import time_spent
from tiletune.search.allocate import allocate
from tiletune.search.prospects import Prospects
from tiletune.search.shares import round_shares
from tiletune.store.history import History
from tiletune.store.summaries import Spent
from tiletune.system.job_records import JOB_RECORD, JobRecord


@pytest.mark.parametrize(
    ("budget", "rounds", "last_learns_from"), [(63, 1, 0), (400, 2, 1), (1199, 3, 2), (1200, 4, 2), (8000, 12, 9)]
)
def test_large_rounds_overlap_and_small_ones_wait(budget, rounds, last_learns_from):
    assert usual_rounds(budget) == rounds
    assert len(Shards(budget, rounds, emulated=False).learned_from(rounds - 1)) == last_learns_from


@pytest.mark.parametrize(
    ("method", "budget", "sizes"),
    [
        ("guided", 1400, [200, 400, 400, 400]),
        ("guided", 2700, [200, 400, 400, 400, 400, 400, 300, 200]),
        ("guided", 1196, [299] * 4),
        ("coverage", 1400, [350] * 4),
    ],
)
def test_only_the_rounds_that_others_wait_for_are_smaller(project, method, budget, sizes):
    shapes = project.write("s.csv", "m,n,k,dtype\n4096,4096,4096,bf16\n").name
    search = {"method": method, "shares": "fixed"}
    run = new_run("sm_90", shapes=shapes, ops="gemm_universal", budget=budget, rounds=len(sizes), search=search)
    candidates = candidates_of(run)
    allocation, prospects = allocate(run, candidates, History()), Prospects(run, candidates, History(), [])
    assert [sum(round_shares(run, allocation, index, prospects, None)) for index in range(len(sizes))] == sizes


@pytest.mark.parametrize(("seconds", "rounds"), [(30, 3), (120, 4), (300, 10), (7200, 12)])
def test_a_time_budget_s_rounds_overlap_on_a_gpu(seconds, rounds):
    shards = Shards(10 * seconds, timed_rounds(seconds), emulated=False, is_timed=True)
    assert (shards.rounds, list(shards.learned_from(1)), list(shards.learned_from(2))) == (rounds, [], [0])


def test_a_run_of_release_1_keeps_the_jobs_that_wrote_its_files():
    today, old = (Shards(8000, 12, emulated=False, has_release_1_jobs=is_old) for is_old in (False, True))
    assert [(shards.compile_jobs, shards.benchmark_jobs) for shards in (today, old)] == [(14, 2), (21, 5)]
    assert [len(shards.learned_from(11)) for shards in (today, old)] == [9, 10]


@given(st.integers(0, 50_000), st.integers(1, 64), st.booleans(), st.booleans())
def test_each_compile_job_feeds_one_screen_and_no_round_waits_for_itself(budget, rounds, emulated, is_timed):
    shards = Shards(budget, rounds, emulated, is_timed=is_timed)
    fed = [job for screen in range(shards.benchmark_jobs) for job in shards.feeding(screen)]
    assert fed == list(range(shards.compile_jobs))
    assert all(earlier < index for index in range(rounds) for earlier in shards.learned_from(index))
    learned = [len(shards.learned_from(index)) for index in range(rounds)]
    assert learned == sorted(learned)


@given(st.lists(st.sampled_from([1, 1.4, 2.2, 25]), max_size=200), st.integers(1, 20))
def test_shards_hold_each_instance_once_and_cost_about_the_same(costs, shards):
    places = list(range(len(costs)))
    parts = [part_by_cost(places, costs, index, shards) for index in range(shards)]
    assert [place for part in parts for place in part] == places
    assert all(sum(costs[place] for place in part) <= sum(costs) / shards + max(costs, default=0) for part in parts)


def test_overlaps_count_once_and_pauses_and_an_earlier_attempt_not_at_all(tmp_path):
    spans = [(Stage.MERGE, 0, 5), (Stage.VALIDATE, 10, 11), (Stage.COMPILE, 11, 21), (Stage.COMPILE, 16, 26)]
    for number, (stage, start, end) in enumerate([*spans, (Stage.SCREEN, 100, 104)]):
        JOB_RECORD.write(tmp_path / f"times/{number}.json", JobRecord(start, end, cpu_seconds=1, stage=stage))
    spent = time_spent(tmp_path)
    assert (spent.seconds, list(spent.stages)) == (20, ["validate", "compile", "screen"])
    assert spent.stages[Stage.COMPILE] == Spent(jobs=2, seconds=15, job_seconds=20, cpu_seconds=2)

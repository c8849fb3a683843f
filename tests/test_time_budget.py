"""A budget that is a time. No test here depends on how fast the host is: clocks are scripted."""

import contextlib
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import synthetic
from pipeline import SHAPES, tiled_space
from scripted import ScriptedDevice
from support import GEMM, candidates_of, gemm_problem, new_run, tiled_instance
from tiletune.bench.final import FinalPass
from tiletune.bench.finalists import build_leaders, choose_finalists
from tiletune.bench.late_builds import LateBuilds
from tiletune.bench.screen import Screen
from tiletune.build.backends import Backends
from tiletune.build.binaries import compile_shard, write_sources
from tiletune.build.shippable import shippable
from tiletune.compilers.toolchain import Toolchain
from tiletune.core.errors import InputError
from tiletune.core.problem import Pick
from tiletune.core.status import Stage
from tiletune.formats.durations import parse_duration
from tiletune.library.logic import Logic, read_library
from tiletune.library.merge.account import Account
from tiletune.search.allocate import allocate
from tiletune.search.pacing import instances_in_time
from tiletune.search.sample import sample_round
from tiletune.store.history import History
from tiletune.store.manifests import SCREENED, Finalists, Need, Sample, Screened, Shortlist
from tiletune.store.schedule import OUT_OF_TIME, Clock, Schedule
from tiletune.system.job_records import JOB_RECORD, RUNNING_SINCE_VARIABLE, JobRecord, seconds_used

SCHEDULE = Schedule(seconds=100, ending_s=40, finish_s=10, instance_s=0.1, finalist_s=1, margin_s=3)
VARIANT = GEMM.variants[0]
A, B, C = KERNELS = [tiled_instance(VARIANT, group_m=group) for group in (1, 2, 3)]


class ScriptedClock(Clock):
    used_s = 0

    def __init__(self, used_s=0):
        self.schedule, self.used_s = SCHEDULE, used_s


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("20min", 1200), ("2h", 7200), (" 1.5 Hours ", 5400), ("1h30m", 5400), ("1M", None), ("2k", None)],
)
def test_a_time_as_users_write_it(text, seconds):
    assert parse_duration(text) == seconds


@given(st.text("0123456789.smhin eM-", max_size=12))
def test_any_text_is_a_time_or_none(text):
    assert (parse_duration(text) or 0) >= 0


def test_the_budget_takes_a_time_but_a_tier_s_name_comes_first(project):
    assert new_run("sm_90", budget="20min").settings.seconds == 1200
    as_tier = new_run("sm_90", budget="2h", tiers={"2h": 50}).settings
    assert (as_tier.seconds, as_tier.budget) == (None, 50)
    for budget, message in [("5s", "must be from 30 s to 168 h"), ("20 parsecs", "nor a time such as 90s")]:
        with pytest.raises(InputError, match=message):
            new_run("sm_90", budget=budget)


def test_the_clock_counts_neither_a_queue_nor_an_interruption(tmp_path, monkeypatch):
    for number, (stage, start, end) in enumerate([(Stage.VALIDATE, 10, 12), (Stage.COMPILE, 500, 520)]):
        JOB_RECORD.write(tmp_path / f"times/{number}.json", JobRecord(start, end, 0, stage))
    monkeypatch.setattr("time.time", lambda: 1005)
    monkeypatch.setenv(RUNNING_SINCE_VARIABLE, "1000")
    assert seconds_used(tmp_path) == 27
    monkeypatch.setenv(RUNNING_SINCE_VARIABLE, "5")  # one pipeline has run all along, and its first job started at 10
    assert seconds_used(tmp_path) == 995


def test_a_round_s_size_follows_the_pace_that_is_seen():
    first = Sample(0, [Pick(A, [], "test")] * 100, sampled_at_s=0)
    assert instances_in_time(ScriptedClock(0), 3, [], 0) == 120
    assert instances_in_time(ScriptedClock(20), 3, [first], 1) == 100
    assert instances_in_time(ScriptedClock(55), 3, [first], 1) == 0
    assert instances_in_time(Clock(), 3, [first], 1) is None


def test_batches_shrink_as_the_time_to_compile_runs_out():
    assert [ScriptedClock(used_s).batch_size(32) for used_s in (0, 30, 50, 99)] == [32, 25, 3, 3]
    assert (ScriptedClock(0).batch_size(1), Clock().batch_size(64)) == (1, 64)


@pytest.fixture
def run(project):
    project.write("shapes.csv", "m,n,k,dtype\n16,64,64,fp16\n32,64,64,fp16\n48,64,64,fp16\n")
    project.write("config/spaces/gemm_universal.yaml", tiled_space(group_m={"min": 1, "max": 64}))
    return lambda **config: new_run("emu-gfx942", ops=GEMM.name, shapes="shapes.csv", budget="100s", **config)


@pytest.mark.parametrize(("method", "picks"), [("guided", 0), ("coverage", 5)])
def test_only_a_guided_search_stops_early(run, method, picks):
    run, history = run(search={"method": method}), History()
    for group in range(1, 41):
        history.add(tiled_instance(VARIANT, group_m=group), dict.fromkeys(run.problems, 10.0))
    candidates = candidates_of(run, history)
    sample = sample_round(run, 0, candidates, allocate(run, candidates, history), history, [], count=5)
    assert (len(sample.picks), sample.has_nothing_to_gain) == (picks, not picks)


@pytest.mark.parametrize("used_s", [50.999, 60], ids=["while it compiles", "before"])
def test_a_kernel_that_comes_too_late_is_not_blamed(run, used_s):
    run, picks = run(), [Pick(A, [], "test")]
    backends = Backends.for_run(run)
    sources = write_sources(backends, Sample(0, picks), Path("sources"))
    compiled = compile_shard(run, backends, picks, sources, last_try=False, clock=ScriptedClock(used_s))
    assert (compiled.compiled, compiled.errors, compiled.picks[0].deferred) == (0, {}, OUT_OF_TIME)
    assert run.store.binary(run.build_of(A), A.name) is None


def test_a_screen_that_runs_out_of_time_still_times_each_instance_on_the_problem_that_it_was_picked_for(run):
    run, clock = run(benchmark={"screen_samples": 1}), ScriptedClock(0)
    keys, backends = [problem.key for problem in run.problems], Backends.for_run(run)
    picks = [Pick(kernel, keys, f"model, for {problem}") for kernel, problem in zip(KERNELS, run.problems, strict=True)]
    compile_shard(run, backends, picks, write_sources(backends, Sample(0, picks), Path("sources")), last_try=True)

    class SlowDevice(ScriptedDevice):
        def add_sample(self, candidate, outcome):
            clock.used_s += 14
            super().add_sample(candidate, outcome)

    results = Screen(run, SlowDevice(run, lambda *_: 10), picks, clock).run().results
    pairs = {(result.kernel, result.problem) for result in results}
    assert pairs >= {(kernel.name, problem) for kernel, problem in zip(KERNELS, run.problems, strict=True)}
    assert len(pairs) < len(KERNELS) * len(run.problems)


def test_no_kernel_is_blamed_for_a_compiler_that_builds_nothing(run):
    run, picks = run(compilers={"cxx": {"flags": ["--no-such-flag"]}}), [Pick(A, [], "test")]
    backends = Backends.for_run(run)
    sources = write_sources(backends, Sample(0, picks), Path("sources"))
    with pytest.raises(InputError, match="cannot build for emu-gfx942"):
        compile_shard(run, backends, picks, sources, last_try=True)
    assert run.store.binary(run.build_of(A), A.name) is None


def test_each_problem_s_leader_is_built_before_any_runner_up_and_none_after_the_screen(run, monkeypatch):
    monkeypatch.setattr("tiletune.bench.finalists.needed_fallbacks", lambda *_: [])
    run, history = run(), History()
    for kernel, times in {A: [1, 1, 3], B: [2, 2, 2], C: [3, 3, 1]}.items():
        history.add(kernel, dict(zip(run.problems, times, strict=True)))
    assert leaders_built(run, history, monkeypatch, {2: Screened()}) == [A, C]


def test_a_screen_that_ends_while_the_leaders_are_built_brings_its_own(run, monkeypatch):
    monkeypatch.setattr("tiletune.bench.finalists.needed_fallbacks", lambda *_: [])
    run, history = run(), History()
    for kernel, time_us in {A: 2, B: 3}.items():
        history.add(kernel, dict.fromkeys(run.problems, time_us))
    with_c = synthetic.screen_of(run, [Pick(C, [run.problems[0].key], "test")], lambda *_: 1)
    assert leaders_built(run, history, monkeypatch, {1: with_c, 2: Screened()}) == [A, C]


def leaders_built(run, history, monkeypatch, screens):
    """Each of the screens ends when that number of kernels have been built."""
    built, link = [], Toolchain.link_module

    def linked(*arguments):
        built.append(link(*arguments))
        if len(built) in screens:
            SCREENED.write(Path(f"{len(built)}.json"), screens[len(built)])

    monkeypatch.setattr(Toolchain, "link_module", linked)
    build_leaders(run, history, Logic(run.target), 1, [Path(f"{count}.json") for count in screens])
    return [kernel for kernel in KERNELS if shippable(run, kernel).is_whole()]


@pytest.mark.parametrize(("problem_s", "kernels"), [(1, [A, B, C]), (18.3, [A, B]), (40, [A])])
def test_no_runner_up_is_built_in_the_time_that_the_comparisons_need(run, monkeypatch, problem_s, kernels):
    monkeypatch.setattr("tiletune.bench.finalists.build_alone", lambda *_: {})
    run, history, clock = run(), History(), ScriptedClock(60)
    clock.schedule = replace(SCHEDULE, problem_s=problem_s)
    for time_us, kernel in enumerate(KERNELS, start=1):
        history.add(kernel, dict.fromkeys(run.problems, time_us))
    finalists = choose_finalists(run, history, Logic(run.target), 1, True, clock)
    assert [shortlist.kernels for shortlist in finalists.problems] == [kernels] * 3


def compare(run, before, needs, clock, time_of, builds=None):
    lists = [Shortlist(problem, KERNELS, need) for problem, need in zip(run.problems, needs, strict=True)]
    finalists, journal = Finalists(barred=[], failures=[], problems=lists), Path(tempfile.mkdtemp(dir="."))
    final = FinalPass(run, ScriptedDevice(run, time_of), finalists, before, journal, clock, builds=builds).run()
    return final, Account(run, before, final).after


def test_when_time_is_up_rows_stay_and_only_those_in_doubt_are_compared(run):
    run = run()
    doubtful, challenged, new = run.problems
    _, before = compare(run, Logic(run.target), [Need.NEW] * 3, Clock(), lambda _, name: 50 if name == A.name else 99)
    del before.rows[new]
    needs = [Need.REQUIRED, Need.CHALLENGED, Need.NEW]
    final, after = compare(run, before, needs, ScriptedClock(95), lambda _, name: 20 if name == B.name else 50)
    assert {problem: row.kernel for problem, row in after.rows.items()} == {doubtful: B, challenged: A}
    assert after.rows[challenged] == before.rows[challenged]
    assert (final.skipped, final.survey) == ([f"{new}: {OUT_OF_TIME}"], [])


@pytest.mark.parametrize(("used_s", "rows"), [(92, [16, 32, 48]), (94, [16, 48])])
def test_a_new_problem_may_use_the_margin_and_no_layout_is_left_without_a_row(project, run, used_s, rows):
    project.write("shapes.csv", "m,n,k,dtype,layout\n16,64,64,fp16,rcr\n32,64,64,fp16,rcr\n48,64,64,fp16,rrr\n")
    assert rows_found(run(), ScriptedClock(used_s)) == rows


def test_when_time_is_up_the_new_problem_with_the_most_time_has_had_its_turn(project, run):
    project.write("shapes.csv", "m,n,k,dtype,calls\n16,64,64,fp16,2\n32,64,64,fp16,50\n48,64,64,fp16,1\n")
    assert rows_found(run(), ScriptedClock(95)) == [32]


def rows_found(run, clock):
    lists = [Shortlist(problem, [tiled_instance(problem.variant)], Need.NEW) for problem in run.problems]
    finalists, before = Finalists(barred=[], failures=[], problems=lists), Logic(run.target)
    final = FinalPass(run, ScriptedDevice(run, lambda *_: 10), finalists, before, Path("journal"), clock).run()
    return sorted(problem.sizes["m"] for problem in Account(run, before, final).after.rows)


def test_a_hurried_comparison_does_not_wait_for_a_kernel_that_it_leaves_out(run, monkeypatch):
    run, has_ended = run(), threading.Event()

    def build(run, backends, kernel):
        assert kernel != C or has_ended.wait(60)

    monkeypatch.setattr("tiletune.bench.late_builds.build_shippable", build)
    with contextlib.closing(LateBuilds(run, KERNELS, compilers=3)) as builds:
        final, _ = compare(run, Logic(run.target), [Need.NEW] * 3, ScriptedClock(91), lambda *_: 10, builds)
        has_ended.set()
    assert [comparison.candidates for comparison in final.comparisons] == [[A.name, B.name]] * 3


def test_a_hurried_comparison_still_finds_a_wrong_leader(run):
    run, launches = run(), iter(range(10**6))
    problem = gemm_problem(VARIANT, 16, 64, 64)

    def time_of(asked, name):
        is_flaky = name == A.name and asked == problem and next(launches) == 25
        return None if is_flaky else {A.name: 10, B.name: 20}.get(name, 30)

    _, after = compare(run, Logic(run.target), [Need.REQUIRED] * 3, ScriptedClock(95), time_of)
    assert after.kernels() == [B]


@pytest.mark.thorough
def test_a_run_with_a_time_budget_ends_with_a_library_and_says_when_it_stops_early(project):
    project.write("shapes.csv", SHAPES)
    project.write("config/spaces/gemm_universal.yaml", tiled_space(vector=1, group_m=[1, 2, 3]))
    told = project.run("daily", shapes="shapes.csv", budget="1h").stderr
    summary = project.json("summary")
    assert (summary["sampled"], summary["provenance"]["budget_s"], summary["stopped_early"]) == (3, 3600, True)
    assert "since it had nothing left to gain" in told
    assert len(read_library(project.library).rows) == 2

"""What a real worker makes of kernels with odd habits, of a failing machine, and of each benchmark setting."""

import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import FIXTURES, GEMM, gemm_problem, policy_for, toolchain_or_skip
from tiletune.bench.device import TooLargeError
from tiletune.bench.harness import build_harness
from tiletune.bench.methods import Effort, stress_test, time_interleaved
from tiletune.bench.process import WorkerProcess
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate, Worker
from tiletune.compilers.modules import build_module
from tiletune.core.errors import MachineError
from tiletune.ops import BUILT_IN
from tiletune.store.store import Store
from tiletune.targets import find_target

PROBLEM = gemm_problem(GEMM.variants[0], 8, 8, 16)


@pytest.fixture(scope="module")
def habit(tmp_path_factory):
    source, module = (FIXTURES / "faults.hip").read_text(), tmp_path_factory.mktemp("habits") / "habits.so"
    build_module(toolchain_or_skip("emu-gfx942"), source, module)
    return lambda name: Candidate(name, str(module), f"gemm_{name}")


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    toolchain = toolchain_or_skip("emu-gfx942", flags=["-include", str(FIXTURES / "failing_device.h")])
    return build_harness(BUILT_IN, toolchain, Store(tmp_path_factory.mktemp("harness"), "emu-gfx942"))


@pytest.fixture
def timed(project, harness, habit):
    def timed(*habits, problem=PROBLEM, inputs=1, **settings):
        with Supervisor(harness, policy_for("emu-gfx942", **settings), BUILT_IN) as supervisor:
            return time_interleaved(supervisor, problem, list(map(habit, habits)), Effort(3, inputs=inputs))[0]

    return timed


def notes():
    """For each launch: where its code is, where its A is, and a value of that."""
    lines = Path("notes").read_text().splitlines()
    Path("notes").unlink()
    return list(zip(*map(str.split, lines), strict=True))


def test_an_atomic_kernel_passes_and_pays_for_clearing_its_sums(timed):
    plain, slowly, untimed = timed("none", "clears_slowly", "clears_untimed", launches=3)
    assert (plain.status, slowly.status, untimed.status) == ("ok", "ok", "wrong")
    assert slowly.time_us >= 20_000
    assert untimed.detail.startswith("when replayed as it is timed")


@pytest.mark.thorough
def test_a_worker_that_quits_is_one_failure_and_slow_ones_are_none(timed):
    with ThreadPoolExecutor(3) as pool:
        statuses = [outcome.status for (outcome,) in pool.map(timed, ["slow", "quits", "slow"])]
    assert statuses == ["ok", "crash", "ok"]


@pytest.mark.parametrize(("is_baseline", "workers"), [(True, 1), (False, 2)])
def test_only_an_inexact_baseline_keeps_its_worker(harness, habit, monkeypatch, is_baseline, workers):
    started = []
    monkeypatch.setattr("tiletune.bench.supervisor.WorkerProcess", lambda it: started.append(it) or WorkerProcess(it))
    with Supervisor(harness, policy_for("emu-gfx942"), BUILT_IN) as supervisor:
        supervisor.load(GEMM.case(PROBLEM, supervisor.target))
        outcomes = [supervisor.verify(habit(name)._replace(is_baseline=is_baseline)) for name in ("inexact", "none")]
    assert ([outcome.status for outcome in outcomes], len(started)) == (["wrong", "ok"], workers)


def test_a_long_sample_of_a_healthy_kernel_is_no_timeout(timed):
    assert timed("naps", launches=10, warm_ups=15, timeout_s=1)[0].status == "ok"


def test_a_winner_that_is_timed_on_zeros_is_also_replayed_on_random_data(harness, habit):
    with Supervisor(harness, policy_for("emu-gfx942", data="zeros"), BUILT_IN) as supervisor:
        assert stress_test(supervisor, PROBLEM, habit("none")) is None
        assert stress_test(supervisor, PROBLEM, habit("clears_untimed")).detail.startswith("when replayed")


@pytest.mark.parametrize("fate", ["memory", "ecc", "killed", "preempted"])
def test_the_machine_s_failure_is_retried(timed, project, fate):
    project.write("fate", f"{fate}\nnone\n{fate}\n")
    assert [len(outcome.samples_us) for outcome in timed("meets_fate", "none")] == [3, 3]
    assert Path("fate").read_text() == ""


def test_a_kernel_that_the_machine_always_fails_is_deferred(timed, project):
    project.write("fate", "killed\n" * 3)
    assert [outcome.status for outcome in timed("meets_fate", "none")] == ["deferred", "ok"]


def test_a_crash_is_not_the_kernel_s_if_the_device_is_gone(timed, project, monkeypatch):
    call = WorkerProcess.call

    def without_the_lost_card(worker, timeout, method, *arguments):
        if method is Worker.open and Path("lost").exists():
            arguments = [arguments[0]._replace(bus="another")]
        return call(worker, timeout, method, *arguments)

    monkeypatch.setattr(WorkerProcess, "call", without_the_lost_card)
    project.write("fate", "lost\n")
    with pytest.raises(MachineError, match="is gone"):
        timed("meets_fate")


@pytest.mark.parametrize("sizes", [(32768, 32768, 1), (2**40, 2**40, 8)])
def test_a_problem_that_is_too_large_is_refused_and_the_next_one_runs(harness, habit, sizes):
    with Supervisor(harness, policy_for("emu-gfx942"), BUILT_IN) as supervisor:
        with pytest.raises(TooLargeError):
            supervisor.load(GEMM.case(gemm_problem(PROBLEM.variant, *sizes), supervisor.target))
        assert time_interleaved(supervisor, PROBLEM, [habit("none")], Effort(3))[0][0].status == "ok"


@pytest.mark.parametrize("reading", [0, -5, math.nan, math.inf, 1e-4])
def test_one_impossible_sample_refuses_the_time(timed, monkeypatch, reading):
    call, script = WorkerProcess.call, iter([100, reading, 100])

    def scripted(worker, timeout, method, *arguments):
        return next(script) if method is Worker.sample else call(worker, timeout, method, *arguments)

    monkeypatch.setattr(WorkerProcess, "call", scripted)
    assert [(outcome.status, outcome.time_us) for outcome in timed("none")] == [("impossible_time", None)]


@pytest.mark.parametrize(("sizes", "real_us"), [((8192, 8192, 8192), 1400), ((1, 65536, 16384), 700)])
def test_a_time_beyond_the_peak_rates_is_impossible(sizes, real_us):
    problem, target = gemm_problem(PROBLEM.variant, *sizes), find_target("sm_90")
    assert [BUILT_IN.is_possible_time(real_us / factor, problem, target) for factor in (1, 2.2)] == [True, False]


@pytest.mark.parametrize(("cache", "winner"), [("warm", 0), ("cold", 1)])
def test_the_cache_mode_decides_between_kernels(timed, cache, winner):
    times = [outcome.time_us for outcome in timed("likes_cache", "steady", launches=4, cache=cache)]
    assert times.index(min(times)) == winner


def test_launches_warm_ups_and_copies_of_code_and_data(timed):
    timed("notes_calls", launches=6, warm_ups=2, code_copies=3, rotating_mib=1 / 1024)
    code, data, _ = notes()
    assert len(code) == 1 + 6 * (1 + 2 + 3)
    assert (len(set(code)), len(set(data))) == (3, 1 + math.ceil(1024 / GEMM.least_bytes(PROBLEM)))


@pytest.mark.parametrize(
    ("data", "fits"),
    [
        ("zeros", lambda values: set(values) == {0}),
        ("ones", lambda values: set(values) == {1}),
        ("integers", lambda values: set(values) == set(range(-3, 4))),
        ("uniform", lambda values: -1 <= min(values) < -0.9 and 0.9 < max(values) <= 1),
        ("sine", lambda values: values[0] == pytest.approx(math.sin(1), rel=1e-3)),
        ("normal", lambda values: 0.8 < statistics.stdev(values) < 1.2),
    ],
)
def test_kernels_are_timed_on_the_chosen_data_and_also_verified_on_random(timed, data, fits):
    assert timed("notes_calls", data=data, data_seed=1, launches=100, inputs=2)[0].status == "ok"
    first, *values = map(float, notes()[2])
    assert fits(values)
    assert first not in (0, 1, values[0])


def test_a_right_overflow_is_no_failure(timed):
    assert timed("none", problem=gemm_problem(PROBLEM.variant, 1, 1, 70000), data="ones")[0].status == "ok"


def test_a_seed_repeats_the_inputs(timed):
    seen = [timed("notes_calls", inputs=3, data_seed=seed) and notes()[2] for seed in (7, 7, None, None)]
    assert seen[0] == seen[1] != seen[2] != seen[3]
    assert len(set(seen[0])) == 3


@pytest.mark.thorough
def test_the_host_s_timer_sees_a_wait_and_a_cool_down_adds_one(timed, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    (outcome,) = timed("slow", timer="host", cool_down=3)
    assert outcome.time_us >= 2e6
    assert [pause for pause in pauses if pause > 1] == pytest.approx([3e-6 * sample for sample in outcome.samples_us])


def test_the_workspace_limit(timed):
    assert [timed("none", max_workspace_mib=limit)[0].status for limit in (0, 1)] == ["unsupported", "ok"]


def test_only_the_screen_checks_fewer_elements(harness, habit):
    case = GEMM.case(
        gemm_problem(PROBLEM.variant, 32, 32, 16, beta_zero=False), find_target("emu-gfx942")
    )  # it gets this wrong
    with Supervisor(harness, policy_for("emu-gfx942", verify_elements=100, bounds_check=False), BUILT_IN) as supervisor:
        details = []
        for screening in (True, False):
            supervisor.load(case, screening=screening)
            details.append(supervisor.verify(habit("none")).detail.split()[2])
    assert details == ["114", "1024"]


@pytest.mark.parametrize(("bad", "status"), [("quits", "crash"), ("inexact", "wrong"), ("slow", "timeout")])
def test_among_calls_that_were_sent_ahead_a_failure_is_blamed_on_its_own_kernel(harness, habit, bad, status):
    names = [*["none", "steady"] * 6, bad, "naps", bad, "none"]
    with Supervisor(harness, policy_for("emu-gfx942", timeout_s=1), BUILT_IN) as supervisor:
        supervisor.load(GEMM.case(PROBLEM, supervisor.target))
        faults = supervisor.find_faults(list(map(habit, names)))
    assert {candidate.name: outcome.status for candidate, outcome in faults.items()} == {bad: status}

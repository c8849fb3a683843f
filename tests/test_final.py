"""The final comparison and the merge after it, on a scripted device."""

import contextlib
import random
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from pipeline import thorough
from scripted import ScriptedDevice
from support import GEMM, gemm_problem, new_run, tiled_instance, variant_of
from tiletune.bench.final import FinalPass
from tiletune.bench.late_builds import LateBuilds
from tiletune.bench.methods import warm_up_share
from tiletune.compilers.command import CompileError, CompilerKilledError
from tiletune.config.run_settings import Demand
from tiletune.core.errors import InputError, MachineError
from tiletune.library.logic import Logic
from tiletune.library.merge.account import Account
from tiletune.library.merge.contest import has_regressed
from tiletune.store.manifests import Finalists, Shortlist
from tiletune.targets import find_target
from tiletune.targets.device import Device

VARIANT = GEMM.variants[0]
A, B, C, D = KERNELS = [tiled_instance(VARIANT, group_m=group) for group in (1, 2, 3, 4)]
CARD, NEW_DRIVER = Device("card", "1"), Device("card", "2")
FIRST, SECOND = gemm_problem(VARIANT, 16, 64, 64), gemm_problem(VARIANT, 32, 64, 64)


def tune(before, problems, time_of, kernels=KERNELS, device=CARD, **config):
    run, demands = new_run("emu-gfx942", **config), [Demand(problem, 1) for problem in problems]
    run = replace(run, settings=msgspec.structs.replace(run.settings, problems=demands))
    before, journal = before or Logic(run.target), Path(tempfile.mkdtemp(dir="."))
    finalists = Finalists(barred=[], failures=[], problems=[Shortlist(problem, kernels) for problem in problems])
    final = FinalPass(run, ScriptedDevice(run, time_of, device), finalists, before, journal).run()
    account = Account(run, before, final)
    return account.after, account


def noisy(seed, times):
    rng = random.Random(seed)
    return lambda problem, kernel: times(problem).get(kernel, 999) * rng.gauss(1, 0.03)


@pytest.mark.parametrize("seed", [0, *thorough(1, 2)])
def test_noise_and_near_ties_change_no_row_but_a_real_gain_does(project, seed):
    problems = [gemm_problem(VARIANT, 8 * m, 64, 64) for m in range(1, 192)]
    near_ties = {kernel.name: 100 + 0.2 * place for place, kernel in enumerate(KERNELS)}
    first, _ = tune(None, problems, noisy(seed, lambda _: near_ties))
    second, _ = tune(first, problems, noisy(seed + 100, lambda _: near_ties))
    assert len(first.kernels()) == 4
    assert second.encoded() == first.encoded()
    third, _ = tune(second, problems, noisy(seed + 200, lambda _: near_ties | {D.name: 85}))
    assert third.kernels() == [D]


def test_problems_that_differ_only_in_beta_or_alignment_are_compared_apart(project):
    times = {FIRST: 100, replace(FIRST, beta_zero=False): 200, replace(FIRST, alignment=2): 300}
    after, _ = tune(None, list(times), lambda problem, _: times.get(problem, 1))
    assert {problem: row.time_us for problem, row in after.rows.items()} == times


def test_a_pruned_library_does_not_churn(project):
    problems = [gemm_problem(VARIANT, 8 * m, 64, 64) for m in range(1, 21)]

    def times(problem):
        specialists = {C.name: 85 if problem.sizes["m"] == 8 else 300, D.name: 300}
        return specialists | ({A.name: 100, B.name: 200} if problem.sizes["m"] % 16 else {A.name: 200, B.name: 100})

    assert tune(None, problems, noisy(0, times))[0].kernels() == [A, B, C]
    first, _ = tune(None, problems, noisy(0, times), merge={"prune_loss": 0.03})
    assert first.kernels() == [A, B]
    assert tune(first, problems, noisy(1, times), merge={"prune_loss": 0.03})[0] == first


@pytest.mark.parametrize(
    ("device", "time", "cause", "slowdown"),
    [
        (CARD, 200, None, None),
        (NEW_DRIVER, 102, "driver", None),
        (NEW_DRIVER, 150, "driver", 0.5),
        (Device("older card", "1"), 150, "device", None),
    ],
)
def test_a_row_that_the_run_does_not_list_is_timed_again_when_stale(project, device, time, cause, slowdown):
    before, _ = tune(None, [FIRST], lambda *_: 100)
    after, account = tune(before, [SECOND], lambda *_: time, device=device)
    assert (account.stale.get(FIRST), account.slowdowns.get(FIRST)) == (cause, slowdown)
    assert (after.rows[FIRST].time_us, after.rows[FIRST].device) == (time if cause else 100, device)


def test_a_card_that_slows_the_vendor_too_is_no_regression(project):
    old = replace(tune(None, [FIRST], lambda *_: 100)[0].rows[FIRST], vendor_us=100)
    assert not has_regressed(old, replace(old, time_us=110, vendor_us=109), loss=0.05)
    assert has_regressed(old, replace(old, time_us=110, vendor_us=100), loss=0.05)
    assert has_regressed(old, replace(old, time_us=110, vendor_us=110, device=NEW_DRIVER), loss=0.05)


def test_a_winner_that_is_wrong_on_another_problem_leaves_no_row_empty(project):
    before, _ = tune(None, [FIRST], lambda *_: 100, kernels=[A])
    after, _ = tune(
        before, [SECOND], lambda problem, kernel: None if (problem, kernel) == (SECOND, A.name) else 5, kernels=[A, B]
    )
    assert [row.kernel for row in after.rows.values()] == [B, GEMM.fallback(VARIANT, before.target)]


def test_a_challenger_that_cannot_be_timed_waits_but_an_incumbent_stops_the_run(project):
    before, _ = tune(None, [FIRST], lambda *_: 100, kernels=[A])
    after, _ = tune(before, [FIRST], lambda _, kernel: {B.name: "deferred", C.name: 50}.get(kernel, 100))
    assert after.kernels() == [C]
    with pytest.raises(MachineError, match="could not be compared"):
        tune(before, [FIRST], lambda _, kernel: "deferred" if kernel == A.name else 100)


@pytest.mark.parametrize("status", ["crash", "timeout", "wrong"])
def test_a_later_run_tries_a_fallback_kernel_again_unless_it_was_wrong(project, status):
    fallback = GEMM.fallback(VARIANT, find_target("emu-gfx942")).name
    with pytest.raises(InputError, match=f"a fallback kernel fails .*{status}"):
        tune(None, [FIRST], lambda _, kernel: status if kernel == fallback else 100)
    with pytest.raises(InputError) if status == "wrong" else contextlib.nullcontext():
        assert FIRST in tune(None, [FIRST], lambda *_: 100, name="second")[0].rows


def test_a_slower_replacement_for_a_failed_kernel_is_a_regression(project):
    before, _ = tune(None, [FIRST], lambda *_: 100, kernels=[A])
    _, account = tune(before, [FIRST], lambda _, kernel: None if kernel == A.name else 900)
    assert account.regressions() == ["16x64x64 fp16 rcr is 800% slower since its kernel has failed"]


def test_pruning_hides_no_regression(project):
    def times(a_on_second):
        table = {FIRST: {A.name: 10**5, B.name: 10**6}, SECOND: {A.name: a_on_second, B.name: 95}}
        return lambda problem, kernel: table.get(problem, {}).get(kernel, 10**6)

    before, _ = tune(None, [FIRST, SECOND], times(100), merge={"prune_loss": 0.02})
    after, account = tune(before, [FIRST, SECOND], times(300), device=NEW_DRIVER, merge={"prune_loss": 0.02})
    assert before.kernels() == after.kernels() == [A]
    assert account.slowdowns == {SECOND: 2}


def test_a_limit_that_is_below_the_noise_brings_no_churn(project):
    ties, libraries = dict.fromkeys([A.name, B.name], 100), [None]
    for day in range(12):
        libraries.append(
            tune(libraries[-1], [FIRST, SECOND], noisy(day, lambda _: ties), merge={"prune_loss": 0.002})[0]
        )
    assert [library for library in libraries[3:] if library != libraries[2]] == []


@pytest.mark.parametrize(
    ("sizes", "is_heavy"), [((16, 4096, 4096), False), ((512, 512, 512), False), ((256, 4096, 4096), True)]
)
def test_only_a_problem_that_keeps_the_matrix_cores_busy_needs_the_whole_warm_up(sizes, is_heavy):
    problem = gemm_problem(variant_of("gemm_universal", "bf16", "rcr"), *sizes)
    assert (warm_up_share(GEMM, problem, find_target("sm_90")) == 1) == is_heavy


def test_a_late_kernel_is_probed_once_it_is_built_and_left_out_if_it_is_unfit(project, monkeypatch):
    first_is_timed, seen = threading.Event(), []

    def build(run, backends, kernel):
        assert kernel == A or first_is_timed.wait(60)
        return CompileError("it is broken") if kernel == B else None

    def time_of(problem, name):
        seen.append((problem, name))
        if problem == FIRST:
            first_is_timed.set()
        if name == C.name and problem not in (FIRST, SECOND):
            return None
        return {B.name: 10, C.name: 20, D.name: 30}.get(name, 40)

    monkeypatch.setattr("tiletune.bench.late_builds.build_shippable", build)
    run = new_run("emu-gfx942", shapes=str(project.write("s.csv", "m,n,k,dtype\n16,64,64,fp16\n32,64,64,fp16\n")))
    lists, before = [Shortlist(FIRST, [A]), Shortlist(SECOND, [B, C, D])], Logic(run.target)
    finalists, journal = (
        Finalists(barred=[], failures=[], problems=lists, late=KERNELS),
        Path(tempfile.mkdtemp(dir=".")),
    )
    with contextlib.closing(LateBuilds(run, KERNELS, compilers=2)) as builds:
        final = FinalPass(run, ScriptedDevice(run, time_of), finalists, before, journal, builds=builds).run()
    assert {problem: row.kernel for problem, row in Account(run, before, final).after.rows.items()} == {
        FIRST: A,
        SECOND: D,
    }
    assert [(each.kernel, each.status) for each in final.failures] == [(B.name, "compile_error"), (C.name, "wrong")]
    assert B.name not in {name for _, name in seen}


def test_a_late_compiler_that_is_killed_fails_the_job_unless_that_is_its_last_try(project, monkeypatch):
    monkeypatch.setattr("tiletune.bench.late_builds.build_shippable", lambda *_: CompilerKilledError("no memory"))
    run = new_run("emu-gfx942")
    with pytest.raises(MachineError, match="no memory"):
        LateBuilds(run, [A], last_try=False).collect([A])
    assert [each.failure.status for each in LateBuilds(run, [A]).collect([A])] == ["deferred"]

"""The store's index always says what the store says, however the store has changed since it was written."""

import itertools
import os
import random
import shutil

import pytest

from support import GEMM, gemm_problem, new_run, tiled_instance
from tiletune.core.status import Stage, Status
from tiletune.store.history import HISTORIES
from tiletune.store.index import index_file, read_index
from tiletune.store.past import Past
from tiletune.store.results import Binary, Result
from tiletune.store.store import Store
from tiletune.store.validity import valid_results
from tiletune.targets.device import Device

VARIANTS, CARD = GEMM.variants[:2], Device("card", "1")
KERNELS = [tiled_instance(variant, group_m=group) for variant in VARIANTS for group in range(1, 5)]


@pytest.fixture
def run(project):
    project.write("shapes.csv", "m,n,k,dtype\n64,64,64,fp16\n")
    return new_run("gfx942", "today", ops=GEMM.name, shapes="shapes.csv")


def add_result(run, kernel, m, recorded, /, **changes):
    build = run.build_of(kernel)
    if not run.store.binary(build, kernel.name):
        run.store.add_binary(build, Binary(instance=kernel, run="earlier", status=Status.OK))
    usual = {"status": Status.OK, "time_us": 1.0 + recorded, "stage": Stage.SCREEN, "device": CARD, "run": "earlier"}
    usual |= {"reference": run.references[kernel.op], "protocol": run.policy.protocol, "recorded": recorded}
    problem = gemm_problem(kernel.variant, m, 64, 64)
    run.store.add_result(build, Result(kernel=kernel.name, problem=problem, **usual | changes))


def let_time_pass(run):
    """An index reads a fresh folder again in any case."""
    for folder in run.store.root.glob("*/*/"):
        if (changed := folder.stat().st_mtime_ns) > 10**18:
            os.utime(folder, ns=(changed // 2, changed // 2))


def by_the_index(run):
    history = HISTORIES.from_text(HISTORIES.to_text(Past(run).freeze()), "").own
    times = {
        (table.kernels.instance(place), key): time
        for table in history.tables
        for key, each in table.times.items()
        for place, time in each.items()
    }
    return times, history.barred()


def by_the_store(run):
    results = [(kernel, each) for kernel in KERNELS for each in valid_results(run, kernel) if each.run != run.name]
    screened = ((kernel, each) for kernel, each in results if each.stage is Stage.SCREEN and each.status.is_sound)
    times = {(kernel, result.problem.key): result.time_us for kernel, result in screened}
    return times, {kernel.name for kernel, result in results if result.status.is_failure}


@pytest.mark.parametrize("seed", range(4))
def test_after_any_changes(run, seed):
    rng, build, clock = random.Random(seed), run.build_of(KERNELS[0]), itertools.count()
    oddities = [{"status": Status.WRONG}, {"protocol": "other"}, {"reference": "old"}, {"stage": Stage.FINAL}]
    oddities += [{"status": Status.UNSUPPORTED, "time_us": None}, {"run": run.name}, *[{}] * 8]
    for day in range(12):
        for _ in range(6):
            changes = {"run": f"day{day}"} | rng.choice(oddities)
            add_result(run, rng.choice(KERNELS), rng.choice([8, 16, 32]), next(clock), **changes)
        if rng.random() < 0.3:
            shutil.rmtree(run.store.folder(build, rng.choice(KERNELS).name), ignore_errors=True)
        if rng.random() < 0.3:
            run.store.forget_failures(build, rng.choice(KERNELS).name)
        let_time_pass(run)
        assert by_the_index(run) == by_the_store(run)


@pytest.mark.parametrize("indexed_after", [0, 3, 6])
def test_times_keep_the_order_of_the_screen(run, indexed_after):
    """The search judges its progress by that order. A finalist's later results must not make it a late find."""
    screened = [(KERNELS[number], m) for number, m in [(2, 8), (0, 8), (3, 16), (3, 8), (0, 16), (2, 16)]]
    for recorded, (kernel, m) in enumerate(screened, 1):
        add_result(run, kernel, m, recorded)
        if recorded == indexed_after:
            let_time_pass(run)
            by_the_index(run)
    add_result(run, KERNELS[2], 8, 7, stage=Stage.FINAL)
    for m in (8, 16):
        key = gemm_problem(VARIANTS[0], m, 64, 64).key
        found = [kernel for kernel, problem in by_the_index(run)[0] if problem == key]
        assert found == [kernel for kernel, each in screened if each == m]


def test_only_what_has_changed_is_read(run, monkeypatch):
    for kernel in KERNELS:
        add_result(run, kernel, 8, 0)
    let_time_pass(run)
    build, opened, results = run.build_of(KERNELS[0]), [], Store.results
    read_index(run.store, build, may_write=False)
    assert not index_file(run.store, build).exists()
    read_index(run.store, build)
    monkeypatch.setattr(Store, "results", lambda *arguments: opened.append(arguments[2]) or results(*arguments))
    add_result(run, KERNELS[3], 16, 1)
    read_index(run.store, build)
    assert opened == [KERNELS[3].name]


def test_a_damaged_index_is_made_again(run, capsys):
    add_result(run, KERNELS[0], 8, 0)
    let_time_pass(run)
    before, path = by_the_index(run), index_file(run.store, run.build_of(KERNELS[0]))
    path.write_text(path.read_text().replace("1.0", "2.0"))
    assert by_the_index(run) == before
    assert f"{path} is damaged" in capsys.readouterr().err


def test_the_device_is_the_one_that_was_used_last(run):
    add_result(run, KERNELS[0], 8, 0)
    add_result(run, KERNELS[1], 8, 1, device=Device("card", "2"))
    past = Past(run)
    assert [history.names() for history in (past.own(), *past.elsewhere())] == [{KERNELS[1].name}, {KERNELS[0].name}]

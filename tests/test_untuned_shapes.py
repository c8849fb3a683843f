"""The fit of the dispatcher's cost model, and the covering kernels. The screens' times are made up."""

import random
import statistics
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pytest
import yaml

from pipeline import tiled_space
from scripted import CARD, ScriptedDevice
from support import BUILT_IN, dispatched, gemm_problem, library_with, new_run, tiled_instance, variant_of
from tiletune.bench.cost_fit import fit_costs, times_to_fit
from tiletune.bench.final import FinalPass, compare_finalists
from tiletune.bench.finalists import choose_finalists, with_covering
from tiletune.bench.harness import build_harness
from tiletune.bench.shortlists import shortlists
from tiletune.core.status import Status
from tiletune.library.logic import Logic, Purpose, read_library
from tiletune.library.manifest import read_manifest
from tiletune.library.merge.account import Account
from tiletune.library.merge.daily import merge
from tiletune.library.merge.offline import merge_offline
from tiletune.library.selection import Selector
from tiletune.ops.tiling import CostFactors
from tiletune.store.history import History
from tiletune.store.manifests import Finalists, Need
from tiletune.store.schedule import UNLIMITED, Clock, Schedule
from tiletune.targets import find_target
from tiletune.targets.device import Device

TARGET, VARIANT = find_target("emu-gfx942"), variant_of("gemm_universal", "fp16", "rcr")
KERNELS = [
    tiled_instance(VARIANT, tile_m=m, tile_n=n, split_k=slices)
    for m in (16, 32, 48, 64, 96)
    for n in (32, 64, 96)
    for slices in (1, 4)
]
SIZES = [(m, n, k) for m in (16, 64, 256) for n, k in ((128, 128), (256, 512), (512, 128), (256, 128))]
PROBLEMS = [gemm_problem(VARIANT, *sizes) for sizes in SIZES]
UNSEEN = [gemm_problem(VARIANT, m, n, k) for m in (5, 45, 90, 140, 280) for n, k in ((64, 640), (192, 256), (576, 128))]
DEVICE_FACTORS = CostFactors(iterations=3, memory=2, pieces=6, workspace=0.2, fixed=0.3)


@cache
def true_us(problem, name):
    """A device on which the unfitted model is far off."""
    kernel = next((kernel for kernel in KERNELS if kernel.name == name), None)
    return 100 * BUILT_IN.tiling_of(kernel, TARGET).fitted(DEVICE_FACTORS).cost(problem) if kernel else 10**9


def screened(problems=PROBLEMS, seed=0, time_of=true_us):
    rng = random.Random(seed)
    return {it: {kernel: time_of(it, kernel.name) * rng.gauss(1, 0.005) for kernel in KERNELS} for it in problems}


def history_of(times):
    history = History()
    for kernel in KERNELS:
        history.add(kernel, {problem: each[kernel] for problem, each in times.items()})
    return history


def run_on(problems, **config):
    rows = "".join(",".join(map(str, problem.sizes.values())) + "\n" for problem in problems)
    Path("s.csv").write_text(f"m,n,k\n{rows}")
    return new_run(TARGET.name, shapes="s.csv", dtype="fp16", ops="gemm_universal", **config)


def tune(before=None, problems=PROBLEMS, seed=0, time_of=true_us, device=CARD, clock=UNLIMITED, **config):
    return library_after(run_on(problems, **config), before or Logic(TARGET), seed, time_of, device, clock)


def library_after(run, before, seed=0, time_of=true_us, device=CARD, clock=UNLIMITED):
    history = history_of(screened(run.problems, seed))
    lists, fits = with_covering(run, history, before, shortlists(run, history, before))
    finalists, scripted = (
        Finalists(barred=[], failures=[], problems=lists, fits=fits),
        ScriptedDevice(run, time_of, device),
    )
    final = FinalPass(run, scripted, finalists, before, Path(tempfile.mkdtemp(dir=".")), clock).run()
    assert not final.skipped
    Path("logic.yaml").write_bytes(Account(run, before, final).after.encoded())
    return Logic.read("logic.yaml")


def efficiency(logic):
    selector = Selector(logic, VARIANT)
    return statistics.fmean(
        min(true_us(it, kernel.name) for kernel in KERNELS) / true_us(it, selector.choose(it, bool).kernel.name)
        for it in UNSEEN
    )


def covering(logic):
    return [row for row in logic.rows.values() if row.purpose is Purpose.COVERING]


def test_the_fit_predicts_shapes_that_it_has_not_seen():
    fit = fit_costs(BUILT_IN, TARGET, VARIANT, screened())
    assert fit.efficiency > 0.99 > fit.unfitted_efficiency
    for kernel in KERNELS:
        tiling = BUILT_IN.tiling_of(kernel, TARGET).fitted(fit.factors[kernel.name])
        assert [tiling.cost(it) for it in UNSEEN] == pytest.approx([true_us(it, kernel.name) for it in UNSEEN], rel=0.1)


def test_a_fit_is_judged_only_on_what_it_has_not_seen():
    """Each problem has a lucky kernel of its own, which no model could know from the others."""
    lucky = dict(zip(PROBLEMS, KERNELS, strict=False))
    times = screened(time_of=lambda problem, name: 50 if lucky[problem].name == name else 100)
    assert fit_costs(BUILT_IN, TARGET, VARIANT, times).efficiency < 0.6


def test_too_few_times_leave_the_library_as_it_would_be_without_a_fit(project):
    few_kernels = {problem: dict(list(times.items())[:11]) for problem, times in screened().items()}
    assert fit_costs(BUILT_IN, TARGET, VARIANT, few_kernels) is None
    logic = tune(problems=PROBLEMS[:7])
    assert (logic.cost_factors, list(logic.rows)) == ({}, sorted(PROBLEMS[:7]))
    assert not any(tiling.is_fitted for tiling in logic.tilings(KERNELS).values())


def test_the_fit_and_the_covering_kernels_each_serve_unseen_shapes_better(project):
    fitted, covered = tune(library={"covering_kernels": 0}), tune()
    assert efficiency(replace(fitted, cost_factors={})) < efficiency(fitted) < efficiency(covered)
    assert efficiency(covered) > 0.98
    assert covered.workload_only().rows == fitted.rows
    assert len({row.kernel for row in covering(covered)} - set(fitted.kernels())) == len(covering(covered)) > 1
    assert len(covering(tune(library={"covering_kernels": 1}))) == 1


def test_a_layout_with_few_problems_borrows_times_only_from_elements_as_wide():
    def alike(dtype, layout, count):
        variant = variant_of("gemm_universal", dtype, layout)
        pairs = zip(SIZES[:count], screened().values(), strict=False)
        return variant, {
            gemm_problem(variant, *sizes): {tiled_instance(variant, **it.parameters): time for it, time in each.items()}
            for sizes, each in pairs
        }

    few, its_times = alike("bf16", "crr", 2)
    fit = fit_costs(BUILT_IN, TARGET, few, times_to_fit(few, {few: its_times, VARIANT: screened()}))
    assert (fit.is_trusted, fit.problems) == (True, 2 + len(PROBLEMS))
    assert fit.factors.keys() == {kernel.name for each in its_times.values() for kernel in each}
    for lender, times in (alike("fp32", "rcr", 12), alike("fp16", "rcr", 7)):
        assert times_to_fit(few, {few: its_times, lender: times}) == its_times


def test_stream_k_pays_for_rereads_only_where_its_blocks_are_staggered():
    family, target = BUILT_IN["gemm_streamk"].families["hopper"], find_target("sm_90")
    kernel = family.named(VARIANT._replace(op="gemm_streamk"), "hopper_128x128x64_peers2")
    tiling = BUILT_IN.tiling_of(kernel, target)

    def staggered_us(rows, columns):
        return CostFactors(*tiling.terms(128 * rows, 128 * columns, 4096, 1)).staggered_rereads

    assert staggered_us(2, 33) == staggered_us(2, 66) == 0  # each tile gets two blocks, or one
    assert staggered_us(2, 48) > 0


def test_covering_kernels_close_the_widest_gaps_inside_a_range(project):
    def worst_loss(covering_kernels):
        Path("s.csv").write_text("m,n,k\n1-2048,512,256\n")
        config = {"dtype": "fp16", "ops": "gemm_universal", "library": {"covering_kernels": covering_kernels}}
        selector = Selector(library_after(new_run(TARGET.name, shapes="s.csv", **config), Logic(TARGET)), VARIANT)
        return max(
            true_us(it, selector.choose(it, bool).kernel.name) / min(true_us(it, kernel.name) for kernel in KERNELS)
            for it in (gemm_problem(VARIANT, m, 512, 256) for m in range(1, 2049, 7))
        )

    assert worst_loss(16) < 1.15 < 1.3 < worst_loss(0)


def test_a_covering_row_in_a_range_has_the_library_s_fastest_kernel(project):
    Path("s.csv").write_text("m,n,k\n128-256,128,512\n128-256,256,1024\n128-256,512,256\n128-256,1024,2048\n")
    logic = library_after(new_run(TARGET.name, shapes="s.csv", dtype="fp16", ops="gemm_universal"), Logic(TARGET))
    inside = [row for row in covering(logic) if any(each.holds(row.problem) for each in logic.ranges)]
    assert len(inside) > 1
    for row in inside:
        assert row.time_us == pytest.approx(min(true_us(row.problem, it.name) for it in logic.kernels()), rel=1e-3)


def test_every_heavy_row_of_a_range_gets_the_whole_warm_up(project, monkeypatch):
    shares = {}
    monkeypatch.setattr(
        "tiletune.bench.methods.warm_up", lambda device, _, share: shares.setdefault(device.loaded, share)
    )
    Path("s.csv").write_text("m,n,k\n1024-2048,2048,2048\n1024-2048,1024,4096\n512-1024,4096,2048\n")
    logic = library_after(new_run("gfx942", shapes="s.csv", dtype="fp16", ops="gemm_universal"), Logic(TARGET))
    inside = [row for row in logic.rows.values() if any(each.holds(row.problem) for each in logic.ranges)]
    assert {row.purpose for row in inside} == set(Purpose)
    assert {shares[row.problem] for row in inside} == {1}

    shares.clear()  # a later run times them again, though it does not list the ranges
    Path("s.csv").write_text("m,n,k\n64,128,128\n")
    later = new_run("gfx942", "later", shapes="s.csv", dtype="fp16", ops="gemm_universal")
    library_after(later, logic, device=Device("card", "2"))
    assert {shares[row.problem] for row in inside if not row.is_breakpoint} == {1}


def test_a_covering_kernel_that_is_wrong_does_not_ship(project):
    row = covering(tune())[0]
    logic = tune(
        name="second", time_of=lambda *call: None if call == (row.problem, row.kernel.name) else true_us(*call)
    )
    assert row.kernel not in logic.shipped_kernels()


def test_later_days_keep_the_fit_until_a_row_or_the_card_changes(project):
    first = tune(library={"covering_kernels": 2})
    assert tune(first, seed=1, library={"covering_kernels": 2}) == first
    more = tune(first, [*PROBLEMS, UNSEEN[0]], seed=1, library={"covering_kernels": 2})
    assert all(more.cost_factors[kernel] != factors for kernel, factors in first.cost_factors.items())

    assert tune(first, PROBLEMS[:2]).cost_factors == first.cost_factors
    assert not tune(first, PROBLEMS[:2], device=Device("another card", "1")).cost_factors
    assert not covering(tune(first, library={"covering_kernels": 0}))
    assert not covering(tune(first, merge={"prune_loss": 0.01}))
    promoted = covering(first)[0].problem
    assert tune(first, [promoted]).rows[promoted].purpose is Purpose.WORKLOAD


@pytest.mark.parametrize(("held", "has_screened", "adds"), [(1, False, False), (1, True, True), (0, False, True)])
def test_a_run_that_screens_nothing_adds_only_the_first_covering_kernels(project, held, has_screened, adds):
    before, run, history = tune(library={"covering_kernels": held}), run_on(PROBLEMS), history_of(screened())
    lists, _ = with_covering(run, history, before, shortlists(run, history, before), has_screened=has_screened)
    assert any(each.need is Need.COVERING for each in lists) == adds


def test_covering_kernels_wait_when_a_time_budget_has_run_out(project):
    late = Clock(Schedule(seconds=30, ending_s=1, finish_s=1, instance_s=1, finalist_s=1), used_s=60)
    assert not covering(tune(tune(library={"covering_kernels": 0}), clock=late))


@pytest.mark.parametrize(("seconds", "added"), [(3, 0), (11, 0), (13, 2)])
def test_covering_kernels_are_built_only_in_time_that_the_tuned_problems_leave(project, monkeypatch, seconds, added):
    monkeypatch.setattr("tiletune.bench.finalists.build_alone", lambda *_: {})
    monkeypatch.setattr(Clock, "used_s", 0)
    clock = Clock(Schedule(seconds=seconds, ending_s=1, finish_s=0, instance_s=1, finalist_s=8, problem_s=1))

    def lists(**library):
        run = run_on(PROBLEMS, library=library)
        return choose_finalists(run, history_of(screened()), Logic(TARGET), 16, True, clock).problems

    found = lists()
    assert found[: len(PROBLEMS)] == lists(covering_kernels=0)
    assert [shortlist.need for shortlist in found[len(PROBLEMS) :]] == [Need.COVERING] * added


def test_no_covering_kernel_is_probed_if_the_tuned_problems_use_up_the_time(project, monkeypatch):
    monkeypatch.setattr(Clock, "used_s", 0)
    clock = Clock(Schedule(seconds=30, ending_s=1, finish_s=1, instance_s=1, finalist_s=1))

    def kernels_run(**config):
        clock.used_s, seen = 0, set()

        def time_of(problem, name):
            seen.add(name)
            clock.used_s += 30 * (problem == PROBLEMS[-1])
            return true_us(problem, name)

        tune(time_of=time_of, clock=clock, benchmark={"finalists": 1}, **config)
        return seen

    assert kernels_run() == kernels_run(name="second", library={"covering_kernels": 0})


def test_a_logic_file_may_leave_out_the_factors_of_rereads(project):
    logic = tune(library={"covering_kernels": 0})
    document = yaml.safe_load(logic.encoded())
    for kernel in document["kernels"].values():
        del kernel["cost_factors"][6:]
    expected = {kernel: CostFactors(*factors[:6]) for kernel, factors in logic.cost_factors.items()}
    assert Logic.parse(Path("logic.yaml"), document).cost_factors == expected != {}


def test_an_offline_merge_gives_a_variant_one_fit(project):
    fitted, other, unfitted = tune(), tune(seed=1), tune(problems=UNSEEN[:5])
    assert merge_offline(fitted, other, 0.01, force=False).logic.cost_factors == fitted.cost_factors
    merged = merge_offline(unfitted, fitted, 0.01, force=False).logic
    assert merged.cost_factors == fitted.cost_factors
    assert all(tiling.is_fitted for tiling in merged.tilings(KERNELS).values())


def test_the_dispatcher_chooses_as_python_does_with_fitted_costs(project):
    rng, stream_k = random.Random(0), BUILT_IN["gemm_streamk"].families["tiled"]
    sharing = [
        stream_k.instance(VARIANT._replace(op="gemm_streamk"), {**KERNELS[-2].parameters, "peers": n}) for n in (2, 8)
    ]
    kernels = [*KERNELS[::8], *sharing]

    def drawn(count):
        return [gemm_problem(VARIANT, *(8 * int(2 ** rng.uniform(0, 8)) for _ in "mnk")) for _ in range(count)]

    factors = {kernel: CostFactors.rounded(rng.uniform(0.8, 1.25) for _ in CostFactors()) for kernel in kernels[1:]}
    library = library_with(TARGET.name, dict(zip(drawn(12), 2 * kernels, strict=True)), cost_factors=factors)
    logic, problems = read_library(library), drawn(1000)

    def chosen(selector):
        return [
            selector.choose(it, partial(BUILT_IN.expected_to_support, target=TARGET, problem=it)).kernel
            for it in problems
        ]

    expected = chosen(Selector(logic, VARIANT))
    assert dispatched(library, problems).kernels == [kernel.name for kernel in expected]
    assert set(expected) == set(kernels)
    assert expected != chosen(Selector(replace(logic, cost_factors={}), VARIANT))


@pytest.mark.thorough
def test_covering_kernels_are_built_verified_and_shipped(project):
    run = run_on(PROBLEMS, library={"covering_kernels": 2}, benchmark={"finalists": 1, "survey": 0})
    finalists = choose_finalists(run, history_of(screened()), Logic(TARGET), 2, last_try=True, builds_late=True)
    assert finalists.late
    made_up = [shortlist.problem for shortlist in finalists.problems if shortlist.need is Need.COVERING]
    harness = build_harness(run.ops, run.toolchain, run.store)
    final = compare_finalists(run, harness, finalists, Logic(TARGET), Path(tempfile.mkdtemp(dir=".")))
    merge(run, Logic(TARGET), final, Path("library.diff"))

    logic = read_library(project.library)
    assert [row.problem for row in covering(logic)] == sorted(made_up) != []
    assert logic.cost_factors.keys() == set(logic.kernels())
    for row in covering(logic):
        results = run.store.results(row.build, row.kernel.name)
        assert (row.problem, Status.OK) in [(result.problem, result.status) for result in results]
        assert row.kernel.name in read_manifest(project.library).kernels
        assert f"@@ {row.problem.title} (covering): added" in Path("library.diff").read_text()


@pytest.mark.thorough
def test_a_run_fits_its_own_times_and_reports_only_the_workload_s_problems(project):
    run_on(PROBLEMS)
    project.write("space.json", tiled_space(tile_m=[16, 32, 48, 64, 96], tile_n=[32, 64, 96]))
    project.write("config/config.yaml", "spaces: {gemm_universal: space.json}\nbenchmark: {skip_ratio: 0, survey: 0}")
    project.run("daily", shapes="s.csv", dtype="fp16")
    summary, logic = project.json("summary"), read_library(project.library)
    (fit,) = summary["cost_fits"]
    assert (fit["problems"], fit["times"], len(summary["problems"])) == (12, 12 * 15, 12)
    assert (fit["is_used"], summary["covering_rows"]) == (bool(logic.cost_factors), len(covering(logic)))
    assert "fitted to 180 times on 12 problems" in (project.results() / "report.html").read_text()

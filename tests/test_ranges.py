"""Tuning a range of m: its breakpoints on a scripted device, the shipped dispatcher, and the whole pipeline."""

import csv
import random
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pipeline import command, tiled_space
from scripted import CARD, ScriptedDevice
from support import BUILT_IN, candidates_of, dispatched, gemm_problem, library_with, new_run, tiled_instance, variant_of
from tiletune import Library
from tiletune.bench.final import FinalPass
from tiletune.core.errors import InputError
from tiletune.core.ranges import ProblemRange, m_of
from tiletune.library.logic import Logic, Purpose, read_library
from tiletune.library.merge.account import Account
from tiletune.library.merge.offline import merge_offline
from tiletune.library.selection import Selector
from tiletune.library.wins import wins_of
from tiletune.report.ranges import range_summaries
from tiletune.search.allocate import allocate
from tiletune.search.sample import sample_round
from tiletune.store.history import History
from tiletune.store.manifests import Finalists, Shortlist
from tiletune.store.schedule import UNLIMITED, Clock, Schedule
from tiletune.targets import find_target
from tiletune.targets.device import Device

TARGET, VARIANT = find_target("emu-gfx942"), variant_of("gemm_universal", "fp16", "rcr")
KERNELS = [
    tiled_instance(VARIANT, tile_m=m, tile_n=n) for m, n in ((16, 128), (48, 128), (64, 64), (96, 64), (128, 128))
]
TILINGS = {kernel.name: BUILT_IN.tiling_of(kernel, TARGET) for kernel in KERNELS}


def at(m, n=512):
    return gemm_problem(VARIANT, m, n, 256)


@cache
def in_waves(problem, name):
    """Made-up times that rise with each wave. The vendor is a tenth slower than the best kernel."""
    if name == "vendor":
        return 1.1 * min(in_waves(problem, kernel.name) for kernel in KERNELS)
    return 100 * TILINGS[name].cost(problem) if name in TILINGS else 10**9


class Day:
    """One run's final comparison and merge."""

    def __init__(self, before=None, m="1-2048", time_of=in_waves, device=CARD, clock=UNLIMITED, **config):
        Path("s.csv").write_text(f"m,n,k,dtype\n{m},512,256,fp16\n")
        run = new_run(TARGET.name, shapes="s.csv", ops="gemm_universal", **config)
        before, journal = before or Logic(TARGET), Path(tempfile.mkdtemp(dir="."))
        held = {problem: [row.kernel] for problem, row in before.rows.items()}
        lists = [Shortlist(each, held.get(each, []) + KERNELS) for each in run.problems]
        finalists = Finalists(barred=[], failures=[], problems=lists)
        scripted = ScriptedDevice(run, time_of, device, vendor_version="1")
        final = FinalPass(run, scripted, finalists, before, journal, clock).run()
        self.timed = [m_of(it.problem) for swept in final.swept for it in swept.comparisons if not it.measured_in]
        self.run, self.final, self.account = run, final, Account(run, before, final)
        self.logic = Logic.parse(Path("logic.yaml"), yaml.safe_load(self.account.after.encoded()))
        self.breakpoints = {m_of(problem): row for problem, row in self.logic.rows.items() if row.is_breakpoint}

    def losses(self):
        selector = Selector(self.logic, VARIANT)
        chosen = {at(m): selector.choose(at(m), lambda _: True).kernel for m in range(1, 2049, 3)}
        best = {problem: min(in_waves(problem, name) for name in TILINGS) for problem in chosen}
        return np.array([in_waves(problem, kernel.name) / best[problem] - 1 for problem, kernel in chosen.items()])


def test_breakpoints_lie_where_a_wave_ends_and_serve_better_than_the_points_alone(project):
    day, points_alone = Day(), Day(benchmark={"breakpoints": 0})
    assert len(day.breakpoints) > 10
    assert not points_alone.breakpoints
    for m, row in day.breakpoints.items():
        assert in_waves(at(m + 1), row.kernel.name) > row.time_us + 1
    assert day.losses().mean() < points_alone.losses().mean() / 2
    assert "+ (1-2048)x512x256 fp16 rcr\n" in day.account.diff()

    (summary,) = range_summaries(day.logic)
    assert [m for each in summary.stretches for m in range(each.least_m, each.most_m + 1)] == list(range(1, 2049))
    assert (summary.measured, summary.unserved) == (len(day.logic.rows), 0)


@given(st.integers(1, 5000), st.integers(0, 5000), st.integers(1, 16))
def test_each_step_of_a_range_lies_below_exactly_one_point(least_m, width, per_doubling):
    tuned = ProblemRange(at(least_m + width), least_m)
    below = [step for point in tuned.points() for step in tuned.steps_below(point, per_doubling)]
    assert sorted(below) == tuned.steps(per_doubling)
    assert all(tuned.holds(step) and step not in tuned.points() for step in below)
    assert not tuned.steps_below(at(tuned.most_m, n=64), per_doubling)


def test_a_first_round_tries_the_tiles_that_suit_the_values_of_m_between_the_points(project):
    def tiles(m):
        Path("s.csv").write_text("m,n,k,dtype\n" + "".join(f"{each},4096,4096,bf16\n" for each in m))
        run = new_run("sm_90", shapes="s.csv", ops="gemm_universal", budget=24, rounds=1)
        candidates = candidates_of(run)
        picks = sample_round(run, 0, candidates, allocate(run, candidates, History()), History(), []).picks
        return {(pick.instance.parameters["tile_m"], pick.instance.parameters["tile_n"]) for pick in picks}

    # At m = 448, 32 by 4 such tiles make one wave.
    assert (128, 112) in tiles(["384-512"]) - tiles([384, 512])


def test_later_days_measure_again_only_what_has_changed(project):
    first = Day()
    for m in ("1-2048", "3000"):
        again = Day(first.logic, m)
        assert (again.timed, again.breakpoints, again.logic.ranges) == ([], first.breakpoints, first.logic.ranges)

    upgraded = Day(first.logic, "2048", device=Device("card", "2"))
    assert upgraded.timed == sorted(first.breakpoints)
    assert {row.device.driver for row in upgraded.logic.rows.values()} == {"2"}

    assert [each.bounds for each in Day(first.logic, "1024-4096").logic.ranges] == ["1-4096"]
    m = min(first.breakpoints)
    assert not Day(first.logic, m).logic.rows[at(m)].is_breakpoint


def test_a_breakpoint_takes_the_place_of_an_unwanted_covering_row_that_another_run_has_just_added(project):
    day = Day(library={"covering_kernels": 0})
    problem, row = next((problem, row) for problem, row in day.logic.rows.items() if row.is_breakpoint)
    covering = replace(row, kernel=next(each for each in KERNELS if each != row.kernel), purpose=Purpose.COVERING)
    account = Account(day.run, Logic(TARGET, {problem: covering}), day.final)
    assert account.after.rows[problem].kernel == row.kernel
    assert f"@@ {problem.title} (breakpoint): changed\n" in account.diff()


def test_a_kernel_that_is_wrong_at_a_breakpoint_leaves_the_library(project):
    m, row = max(Day().breakpoints.items())
    day = Day(name="second", time_of=lambda *call: None if call == (at(m), row.kernel.name) else in_waves(*call))
    assert row.kernel not in day.logic.shipped_kernels()
    assert range_summaries(day.logic)[0].unserved == 0


def test_no_kernel_ships_for_a_breakpoint_alone(project):
    """It may come from another library, whose binary this store has never verified."""
    first, foreign = Day(), tiled_instance(VARIANT, group_m=2)
    m, row = max(first.breakpoints.items())
    outside = replace(row, problem=at(3000))
    edited = replace(first.logic, rows=first.logic.rows | {at(m): replace(row, kernel=foreign), at(3000): outside})
    day = Day(edited)
    assert (day.timed, day.logic) == ([m], first.logic)


def test_a_time_budget_that_has_run_out_keeps_the_breakpoints_that_are_still_valid(project):
    first = Day(benchmark={"breakpoints": 1})
    late = Clock(Schedule(seconds=30, ending_s=1, finish_s=1, instance_s=1, finalist_s=1), used_s=60)
    hurried = Day(first.logic, clock=late)
    assert (hurried.timed, hurried.breakpoints) == ([], first.breakpoints)
    assert not Day(first.logic, clock=late, device=Device("another card", "1")).breakpoints


def test_breakpoints_bring_no_kernel_back_into_a_pruned_library(project):
    day = Day(merge={"prune_loss": 0.3})
    assert day.breakpoints
    assert day.logic.kernels() == day.logic.workload_only().kernels()
    assert len(day.logic.kernels()) < len(Day().logic.kernels())


def test_breakpoints_widen_the_evidence_but_a_range_alone_is_none(project):
    def claimed(logic):
        wins = wins_of(BUILT_IN, TARGET, logic.rows.values())
        return {m: win.row.kernel for win in wins for m in range(win.least_m, win.key.sizes[0] + 1)}

    with_them, without = claimed(Day().logic), claimed(Day(benchmark={"breakpoints": 0}).logic)
    assert len(without) < len(with_them) < 2048
    assert all(in_waves(at(m), kernel.name) < in_waves(at(m), "vendor") for m, kernel in with_them.items())


def test_an_offline_merge_joins_ranges_and_prefers_a_tuned_row_to_a_breakpoint(project):
    low, high = Day(m="1-512").logic, Day(m="384-2048").logic
    m = next(m_of(problem) for problem, row in low.rows.items() if row.is_breakpoint)
    tuned = Day(m=m).logic
    for force in (False, True):
        for pair in ((low, high), (high, low)):
            assert [each.bounds for each in merge_offline(*pair, 0.01, force).logic.ranges] == ["1-2048"]
        for pair in ((low, tuned), (tuned, low)):
            assert merge_offline(*pair, 0.01, force).logic.rows[at(m)] == tuned.rows[at(m)]


def test_an_edited_range_is_checked(project):
    text = Day(m="16-64").logic.encoded().decode()
    with pytest.raises(InputError, match=r"ranges\[0\]: least_m is 100, which is more than"):
        Logic.read(project.write("logic.yaml", "# edited\n" + text.replace("least_m: 16", "least_m: 100")))


def test_the_dispatcher_takes_the_next_larger_row_inside_a_range_as_python_does(project):
    rng, ranges = random.Random(0), [ProblemRange(at(300), 10), ProblemRange(at(100, n=64), 1)]
    problems = {*ranges[0].points(), *ranges[1].points(), at(5), at(100), at(150), at(400), at(50, n=64)} - {at(256)}
    library = library_with(
        TARGET.name, {problem: rng.choice(KERNELS[:3]) for problem in sorted(problems)}, ranges=ranges
    )
    logic, log = read_library(library), project.folder / "calls.csv"
    asked = [*(at(m, n) for n in (64, 512) for m in range(1, 420)), replace(at(70), beta_zero=False)]
    kernels, selector = dispatched(library, asked, TILETUNE_LOG=log).kernels, Selector(logic, VARIANT)
    rows = [selector.choose(each, partial(BUILT_IN.expected_to_support, target=TARGET, problem=each)) for each in asked]
    assert kernels == [row.kernel.name for row in rows]

    matches = (line["match"] for line in csv.DictReader(log.read_text().splitlines()))
    served = {problem: row for problem, row, match in zip(asked, rows, matches, strict=True) if match == "range"}
    inside = {*map(at, range(10, 193)), *map(at, range(257, 301)), *(at(m, n=64) for m in range(1, 101))}
    assert served.keys() == inside - problems
    for problem, row in served.items():
        assert row.problem == min(each for each in problems if each.sizes["n"] == problem.sizes["n"] and each > problem)


@pytest.mark.thorough
def test_a_range_goes_from_a_shape_file_to_a_library_that_multiplies_at_any_m(project):
    project.write("s.csv", "m,n,k,dtype\n16..256,1024,32,fp16\n")
    project.write("space.json", tiled_space(tile_m=[16, 32, 64]))
    project.write("config/config.yaml", "spaces: {gemm_universal: space.json}\nmerge: {min_gain: 0.9}")
    printed = project.run("daily", shapes="s.csv")
    logic, (summary,) = read_library(project.library), project.json("summary")["ranges"]
    assert any(row.is_breakpoint for row in logic.rows.values())
    assert (summary["measured"], summary["unserved"]) == (len(logic.rows), 0)
    assert "1 range of m" in printed.stdout + printed.stderr
    assert "(16-256)x1024x32 fp16 rcr: measured at" in (project.results() / "report.html").read_text()

    library, rng = Library.load(project.library), np.random.default_rng(0)
    for m in (17, 100, 255):
        a, b = rng.integers(-2, 3, (m, 32)).astype("f2"), rng.integers(-2, 3, (1024, 32)).astype("f2").T
        assert np.array_equal(library.gemm(a, b), a @ b)

    compared = list(csv.DictReader(project.call("compare", "s.csv").stdout.splitlines()))
    selected = list(csv.DictReader(command("select", project.library, "s.csv").stdout.splitlines()))
    assert [int(line["m"]) for line in compared] == [16, 22, 32, 45, 64, 90, 128, 156, 192, 221, 256]
    rows = list(logic.rows.values())
    assert [line["kernel"] for line in compared] == [rows[int(line["row"])].kernel.name for line in selected]

    version = project.library.resolve()
    project.run("daily", shapes="s.csv", run="second")
    assert project.library.resolve() == version

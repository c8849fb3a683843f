"""A row that has no challenger and is not stale is left out of the final comparison."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec.structs import replace as replace_fields

from scripted import CARD, ScriptedDevice
from support import GEMM, new_run, tiled_instance
from tiletune.bench.final import FinalPass
from tiletune.bench.shortlists import shortlists
from tiletune.core.status import Status
from tiletune.library.logic import Logic
from tiletune.library.merge.account import Account
from tiletune.store.history import History
from tiletune.store.manifests import Finalists
from tiletune.targets.device import Device

A, B, C, D = (tiled_instance(GEMM.variants[0], group_m=group) for group in (1, 2, 3, 4))


class Days:
    """The screen and the final comparison agree on the times."""

    def __init__(self):
        self.first = new_run("emu-gfx942", ops=GEMM.name, shapes="shapes.csv")
        self.logic, self.days = Logic(self.first.target), 0

    def tune(self, times, device=CARD, vendor_version="1"):
        """Returns the kernels that ran on the problem."""
        self.days += 1
        run, history, ran = replace(self.first, name=f"day{self.days}"), History(), set()
        for kernel, time in times.items():
            history.add(kernel, dict.fromkeys(run.problems, time))
        by_name = {kernel.name: time for kernel, time in times.items()}

        def time_of(problem, name):
            ran.update([name] if problem in run.problems else [])
            return by_name.get(name, 200)

        finalists = Finalists(barred=[], failures=[], problems=shortlists(run, history, self.logic))
        scripted, journal = ScriptedDevice(run, time_of, device, vendor_version), Path(tempfile.mkdtemp(dir="."))
        self.final = FinalPass(run, scripted, finalists, self.logic, journal).run()
        self.logic = Account(run, self.logic, self.final).after
        return {kernel for kernel in times if kernel.name in ran}


@pytest.fixture
def days(project, monkeypatch):
    project.write("shapes.csv", "m,n,k,dtype\n16,64,64,fp16\n")
    monkeypatch.setattr("tiletune.build.shippable.Shippable.is_whole", lambda _: True)
    days = Days()
    assert days.tune({A: 100, B: 101}) == {A, B}
    return days


def test_kernels_that_have_lost_or_are_clearly_slower_do_not_challenge(days):
    before = days.logic
    assert days.tune({A: 100, B: 101, C: 110}) == set()
    (comparison,) = days.final.comparisons
    assert (days.logic, comparison.measured_in, comparison.vendor_us) == (before, "day1", 200)


def test_a_new_kernel_that_may_be_faster_does_once(days):
    assert days.tune({A: 100, B: 101, D: 102}) == {A, B, D}
    assert days.tune({A: 100, B: 101, D: 102}) == set()


def test_with_a_time_budget_only_a_kernel_that_is_faster_in_the_screen_does(days):
    days.first = replace(days.first, settings=replace_fields(days.first.settings, seconds=120))
    assert days.tune({A: 100, D: 99.5}) == set()
    assert days.tune({A: 100, D: 98}) == {A, D}


def test_a_winner_that_was_rolled_back_challenges_again(days):
    before = days.logic
    days.tune({A: 100, C: 80})
    days.logic = before
    assert days.tune({A: 100, C: 80}) == {A, C}
    assert days.logic.kernels() == [C]


def test_a_failure_that_was_stored_meanwhile_unsettles_the_row(days):
    run = days.first
    crash = replace_fields(run.store.results(run.build_of(A), A.name)[-1], status=Status.CRASH, time_us=None)
    run.store.add_result(run.build_of(A), crash)
    assert days.tune({A: 100, B: 101}) == {B}
    assert days.logic.kernels() == [B]


def test_a_new_driver_or_vendor_library_has_the_row_timed_again(days):
    assert A in days.tune({A: 100, B: 101}, vendor_version="2")
    assert [row.vendor for row in days.logic.rows.values()] == ["vendor 2"]
    assert days.tune({A: 100, B: 101}, vendor_version="2") == set()
    assert A in days.tune({A: 100, B: 101}, vendor_version="2", device=Device("card", "2"))


def test_a_day_without_the_vendor_s_library_keeps_the_row_s_evidence(days):
    before = days.logic
    days.tune({A: 100, B: 101}, vendor_version=None)
    assert days.logic == before

"""hipBLASLt's grouped call and swizzled weights as baselines, against stand-ins that note what they are asked to do."""

import dataclasses
from collections import Counter

import pytest
from msgspec.structs import replace

from stand_ins import HEADERS, build_stand_ins
from support import gemm_problem, policy_for, toolchain_or_skip, variant_of
from tiletune.bench.harness import build_harness
from tiletune.bench.methods import Effort, time_with_baselines
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.ops import BUILT_IN
from tiletune.store.store import Store

pytestmark = pytest.mark.thorough

RELEASES = {"ROCm 7": [], "ROCm 6": ["-DROCM_6", "-DNUMBER=1000"], "another card": ["-DLACKS_SPECIAL_KERNELS"]}
NON_EMPTY_GROUPS = 8  # of nine


@pytest.fixture(scope="module")
def harnesses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hipblaslt")
    folders = {
        release: [str(build_stand_ins(folder / release, *flags, libraries=["hipblaslt"]))]
        for release, flags in RELEASES.items()
    }
    toolchain = dataclasses.replace(toolchain_or_skip("emu-gfx942", [HEADERS]), library_folders=folders["ROCm 7"])
    harness = build_harness(BUILT_IN, toolchain, Store(folder, "emu-gfx942"))
    assert not harness.missing_vendors
    harness = replace(harness, vendors={"hipblaslt": harness.vendors["hipblaslt"]})
    return {release: replace(harness, library_folders=each) for release, each in folders.items()}


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_NOTES", str(tmp_path / "notes"))
    return lambda: Counter((tmp_path / "notes").read_text().splitlines())


def problem_of(op, dtype, n, k):
    sizes = {"batch": 9} if op == "grouped_gemm" else {}
    return gemm_problem(variant_of(op, dtype, "rcr"), 70, n, k, **sizes)


def status_of_baseline(harness, problem):
    with Supervisor(harness, policy_for("emu-gfx942"), BUILT_IN) as supervisor:
        supervisor.open_vendor()
        supervisor.load(BUILT_IN.case_of(problem, supervisor.target))
        baseline = Candidate("hipblaslt", harness.vendors["hipblaslt"], f"vendor_{problem.variant}", is_baseline=True)
        return supervisor.verify(baseline).status


@pytest.mark.parametrize(
    ("release", "dtype", "calls"),
    [
        ("ROCm 7", "bf16", {"grouped": 1}),
        ("ROCm 6", "fp16", {"grouped": 1}),
        ("ROCm 7", "fp8", {"plain": NON_EMPTY_GROUPS}),
        ("another card", "bf16", {"plain": NON_EMPTY_GROUPS}),
    ],
)
def test_the_groups_are_one_call_if_the_library_has_a_kernel_for_that(harnesses, notes, release, dtype, calls):
    assert status_of_baseline(harnesses[release], problem_of("grouped_gemm", dtype, 24, 32)) == "ok"
    assert notes() == calls | {"destroys a grouped call": 1}


@pytest.mark.parametrize(
    ("release", "dtype", "n", "k", "call"),
    [
        ("ROCm 7", "bf16", 32, 64, "swizzled"),
        ("ROCm 7", "fp16", 37, 75, "swizzled"),
        ("ROCm 7", "fp8", 40, 80, "swizzled"),
        ("ROCm 7", "bf8", 40, 80, "plain"),
        ("ROCm 6", "bf16", 32, 64, "plain"),  # it would take the order, and ignore it
        ("another card", "bf16", 32, 64, "plain"),
    ],
)
def test_the_weights_are_swizzled_if_the_library_has_a_kernel_for_that(harnesses, notes, release, dtype, n, k, call):
    assert status_of_baseline(harnesses[release], problem_of("gemm_preshuffle", dtype, n, k)) == "ok"
    assert notes() == {call: 1}


@pytest.mark.parametrize(("op", "call"), [("grouped_gemm", "grouped"), ("gemm_preshuffle", "swizzled")])
def test_each_is_timed_in_a_graph(harnesses, notes, op, call):
    with Supervisor(harnesses["ROCm 7"], policy_for("emu-gfx942", launches=4), BUILT_IN) as supervisor:
        supervisor.open_vendor()
        _, baselines = time_with_baselines(supervisor, problem_of(op, "bf16", 24, 32), [], Effort(3))
    timed = baselines["hipblaslt"]
    assert (timed.status, timed.detail, len(timed.samples_us)) == ("ok", "", 3)
    assert (notes()[call] > 4, notes()["plain"]) == (True, 0)

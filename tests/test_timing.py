"""How the screen and the final comparison spend their samples and rank kernels, on a scripted device."""

import itertools
import random
import sys
import time

import numpy as np
import pytest
from msgspec.structs import replace

from scripted import ScriptedDevice
from support import GEMM, candidates_of, gemm_problem, new_run, synthetic_row, tiled_instance
from tiletune.bench.harness import build_harness
from tiletune.bench.methods import Effort, time_interleaved
from tiletune.bench.screen import Screen, screen
from tiletune.bench.shortlists import fastest
from tiletune.bench.worker import Candidate
from tiletune.build.backends import Backends
from tiletune.build.binaries import compile_shard, write_sources
from tiletune.build.listing import enumerate_pools
from tiletune.compilers.resources import Resources
from tiletune.core.problem import Pick
from tiletune.core.status import Status
from tiletune.library.merge.contest import why_stale, winner
from tiletune.store.history import History
from tiletune.store.manifests import Sample
from tiletune.store.past import Past
from tiletune.store.results import Binary
from tiletune.store.validity import usable_binary

VARIANT = GEMM.variants[0]
PROBLEM = gemm_problem(VARIANT, 1024, 1024, 256)
KERNELS = [tiled_instance(VARIANT, group_m=group) for group in range(1, 11)]


@pytest.fixture
def run_with(project):
    project.write("shapes.csv", "m,n,k,dtype\n1024,1024,256,fp16\n")
    return lambda name="first", retime=False, **settings: new_run(
        "gfx942", name, ops="gemm_universal", shapes="shapes.csv", retime=retime, benchmark=settings
    )


@pytest.fixture(autouse=True)
def quick_clock(monkeypatch):
    """Every look at the clock takes 30 ms."""
    ticks = itertools.count()
    monkeypatch.setattr("tiletune.bench.methods.time", type("Clock", (), {"time": time.time}))
    monkeypatch.setattr("tiletune.bench.methods.time.monotonic", lambda: 0.03 * next(ticks), raising=False)


def screened(run, time_of, kernels=KERNELS):
    for kernel in kernels:
        any_binary = Binary(instance=kernel, run=run.name, status=Status.OK, module=sys.executable)
        run.store.add_binary(run.build_of(kernel), any_binary)
    picks = [Pick(kernel, [PROBLEM.key], "test") for kernel in kernels]
    return Screen(
        run, ScriptedDevice(run, lambda problem, name: time_of(name) if problem == PROBLEM else 1), picks
    ).run()


@pytest.mark.parametrize("slow_calls", [5, 15, 25, 40])
def test_the_best_kernel_wins_though_it_runs_first_on_a_slow_device(run_with, slow_calls):
    run, calls = run_with(finalists=1), itertools.count()
    screen = screened(
        run, lambda name: (100 if name == KERNELS[0].name else 110) * (1.3 if next(calls) < slow_calls else 1)
    )
    assert list(fastest(run, History().with_screens([screen]), PROBLEM)) == KERNELS[:1]


@pytest.mark.parametrize(
    ("settings", "samples"), [({}, [3, 3, 1]), ({"slow_ratio": 0}, [3, 3, 3]), ({"screen_samples": 5}, [5, 5, 1])]
)
def test_the_screen_drops_clear_losers_early(run_with, settings, samples):
    times = dict(zip([kernel.name for kernel in KERNELS], (100, 120, 130), strict=False))
    results = screened(run_with(**settings), times.get, KERNELS[:3]).results
    assert [len(result.samples_us) for result in results] == samples


@pytest.mark.parametrize(("spread", "least", "most"), [(0.002, 15, 15), (0.03, 16, 199), (0.3, 200, 200)])
def test_finalists_are_timed_in_turns_until_their_intervals_are_tight(run_with, spread, least, most):
    run, rng, order = run_with(max_samples=200, warm_up_s=0, verify_inputs=1), random.Random(1), []
    device = ScriptedDevice(run, lambda _, name: order.append(name) or 100 * rng.lognormvariate(0, spread))
    outcomes, _ = time_interleaved(
        device, PROBLEM, [Candidate(name, "", name) for name in "ab"], Effort.full(run.policy)
    )
    assert all(least <= len(outcome.samples_us) <= most for outcome in outcomes)
    assert most == 200 or all(2 * outcome.noise <= 0.01 for outcome in outcomes)
    assert "".join(order).startswith("ab" + "abba" * 7)


@pytest.mark.parametrize("true_us", [(100, 101), (103, 100, 102), (100, 104, 101, 102, 130)])
def test_a_drop_of_the_clocks_at_any_moment_leaves_the_ratios_as_they_are(run_with, true_us):
    run, samples = run_with(warm_up_s=0), 5
    candidates = [Candidate(str(time_us), "", None) for time_us in true_us]
    for drop in range((1 + samples) * len(true_us)):
        speeds = itertools.chain([1] * drop, itertools.repeat(0.9))
        device = ScriptedDevice(run, lambda _, name, speeds=speeds: float(name) / next(speeds))
        outcomes, _ = time_interleaved(device, PROBLEM, candidates, Effort(samples))
        slowdowns = [outcome.time_us / time_us for outcome, time_us in zip(outcomes, true_us, strict=True)]
        assert slowdowns == pytest.approx([slowdowns[0]] * len(true_us))
        assert 0.999 < slowdowns[0] < 1.001 / 0.9


@pytest.mark.parametrize(
    "change",
    [{"cache": "warm"}, {"spacing": "back_to_back"}, {"timer": "host"}, {"data": "zeros"}, {"rotating_mib": 1}],
)
def test_times_of_two_protocols_are_never_compared_but_failures_carry_over(run_with, change):
    cold, other = run_with(), run_with("second", **change)
    results = screened(cold, lambda name: name != KERNELS[0].name and 100).results
    assert {result.protocol for result in results} == {"cold-graph-2 spacing=apart"}
    assert len(Past(run_with("second", final_samples=20, rotating_mib=768)).own().names()) == len(KERNELS)
    assert Past(other).own().names() == Past(other).own().barred() == {KERNELS[0].name}
    assert screened(other, lambda _: 50).timed == len(KERNELS) - 1
    row = synthetic_row(PROBLEM, KERNELS[1], build=cold.build_of(KERNELS[1]), protocol=cold.policy.protocol)
    assert [why_stale(row, run, row.device) for run in (cold, other)] == [None, "timing protocol"]


def test_retiming_takes_the_stored_instances_again_once(run_with):
    first = run_with(skip_ratio=0)
    pool, _skinny = enumerate_pools(Backends.for_run(first), first.settings.spaces, [PROBLEM])
    stored = [pool.instance(row) for row in (0, 50)]
    screened(first, lambda _: 100, stored)
    again = run_with(retime=True, skip_ratio=0)
    assert np.flatnonzero(candidates_of(again, Past(again).own())[0].new).tolist() == [0, 50]
    assert [screened(again, lambda _: 70, stored).timed for _ in range(2)] == [2, 0]
    ((_, times),) = Past(run_with("later")).own().sound_times(PROBLEM.key)
    assert list(times.values()) == [70, 70]


@pytest.mark.parametrize(("rank_by", "tile"), [("device", 64), ("compute_unit", 256)])
def test_ranking_by_compute_unit_favours_a_kernel_that_leaves_most_of_the_device_free(run_with, rank_by, tile):
    times = {tiled_instance(VARIANT, tile_m=side, tile_n=side): time for side, time in ((64, 10), (256, 30))}
    run = run_with(rank_by=rank_by, finalists=1)
    best = winner(run, [synthetic_row(PROBLEM, kernel, time) for kernel, time in times.items()], None)
    assert (best.kernel.parameters["tile_m"], best.time_us) == (tile, times[best.kernel])
    screen = screened(run, {kernel.name: time for kernel, time in times.items()}.get, list(times))
    assert list(fastest(run, History().with_screens([screen]), PROBLEM)) == [best.kernel]


@pytest.mark.parametrize("min_fill", [0.8, 1])
def test_tiles_that_fill_the_device_poorly_are_skipped_unless_all_do(run_with, min_fill):
    run = run_with(min_fill=min_fill, skip_ratio=0)
    candidates, _skinny = candidates_of(run)
    pool = candidates.pool
    p, wanted = pool.points, candidates.wanted(0, candidates.estimates(0))
    assert list(map(bool, candidates.problems_to_time(np.arange(0, len(pool), 50)))) == wanted[::50].tolist()
    slices = np.minimum(p.split_k, -(-256 // p.tile_k))
    waves = np.ceil(np.ceil(1024 / p.tile_m) * np.ceil(1024 / p.tile_n) * slices / 304)
    fill = 1024**2 * slices / (waves * 304 * p.tile_m * p.tile_n)
    assert 0 < wanted.sum() < len(pool)
    assert fill[wanted].min() >= min(min_fill, fill.max()) - 1e-9


@pytest.mark.parametrize(("allowed", "status"), [(False, "unsupported"), (True, "ok")])
def test_a_kernel_that_spills_is_timed_only_on_request(project, allowed, status):
    shapes = str(project.write("s.csv", "m,n,k,dtype\n32,32,32,fp16\n"))
    run = new_run("emu-gfx942", shapes=shapes, benchmark={"allow_spills": allowed})
    kernel = tiled_instance(run.problems[0].variant)
    picks, backends = [Pick(kernel, [run.problems[0].key], "test")], Backends.for_run(run)
    compile_shard(run, backends, picks, write_sources(backends, Sample(0, picks), project.folder), last_try=True)
    spilling = replace(usable_binary(run, kernel), resources=Resources(spilled_bytes=8))
    run.store.add_binary(run.build_of(kernel), spilling)
    screened = screen(run, build_harness(run.ops, run.toolchain, run.store), picks)
    assert (screened.results[0].status, screened.spilling) == (status, not allowed)

"""The back ends: one of a plain list needs no change to the stages, and our own families share compiler calls."""

from dataclasses import replace

import pytest

from pipeline import thorough
from support import GEMM, candidates_of, gemm_problem, new_run, tiled_instance, toolchain_or_skip
from tiletune.bench.harness import build_harness
from tiletune.bench.screen import screen
from tiletune.build.backends import Backends
from tiletune.build.backends.templates import TemplateBackend
from tiletune.build.binaries import compile_shard, write_sources
from tiletune.build.listing import enumerate_pools
from tiletune.core.problem import Pick
from tiletune.search.allocate import allocate
from tiletune.search.candidates import find_candidates
from tiletune.search.sample import sample_round
from tiletune.space.enumeration import Listing
from tiletune.space.pool import Pool
from tiletune.store.history import History
from tiletune.store.manifests import Sample
from tiletune.store.validity import usable_binary

PROBLEM = gemm_problem(GEMM.variants[0], 48, 64, 96)
# No grid has just these, and the default space has none of them.
LISTED = [
    tiled_instance(PROBLEM.variant, tile_m=16, group_m=3),
    tiled_instance(PROBLEM.variant, tile_n=64, group_m=5),
    tiled_instance(PROBLEM.variant, vector=1, group_m=7),
]


class ListBackend(TemplateBackend):
    def list_instances(self, space, family, variant):
        if family.name != "tiled":
            return Listing(None)
        return Listing(Pool.of_list(variant, family, 1, [instance.parameters for instance in LISTED]))


def test_a_plain_list_is_searched_built_and_screened(project):
    shapes = project.write("shapes.csv", "m,n,k,dtype\n48,64,96,fp16\n")
    run = new_run("emu-gfx942", ops=GEMM.name, shapes=str(shapes), budget=10)
    backends = replace(Backends.for_run(run), by_name={"tiletune": ListBackend(run.ops, run.toolchain)})
    pools = enumerate_pools(backends, run.settings.spaces, run.problems)
    pools = [Pool.from_stored(pool.to_stored(), run.ops) for pool in pools]
    candidates = find_candidates(run, pools, History())
    sample = sample_round(run, 0, candidates, allocate(run, candidates, History()), History(), [])
    assert sorted(pick.instance for pick in sample.picks) == sorted(LISTED)

    sources = write_sources(backends, sample, project.folder / "sources")
    compiled = compile_shard(run, backends, sample.picks, sources, last_try=True)
    screened = screen(run, build_harness(run.ops, run.toolchain, run.store), compiled.picks)
    assert [(result.problem, result.status) for result in screened.results] == [(PROBLEM, "ok")] * 3


@pytest.mark.parametrize("target", ["emu-gfx942", *thorough("gfx942", "sm_90")])
def test_one_compiler_call_builds_a_kernel_of_every_built_in_family(project, target):
    toolchain_or_skip(target)
    run = new_run(target)
    backends = Backends.for_run(run)
    kernels = [
        op.fallback(op.variants_on(run.target)[0], run.target) for op in run.ops.values() if op.serves == op.name
    ]
    kernels += [each.pool.instance(0) for each in candidates_of(run)]
    picks = [Pick(kernel, [], "test") for kernel in {run.build_of(kernel): kernel for kernel in kernels}.values()]
    sources = write_sources(backends, Sample(0, picks), project.folder / "sources")
    assert compile_shard(run, backends, picks, sources, last_try=True).compiled == len(picks) > len(run.ops)
    assert len({usable_binary(run, pick.instance).module for pick in picks}) == 1

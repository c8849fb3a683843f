"""The kernels on a real GPU. `make test-gpu` runs these tests."""

import contextlib
import functools
import os
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline import Project
from support import (
    GEMM,
    ROOT,
    build_candidates,
    build_cpp_example,
    covering_instances,
    dispatched,
    gemm_problem,
    gpu_or_skip,
    library_with,
    one_of_each_main_loop,
    quantised_variants,
    random_cases,
    run_cpp_example,
    sample_of,
    supervisor_for,
    tiled_instance,
    variant_of,
    verify_all,
)
from tiletune import Library
from tiletune.bench.harness import build_harness
from tiletune.bench.methods import Effort, time_interleaved
from tiletune.core.problem import EpilogueOp, Variant
from tiletune.formats.op_folder import read_op_folder
from tiletune.formats.workloads import read_shapes
from tiletune.library.logic import read_library
from tiletune.ops import BUILT_IN
from tiletune.ops.cases import Case
from tiletune.store.store import Store

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("gpu")


@pytest.fixture(scope="module", params=["tiled", "hopper"])
def family(request, folder):
    toolchain = gpu_or_skip()
    if not GEMM.families[request.param].runs_on(toolchain.target):
        pytest.skip(f"the {request.param} family does not run on {toolchain.target.name}")
    instances = covering_instances(toolchain.target, request.param, at_least=96)
    return request.param, toolchain, build_candidates(toolchain, instances, folder)


def test_ragged_problems(family, folder):
    _, toolchain, candidates = family
    rng = np.random.default_rng(1)

    def cases(variant):
        sizes = [
            (1, 1, 1),
            (1, 520, 2056),
            (520, 1, 2056),
            *rng.integers(1, 1500, (2, 3)),
            *rng.integers(1, 300, (2, 3)) * 8,
        ]
        return [
            *GEMM.probes(variant, toolchain.target),
            *(GEMM.case(gemm_problem(variant, *map(int, mnk)), toolchain.target) for mnk in sizes),
        ]

    with supervisor_for(toolchain, folder, timeout=5) as supervisor:
        assert verify_all(supervisor, candidates, cases) == ([], [])


def own_probes(instances, variant, target):
    """Of the kernels that decline the op's."""
    mine = (each for each in instances if each.variant == variant)
    return list(dict.fromkeys(case for each in mine for case in BUILT_IN.family_of(each).probes(each, target)))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_op(name, folder):
    toolchain, rng = gpu_or_skip(), np.random.default_rng(1)
    kinds = {"bf16 rcr", "fp16 rrr", "fp16 ccr", "fp8 rcr", "bf8 crr", "fp32 crr", "bf16 r", "fp32 r"}
    variants = [each for each in BUILT_IN[name].variants_on(toolchain.target) if f"{each.dtype} {each.layout}" in kinds]
    instances = sample_of(BUILT_IN[name], toolchain.target, 4 * len(variants), variants=variants)
    candidates = build_candidates(toolchain, instances, folder)

    def cases_of(variant):
        return [*own_probes(instances, variant, toolchain.target), *random_cases(variant, toolchain.target, rng, 1500)]

    with supervisor_for(toolchain, folder, timeout=5) as supervisor:
        assert verify_all(supervisor, candidates, cases_of) == ([], [])


def quantised_instances(op, target):
    """The plain GEMM has every kind, and the other ops have one for each main loop."""
    variants = quantised_variants(op, target) if op is GEMM else one_of_each_main_loop(op, target)
    instances = sample_of(op, target, len(variants), variants=variants)
    if op is GEMM and target.wgmma:
        loops = [each for each in one_of_each_main_loop(op, target) if op.families["hopper"].multiplies(each.types)]
        instances += covering_instances(target, "hopper", variants=loops)
    return sorted(set(instances))


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "reduce"])
def test_every_quantised_kind_is_right_and_stays_in_its_memory(name, folder):
    toolchain, rng = gpu_or_skip(), np.random.default_rng(1)
    candidates = build_candidates(toolchain, quantised_instances(BUILT_IN[name], toolchain.target), folder)

    @functools.cache
    def cases_of(variant):
        return [*own_probes(candidates, variant, toolchain.target), *random_cases(variant, toolchain.target, rng, 1500)]

    with supervisor_for(toolchain, folder, timeout=5) as supervisor:
        assert verify_all(supervisor, candidates, cases_of) == ([], [])
    work = [(candidate, case) for each, candidate in candidates.items() for case in cases_of(each.variant)[-2:]]
    assert launches_under_sanitizer("memcheck", toolchain, work, folder) >= len(candidates) / 2


def launches_under_sanitizer(tool, toolchain, work, folder):
    """`work` pairs candidates with cases. The sanitizer must find nothing."""
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not installed")
    job = folder / "job.pickle"
    job.write_bytes(pickle.dumps((build_harness(BUILT_IN, toolchain, Store(folder, toolchain.target.name)), work)))
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", sys.executable]
    done = subprocess.run(
        [*command, Path(__file__).with_name("run_unguarded.py"), job], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout[:4000] + done.stderr[-2000:]
    return int(re.search(r"(\d+) launches", done.stdout)[1])


def test_the_example_op(folder):
    toolchain = gpu_or_skip()
    op = read_op_folder(ROOT / "examples/rmsnorm").op
    ops = BUILT_IN.with_ops([op])
    axes = [{"waves": 2**power, "vector": vector, "held": 2} for power in range(4) for vector in (1, 8)]
    instances = [op.families["kernel"].instance(variant, each) for variant in op.variants for each in axes]
    candidates = build_candidates(toolchain, instances, folder, ops)
    with supervisor_for(toolchain, folder, timeout=5, ops=ops) as supervisor:
        assert verify_all(supervisor, candidates, lambda each: op.probes(each, toolchain.target)) == ([], [])


def test_the_usual_alternative_to_each_gemm_is_right(folder):
    toolchain = gpu_or_skip()
    problems = [each for each in read_shapes([ROOT / "config/shapes/ops-small.csv"]) if each.op != "reduce"]
    problems.append(gemm_problem(variant_of("gemm_multi_d", "bf16", "rcr"), 64, 256, 64, epilogue=(EpilogueOp.BIAS,)))
    if toolchain.target.wgmma:
        scaled = (variant_of(GEMM.name, "fp8", "rcr", out_dtype="bf16", scales=kind) for kind in ("row", "block"))
        problems += [gemm_problem(variant, 64, 384, 1024) for variant in scaled]
    with supervisor_for(toolchain, folder, timeout=20) as supervisor:
        if supervisor.open_vendor().library is None:
            pytest.skip("no vendor library")
        outcomes = {problem: time_interleaved(supervisor, problem, [], Effort(2))[1] for problem in problems}
    assert {outcome.status for outcome in outcomes.values()} == {"ok"}
    # An unfused epilogue rounds between its two kernels, and so misses our tolerance. A bias alone is fused.
    assert [problem.op for problem, outcome in outcomes.items() if outcome.detail] == ["gemm_multi_d"]


def test_a_vendor_s_solution_is_found_verified_and_shipped(project):
    """Our kernel is the slow fallback, so the solutions serve. The application then hides the vendor's library."""
    project.target = gpu_or_skip().target.name
    project.write("shapes.csv", "m,n,k,dtype,epilogue\n96,1024,2048,bf16,\n48,1024,4096,fp16,bias\n")
    project.run("daily", ops=None, shapes="shapes.csv", kernels="vendor", vendor="{solutions: 24}")
    tuning = project.json("summary")["vendor_tuning"]
    assert (tuning["rows"], tuning["tried"] > 32) == (2, True)
    assert "_tiled_" not in project.call("compare", "shapes.csv").stdout
    rows = read_library(project.library).rows
    for solution in (row.serving_solution for row in rows.values()):
        project.write(f"hidden/lib{solution.library}.so.{solution.version.partition('.')[0]}", "")
    hidden = {"LD_LIBRARY_PATH": f"hidden:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    found = dispatched(project.library, rows, **hidden)
    assert found.kernels == [row.kernel.name for row in rows.values()]
    assert "could not be loaded" in found.messages
    example = Project(project.folder, [build_cpp_example(project.library, project.folder / "build")], project.target)
    served, ours = (example.call(96, 1024, 2048, **environment).stdout for environment in ({}, hidden))
    fallback = next(row.kernel.name for row in rows.values() if not row.problem.epilogue)
    assert served != ours == f"{fallback}: 0 of 98304 elements are wrong\n"


def test_clusters_survive_many_short_launches(folder):
    """A block that exits while a peer still signals it may fault only once in many thousand launches."""
    toolchain = gpu_or_skip()
    if not toolchain.target.wgmma:
        pytest.skip("this GPU has no clusters")
    variant, tile = (
        variant_of("gemm_universal", "bf16", "rcr"),
        {"tile_m": 128, "tile_n": 32, "tile_k": 64, "swap": True},
    )
    options = [{"pingpong": True, "cluster_m": 2, "split_k": 16, "blocks_per_cu": 2}, {"cluster_k": 4}]
    options.append({"cluster_m": 2, "cluster_k": 3})
    instances = [GEMM.families["hopper"].instance(variant, tile | option) for option in options]
    candidates = list(build_candidates(toolchain, instances, folder).values())
    with supervisor_for(toolchain, folder, timeout=5) as supervisor:
        outcomes, _ = time_interleaved(supervisor, gemm_problem(variant, 16, 4096, 4096), candidates, Effort(500))
    assert [outcome.status for outcome in outcomes] == ["ok"] * len(options)


def test_a_pair_of_blocks_turns_at_the_end_of_a_group(folder):
    toolchain, op = gpu_or_skip(), BUILT_IN["grouped_gemm"]
    if not toolchain.target.wgmma:
        pytest.skip("this GPU has no clusters")
    block_scaled = variant_of(op.name, "fp8", "rcr", out_dtype="bf16", scales="block")
    tiles = [
        (block_scaled, {"tile_m": 128, "tile_n": 192, "tile_k": 128}),
        (block_scaled, {"tile_m": 64, "tile_n": 48, "tile_k": 256, "pingpong": True}),
        (
            variant_of(op.name, "int8", "rcr", scales="row"),
            {"tile_m": 192, "tile_n": 96, "tile_k": 128, "consumers": 3},
        ),
        (variant_of(op.name, "bf16", "rcr"), {"tile_m": 128, "tile_n": 192, "tile_k": 64}),
        (variant_of(op.name, "fp16", "rrr"), {"tile_m": 64, "tile_n": 128, "tile_k": 64, "consumers": 1}),
    ]
    instances = [op.families["hopper"].instance(variant, tile | {"cluster_m": 2}) for variant, tile in tiles]
    candidates = build_candidates(toolchain, instances, folder)

    def cases_of(variant):
        """The groups end in either half of a pair, and n in either block."""
        sized = (gemm_problem(variant, 2000, n, 640, 12) for n in (128, 640, 1152))
        return [*op.probes(variant, toolchain.target), *(op.case(each, toolchain.target) for each in sized)]

    with supervisor_for(toolchain, folder, timeout=5) as supervisor:
        assert verify_all(supervisor, candidates, cases_of) == ([], [])
    work = [(candidate, case) for each, candidate in candidates.items() for case in cases_of(each.variant)[-2:]]
    assert launches_under_sanitizer("memcheck", toolchain, work, folder) == len(work)


def test_offsets_past_two_to_the_31(family, folder):
    _, toolchain, candidates = family
    chosen = {instance: candidate for instance, candidate in candidates.items() if instance.dtype == "bf16"}

    def cases(variant: Variant):
        case = GEMM.case(gemm_problem(variant, 520, 520, 520, beta_zero=False), toolchain.target)
        pitch = 2**22 + 8
        spread = [
            replace(part, pitch=pitch, strides=tuple(pitch if each > 1 else 1 for each in part.strides))
            for part in case.operands
        ]
        return [Case(case.problem, tuple(spread), case.scalars)]

    with supervisor_for(toolchain, folder, timeout=10) as supervisor:
        assert verify_all(supervisor, chosen, cases) == ([], [])


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_is_clean(family, folder, tool):
    name, toolchain, candidates = family
    if (name, tool) == ("hopper", "racecheck"):
        pytest.skip("racecheck is run on the portable family only")
    chosen = list(candidates.items())[:: 1 if tool == "memcheck" else 3]
    sizes = [(272, 304, 592), (133, 139, 585)]  # every kernel supports the first
    work = [
        (candidate, GEMM.case(gemm_problem(instance.variant, *mnk, beta_zero=False), toolchain.target))
        for instance, candidate in chosen
        for mnk in sizes
    ]
    assert launches_under_sanitizer(tool, toolchain, work, folder) >= len(chosen)


@pytest.fixture(scope="module")
def library(folder):
    """Its one tuned kernel needs a workspace."""
    variant = variant_of("gemm_universal", "fp16", "rcr")
    with contextlib.chdir(folder):
        winners = {gemm_problem(variant, 64, 64, 256): tiled_instance(variant, split_k=4)}
        return Library.load(library_with(gpu_or_skip().target.name, winners))


def test_torch_tensors_on_a_stream_and_in_a_graph(library):
    torch = pytest.importorskip("torch")
    a, b = (torch.randint(-2, 3, (64, 256), device="cuda").half() for _ in range(2))
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph, stream=stream):  # the very first call, so the workspace is made during capture
        captured = library.gemm(a, b.T)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)  # a launch on any other stream would overtake the next line
        a.neg_()
        eager = library.gemm(a, b.T)
        graph.replay()
    stream.synchronize()
    assert "splitk4" in library.kernel_for(a, b.T)
    assert torch.equal(eager, a @ b.T)
    assert torch.equal(captured, a @ b.T)
    with pytest.raises(ValueError, match="on the GPU"):
        library.gemm(a.cpu(), b.T.cpu())


def test_cupy_arrays(library):
    cupy = pytest.importorskip("cupy")
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 64, 256)).astype(np.float16)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        left, right = cupy.asarray(a), cupy.asarray(b).T
        out = library.gemm(left, right)
        np.testing.assert_array_equal(out.get(), a @ b.T)
        out[...] = 0
        stream.begin_capture()
        library.gemm(left, right, out)
        held = cupy.get_default_memory_pool().used_bytes()
        for _ in range(63):
            library.gemm(left, right, out)
        stream.end_capture().launch(stream)
        assert cupy.get_default_memory_pool().used_bytes() == held
        np.testing.assert_array_equal(out.get(), a @ b.T)


def test_the_cpp_example(folder):
    variant = variant_of("gemm_universal", "bf16", "rcr")
    winner = tiled_instance(variant, split_k=4)
    with contextlib.chdir(folder):
        library = library_with(gpu_or_skip().target.name, {gemm_problem(variant, 96, 192, 128): winner})
    assert run_cpp_example(library, folder / "example") == f"{winner.name}: 0 of 18432 elements are wrong\n"

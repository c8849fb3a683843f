"""Each family's Python rules, held against its C++ launcher.

`supports` reads no memory and calls no GPU runtime, so it answers for made-up addresses, and on a host without a GPU.
"""

import math
import os
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from launchers import prepared
from pipeline import ROOT, thorough
from support import (
    FIXTURES,
    GEMM,
    basic_variants,
    ck_settings,
    covering_instances,
    gpu_or_skip,
    lacking,
    quantised_variants,
    toolchain_or_skip,
    variant_of,
    with_random_epilogue,
)
from tiletune.build.backends import Backends, find_checkouts
from tiletune.compilers.modules import compile_text
from tiletune.compilers.toolchain import compile_for_host, symbols
from tiletune.config.config import Config
from tiletune.core import abi
from tiletune.core.problem import Problem
from tiletune.formats.op_folder import read_op_folder
from tiletune.formats.spaces import read_space
from tiletune.ops import BUILT_IN
from tiletune.ops.family import OURS
from tiletune.ops.gemm import Gemm
from tiletune.ops.gemm.hopper import traits
from tiletune.ops.grouped_gemm import GroupedGemm
from tiletune.targets import AMD, find_target

FOLDERS = {folder.op.name: folder for folder in map(read_op_folder, (ROOT / "examples/rmsnorm", FIXTURES / "pairs"))}
OPS = BUILT_IN.with_ops(folder.op for folder in FOLDERS.values())
ADDRESS = 1 << 40
LARGEST_SIZE, MOST_ELEMENTS = 2**42, 2**56
# Whether a user's kernel has wider indices is only in its C++ signature, so only the launcher can decline more.
MOST_DECLARED_ELEMENTS = 2**31 - 1
QUICK_FLAGS = {"cxx": ["-O0"], "hipcc": ["-O1"], "nvcc": ["-Xcompiler=-O0", "-Xptxas=-O0"]}


def can_run(family, variant):
    is_linear_layer = variant.dtype.bits <= 16 and variant.layout == "rcr"
    return {"hopper": is_linear_layer or variant.dtype.bits == 16, "skinny": is_linear_layer}.get(family, True)


def sampled_instances(target, families):
    """Of each op and family, in two basic variants and a quantised one. The plain GEMM's take more axis values."""
    rng, instances = np.random.default_rng(0), []
    for op in OPS.values():
        space = FOLDERS[op.name].space if op.name in FOLDERS else read_space(ROOT / f"config/spaces/{op.name}.yaml", op)
        for family in sorted(space.families.keys() & families):
            usable = [variant for variant in basic_variants(op, target) if can_run(family, variant)]
            variants = [usable[place] for place in rng.permutation(len(usable))[:2]]
            if family in ("tiled", "hopper"):
                quantised = [
                    each for each in quantised_variants(op, target) if op.families[family].multiplies(each.types)
                ]
                variants.append(quantised[rng.integers(len(quantised))])
            most = 6 if op is GEMM else len(variants)
            instances += covering_instances(target, family, op=op, variants=variants, space=space, at_most=most)
    return instances


def link_with_runtime(toolchain, object_file, module):
    if toolchain.target.platform.runtime and not toolchain.library_folders:
        lacking("the toolkit has no runtime library")
    toolchain.link_library([object_file], module)


def link_without_runtime(toolchain, object_file, module):
    """Empty functions stand in for HIP's, whose library may need a newer C++ library than this process has loaded."""
    stubs = object_file.with_name("stubs.cpp")
    names = re.findall(r" U (_*hip\w+)$", symbols(object_file), re.M)
    stubs.write_text("".join(f'extern "C" void* {name}() {{ return nullptr; }}\n' for name in names))
    compile_for_host(stubs, stubs.with_suffix(".o"))
    toolchain.link_module([object_file, stubs.with_suffix(".o")], module)


def load(toolchain, source, instances, folder):
    """Each instance's launcher, and the threads and shared memory that it states."""
    compile_text(toolchain, source, folder / "kernels.o")
    link = link_without_runtime if toolchain.target.platform is AMD else link_with_runtime
    link(toolchain, folder / "kernels.o", folder / "libkernels.so")
    stated = {
        name: int(value, 16) for value, name in re.findall(r"^(\w+) a (\S+)$", symbols(folder / "kernels.o"), re.M)
    }
    return {
        instance: SimpleNamespace(
            launcher=abi.load_launcher(folder / "libkernels.so", instance.name),
            threads=stated[f"{instance.name}.threads"],
            shared_bytes=stated[f"{instance.name}.shared_bytes"],
        )
        for instance in instances
    }


def build(toolchain, families, folder):
    target, backends = toolchain.target, Backends.without_compiler(OPS, toolchain.target)
    instances = sampled_instances(target, families)
    assert {instance.family for instance in instances} == families
    source = "\n".join(backends.of(instance).source(instance) for instance in instances)
    return load(replace(toolchain, extra_flags=QUICK_FLAGS[target.platform.compiler]), source, instances, folder)


def our_families(target):
    families = (family for op in OPS.values() for family in op.families.values())
    return {family.name for family in families if family.backend == OURS and family.runs_on(target)}


def made_up_args(problem, target):
    case, tensors = OPS.case_of(problem, target), []
    for operand in case.operands:
        address = operand and ADDRESS + operand.dtype.bytes_for(operand.offset)
        tensors.append(abi.tensor(address, operand.dtype, operand.sizes, operand.strides) if operand else abi.Tensor())
    return abi.args(tensors, case.scalars)


def launcher_supports(launcher, problem, target):
    return bool(launcher.supports(made_up_args(problem, target)))


def largest_size(problem, dimension):
    """At which an op can still mean the problem, and its strides fit the argument block."""
    has_groups = isinstance(OPS[problem.op], GroupedGemm)
    most = 48 if has_groups and dimension == "batch" else LARGEST_SIZE  # each group is listed
    elements = MOST_DECLARED_ELEMENTS if problem.op in FOLDERS else MOST_ELEMENTS
    return max(1, min(most, elements // math.prod(size for name, size in problem.sizes.items() if name != dimension)))


def resized(problem, dimension, size):
    problem = replace(problem, sizes=problem.sizes.changed(**{dimension: size}))
    return replace(problem, alignment=min(problem.alignment, OPS[problem.op].alignment(problem)))


def random_problem(variant, rng, bits, unit):
    """Each size is a multiple of `unit` with up to `bits` bits."""
    op = OPS[variant.op]
    problem = Problem(*variant, op.sizes([1] * len(op.dimensions)))
    for dimension in rng.permutation(op.dimensions).tolist():
        size = min(math.ceil(2 ** rng.uniform(-1, bits) / unit) * unit, largest_size(problem, dimension))
        problem = replace(problem, sizes=problem.sizes.changed(**{dimension: size}))
    problem = replace(problem, alignment=op.alignment(problem))
    if op.name not in FOLDERS and rng.random() < 0.25:  # through its addresses and pitches
        problem = replace(
            problem, alignment=min(problem.alignment, max(variant.dtype.bytes, 2 ** int(rng.integers(4))))
        )
    if isinstance(op, Gemm) and op.name != "routed_gemm":
        problem = replace(problem, beta_zero=bool(rng.integers(2)))
    if op.flaw(problem):
        problem = with_random_epilogue(problem, rng)
    assert not op.flaw(problem)
    return problem


def around_the_limit(problem, dimension, unit, is_supported):
    """The two problems between which the answer changes, as one size grows in steps of `unit`."""

    def at(steps):
        return resized(problem, dimension, steps * unit)

    low, high = max(1, problem.sizes[dimension] // unit), largest_size(problem, dimension) // unit
    if low >= high or not is_supported(at(low)) or is_supported(at(high)):
        return []
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if is_supported(at(middle)) else (low, middle)
    return [at(low), at(high)]


def assert_same_answers(kernels, target):
    rng, disagreements, answers = np.random.default_rng(1), [], set()
    for instance, kernel in kernels.items():

        def expected(problem, instance=instance):
            return OPS.expected_to_support(instance, target, problem)

        variant = OPS.served(instance)
        scales = [(bits, unit) for bits in (4, 10, 15, 34) for unit in (1, 2, 16, 64)]
        problems = [random_problem(variant, rng, bits, unit) for bits, unit in scales for _ in range(6)]
        for unit in (1, 64):
            start = random_problem(variant, rng, 13, unit)
            problems += [each for name in start.sizes for each in around_the_limit(start, name, unit, expected)]
        for problem in problems:
            answer = launcher_supports(kernel.launcher, problem, target)
            answers.add((instance.op, instance.family, answer))
            if answer != expected(problem):
                disagreements.append(f"{instance.name} {'takes' if answer else 'declines'} {problem.title}")
    assert disagreements == []
    assert answers == {(each.op, each.family, answer) for each in kernels for answer in (False, True)}


@pytest.fixture(scope="module", params=["emu-gfx942", "sm_90", *thorough("emu-gfx1201")])
def built(request, tmp_path_factory):
    toolchain = toolchain_or_skip(request.param)
    # The other families' host code is the same on every target, and nvcc is slow.
    families = our_families(toolchain.target) if toolchain.target.emulated else {"hopper"}
    return toolchain.target, build(toolchain, families, tmp_path_factory.mktemp("supports"))


def test_the_rules_and_the_launchers_support_the_same_problems(built):
    target, kernels = built
    assert_same_answers(kernels, target)


def hopper_shared_bytes(point, target, types):
    """For each size of the store buffers, without and with the further stages that may borrow them."""
    stages, stage_bytes = traits.stages(point, target, types), traits.stage_bytes(point, types)
    all_bytes = traits.all_bytes_of_stage(point, types)
    most_stages = ((target.shared_bytes + 1024) // point.blocks_per_cu - 1024) // all_bytes
    return [
        max(count * stage_bytes, stages * stage_bytes + buffer_bytes) + count * (all_bytes - stage_bytes)
        for buffer_bytes in (16, *(size * point.consumers for size in (4096, 8192, 16384)))
        for count in (stages, most_stages)
    ]


def test_the_rules_count_the_threads_and_the_shared_memory_that_the_launchers_ask_for(built):
    target, kernels = built
    for instance, kernel in kernels.items():
        assert kernel.threads <= 1024
        assert kernel.shared_bytes <= target.shared_bytes
        if rule := OPS.family_of(instance).rules.get("shared_memory"):
            point = SimpleNamespace(**{axis: np.array(value) for axis, value in instance.parameters.items()})
            if instance.family == "hopper":  # its pipeline takes all the stages that fit
                assert target.resident_workgroups(kernel.threads, kernel.shared_bytes, 16) >= point.blocks_per_cu
                assert kernel.shared_bytes in hopper_shared_bytes(point, target, instance.types), instance.name
                continue
            sizes = kernel.shared_bytes, kernel.shared_bytes - 1
            fits = [bool(rule(point, replace(target, shared_bytes=size), instance.variant)) for size in sizes]
            assert fits == [True, False], instance.name


def supported_args(kernels, target):
    """A call that each kernel takes."""
    rng = np.random.default_rng(2)
    for instance, kernel in kernels.items():
        problems = (random_problem(OPS.served(instance), rng, 12, unit) for unit in [64] * 200 + [16] * 200)
        problem = next(each for each in problems if launcher_supports(kernel.launcher, each, target))
        yield instance, kernel.launcher, made_up_args(problem, target)


def test_no_launcher_makes_a_plan_for_a_null_tensor(built):
    target, kernels = built
    for instance, launcher, args in supported_args(kernels, target):
        args.tensors[0].data = None
        assert (launcher.supports(args), prepared(launcher, args, ADDRESS)) == (1, "bad input"), instance.name


def test_no_launcher_takes_results_that_overlap(built):
    target, kernels = built
    batched = {instance: kernel for instance, kernel in kernels.items() if instance.op == "batched_gemm"}
    answers = []
    for _, launcher, args in supported_args(batched, target):
        args.tensors[3].stride[0] = args.tensors[3].stride[1]
        answers.append(launcher.supports(args))
    assert set(answers) == {0}


@pytest.mark.thorough
def test_the_rules_of_ck_tile_and_its_launcher_support_the_same_problems(project):
    toolchain = toolchain_or_skip("gfx942")
    if "CK_PATH" not in os.environ:
        lacking("CK_PATH names no checkout of Composable Kernel")
    name = "gemm_universal_fp16_crr_compv3_default_intrawave_False_True_False_False_64x64x64_2x2x1_16x16x16"
    instance = OPS.named_instance(name, toolchain.target)
    backend = Backends.make(OPS, toolchain, find_checkouts(Config(overrides={"ck": ck_settings()}))).of(instance)
    assert_same_answers(load(backend.toolchain, backend.source(instance), [instance], project.folder), toolchain.target)


@pytest.mark.gpu
def test_every_family_on_this_gpu(tmp_path):
    toolchain = gpu_or_skip()
    assert_same_answers(build(toolchain, our_families(toolchain.target), tmp_path), toolchain.target)


@pytest.mark.parametrize(("tile_k", "cluster_k"), [(128, 1), (256, 4), (512, 3), (512, 4), (256, 8)])
@pytest.mark.parametrize("op", ["gemm_universal", "gemm_multi_d"])
def test_a_hopper_kernel_supports_a_probe_with_beta_and_an_unaligned_one(op, tile_k, cluster_k):
    target, variant, family = find_target("sm_90"), variant_of(op, "fp8", "rcr"), OPS[op].families["hopper"]
    instance = family.instance(variant, {"tile_m": 128, "tile_n": 16, "tile_k": tile_k, "cluster_k": cluster_k})
    point = SimpleNamespace(**{axis: np.array(value) for axis, value in instance.parameters.items()})
    probes = (case.problem for case in (*OPS[op].probes(variant, target), *family.probes(instance, target)))
    supported = [problem for problem in probes if np.isfinite(family.estimate(point, target, problem))]
    assert {(problem.alignment, problem.beta_zero) for problem in supported} >= {(16, False), (1, False)}

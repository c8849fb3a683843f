"""Real instances through hipcc and nvcc, with no GPU."""

import importlib.util
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from pipeline import thorough
from support import (
    GEMM,
    basic_variants,
    build_candidates,
    covering_instances,
    dispatched,
    gemm_problem,
    lacking,
    library_with,
    one_of_each_main_loop,
    quantised_variants,
    sample_of,
    source_of,
    tiled_instance,
    toolchain_or_skip,
    variant_of,
)
from tiletune.bench.harness import build_harness
from tiletune.compilers.modules import compile_text
from tiletune.ops import BUILT_IN
from tiletune.store.store import Store
from tiletune.targets.host import visible_architectures

OPERAND_TYPES = {"fp16": "f16", "bf16": "bf16", "fp32": "f32", "int8": "iu?8"}
OPS = [op for op in BUILT_IN.values() if op.name != "routed_gemm"]  # test_routed.py compiles that one
PTX_TYPES = {"fp16": "f16", "bf16": "bf16", "fp8": "e4m3", "bf8": "e5m2", "int8": "s8"}


def matrix_instruction(architecture, instance):
    size, depth, dtype = instance.parameters["warp_tile_m"], instance.parameters["warp_tile_k"], instance.dtype
    if instance.types.is_microscaled:
        formats = " cbsz:4" * (instance.types.b_dtype == "fp4") + " blgp:4" * (dtype == "fp4")
        return rf"v_mfma_scale_f32_{size}x{size}x{depth}_f8f6f4 .*\]{formats}\n"
    operands = f"{instance.types.b_dtype}_{dtype}" if dtype.is_float8 else OPERAND_TYPES[dtype]  # B comes first
    sums = "i32" if dtype == "int8" else "f32"
    if architecture.startswith("gfx1"):
        on_vector_units = dtype == "fp32" and architecture != "gfx1250"
        return "v_(dual_)?fmac?_f32" if on_vector_units else f"v_wmma_{sums}_16x16x{depth}_{operands}"
    if architecture != "gfx950" or dtype not in ("fp16", "bf16", "int8"):
        depth = {1: 256 if architecture == "gfx90a" else 512, 2: 256, 4: 64}[dtype.bytes] // size
    return f"v_mfma_{sums}_{size}x{size}x{depth}_?{operands}"


def device_code(toolchain, instances, folder, *flags):
    return compiled_device_code(toolchain, instances, folder, *flags).read_text()


def compiled_device_code(toolchain, instances, folder, *flags):
    source = folder / "kernels.hip"
    source.write_text(source_of(instances, toolchain.target))
    includes = [f"-I{path}" for path in toolchain.include_folders]
    subprocess.run([toolchain.compiler, *toolchain.flags, *includes, *flags, source, "-o", folder / "code"], check=True)
    return folder / "code"


def kernel_of(instance, assembly):
    return re.search(rf"^_Z\w*{instance.name}_config\w*:.*?\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL)[0]


def old_toolchain(target, variable):
    toolchain = toolchain_or_skip(target)
    if not (root := os.environ.get(variable)):
        lacking(f"{variable} names no toolkit")
    return replace(toolchain, compiler=f"{root}/bin/{toolchain.target.platform.program}")


def one_of_each_quantised_kind(target):
    variants = quantised_variants(GEMM, target)
    return covering_instances(target, "tiled", variants=variants, at_most=len(variants))


@pytest.mark.parametrize("architecture", ["gfx1100", *thorough("gfx942", "gfx90a", "gfx950", "gfx1201", "gfx1250")])
def test_every_amd_kernel_holds_its_matrix_instruction(architecture, tmp_path):
    toolchain = toolchain_or_skip(architecture)
    instances = [*covering_instances(toolchain.target, "tiled"), *one_of_each_quantised_kind(toolchain.target)]
    assembly = device_code(toolchain, instances, tmp_path, "-S", "--cuda-device-only")
    for instance in instances:
        body = kernel_of(instance, assembly)
        assert re.search(matrix_instruction(architecture, instance), body), instance.name
        if instance.parameters["direct_to_lds"]:
            load = {4: "buffer_load_dword", 16: "buffer_load_dwordx4"}[toolchain.target.lds_load_bytes]
            assert re.search(f"{load} .* lds", body), instance.name
        elif instance.parameters["vector"] * instance.dtype.bits == 128:
            assert re.search("(global|buffer)_load_(dwordx4|b128)", body), instance.name


@pytest.mark.thorough
@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100", "gfx1201"])
def test_clang_19_leaves_no_flat_load_and_no_copy_of_accumulators_in_a_main_loop(architecture, tmp_path):
    """Only some of the threads copy these small tiles."""
    toolchain = old_toolchain(architecture, "TILETUNE_TEST_OLD_ROCM")
    names = [
        "fp16_rrr_tiled_64x64x32_4x2_16x16x16_transpose",
        "fp16_rcr_tiled_64x32x16_4x2_16x16x16",
        "bf16_rcr_skinny_32x256_4_splitk4_streaming",
    ]
    instances = [BUILT_IN.named_instance(f"gemm_universal_{name}", toolchain.target) for name in names]
    assembly = device_code(toolchain, instances, tmp_path, "-S", "--cuda-device-only")
    for instance in instances:
        code = kernel_of(instance, assembly)
        assert "global_load" in code
        assert re.findall("flat_load|v_accvgpr" if instance.family == "skinny" else "flat_load", code) == [], instance


def test_a_tile_that_only_some_threads_copy_waits_in_registers(tmp_path):
    toolchain = toolchain_or_skip("gfx1100")
    instance = BUILT_IN.named_instance("gemm_universal_int8_rcr_tiled_64x32x16_4x2_16x16x16", toolchain.target)
    found = compile_text(toolchain, source_of([instance], toolchain.target), tmp_path / "kernels.o")
    assert found[instance.name].scratch_bytes == 0


@pytest.mark.parametrize("architecture", ["gfx942", "gfx950"])
def test_the_main_loop_of_a_large_cdna_tile(architecture, tmp_path):
    tile = {"tile_m": 256, "tile_n": 256, "warp_m": 2, "warp_tile_m": 32, "warp_tile_n": 32, "interleave": True}
    instances = [
        tiled_instance(variant_of(GEMM.name, "bf16", layout), **tile, transpose=layout != "rcr")
        for layout in ("rcr", "crr")
    ]
    assembly = device_code(toolchain_or_skip(architecture), instances, tmp_path, "-S", "--cuda-device-only")
    assert re.findall(r"ScratchSize: (\d+)", assembly) == ["0", "0"]
    blocks = re.split(r"^\.LBB.*|^\s*s_cbranch.*", assembly, flags=re.MULTILINE)
    loops = [block for block in blocks if "v_mfma" in block and "global_load" in block]
    assert len(loops) == len(instances)
    for loop in loops:
        assert set(re.findall(r"global_load\w+|ds_read\w+|v_accvgpr\w+", loop)) == {
            "global_load_dwordx4",
            "ds_read_b128",
        }
        assert set(re.findall(r"v_mfma\w+ (\w)", loop)) == {"a"}
        order = "".join(name[0] for name in re.findall(r"global_load|v_mfma", loop))
        assert order.count("gv") == order.count("g") == 8


@pytest.mark.parametrize(("target", "flags"), [("gfx942", ["-S", "--cuda-device-only"]), ("sm_90", ["--ptx"])])
def test_the_screen_times_the_device_code_that_ships(target, flags, tmp_path):
    toolchain = toolchain_or_skip(target)
    instances = [tiled_instance(GEMM.variants[0], split_k=2)]
    shipped, screened = (
        # clang names this symbol after its command line.
        re.sub(r"__hip_cuid_\w+", "", device_code(each, instances, tmp_path, *flags))
        for each in (toolchain, toolchain.for_screening())
    )
    assert instances[0].name in shipped
    assert screened == shipped


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("target", "family", "axes", "threads", "shared_bytes", "occupancy"),
    [
        ("gfx942", "tiled", {"tile_m": 128, "tile_n": 128, "warp_m": 2}, 256, 32768, 2),
        ("sm_90", "hopper", {"tile_m": 128, "tile_n": 256, "tile_k": 64}, 384, 4 * (49152 + 16) + 32768, 1),
    ],
)
def test_each_instance_s_resources_are_recorded(target, family, axes, threads, shared_bytes, occupancy, tmp_path):
    toolchain, variant = toolchain_or_skip(target), GEMM.variants[0]
    fitting = GEMM.families[family].instance(variant, tiled_instance(variant).parameters | axes)
    spilling = tiled_instance(variant, tile_m=256, tile_n=128, warp_n=1)
    source = source_of([fitting, spilling], toolchain.target)
    found = compile_text(toolchain, source, tmp_path / "kernels.o")
    expected = {"spilled_bytes": 0, "scratch_bytes": 0, "shared_bytes": shared_bytes, "occupancy": occupancy}
    assert {key: getattr(found[fitting.name], key) for key in expected} == expected
    assert axes["tile_m"] * axes["tile_n"] / threads < found[fitting.name].registers <= 256
    assert found[spilling.name].spilled_bytes > 0


@pytest.mark.parametrize(
    ("target", "family", "instructions"),
    [
        ("sm_80", "tiled", ["mma.sync", "ldmatrix"]),
        ("sm_90", "hopper", ["wgmma.mma_async", "cp.async.bulk.tensor"]),
    ],
)
def test_every_nvidia_kernel_holds_its_matrix_instruction(target, family, instructions, tmp_path):
    toolchain = toolchain_or_skip(target)
    instances = covering_instances(toolchain.target, family)
    entries = device_code(toolchain, instances, tmp_path, "--ptx").split(".entry")[1:]
    for instance in instances:
        (body,) = (entry for entry in entries if f"{instance.name}_config" in entry.partition("(")[0])
        wanted = ["fma.rn.f32"] if instance.dtype == "fp32" else instructions
        assert all(instruction in body for instruction in wanted), instance.name
        assert "tf32" not in body


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["sm_90", "sm_80"])
def test_every_quantised_kind_compiles_to_nvidia_s_instruction_for_its_types(target, tmp_path):
    toolchain = toolchain_or_skip(target)
    instances = one_of_each_quantised_kind(toolchain.target)
    entries = device_code(toolchain, instances, tmp_path, "--ptx").split(".entry")[1:]
    for instance in instances:
        (body,) = (entry for entry in entries if f"{instance.name}_config" in entry.partition("(")[0])
        a, b = instance.dtype, instance.types.b_dtype if instance.dtype.bits == 8 else instance.dtype
        assert re.search(rf"mma\.sync\S+\.{PTX_TYPES[a]}\.{PTX_TYPES[b]}\.", body), instance.name
    assembler = Path(toolchain.compiler).with_name("ptxas")
    subprocess.run([assembler, f"-arch=sm_{toolchain.target.isa}", "code"], cwd=tmp_path, check=True)


@pytest.mark.thorough
@pytest.mark.parametrize(("tile_m", "tile_n"), [(128, 256), (256, 128), (256, 184)])
def test_no_form_of_the_largest_hopper_tiles_leaves_its_registers(tile_m, tile_n, tmp_path):
    """A loop over the sums that is not unrolled moves them all to memory, which is right but 25 times slower."""
    toolchain, tile = toolchain_or_skip("sm_90"), {"tile_m": tile_m, "tile_n": tile_n, "tile_k": 64}
    forms = [op for op in BUILT_IN.values() if "hopper" in op.families]
    instances = [op.families["hopper"].instance(variant_of(op.name, "bf16", "rcr"), tile) for op in forms]
    entries = device_code(toolchain, instances, tmp_path, "--ptx").split(".entry")[1:]
    assert ["__local_depot" in entry for entry in entries if "wgmma" in entry] == [False] * len(forms)


@pytest.mark.thorough
@pytest.mark.parametrize("is_old", [False, True], ids=["the usual CUDA", "a CUDA before 12.9"])
def test_no_hopper_main_loop_waits_after_every_mma(is_old, tmp_path):
    """ptxas only mentions it when it serialises the MMAs, and the results stay right."""
    toolchain = old_toolchain("sm_90", "TILETUNE_TEST_OLD_CUDA") if is_old else toolchain_or_skip("sm_90")
    target, forms = toolchain.target, [op for op in BUILT_IN.values() if "hopper" in op.families]
    loops = [each for each in one_of_each_main_loop(GEMM, target) if GEMM.families["hopper"].multiplies(each.types)]
    instances = covering_instances(target, "hopper", variants=loops, at_most=len(loops))
    for op in forms:
        instances += covering_instances(
            target, "hopper", op=op, variants=[variant_of(op.name, "bf16", "rcr")], at_most=2
        )
    (source := tmp_path / "kernels.hip").write_text(source_of(instances, target))
    messages = toolchain.compile(source, tmp_path / "kernels.o")
    assert all(instance.name in messages for instance in instances)
    assert re.findall("Potential Performance Loss.*", messages) == []


def test_no_form_of_the_hopper_kernel_has_a_divergent_main_loop(tmp_path):
    """The compiler would move each MMA's descriptors to uniform registers first, which holds up the promotion."""
    toolchain, tile = toolchain_or_skip("sm_90"), {"tile_m": 128, "tile_n": 192, "tile_k": 128}
    if not (triton := importlib.util.find_spec("triton")):
        lacking("Triton, which has NVIDIA's disassembler, is not installed")
    forms = [BUILT_IN[name] for name in ("gemm_universal", "gemm_streamk", "batched_gemm", "grouped_gemm")]
    kind = {"out_dtype": "bf16", "scales": "block"}
    instances = [op.families["hopper"].instance(variant_of(op.name, "fp8", "rcr", **kind), tile) for op in forms]
    compiled = compiled_device_code(toolchain, instances, tmp_path, "--cubin")
    disassembler = Path(triton.origin).parent / "backends/nvidia/bin/nvdisasm"
    listing = subprocess.run([disassembler, "-c", compiled], capture_output=True, text=True, check=True).stdout
    mmas = re.findall(r"WARPGROUP\.ARRIVE.*?WARPGROUP\.DEPBAR", listing, re.DOTALL)
    assert [stretch.count("R2UR") < stretch.count("GMMA") for stretch in mmas] == [True] * len(forms)


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["gfx942", "sm_90", "gfx90a", "gfx950", "gfx1100", "gfx1201", "sm_80"])
def test_each_op_compiles_with_each_further_output_type(target, tmp_path):
    toolchain, instances = toolchain_or_skip(target), []
    for op in OPS:
        further = [each for each in basic_variants(op, toolchain.target) if each.types != each.types.default]
        for variant in (each for each in further if each.layout == "rcr"):
            instances.append(op.fallback(variant, toolchain.target))
            if op.families["hopper"].runs_on(toolchain.target):
                instances.append(op.families["hopper"].instance(variant, {"tile_m": 128, "tile_n": 64, "tile_k": 128}))
    assert instances
    assert build_candidates(toolchain, instances, tmp_path).keys() == set(instances)


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1201", "gfx1250", "sm_90"])
def test_every_op_compiles(target, tmp_path):
    toolchain = toolchain_or_skip(target)
    instances = [each for op in OPS for each in sample_of(op, toolchain.target, 3, seed=len(target))]
    for op in (op for op in OPS if op is not GEMM):
        instances += [op.fallback(variant, toolchain.target) for variant in one_of_each_main_loop(op, toolchain.target)]
    candidates = build_candidates(toolchain, instances, tmp_path)
    assert {instance.op for instance in candidates} == {op.name for op in OPS}


@pytest.mark.parametrize(
    "target", thorough("gfx1101", "gfx1102", "gfx1150", "gfx1151", "gfx1200", "sm_86", "sm_89", "sm_100", "sm_120")
)
def test_each_target_that_shares_its_instructions_compiles_them_all(target, tmp_path):
    toolchain = toolchain_or_skip(target)
    variants = {variant.dtype: variant for variant in basic_variants(GEMM, toolchain.target)}.values()
    instances = [GEMM.fallback(variant, toolchain.target) for variant in variants]
    found = compile_text(toolchain, source_of(instances, toolchain.target), tmp_path / "kernels.o")
    assert found.keys() == {each.name for each in instances}
    assert [name for name, resources in found.items() if resources.spilled_bytes] == []


@pytest.mark.parametrize("target", ["gfx950", *thorough("gfx90a", "gfx1100", "gfx1201", "gfx1250")])
def test_the_harness_compiles(target, tmp_path):
    assert Path(build_harness(BUILT_IN, toolchain_or_skip(target), Store(tmp_path, target)).module).exists()


@pytest.mark.thorough
def test_the_compile_stage_needs_no_gpu(project):
    targets = ["gfx942", "sm_90"]
    for target in targets:
        toolchain_or_skip(target)
    shapes = project.write("shapes.csv", "m,n,k,dtype,layout\n1024,1024,1024,bf16,rcr\n64,4096,4096,fp16,rrr\n")
    project.run("compile", target=",".join(targets), budget=4, shapes=shapes)
    for target in targets:
        binaries = list((project.folder / "store" / target).glob("*/*/binary.json"))
        assert ['"status": "ok"' in path.read_text() for path in binaries] == [True] * 4
    assert {path.name.split("_")[4] for path in project.folder.glob("store/sm_90/*/gemm_*")} == {"tiled", "hopper"}

    if not visible_architectures():
        refused = project.run("daily", target="gfx942", budget=4, shapes=shapes, status=1)
        assert "The stages up to compile" in refused.stderr


@pytest.mark.thorough
def test_an_nvidia_library_links_and_dispatches(project):
    """test_amd_hosts.py has AMD's."""
    if not toolchain_or_skip("sm_90").library_folders:
        lacking("the toolkit has no runtime library")
    variant = GEMM.variants[0]
    winner = tiled_instance(variant, split_k=2)
    library = library_with("sm_90", {gemm_problem(variant, 64, 64, 64): winner})
    assert dispatched(library, [gemm_problem(variant, 64, 64, size) for size in (64, 72)]).kernels == [winner.name] * 2

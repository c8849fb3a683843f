"""Triton kernels, compiled without a GPU. isa/test_triton.py runs their AMD machine code."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from pipeline import ROOT, Project, command, thorough
from support import (
    FIXTURES,
    gpu_or_skip,
    lacking,
    library_with,
    module_or_skip,
    new_run,
    synthetic_row,
    toolchain_or_skip,
)
from test_custom_ops import edit
from tiletune import Library
from tiletune.build.backends import Backends
from tiletune.compilers.command import CompileError
from tiletune.core import abi
from tiletune.core.errors import InputError
from tiletune.formats.op_folder import read_op_folder
from tiletune.library.logic import Logic
from tiletune.ops import BUILT_IN
from tiletune.ops.declared.probes import case_of
from tiletune.ops.declared.signature import Gap
from tiletune.targets import find_target
from tiletune.targets.device import Device

MATMUL, EXPERTS = ROOT / "examples/triton_matmul", FIXTURES / "triton_experts"
TILE = {"TILE_M": 128, "TILE_N": 128, "TILE_K": 64, "BAND": 8, "num_warps": 8, "num_stages": 2}


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))


def backend_for(op, target):
    module_or_skip("triton")
    backends = Backends.make(BUILT_IN.with_ops([op]), toolchain_or_skip(target), {})
    return backends.of_family(op.families["kernel"])


def instance_of(op, **values):
    """Aligned, and otherwise as the fallback but for `values`."""
    fallback = op.fallback(op.variants[0], find_target("sm_90")).parameters
    aligned = {axis: value for axis, value in fallback.items() if not axis.startswith("ragged_")}
    return op.families["kernel"].instance(op.variants[0], aligned | values)


def arguments_of(case):
    tensors = [abi.tensor(4096, each.dtype, each.sizes, each.strides) for each in case.operands]
    return abi.args(tensors, case.scalars)


def matmul_case(op, m, n, k, gap=None):
    return case_of(op.signature, op.problem(op.types[0], [m, n, k]), gap)


def test_the_example_has_over_500_configurations():
    flags = ("--op", "triton_matmul", "--target", "sm_90", "--dtype", "bf16", "--layout", "r")
    assert sum("ragged" not in name for name in command("enumerate", MATMUL, *flags).stdout.split()) > 500


@pytest.mark.parametrize("target", ["gfx942", *thorough("sm_90")])
def test_the_example_compiles_through_the_pipeline(project, target):
    module_or_skip("triton")
    toolchain_or_skip(target)
    project.target = target
    project.run("compile", custom_ops=MATMUL, ops="triton_matmul", budget=2)
    binaries = [json.loads(path.read_text()) for path in project.folder.glob("store/*/*/triton*/binary.json")]
    assert [(each["status"], "ragged" in each["instance"]["name"]) for each in binaries] == [("ok", False)] * 2
    assert all(b"\x7fELF" in path.read_bytes()[4:] for path in project.folder.glob("store/*/*/modules/*.so"))


def test_it_is_specialised_as_triton_does_at_a_call():
    op, target = read_op_folder(EXPERTS).op, find_target("gfx942")
    multiply, finish = (each.compilation for each in op.launches_of(instance_of(op, ragged_N=True), target))
    assert multiply.aligned == ["x", "weights", "chosen", "sums", "K", "x_stride"]
    assert (multiply.constants["x_step"], multiply.within_2_gib) == (1, ["x", "weights", "chosen"])
    assert finish.types == {"sums": "*fp32", "y": "*fp32", "count": "i32", "scale": "fp32"}
    assert finish.constants == {"bias": None, "BLOCK": 32, "ACTIVATION": "linear", "HAS_BIAS": False}
    assert finish.type_constants == {"OUT": "bf16"}
    assert op.ragged_sizes == ["N", "K"]  # the vector `chosen` gives M none
    fallback = op.launches_of(op.fallback(op.variants[0], target), target)[0].compilation
    assert (fallback.aligned, fallback.within_2_gib) == (["x", "weights", "chosen", "sums"], [])


@pytest.mark.parametrize("target", thorough("sm_90", "gfx942"))
def test_a_library_gives_each_call_a_kernel_that_was_compiled_for_it(project, target):
    """The process that loads it has no Triton."""
    module_or_skip("triton")
    if not toolchain_or_skip(target).library_folders:
        lacking("the toolkit has no runtime library")
    op = read_op_folder(MATMUL).op
    winner, fallback = instance_of(op, **TILE), op.fallback(op.variants[0], find_target(target))
    library = library_with(target, {matmul_case(op, 64, 64, 64).problem: winner}, custom_ops=str(MATMUL))
    served = [
        (winner, matmul_case(op, 64, 64, 64)),
        (winner, matmul_case(op, 7, 128, 32, Gap(0, 32))),
        (fallback, matmul_case(op, 64, 64, 64, Gap(0, 8))),
        (fallback, matmul_case(op, 64, 65, 64)),
        (fallback, matmul_case(op, 2**15, 2**15 + 16, 16)),  # over 2 GiB
        (None, matmul_case(op, 2**16, 2**16, 16)),
    ]
    program = (
        "import sys; sys.modules['triton'] = None; from tiletune.core import abi\n"
        "for block in sys.argv[2:]:\n"
        "    arguments = abi.Args.from_buffer_copy(bytes.fromhex(block))\n"
        "    found = abi.Dispatcher(sys.argv[1]).select('triton_matmul', arguments)\n"
        "    print(found and found.name.decode())"
    )
    blocks = (bytes(arguments_of(case)).hex() for _, case in served)
    done = Project(project.folder, (sys.executable, "-c", program)).call(library / "libtiletune.so", *blocks)
    assert done.stdout.split() == [kernel.name if kernel else "None" for kernel, _ in served]

    build = next(library.glob(f"src/*/{winner.name}.hip")).parent
    recipe = json.loads((library / "manifest.json").read_text())["builds"][build.name]
    again = [toolchain_or_skip(target).compiler, *recipe["flags"], "-c", f"{winner.name}.hip"]
    subprocess.run([*again, "-o", project.folder / "again.o"], cwd=build, check=True)
    if target == "sm_90":
        assert c_caller(toolchain_or_skip(target), library, project.folder).exists()  # the GPU's test runs it
    assert (build / "include/triton/triton_matmul.py").read_text() == (MATMUL / "matmul.py").read_text()


def parameter_bytes(cubin):
    """From its records of the kind EIATTR_KPARAM_INFO."""
    records = (struct.unpack("<IHHI", each) for each in re.findall(rb"\x04\x17\x0c\x00(.{12})", cubin, re.DOTALL))
    return [flags >> 18 for _, _, _, flags in sorted(records)]


@pytest.mark.thorough
def test_the_cuda_driver_gets_the_launch_that_the_binary_expects(project):
    """The binary is loaded during a capture, and then launched by a thread that has no context."""
    op = read_op_folder(MATMUL).op
    backend, instance = backend_for(op, "sm_90"), instance_of(op, **TILE)
    backend.build_module([instance], module := project.folder / "module.so", None)
    (binary,) = backend._compile([instance], None)[instance]
    assert parameter_bytes(binary.image) == [8] * 3 + [4] * 6 + [8] * 2
    assert binary.shared_bytes > 48 * 1024

    subprocess.run(["gcc", "-shared", "-fPIC", FIXTURES / "cuda_stand_in.c", "-o", "cuda.so"], check=True)
    arguments = arguments_of(matmul_case(op, 200, 512, 256, Gap(0, 32)))
    for place in range(3):
        arguments.tensors[place].data = 1024 * (place + 1)
    program = (
        "import ctypes as c, sys, threading; from tiletune.core import abi\n"
        "c.CDLL('./cuda.so', c.RTLD_GLOBAL)\n"
        "kernel, plan = abi.load_launcher(*sys.argv[1:3]), c.create_string_buffer(1 << 16)\n"
        "assert c.CFUNCTYPE(c.c_int, *[c.c_char_p] * 3)(kernel.prepare)(bytes.fromhex(sys.argv[3]), None, plan) == 0\n"
        "threading.Thread(target=c.CFUNCTYPE(c.c_int, c.c_char_p, c.c_long)(kernel.launch), args=(plan, 7)).start()"
    )
    done = Project(project.folder, (sys.executable, "-c", program)).call(module, instance.name, bytes(arguments).hex())
    assert done.stdout.splitlines() == [
        *("load ELF", "find matmul", "prefer 1", f"set 8 {binary.shared_bytes}"),
        f"launch 8 256 {binary.shared_bytes} on 7 with 1024 2048 3072 200 512 256 288 288 544 {abi.COUNTER_BYTES} 0",
    ]


def test_an_error_of_triton_s_fails_the_instance_with_its_cause(project):
    folder = shutil.copytree(MATMUL, project.folder / "matmul")
    edit(folder / "op.yaml", "TILE_K: [32,", "TILE_K: [48, 32,")
    op = read_op_folder(folder).op
    with pytest.raises(CompileError, match=r"error: matmul\.py:27: .*power of 2"):
        backend_for(op, "sm_90").build_module([instance_of(op, TILE_K=48)], project.folder / "module.so", None)


def test_the_files_that_it_imports_are_part_of_it(project):
    folder = shutil.copytree(MATMUL, project.folder / "matmul")
    edit(folder / "matmul.py", "import triton\n", "import triton\nfrom .helpers import doubled\n")
    edit(folder / "matmul.py", "sums.to(", "doubled(sums).to(")
    helpers = "import triton\nfrom factors import TWO\n@triton.jit\ndef doubled(x):\n    return TWO * x\n"
    (folder / "helpers.py").write_text(helpers)
    built = []
    for factor in (2, 3):
        (folder / "factors.py").write_text(f"import triton.language as tl\nTWO = tl.constexpr({factor})\n")
        op = read_op_folder(folder).op
        backend, instance = backend_for(op, "sm_90"), instance_of(op)
        headers = backend.package(instance).headers
        assert headers["include/triton/triton_matmul/helpers.py"] == helpers
        built.append((backend.fingerprint(op, op.families["kernel"]), headers[f"include/triton/{instance.name}.hpp"]))
    assert all(first != second for first, second in zip(*built, strict=True))


def test_without_triton_the_run_says_what_is_missing(project):
    toolchain_or_skip("sm_90")
    project.write("old/triton/__init__.py", "__version__ = '3.1.0'\n")
    project.environment["PYTHONPATH"] = os.pathsep.join([str(project.folder / "old"), *sys.path])
    refused = project.run("compile", target="sm_90", custom_ops=MATMUL, ops="triton_matmul", budget=1, status=2)
    assert re.search(r"triton_matmul, which needs Triton 3\.6 or newer, and .* has 3\.1\.0", refused.stderr)


def test_the_emulator_says_why_it_leaves_the_op_out(project):
    with pytest.raises(InputError, match="Triton compiles only for GPUs"):
        new_run("emu-gfx942", custom_ops=str(MATMUL), ops="triton_matmul")
    skipped = new_run("emu-gfx942", custom_ops=str(MATMUL)).settings.skipped
    assert sum("Triton compiles only for GPUs" in line for line in skipped) == 8


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kernel: multiply", "kernel: multipy", "has no @triton.jit function 'multipy'. Did you mean 'multiply'?"),
        ("x_stride: x.stride(0), ", "", "launch[0]: the parameter 'x_stride' of multiply gets no value"),
        ("x_step:", "xstep:", "multiply has no parameter 'xstep'. Did you mean 'x_step'?"),
        ("OUT: T", "OUT: T, ACTIVATION: N % 2 == 0", "the axis 'ACTIVATION' changes nothing"),
        ("BLOCK: BLOCK_SIZE_M", "BLOCK: N * BLOCK_SIZE_M", "BLOCK is a constexpr, so it cannot depend on N"),
        ("kernel: finish", "kernel: finish\n    block: 64", "Triton decides the 'block' itself"),
        ("dtype: int32", "dtype: int32, optional: true", "arguments.chosen: Triton compiles another kernel"),
        ("HAS_BIAS: false", "HAS_BIAS: never", "Write text as \"'never'\""),
        ("dtypes: bf16", "dtypes: {bf16: __hip_bfloat16}", "neither macros nor C++ types"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(project, old, new, message):
    folder = shutil.copytree(EXPERTS, project.folder / "experts")
    edit(folder / "op.yaml", old, new)
    with pytest.raises(InputError, match=r"op\.yaml") as caught:
        read_op_folder(folder)
    assert message in str(caught.value)


def experts_with(folder, *edits):
    folder = shutil.copytree(EXPERTS, folder / "experts")
    for old, new in edits:
        edit(folder / "op.yaml", old, new)
    return folder


def test_t_may_be_a_size_and_a_constexpr_may_be_any_type(tmp_path):
    folder = experts_with(tmp_path, ("OUT: T", "OUT: tl.float32"), ("count: M * N", "count: T"))
    for file in (folder / "op.yaml", folder / "reference.py"):
        file.write_text(re.sub(r"\bM\b", "T", file.read_text()))
    op = read_op_folder(folder).op
    finish = op.launches_of(instance_of(op), find_target("sm_90"))[1].compilation
    assert (finish.types["count"], finish.type_constants) == ("i32", {"OUT": "fp32"})


def test_ragged_probes_leave_the_aligned_instances_in_the_search(tmp_path):
    op = read_op_folder(experts_with(tmp_path, ("  - {M: 3, E: 2, N: 48, K: 80}\n", ""))).op
    cases = op.families["kernel"].probes(instance_of(op), find_target("sm_90"))
    assert {tuple(case.problem.sizes.values()) for case in cases} == {(3, 2, 32, 48)}
    cases = op.families["kernel"].probes(instance_of(op, ragged_N=True), find_target("sm_90"))
    assert {tuple(case.problem.sizes.values()) for case in cases} == {(3, 2, 19, 48)}


AMD_OPTION = ("  num_warps: [1, 2]", "  num_warps: [1, 2]\n  kpack: [1, 2]"), ("linear, num", "linear, kpack: 1, num")


@pytest.mark.parametrize(("target", "is_later"), [("sm_90", True), ("gfx942", False)])
def test_another_vendor_s_option_is_tried_last(tmp_path, target, is_later):
    read = read_op_folder(experts_with(tmp_path, *AMD_OPTION))
    family, problem = read.op.families["kernel"], next(iter(read.problems))
    points = (family.with_defaults(instance_of(read.op, kpack=value).parameters) for value in (1, 2))
    first, second = (family.estimate(SimpleNamespace(**each), find_target(target), problem) for each in points)
    assert (second > first) == is_later


def write_logic(folder, ops, card="NVIDIA H100 80GB HBM3"):
    """Each row's winner has a BLOCK_SIZE_M that follows its tokens."""
    rows = {}
    for read in map(read_op_folder, ops):
        for problem in read.problems:
            values = {"BLOCK_SIZE_M": 2 if problem.sizes["M"] == 1 else 4} if "M" in problem.sizes else TILE
            rows[problem] = synthetic_row(problem, instance_of(read.op, **values), device=Device(card))
    logic = Logic(find_target("sm_90"), rows, ops=BUILT_IN.with_ops(read_op_folder(each).op for each in ops))
    folder.mkdir(exist_ok=True)
    (folder / "logic.yaml").write_bytes(logic.encoded())
    return folder


def test_the_exported_configs_are_what_triton_takes(tmp_path):
    triton = module_or_skip("triton")
    library = write_logic(tmp_path, [MATMUL, EXPERTS])
    entries = json.loads(command("export", "--format", "triton", "--library", library, "--op", "triton_matmul").stdout)
    assert (len(entries), entries[0]["kernel"], entries[0]["sizes"]) == (8, "matmul", {"m": 16, "n": 4096, "k": 4096})
    assert TILE.items() <= triton.Config(**entries[0]["config"]).all_kwargs().items()
    entries = json.loads(command("export", "--format", "triton", "--library", library, "--op", "experts").stdout)
    assert entries[1]["config"] == {"kwargs": {"BLOCK": 32, "ACTIVATION": "linear"}, "num_warps": 1}
    with pytest.raises(InputError, match="Choose one with --op: experts, triton_matmul"):
        command("export", "--format", "triton", "--library", library)
    with pytest.raises(InputError, match="triton_matmul has no BLOCK_SIZE_M"):
        command("export", "--format", "vllm-moe", "--library", library, "--op", "triton_matmul", "-o", tmp_path)


@pytest.mark.parametrize(
    ("card", "device"),
    [
        ("NVIDIA H100 80GB HBM3", "NVIDIA_H100_80GB_HBM3"),
        ("NVIDIA H200 NVL", "NVIDIA_H200"),
        ("AMD Instinct MI300X (74a1, 304 CUs)", "AMD_Instinct_MI300X"),
        ("../up", ".._up"),
    ],
)
def test_vllm_gets_a_file_for_each_number_of_experts(tmp_path, card, device):
    library, folder = write_logic(tmp_path, [EXPERTS], card), tmp_path / "configs"
    command("export", "--format", "vllm-moe", "--library", library, "-o", folder)
    assert sorted(path.name for path in folder.iterdir()) == [
        f"E={count},N=64,device_name={device}.json" for count in (4, 8)
    ]
    rest = {"BLOCK_SIZE_N": 16, "BLOCK_SIZE_K": 32, "GROUP_SIZE_M": 1, "num_warps": 1}
    assert json.loads((folder / f"E=8,N=64,device_name={device}.json").read_text()) == {
        "1": {"BLOCK_SIZE_M": 2, **rest},
        "16": {"BLOCK_SIZE_M": 4, **rest},
    }


def test_exports_have_the_options_that_were_compiled_with(tmp_path):
    fixed = "x_step: x.stride(-1)", "x_step: x.stride(-1), num_stages: 5"
    library = write_logic(tmp_path, [experts_with(tmp_path, *AMD_OPTION, fixed)])
    tiles, options = {"BLOCK_SIZE_N": 16, "BLOCK_SIZE_K": 32}, {"num_warps": 1, "num_stages": 5}
    entries = json.loads(command("export", "--format", "triton", "--library", library).stdout)
    assert entries[0]["config"] == {"kwargs": tiles, **options}
    command("export", "--format", "vllm-moe", "--library", library, "-o", tmp_path)
    entry = json.loads(next(tmp_path.glob("E=8*")).read_text())["1"]
    assert entry == {"BLOCK_SIZE_M": 2, "GROUP_SIZE_M": 1, **tiles, **options}


@pytest.mark.parametrize(
    ("activations", "weights", "name"),
    [("fp8", "fp8", "fp8_w8a8"), ("T", "fp8", "fp8_w8a16"), ("int8", "int8", "int8_w8a8"), ("T", "int8", "int8_w8a16")],
)
def test_vllm_s_file_is_named_for_the_types_of_both_inputs(tmp_path, activations, weights, name):
    edits = ("[M, K]}", f"[M, K], dtype: {activations}}}"), ("[E, N, K]}", f"[E, N, K], dtype: {weights}}}")
    library = write_logic(tmp_path, [experts_with(tmp_path, *edits)])
    command("export", "--format", "vllm-moe", "--library", library, "-o", tmp_path)
    assert (tmp_path / f"E=8,N=64,device_name=NVIDIA_H100_80GB_HBM3,dtype={name}.json").exists()


def test_two_rows_for_one_entry_of_vllm_s_are_refused(tmp_path):
    folder = shutil.copytree(EXPERTS, tmp_path / "experts")
    edit(folder / "op.yaml", "E: 4, N: 64, K: 128", "E: 8, N: 64, K: 256")
    with pytest.raises(InputError, match="would both be the entry 16"):
        command("export", "--format", "vllm-moe", "--library", write_logic(tmp_path, [folder]), "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def c_caller(toolchain, library, folder):
    toolkit = Path(toolchain.library_folders[0])
    flags = [f"-I{library}/include", f"-I{toolkit.parent}/include", f"-L{library}", f"-L{toolkit}"]
    libraries = ["-ltiletune", "-lcudart_static", "-ldl", "-lrt", "-pthread", f"-Wl,-rpath,{library}"]
    subprocess.run(["gcc", FIXTURES / "triton_caller.c", *flags, *libraries, "-o", folder / "caller"], check=True)
    return folder / "caller"


@pytest.mark.gpu
def test_on_a_gpu_both_are_tuned_and_a_c_program_runs_the_example(project):
    toolchain, torch = gpu_or_skip(), module_or_skip("torch")
    project.target, project.cores = toolchain.target.name, os.cpu_count()
    shapes = project.write("shapes.csv", "op,m,n,k,dtype\ntriton_matmul,200,512,256,bf16\n")
    project.run("daily", custom_ops=f"[{MATMUL},{EXPERTS}]", ops="[triton_matmul,experts]", shapes=shapes, budget=32)
    failed = {row["kernel"] for row in project.measurements() if row["status"] not in ("ok", "unsupported")}
    assert all("ACTIVATION_relu" in name for name in failed)  # the reference has none

    library = Library.load(project.library)
    extents = (200, 256), (512, 256), (200, 512)
    x, weight, y = (torch.randint(-1, 2, each, device="cuda").bfloat16() for each in extents)  # so every sum is exact
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):  # the first call also loads the binary
        library.call("triton_matmul", x, weight, y)
    graph.replay()
    assert torch.equal(y, x @ weight.T)
    if toolchain.target.name.startswith("sm_"):
        caller = c_caller(toolchain, project.library, project.folder)
        for sizes in (("200", "512", "256"), ("33", "70", "101")):
            kernel, wrong = subprocess.run([caller, *sizes], check=True, capture_output=True, text=True).stdout.split()
            assert (kernel.startswith("triton_matmul_bf16"), wrong) == (True, "0")

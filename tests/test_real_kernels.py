"""Kernels as serving engineers have them, from their folders to calls of a library. fixtures/ops has them."""

import re
import shutil
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from pipeline import ROOT, Project, thorough
from support import FIXTURES, module_or_skip, new_run, toolchain_or_skip
from test_custom_ops import edit
from tiletune import Library
from tiletune.build.backends import Backends
from tiletune.compilers.command import CompileError
from tiletune.core.dtypes import DType
from tiletune.core.errors import InputError
from tiletune.formats.op_folder import read_op_folder
from tiletune.library.logic import read_library
from tiletune.ops import BUILT_IN
from tiletune.ops.cases import Magnitude
from tiletune.ops.declared.tolerance import Result
from tiletune.targets import find_target

FOLDERS = {folder.name: folder for folder in (*sorted((FIXTURES / "ops").iterdir()), ROOT / "examples/add_rmsnorm")}
CACHE = FIXTURES / "paged_cache"
RNG = np.random.default_rng(0)
SEEDED = {"budget": "weekly", "benchmark": "{data_seed: 0}"}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    module_or_skip("torch")  # for one of the references
    project = Project(tmp_path_factory.mktemp("real"))
    folders, names = (f"[{','.join(each)}]" for each in (map(str, FOLDERS.values()), FOLDERS))
    project.run("daily", custom_ops=folders, ops=names, max_instances="{add_rmsnorm: 4}", **SEEDED)
    return project


@pytest.fixture(scope="module")
def library(tuned):
    return Library.load(tuned.library)


def normal(*shape, dtype=np.float16):
    return RNG.standard_normal(shape).astype(dtype)


def reference_of(name):
    namespace = {}
    exec((FOLDERS[name] / "reference.py").read_text(), namespace)
    return namespace["reference"]


def assert_close(found, exact):
    np.testing.assert_allclose(found.astype(float), exact, rtol=2**-7, atol=1e-4)


def failure_of(tuned, end_of_name):
    (detail,) = {row["detail"] for row in tuned.measurements() if row["kernel"].endswith(end_of_name)}
    return detail


def test_every_right_instance_passes_and_every_problem_gets_a_row(tuned):
    failed = sorted({row["kernel"].partition("_kernel_")[2] for row in tuned.measurements() if row["status"] != "ok"})
    assert failed == [
        *("fault2", "fault5000000000", "fault_needs_absent_lane", "fault_picks_wrongly"),
        *("faultminus1", "plain_truncates"),
        *("shift_first_row_max", "shift_nothing", "shift_rounded", "threads64_ties_later"),
    ]
    assert len(read_library(tuned.library).rows) == 11


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ("shift_nothing", r"on large values: .* wrong in y: .* is nan.*No tolerance would have passed"),
        ("shift_first_row_max", r"on (large|mixed) values: .* wrong in y"),
        ("faultminus1", r"with stride\(0\) longer"),
        ("fault2", r"with stride\(1\) longer"),
        ("fault5000000000", r"without key"),
        ("needs_absent_lane", r"wrong in total: \[\d+\] is nan"),
        ("picks_wrongly", r"wrong in best: .* mask it with numpy.ma"),
        ("plain_truncates", r"wrong in as_int8"),
        ("ties_later", r"wrong in chosen: \[\d+, \d\] is 10995116277\d\d, not 10995116277\d\d"),
    ],
)
def test_a_fault_that_the_op_s_own_problem_hides_is_named(tuned, kernel, cause):
    assert re.search(cause, failure_of(tuned, kernel))


@pytest.mark.parametrize(
    "shift_of",
    [
        pytest.param(lambda x: x[0].max(), id="the first row's maximum"),
        pytest.param(lambda x: x[-1].max(), id="the last row's"),
        pytest.param(lambda x: x.max(), id="the whole tensor's"),
        pytest.param(lambda x: np.roll(x.max(axis=1, keepdims=True), 1), id="the row before's"),
        pytest.param(lambda x: x[:, :1024].max(axis=1, keepdims=True), id="without the ragged tail"),
    ],
)
def test_mixed_values_expose_a_wrong_maximum_whatever_the_seed(shift_of):
    op, target = read_op_folder(FOLDERS["softmax"]).op, find_target("emu-gfx942")
    case = replace(op.probes(op.variants[0], target)[0], magnitude=Magnitude.MIXED)
    for seed in range(500):
        x = op.input_values(case, target, seed)[0].astype(np.float32)
        with np.errstate(all="ignore"):
            powers = np.exp(x - shift_of(x))
            assert np.isnan(powers / powers.sum(axis=1, keepdims=True)).any(), seed


@pytest.mark.thorough
def test_the_tolerance_that_a_mismatch_names_is_the_one_that_passes(tuned, project):
    """A mismatch names the tolerance for one case, and the others need a little more or less."""
    named = float(re.search(r"A tolerance of (\S+) would have passed", failure_of(tuned, "shift_rounded"))[1])
    folder = shutil.copytree(FOLDERS["softmax"], project.folder / "softmax")
    edit(folder / "op.yaml", "fallback:", "constraints: shift in ['row_max', 'rounded']\nfallback:")
    for run, tolerance, failures in (("lower", named / 2, {"wrong": 1}), ("higher", named * 3, {})):
        text = (folder / "op.yaml").read_text()
        (folder / "op.yaml").write_text(re.sub(r"y: .*", f"y: {{output: [rows, width], tolerance: {tolerance}}}", text))
        project.run("daily", run=run, custom_ops="softmax", ops="softmax", **SEEDED)
        assert project.json("summary", run)["failures"] == failures


@pytest.mark.parametrize("shape", [(6, 1024), (3, 77)])
def test_in_place_on_a_strided_view(library, shape):
    rows, width = shape
    wide, residual, weight = (normal(*each, dtype=ml_dtypes.bfloat16) for each in ((rows, 3 * width), shape, [width]))
    before, x = wide.copy(), wide[:, :width]
    exact = reference_of("add_rmsnorm")(x.astype(float), residual.astype(float), weight.astype(float), 0.25)
    library.call("add_rmsnorm", x, residual, weight, 0.25)
    assert_close(x, exact[0])
    assert_close(residual, exact[1])
    assert (wide[:, width:] == before[:, width:]).all()
    with pytest.raises(ValueError, match="no add_rmsnorm kernel takes these arguments"):
        library.call("add_rmsnorm", residual, x, weight, 0.25)  # the kernel is told of only one stride


def test_a_dimension_that_is_a_formula(library):
    x, y = normal(5, 66), np.empty((5, 33), np.float16)
    library.call("silu_and_mul", x, y)
    gate, up = np.split(x.astype(float), 2, axis=1)
    assert_close(y, gate / (1 + np.exp(-gate)) * up)
    with pytest.raises(ValueError, match="no silu_and_mul kernel"):
        library.call("silu_and_mul", normal(5, 67), y)


def rotary_call(tokens):
    """The positions, a fused product's output, and the table."""
    return RNG.integers(50, size=tokens), normal(tokens, (4 + 2 + 2) * 32), normal(50, 32, dtype=np.float32)


def rotated(positions, fused, cos_sin):
    query, key = fused[:, :128].reshape(-1, 4, 32).astype(float), fused[:, 128:192].astype(float)
    query, key = reference_of("rotary")(positions, query, key, cos_sin.astype(float), 2, 16)
    return np.hstack([query.reshape(-1, 128), key, fused[:, 192:]])


@pytest.mark.parametrize("has_key", [True, False])
def test_indices_an_optional_tensor_and_a_size_that_is_a_scalar(library, has_key):
    positions, fused, cos_sin = rotary_call(7)
    exact, (query, key, _) = rotated(positions, fused, cos_sin), np.split(fused, [128, 192], axis=1)
    if not has_key:
        exact[:, 128:] = fused[:, 128:]
    library.call("rotary", positions, query.reshape(7, 4, 32), key if has_key else None, cos_sin, 2)
    assert_close(fused, exact)
    for key_heads in (3, 2.5, 0):
        with pytest.raises(ValueError, match="no rotary kernel"):
            library.call("rotary", positions, query.reshape(7, 4, 32), key, cos_sin, key_heads)


@pytest.mark.parametrize("mode", ["eager", *thorough("compiled")])
@pytest.mark.parametrize("tokens", [1, 7])
def test_pytorch_calls_it_in_place_through_the_binding(library, mode, tokens, monkeypatch):
    torch = module_or_skip("torch")
    monkeypatch.setattr("tiletune.runtime.array_calls.ArrayCalls.call", None)  # the slow way

    def layer(positions, fused, cos_sin):
        query, key, _ = fused.split([128, 64, 64], dim=1)
        library.call("rotary", positions, query.view(-1, 4, 32), key, cos_sin, 2)

    arrays = rotary_call(tokens)
    tensors = [torch.tensor(each) for each in arrays]
    layer(*(each.clone() for each in tensors))
    (torch.compile(layer, fullgraph=True, backend="aot_eager") if mode == "compiled" else layer)(*tensors)
    assert_close(tensors[1].numpy(), rotated(*arrays))


def test_views_that_do_overlap_are_refused(library):
    torch = module_or_skip("torch")
    positions, fused, cos_sin = map(torch.tensor, rotary_call(3))
    with pytest.raises(ValueError, match="must not overlap"):
        library.call("rotary", positions, fused[:, :128].view(-1, 4, 32), fused[:, 120:184], cos_sin, 2)


def test_two_launches_with_a_workspace_and_a_zeroed_output(library):
    scores, chosen, load = normal(9, 200, dtype=np.float32), np.empty((9, 3), np.int64), np.full(200, 7, np.int32)
    library.call("top_k", scores, chosen, load)
    for found, exact in zip((chosen, load), reference_of("top_k")(scores, 3, 200), strict=True):
        np.testing.assert_array_equal(found, exact)


def test_a_reference_must_leave_something_to_verify(project):
    folder = shutil.copytree(FOLDERS["route"], project.folder / "route")
    edit(folder / "reference.py", "is_padding = lengths == 0", "is_padding = lengths >= 0")
    read, target = read_op_folder(folder), toolchain_or_skip("emu-gfx942").target
    case = read.op.case(next(iter(read.problems)), target)
    with pytest.raises(InputError, match="masks every element"):
        read.op.answers(case, target, lambda place: np.ones(case.operands[place].sizes))


def test_8_bit_outputs(library):
    x, largest = normal(3, 50, dtype=ml_dtypes.bfloat16), np.empty(3, np.float32)
    as_fp8, as_int8 = np.empty(x.shape, ml_dtypes.float8_e4m3fnuz), np.empty(x.shape, np.int8)
    library.call("quantise", x, as_fp8, as_int8, largest)
    shares = x.astype(np.float32) / largest[:, None]
    np.testing.assert_array_equal(as_fp8.view(np.uint8), (shares * 240).astype(as_fp8.dtype).view(np.uint8))
    np.testing.assert_array_equal(as_int8, np.rint(shares * 127))


@pytest.mark.parametrize(("dtype", "rounded", "neighbour"), [(DType.INT8, 64, 63), (DType.FP8, 16, 18)])
def test_a_reference_that_rounds_is_told_so_and_not_offered_a_tolerance(dtype, rounded, neighbour):
    def advice(exact, found):
        return Result(np.array([exact, 32.0]), dtype, None, []).answer(2e-5).advice(np.array([found, 32.0]))

    assert "Return them unrounded" in advice(rounded, neighbour)
    assert "tolerance" in advice(rounded, 2 * rounded)
    assert "tolerance" in advice(rounded + 0.25, neighbour)


def test_an_instance_for_whole_tiles_gets_a_rounder_probe():
    op, target = read_op_folder(CACHE).op, find_target("emu-gfx942")
    family = op.families["kernel"]
    for whole, width, plain_cases in ((False, 70, 0), (True, 256, 1)):
        cases = family.probes(family.instance(op.variants[0], {"whole": whole, "fault": False}), target)
        assert {tuple(case.problem.sizes.values()) for case in cases} == {(5, width, 4, 3)}
        assert sum(not case.magnitude and not case.remark for case in cases) == plain_cases
        assert [each.strides[0] for each in cases[-1].operands[:3]] == [width, 3 * width + 3, 3 * width + 3]


@pytest.mark.thorough
def test_two_halves_of_one_paged_cache(project):
    project.run("daily", custom_ops=CACHE, ops=(name := "scale_and_store_in_paged_cache"), budget=3)
    (failed,) = project.json("summary")["failed"]
    assert (failed["parameters"], len(project.chosen())) == ({"whole": True, "fault": True}, 3)
    key, cache = normal(3, 128), np.zeros((3, 2, 4, 128), np.float16)
    Library.load(project.library).call(name, key, cache[:, 0], cache[:, 1], np.array([9, -1, 2]), True, 4)
    exact = np.zeros_like(cache)
    exact[2, :, 1], exact[0, :, 2] = ([key[token] / 2, -key[token]] for token in (0, 2))
    np.testing.assert_array_equal(cache, exact)


@pytest.mark.parametrize("target", thorough("emu-gfx942", "gfx942", "sm_90"))
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("op.yaml", ", negates]", "]", r"op\.yaml.*store does not have 7 parameters, .* are key, keys, values,"),
        (
            "op.yaml",
            "slot_mapping, keys.stride(0)",
            "keys.stride(0), slot_mapping",
            r"parameter 4 of store is a pointer",
        ),
        ("cache_kernels.cu", "value / 2", "valeu / 2", r"cache_kernels\.cu[:(]9\b"),
    ],
)
def test_the_compiler_s_first_error_names_the_user_s_mistake(project, target, file, old, new, message):
    folder = shutil.copytree(CACHE, project.folder / "cache")
    edit(folder / file, old, new)
    toolchain, op = toolchain_or_skip(target), read_op_folder(folder).op
    instance = op.fallback(op.variants[0], toolchain.target)
    with pytest.raises(CompileError) as caught:
        Backends.make(BUILT_IN.with_ops([op]), toolchain, {}).of(instance).build_object(instance, folder / "k.o", None)
    assert re.search(message, str(caught.value).splitlines()[0])


def test_more_sizes_than_a_key_has_room_for(tuned, library):
    """Its two rows differ in the ninth size alone."""
    program = (
        "import numpy as np, sys, tiletune\n"
        "first, second = (np.arange(36, dtype=kind).reshape(2, 3, 2, 3) for kind in ('int8', 'uint8'))\n"
        "tiletune.Library.load(sys.argv[1]).call('mix', first, second, sums := np.empty(5, 'float32'))\n"
        "print(*sums)"
    )
    done = Project(tuned.folder, (tuned.program[0], "-c")).call(program, tuned.library, TILETUNE_LOG="calls.csv")
    assert done.stdout.split() == ["0.0", "1.5", "3.0", "4.5", "6.0"]
    assert "# a call of mix, which has more sizes" in (tuned.folder / "calls.csv").read_text()
    assert {row["further_sizes"] for row in tuned.measurements() if row["op"] == "mix"} == {"2 3 2 3 4", "2 3 2 3 5"}
    logic = read_library(tuned.library)
    assert len({logic.ops["mix"].dispatch_key(problem) for problem in logic.rows if problem.op == "mix"}) == 2
    shapes = tuned.write("mix.csv", "op,m,n,dtype\nmix,1,1,int8\n")
    assert "only its op.yaml can state its problems" in tuned.call("compare", shapes, status=2).stderr


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
@pytest.mark.parametrize(
    "name", ["add_rmsnorm", "quantise", *thorough("silu_and_mul", "rotary", "top_k", "mix", "route")]
)
def test_it_compiles_for_a_gpu_and_its_resources_are_known(name, target, tmp_path):
    toolchain, op = toolchain_or_skip(target), read_op_folder(FOLDERS[name]).op
    backends = Backends.make(BUILT_IN.with_ops([op]), toolchain, {})
    for variant in op.variants:
        instance = op.fallback(variant, toolchain.target)
        assert backends.of(instance).build_object(instance, tmp_path / "kernel.o", None).registers > 0


@pytest.mark.parametrize("name", FOLDERS)
def test_each_instance_is_found_by_its_name(name):
    folder = read_op_folder(FOLDERS[name])
    family, variant = folder.op.families["kernel"], folder.op.variants[0]
    axes = folder.space.families["kernel"].axes
    for turn in range(max(map(len, axes.values()))):
        instance = family.instance(variant, {axis: values[turn % len(values)] for axis, values in axes.items()})
        assert family.named(variant, instance.name).parameters == instance.parameters


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("silu_and_mul", "2 * width]", "2 * widht]", "arguments.x, the formula '2 * widht': unknown name 'widht'"),
        ("silu_and_mul", "2 * width]", "width / 2]", "Divide with // or ceil_div"),
        ("silu_and_mul", "2 * width]", "width - 200]", "problems[0]: with these sizes, the tensor x has no elements"),
        (
            "silu_and_mul",
            "[rows, width]}",
            "[rows, width * width]}\n  z: {output: [BLOCK]}",
            "'BLOCK' is not in 'sizes'",
        ),
        ("silu_and_mul", "BLOCK // 2", "width // 2", "'macros': unknown name 'width'"),
        ("silu_and_mul", "fast_exp]", "'a b']", "'a b' is no name"),
        ("silu_and_mul", "__half", "'int; x'", "the name of a C++ type"),
        ("silu_and_mul", "gate_rows", "'f<1>(); g<2>'", "a function's name and its template arguments"),
        ("silu_and_mul", ", block: BLOCK", "", "launch: a HIP kernel needs a 'block'"),
        ("silu_and_mul", "arrays: torch", "arrays: jax", "'arrays' is 'jax'"),
        ("rotary", "  key_heads: {scalar: key_heads}\n", "", "add the argument `key_heads: {scalar: key_heads}`"),
        ("rotary", "  key_heads: {scalar: key_heads}\n", "", "only an optional tensor has the size 'key_heads'"),
        ("rotary", "<T, fault>", "<T, half>", "launch.kernel: a template argument cannot be the size half"),
        ("rotary", "{scalar: key_heads}", "{scalar: keyheads}", "Did you mean 'key_heads'?"),
        ("rotary", "dtype: int64", "dtype: int64, optional: true", "the first tensor cannot be optional"),
        ("rotary", "dtype: int64", "dtype: fp64", "but not fp64"),
        ("rotary", "dtype: int64", "dtype: int64, zeroed: true", "'zeroed' is only for output or workspace"),
        ("rotary", "query.stride(1)", "query.stride(3)", "unknown name 'query.stride(3)'"),
        ("rotary", "[positions, query,", "[position, query,", "Did you mean 'positions'?"),
        ("rotary", "inputs: tables", "inputs: table", "defines no function 'table'"),
        ("rotary", "[0, -1, 2, 5000000000]", "{min: -9999999, max: 9999999}", "the limit is 4,096"),
        ("top_k", "    block: experts", "    blocks: experts", "'launch[1].blocks'"),
        ("top_k", "'earlier' or", "'early' or", "Did you mean 'earlier'?"),
        ("softmax", "problems:", "magnitudes: [huge]\nproblems:", "'huge'"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(project, name, old, new, message):
    folder = shutil.copytree(FOLDERS[name], project.folder / name)
    edit(folder / "op.yaml", old, new)
    with pytest.raises(InputError, match=r"op\.yaml") as caught:
        new_run("emu-gfx942", custom_ops=str(folder), ops=name)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("op.yaml", "inputs: tables\n", "", "nothing gives values to positions"),
        ("reference.py", '"positions"', '"position"', "must return a dict with some of these keys"),
        ("reference.py", "size=tokens", "size=tokens + 1", "gives positions the shape (6,), but it has (5,)"),
        ("reference.py", "rng.integers(context, size=tokens)", "rng.random(tokens)", "numbers that int64 does not"),
        ("reference.py", "rng.integers", "rng.integer", "line 6: tables(tokens, context, half, rng) failed"),
    ],
)
def test_a_mistake_in_the_inputs_is_named(project, file, old, new, message):
    folder = shutil.copytree(FOLDERS["rotary"], project.folder / "rotary")
    edit(folder / file, old, new)
    read, target = read_op_folder(folder), toolchain_or_skip("emu-gfx942").target
    with pytest.raises(InputError, match=re.escape(message)):
        read.op.input_values(read.op.case(next(iter(read.problems)), target), target, seed=0)

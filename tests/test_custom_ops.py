"""An op of the user's own, from its folder to a library. The tests edit copies of examples/rmsnorm."""

import json
import re
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import ROOT, Project, command, thorough
from support import build_candidates, new_run, toolchain_or_skip
from tiletune import Library
from tiletune.compilers.command import CompileError
from tiletune.core.errors import InputError
from tiletune.formats.op_folder import read_op_folder
from tiletune.library.logic import read_library
from tiletune.ops import BUILT_IN
from tiletune.ops.declared.cpp import to_cpp
from tiletune.ops.expressions import value_of
from tiletune.targets import find_target

EXAMPLE, PAIRS = ROOT / "examples/rmsnorm", ROOT / "tests/fixtures/pairs"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def folder(project):
    return shutil.copytree(EXAMPLE, project.folder / "my op")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("custom"))
    shutil.copytree(EXAMPLE, project.folder / "my op")
    project.run("daily", custom_ops="my op", ops="rmsnorm", budget=6)
    return project


@pytest.fixture
def later(tuned, tmp_path):
    return Project(shutil.copytree(tuned.folder, tmp_path / "later", symlinks=True))


def test_it_gets_budget_search_verification_and_a_report(tuned):
    summary = tuned.json("summary")
    assert (summary["timed"], summary["failures"], list(summary["ops"])) == (6, {}, ["rmsnorm"])
    assert summary["problems"][0]["kernel"] in tuned.chosen()
    assert "12 × 1024" in (tuned.results() / "report.html").read_text()  # noqa: RUF001
    assert tuned.call("repro", tuned.chosen()[0]).stdout.count(",ok,") >= 3


@pytest.mark.parametrize("shape", [(12, 1024), (3, 77)])
def test_the_library_runs_it_on_tuned_and_other_sizes(tuned, shape):
    library, rng = Library.load(tuned.library), np.random.default_rng(0)
    x, weight, y = (rng.standard_normal(each).astype(ml_dtypes.bfloat16) for each in (shape, shape[1], shape))
    library.call("rmsnorm", x, weight, y, 0.5)
    wide = x.astype(float)
    exact = wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 0.5) * weight.astype(float)
    np.testing.assert_allclose(y.astype(float), exact, rtol=2**-7)
    with pytest.raises(ValueError, match="no rmsnorm kernel takes these arguments"):
        library.call("rmsnorm", x, weight[:-1], y, 0.5)


def test_an_output_must_be_writable_and_apart(tuned):
    library, x, weight = Library.load(tuned.library), *(np.ones(each, ml_dtypes.bfloat16) for each in ((4, 64), 64))
    with pytest.raises(ValueError, match="tensor 2 must not overlap"):
        library.call("rmsnorm", x, weight, x, 0.5)
    with pytest.raises(ValueError, match="tensor 2 is read-only"):
        library.call("rmsnorm", x, weight, np.broadcast_to(x.copy(), x.shape), 0.5)


@pytest.mark.thorough
def test_faults_that_its_own_problem_hides_are_found(project):
    """Swapped sizes, too little shared memory, and an instance that no probe would reach."""
    project.run("daily", custom_ops=str(PAIRS), ops="pairs", budget=9)
    failed = {each["parameters"]["fault"]: each for each in project.json("summary")["failed"]}
    assert (failed.keys(), failed[3]["status"]) == ({2, 3}, "crash")
    assert sorted(name[-6:] for name in project.chosen()) == ["fault1", "fault2", "fault3"]
    assert [kernel.parameters for kernel in read_library(project.library).kernels()] == [{"fault": 1}]


def test_a_header_of_its_own_is_part_of_it(project):
    folder = shutil.copytree(PAIRS, project.folder / "pairs")
    edit(folder / "pairs.hip", '"partner.hpp"\n', '"partner.hpp"\n#include "./partner.hpp"\n#error here\n')
    edit(folder / "partner.hpp", "lane ^ 1", "lame ^ 1")
    op = read_op_folder(folder).op
    toolchain = toolchain_or_skip("emu-gfx942")
    with pytest.raises(CompileError) as caught:
        build_candidates(
            toolchain, [op.fallback(op.variants[0], toolchain.target)], project.folder, BUILT_IN.with_ops([op])
        )
    assert re.findall(r"(\S+:\d+):\d+: error", str(caught.value)) == ["pairs.hip:3", "partner.hpp:3"]


def test_instances_that_no_probe_reaches_are_announced():
    notice = read_op_folder(PAIRS).space.notice
    assert re.search(r"op\.yaml: .* 4x4x64 fp16 are left out.* 'probes' that \{fault: 4\} supports", notice)
    assert read_op_folder(EXAMPLE).space.notice is None


@pytest.mark.thorough
def test_what_release_1_took_in_an_op_is_still_tuned(project, folder):
    """A noexcept kernel, assembly for one GPU, and a problem that no instance supports."""
    assembly = '#ifdef __gfx942__\nasm volatile("s_nop 0");\n#endif\nfloat squares = 0;'
    edit(folder / "rmsnorm.hip", "float squares = 0;", f"\n{assembly}")
    edit(folder / "rmsnorm.hip", "int64_t width) {", "int64_t width) noexcept {")
    edit(folder / "op.yaml", "width % vector == 0", "[width % vector == 0, width != 33]")
    edit(folder / "op.yaml", "emulator_problems:", "emulator_problems:\n  - {rows: 3, width: 33, dtype: bf16}")
    told = project.run("daily", custom_ops="my op", ops="rmsnorm", budget=2).stderr
    assert "rmsnorm 3x33 bf16 is skipped, since it does not meet 'width != 33'" in told
    assert [problem.sizes["width"] for problem in read_library(project.library).rows] == [1024]


@pytest.mark.parametrize("dtype", ["int33", "real", "uint32_t", "int4"])
def test_a_scalar_of_an_unknown_type_is_a_float_as_in_release_1(folder, dtype):
    edit(folder / "op.yaml", "{scalar:", f"{{dtype: {dtype}, scalar:")
    read = read_op_folder(folder)
    assert read.op.definition == read_op_folder(EXAMPLE).op.definition
    assert f"arguments.epsilon: '{dtype}' is no type of a scalar, so it is passed as fp32." in read.space.notice


def test_the_name_of_the_kernel_s_file_is_no_part_of_the_op(folder):
    (folder / "rmsnorm.hip").rename(folder / "kernel.hip")
    edit(folder / "op.yaml", "rmsnorm.hip", "kernel.hip")
    renamed, example, other = (read_op_folder(each).op.definition for each in (folder, EXAMPLE, PAIRS))
    assert (renamed.is_same_op(example), renamed.is_same_op(other)) == (True, False)


def test_an_op_that_takes_no_usual_size_needs_probes(folder):
    edit(folder / "op.yaml", "width % vector == 0", "width in (1024, 4096, 8192)")
    with pytest.raises(InputError, match="State 'probes'"):
        new_run("emu-gfx942", custom_ops=str(folder))


@pytest.mark.thorough
def test_rows_outlast_new_axes_but_not_new_arguments(later):
    folder, shapes = later.folder / "my op", later.write("other.csv", "op,m,n,dtype\nrmsnorm,2,64,bf16\n")
    edit(folder / "op.yaml", "  held: [1, 2, 4, 8]", "  held: [1, 2, 4, 8]\n  idle: [1]")
    edit(folder / "op.yaml", "held: 4}", "held: 4, idle: 1}")
    later.run("daily", run="axes", custom_ops="my op", ops="rmsnorm", shapes=shapes, budget=0)
    assert [problem.sizes["rows"] for problem in read_library(later.library).rows] == [2, 12]
    edit(folder / "op.yaml", "{scalar: 1.0e-5}", "{scalar: 1.0e-5}\n  unused: {scalar: 0}")
    edit(folder / "rmsnorm.hip", "float epsilon,", "float epsilon, float,")
    edit(folder / "reference.py", "epsilon):", "epsilon, unused):")
    later.run("daily", run="arguments", custom_ops="my op", ops="rmsnorm", shapes=shapes, budget=0)
    assert [problem.sizes["rows"] for problem in read_library(later.library).rows] == [2]
    assert (later.results("arguments") / "library.diff").read_text().count("its op has changed") == 2


@pytest.mark.thorough
def test_the_library_needs_neither_the_folder_nor_the_config(later):
    shutil.rmtree(later.folder / "my op")
    shapes = later.write("norms.csv", "op,m,n,dtype\nrmsnorm,5,40,bf16\n")
    assert "rmsnorm_bf16_r_kernel_" in later.call("compare", shapes).stdout
    later.run("daily", run="second", budget=0, shapes=later.write("gemm.csv", "m,n,k,dtype\n8,8,8,fp16\n"))
    assert sorted(problem.op for problem in read_library(later.library).rows) == ["gemm_universal", "rmsnorm"]


@pytest.mark.thorough
def test_an_edit_is_verified_afresh_and_a_wrong_instance_never_ships(later, tuned):
    folder = later.folder / "my op"
    edit(folder / "op.yaml", "  held: [1, 2, 4, 8]", "  held: [4]\n  skew: [1, 2]")
    edit(folder / "op.yaml", "held: 4}", "held: 4, skew: 1}")
    edit(folder / "op.yaml", "[1, 2, 4, 8, 16]", "[4]")
    edit(folder / "rmsnorm.hip", "total / width", "total / (width + Config::skew - 1)")
    later.run("daily", run="second", custom_ops="my op", ops="rmsnorm", budget="weekly")
    assert later.json("summary", "second")["failures"] == {"wrong": 3}
    assert [kernel.parameters["skew"] for kernel in read_library(later.library).kernels()] == [1]
    assert (
        "defines the op rmsnorm otherwise"
        in later.call("merge", later.library, tuned.library, "-o", "x", status=2).stderr
    )


def test_a_definition_that_is_edited_in_the_logic_is_refused(tuned, project):
    project.write("logic.yaml", (tuned.library / "logic.yaml").read_text().replace("rsqrtf", "sqrtf"))
    with pytest.raises(InputError, match=r"ops\.rmsnorm has been edited"):
        read_library(project.folder)


@pytest.mark.thorough
def test_a_reference_that_fails_is_named_and_no_kernel_is_blamed(later):
    edit(later.folder / "my op/reference.py", "* weight", "* wieght")
    failed = later.run("daily", run="second", custom_ops="my op", ops="rmsnorm", budget=1, retries=0, status=1)
    assert "reference.py, line 5: reference(x, weight, epsilon) failed with NameError" in failed.stderr
    assert {result["status"] for result in later.stored()} == {"ok"}


def test_it_shares_the_budget_with_the_built_in_ops(project, folder):
    weights = new_run("gfx942", custom_ops=[str(folder)]).settings.weights
    assert (len(weights), weights["rmsnorm"]) == (8, pytest.approx(1.1 / 8))


@pytest.mark.parametrize("target", ["gfx942", "sm_90", *thorough("gfx950", "gfx1201")])
def test_the_example_compiles(target, tmp_path):
    toolchain, op = toolchain_or_skip(target), read_op_folder(EXAMPLE).op
    instances = [op.families["kernel"].instance(each, {"waves": 2, "vector": 8, "held": 2}) for each in op.variants]
    assert len(build_candidates(toolchain, instances, tmp_path, BUILT_IN.with_ops([op]))) == 2


def test_enumerate_takes_the_folder(folder):
    flags = ("--op", "rmsnorm", "--target", "gfx942", "--dtype", "bf16", "--layout", "r")
    names = command("enumerate", folder, *flags).stdout.split()
    assert (len(names), names[0]) == (59, "rmsnorm_bf16_r_kernel_waves1_vector1_held1")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name: rmsnorm", "name: reduce", "the name of a built-in op"),
        ("name: rmsnorm", "name: ../up", "'name' is '../up'"),
        ("kernel: rmsnorm.hip", "kernel: rmsnrom.hip", "rmsnrom.hip: No such file"),
        ("reference: reference.py", "reference: rmsnorm.hip", "is no Python"),
        ("[bf16, fp16]", "[int4]", "but not int4"),
        ("[rows, width]\n", "[rows, width, waves]\n", "'waves' already has a meaning"),
        ("[rows, width]\n", "[rows, width, depth]\n", "no tensor has the size 'depth'"),
        ("input: [width]", "input: [widht]", "arguments.weight: 'widht' is not in 'sizes'. Did you mean 'width'?"),
        ("y: {output", "y: {input", "has no output"),
        ("{scalar:", "{input: [rows], scalar:", "one of input, output, in_place, workspace and scalar"),
        ("vector: 1, ", "", "'fallback' must give a value to each axis"),
        ("waves: 4,", "waves: true,", "waves"),
        ("grid: rows", "grid: rows / 2", "Divide with // or ceil_div"),
        ("grid: rows", "grid: row", "unknown name 'row'. Did you mean 'rows'?"),
        ("grid: rows", "grid: __import__('os')", "is not allowed"),
        ("width % vector == 0", "width % vector", "must be a condition"),
        ("{rows: 12, width", "{row: 12, width", "emulator_problems[0] has the unknown key 'row'"),
        ("{rows: 12, width", "{width", "lacks the size 'rows'"),
        ("1024, dtype: bf16", "1024, dtype: fp32", "which is not in 'dtypes'"),
        ("launch:", "lanch:", "Did you mean 'launch'?"),
        ("grid: rows", "grid: [min(rows, 4)]", "launch.grid, the formula 'min(rows': it is no expression"),
        ("grid: rows", "grid: [min(rows, 4)]", "put a formula in quotes if it has a comma"),
        ("grid: rows", "grid: x.size(0)", "Write it with the names of the op's sizes"),
        ("width % vector == 0", "width > 1 && rows > 1", "Write and, or and not for"),
        ("<= 32768", "<= width", "the constraint 'registers': only a call tells width, so this condition belongs"),
        ("[1, 4, 8]", "[1, 4.5]", "op.yaml: 'axes.vector[1]' is 4.5"),
        ("1024, dtype: bf16", "1024, dtype: bf17", "emulator_problems[0]: an op can be tuned for"),
        ("[width]}", "[width], dtype: bool}", "int32, uint8, int64, but not 'bool'"),
        ("  weight:", "  gain:", "reference.py, line 4: reference has the parameter 'weight', but is given nothing"),
        ("  epsilon:", "  shift: {scalar: 0}\n  epsilon:", "reference must take the op's argument 'shift'"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(folder, old, new, message):
    edit(folder / "op.yaml", old, new)
    with pytest.raises(InputError, match=r"op\.yaml") as caught:
        new_run("emu-gfx942", custom_ops=str(folder))
    assert message in str(caught.value)


def answers_after(folder, old, new):
    edit(folder / "reference.py", old, new)
    op, target = read_op_folder(folder).op, find_target("emu-gfx942")
    case = op.case(op.problem(op.types[0], [1, 4]), target)
    return op.answers(case, target, lambda place: np.full(case.operands[place].sizes, 3.0))


SETTINGS = (
    "from __future__ import annotations\nimport dataclasses\n@dataclasses.dataclass\nclass Settings:\n    a: int\n"
)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import numpy", f"{SETTINGS}import numpy"),
        ("def reference(", "reference = lambda **given: native(**given)\ndef native("),
        ("    return ", "    x = x[0]\n    return "),
    ],
)
def test_a_reference_may_be_written_in_other_ways(folder, old, new):
    (answer,) = answers_after(folder, old, new)
    np.testing.assert_allclose(answer.expected, np.full((1, 4), 3.0), rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return ", "", "reference.py: reference returns nothing. It must return the new value"),
        ("* weight", "@ weight", "reference gives y the shape (1,), but it has (1, 4)"),
        ("    return", "    raise SystemExit(3)\n    return", "line 5: reference(x, weight, epsilon) failed with Sys"),
        ("import numpy", "import helpers, numpy", "It can import only installed packages"),
        ("    return", "return", "reference.py, line 5, is no Python"),
    ],
)
def test_a_mistake_in_the_reference_is_named(folder, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        answers_after(folder, old, new)


def test_json_and_windows_files_declare_the_same_op(folder):
    (folder / "op.json").write_text(json.dumps(yaml.safe_load((folder / "op.yaml").read_text())))
    for file in folder.glob("*.*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    found = [read_op_folder(path).op.definition for path in (folder, folder / "op.json")]
    assert found == [read_op_folder(EXAMPLE).op.definition] * 2


FORMS = ["{} + {}", "{} - {}", "{} * {}", "{} // (1 + {} % 7)", "{} % -(1 + {} % 5)", "ceil_div({}, 1 + {} % 3)"]
FORMS += ["min({}, {})", "max({}, 4, {})", "-{} < {} <= 9", "{} and not {}", "{} if {} else 2", "{} not in (3, {})"]
formulas = st.recursive(
    st.sampled_from(["a", "b", "tile", "3", "true", "(dtype == 'fp16')"]),
    lambda parts: st.builds(lambda form, x, y: f"({form.format(x, y)})", st.sampled_from(FORMS), parts, parts),
    max_leaves=6,
)


@settings(max_examples=3)
@given(st.lists(formulas, min_size=80, max_size=80))
def test_a_formula_means_the_same_in_cpp(tmp_path_factory, texts):
    constants, words = {"tile": 16, "dtype": "fp16"}, {"dtype": ("fp16", "bf16")}
    variables = {"a": "sizes[0]", "b": "sizes[1]"}
    lines = "".join(f'printf("%ld ", int64_t({to_cpp(text, variables, constants, words)}));\n' for text in texts)
    source = tmp_path_factory.mktemp("formulas") / "main.cpp"
    source.write_text(
        '#include <stdio.h>\n#include "declared/formulas.hpp"\n'
        f"struct All : tiletune::declared::Formulas {{ All(const int64_t* sizes) {{ {lines} }} }};\n"
        "int main() { const int64_t sizes[] = {37, 5}; All all(sizes); }"
    )
    toolchain = toolchain_or_skip("emu-gfx942")
    includes = [f"-I{path}" for path in toolchain.include_folders]
    subprocess.run([toolchain.compiler, *toolchain.flags, *includes, source, "-o", source.with_suffix("")], check=True)
    printed = subprocess.run([source.with_suffix("")], check=True, capture_output=True, text=True).stdout
    assert list(map(int, printed.split())) == [
        int(value_of(text, constants | {"a": 37, "b": 5}, words)) for text in texts
    ]

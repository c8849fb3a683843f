"""A library whose GEMMs have a choice of output types, from Python, C, override files and the call log."""

import contextlib
import subprocess
from collections import Counter

import ml_dtypes
import numpy as np
import pytest

from pipeline import command
from support import FIXTURES, dispatched, gemm_problem, library_with, tiled_instance
from tiletune import Library
from tiletune.core.dtypes import Types
from tiletune.core.errors import InputError
from tiletune.core.problem import Problem, Sizes, Variant
from tiletune.formats.workloads import read_shapes
from tiletune.library.manifest import read_manifest
from tiletune.ops import BUILT_IN
from tiletune.targets import find_target

pytestmark = pytest.mark.thorough

FP8, BF16 = ml_dtypes.float8_e4m3fnuz, ml_dtypes.bfloat16
TO_BF16 = Variant("gemm_universal", Types.of("fp8", out_dtype="bf16"), "rcr")
TO_FP16 = TO_BF16._replace(types=Types.of("fp8"))
WIDE, NARROW = (gemm_problem(variant, 32, 32, 64) for variant in (TO_BF16, TO_FP16))
SHUFFLED = Problem("gemm_preshuffle", TO_BF16.types, "rcr", WIDE.sizes)
REDUCED = Problem("reduce", Types.of("fp16"), "r", Sizes(m=8, n=512))
ROWS = {
    WIDE: tiled_instance(TO_BF16, tile_k=64, warp_tile_k=32),
    NARROW: tiled_instance(TO_FP16, tile_k=32, warp_tile_k=32),
    **{each: BUILT_IN.fallback(each.variant, find_target("emu-gfx942")) for each in (SHUFFLED, REDUCED)},
}
# Each element of the product is 262,144, which fp16 cannot hold.
A, B = np.full((32, 64), 64, FP8), np.full((32, 64), 64, FP8).T


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("outputs")):
        return library_with("emu-gfx942", ROWS)


@pytest.fixture(scope="module")
def library(folder):
    return Library.load(folder)


@pytest.mark.parametrize("out_dtype", [BF16, np.dtype(BF16), "bf16", "bfloat16", "torch.bfloat16"])
def test_the_output_type_may_be_named_in_any_usual_way(library, out_dtype):
    product = library.gemm(A, B, out_dtype=out_dtype)
    assert (product.dtype, set(product.astype(np.float32).flat)) == (BF16, {262144})
    assert library.kernel_for(A, B, out_dtype=out_dtype) == ROWS[WIDE].name


def test_the_default_output_is_as_released(library):
    product = library.gemm(A, B)
    assert (product.dtype, set(product.flat), library.kernel_for(A, B)) == (np.float16, {np.inf}, ROWS[NARROW].name)


def test_out_gives_the_type_and_scales_still_apply(library):
    out = np.zeros((32, 32), BF16)
    assert library.gemm(A, B, out, scales=(np.float32([4]), np.float32([0.5]))) is out
    assert set(out.astype(np.float32).flat) == {524288}


@pytest.mark.parametrize("layout", ["rr", "rc", "cr", "cc"])
def test_a_shape_without_a_row_has_the_output_too(library, layout):
    rng, orders = np.random.default_rng(0), {"r": "C", "c": "F"}
    a, b = (
        rng.integers(-2, 3, shape).astype(FP8, orders[layout[side]]) for side, shape in enumerate([(19, 45), (45, 7)])
    )
    expected = a.astype(np.float32) @ b.astype(np.float32)
    np.testing.assert_array_equal(library.gemm(a, b, out_dtype=BF16).astype(np.float32), expected)


def test_another_gemm_op_takes_the_output_type(library):
    product = library.gemm_preshuffle(A, library.preshuffle(B), out_dtype=BF16)
    assert (product.dtype, set(product.astype(np.float32).flat)) == (BF16, {262144})


def test_an_output_that_the_library_lacks_is_refused(library):
    half = np.ones((8, 8), np.float16)
    for arguments, out_dtype, error, message in [
        ((A, B), np.int32, ValueError, "no gemm_universal kernels from fp8 to int32, only to bf16 and fp16"),
        ((half, half), BF16, ValueError, "from fp16 to bf16, only to fp16"),
        ((half, half, np.zeros((8, 8), BF16)), None, ValueError, "from fp16 to bf16, only to fp16"),
        ((A, B, np.zeros((32, 32), np.float16)), BF16, ValueError, "out is .* float16, but must be .* bfloat16"),
        ((A, B), "bflaot16", TypeError, "out_dtype is bflaot16, but must be one of float16, bfloat16"),
    ]:
        with pytest.raises(error, match=message):
            library.gemm(*arguments, out_dtype=out_dtype)


def test_the_manifest_lists_only_the_inputs_that_have_a_choice(folder):
    ops = read_manifest(folder).ops
    assert (ops["gemm_universal"].out_dtypes, ops["reduce"].out_dtypes) == ({"fp8": ["bf16", "fp16"]}, {})


def test_a_c_program_chooses_the_output_by_d_s_type(folder, tmp_path):
    link = [f"-I{folder}/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltiletune"]
    source = ["-x", "c", FIXTURES / "output_type_caller.c", "-Wall", "-Werror"]
    subprocess.run(["g++", *source, *link, "-o", tmp_path / "caller"], check=True)
    printed = subprocess.run([tmp_path / "caller"], check=True, capture_output=True, text=True).stdout
    assert printed.splitlines() == [f"{ROWS[WIDE].name} 0x4880", f"{ROWS[NARROW].name} 0x7c00", "none"]


def test_the_call_log_states_the_output_and_reads_back(folder, tmp_path):
    log = tmp_path / "calls.csv"
    assert dispatched(folder, ROWS, TILETUNE_LOG=log).kernels == [kernel.name for kernel in ROWS.values()]
    header, wide, narrow, *_ = log.read_text().splitlines()
    assert [line.rpartition(",")[2] for line in (header, wide, narrow)] == ["out_dtype", "bf16", "fp16"]
    assert read_shapes([log]) == Counter(list(ROWS))


def test_an_override_matches_on_the_output_type(folder, library, tmp_path):
    pins, log = tmp_path / "pins.csv", tmp_path / "calls.csv"
    (row,) = (line for line in command("overrides", "--library", folder).stdout.split("\n") if "f8_r,bf16_r" in line)
    pins.write_text(row)
    dispatched(folder, [WIDE, NARROW], TILETUNE_OVERRIDES=pins, TILETUNE_LOG=log)
    assert [line.split(",")[10] for line in log.read_text().splitlines()] == ["match", "override", "exact"]

    pins.write_text(row.replace("bf16_r", "f16_r"))
    with pytest.raises(InputError, match=f"{ROWS[WIDE].name} cannot run this problem"):
        library.set_overrides(pins)
    library.set_overrides(None)

"""HIP's usual headers, which we supply on NVIDIA and in the emulator. hipcc shows that the source is true HIP."""

import ctypes as c

import ml_dtypes
import numpy as np
import pytest

from pipeline import thorough
from support import FIXTURES, toolchain_or_skip
from tiletune.compilers.command import CompileError
from tiletune.compilers.modules import build_module

SOURCE = (FIXTURES / "hip_headers.hip").read_text()
REDUCTIONS = (FIXTURES / "hipcub_reductions.hip").read_text()
FUNCTIONS = (FIXTURES / "hip_device_functions.hip").read_text()
FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]  # in the order of our header's codes


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    module = c.CDLL(build_module(toolchain_or_skip("emu-gfx942"), SOURCE, tmp_path_factory.mktemp("hip") / "module.so"))

    def call(name, *values):
        module[name](*(each.ctypes.data_as(c.c_void_p) if isinstance(each, np.ndarray) else each for each in values))

    return call


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
def test_the_same_source_compiles_for_gpus(target, tmp_path):
    assert build_module(toolchain_or_skip(target), SOURCE, tmp_path / "module.so").exists()


@pytest.mark.parametrize("target", thorough("gfx942", "sm_90"))
def test_the_further_functions_compile_for_gpus(target, tmp_path):
    assert build_module(toolchain_or_skip(target), FUNCTIONS, tmp_path / "module.so").exists()


def test_the_further_functions_give_what_hip_defines(tmp_path):
    module = c.CDLL(build_module(toolchain_or_skip("emu-gfx942"), FUNCTIONS, tmp_path / "module.so"))
    inputs = np.random.default_rng(0).standard_normal((96, 4)).astype(np.float32)
    results, total = np.zeros((97, 8), np.float32), np.zeros(1, np.uint64)
    module.run(*(each.ctypes.data_as(c.c_void_p) for each in (inputs, results, total)))
    x, y, z, w = inputs.T
    expected = 2 * w + w / 4 - w, (x > 0).sum(), 2, 0x070205, np.arange(96) // 2, np.floor(y), z[0], x.astype("float16")
    np.testing.assert_array_equal(results[:96].T, np.broadcast_arrays(*expected))
    assert (results[96, 0], total[0]) == (48, 96)


def test_hipcub_is_cub_on_nvidia(tmp_path):
    toolchain = toolchain_or_skip("sm_90")
    try:
        build_module(toolchain, REDUCTIONS, tmp_path / "module.so")
    except CompileError as error:
        if "cub/cub.cuh: No such file" not in str(error):
            raise
        pytest.skip("this toolkit has no CUB")


def test_the_emulator_reduces_over_a_workgroup(tmp_path):
    module = c.CDLL(build_module(toolchain_or_skip("emu-gfx942"), REDUCTIONS, tmp_path / "module.so"))
    values, results = np.random.default_rng(0).integers(-9, 9, 96).astype(np.float32), np.zeros(4, np.float32)
    module.run(*(each.ctypes.data_as(c.c_void_p) for each in (values, results)))
    assert results.tolist() == [values.sum(), values[:5].max(), values.argmax(), (values[64:] > 0).sum()]


def test_the_emulator_rounds_as_numpy_does(emulated):
    def rounded(values, name):
        return values.astype(name).astype(np.float32)

    inputs = np.random.default_rng(0).standard_normal((64, 4)).astype(np.float32)
    results, totals = np.zeros((64, 8), np.float32), np.zeros(2, np.uint32)
    emulated("run", inputs, results, totals)
    halves, brains = rounded(inputs, "float16").T, rounded(inputs, ml_dtypes.bfloat16).T
    expected = [
        rounded(2 * halves[1] + halves[2], "float16"),
        rounded(halves[0] * halves[1], "float16"),
        rounded(brains[1] ** 2, ml_dtypes.bfloat16),
        np.maximum(brains[0], brains[3]),
        brains[2],
        rounded(inputs[:, 3], ml_dtypes.float8_e4m3fnuz),
        inputs[:, 0].astype(ml_dtypes.float8_e5m2fnuz).view(np.uint8),
        np.full(64, (inputs[:, 0] > 0).sum()),
    ]
    np.testing.assert_array_equal(results.T, expected)
    assert (totals[:1].view(np.float32), totals[1]) == (abs(inputs[:, 0]).max(), 64)


@pytest.mark.parametrize("name", FLOAT8)
def test_every_half_becomes_the_nearest_8_bit_float(emulated, name):
    kind, values = getattr(ml_dtypes, name), np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    codes, decoded = np.zeros((len(values), 2), np.uint8), np.zeros(256, np.float32)
    emulated("convert", values, len(values), FLOAT8.index(name), codes, decoded)
    np.testing.assert_array_equal(decoded, np.arange(256, dtype=np.uint8).view(kind).astype(np.float32))
    largest = float(ml_dtypes.finfo(kind).max)
    with np.errstate(invalid="ignore"):
        expected = np.stack([values.clip(-largest, largest), values], axis=1).astype(kind).astype(np.float32)
    np.testing.assert_array_equal(decoded[codes], expected)

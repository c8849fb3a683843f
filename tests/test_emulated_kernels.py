"""The AMD code paths, the reference and the vendor launchers, run in the emulator."""

import ctypes
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from support import (
    AMD_ARCHITECTURES,
    FIXTURES,
    GEMM,
    build_candidates,
    covering_instances,
    gemm_problem,
    policy_for,
    supervisor_for,
    tiled_instance,
    toolchain_or_skip,
    verify_all,
)
from tiletune import abi
from tiletune.bench.harness import build_harness
from tiletune.bench.methods import Effort, race
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.build.binaries import build_module
from tiletune.build.codegen import op_source
from tiletune.library.arrays import NumPyArrays
from tiletune.problem import Variant
from tiletune.store import Store

NUMPY_TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16}


@pytest.mark.parametrize("architecture", AMD_ARCHITECTURES)
def test_every_axis_value_is_right_on_ragged_problems(architecture, tmp_path):
    toolchain = toolchain_or_skip(f"emu-{architecture}")
    candidates = build_candidates(toolchain, covering_instances(toolchain.target, "tiled", at_least=24), tmp_path)
    rng = np.random.default_rng(2)

    def cases(variant):
        sizes = [(1, 1, 1), (1, 264, 72), rng.integers(1, 290, 3), rng.integers(1, 36, 3) * 8]
        problems = [gemm_problem(variant, *map(int, mnk), beta_zero=bool(rng.integers(2))) for mnk in sizes]
        return [*GEMM.probes(variant, toolchain.target), *map(GEMM.case, problems)]

    with supervisor_for(toolchain, tmp_path) as supervisor:
        assert verify_all(supervisor, candidates, cases) == ([], [])


@pytest.fixture(scope="module")
def toolchain():
    return toolchain_or_skip("emu-gfx942", [f"-I{FIXTURES / 'vendor'}"])


@pytest.fixture(scope="module")
def harness(toolchain, tmp_path_factory):
    return build_harness(toolchain, Store(tmp_path_factory.mktemp("store"), "emu-gfx942"))


def reference(harness, dtype, a, b, c, alpha, beta):
    expected, tolerance = np.empty(c.shape, np.float64), np.empty(c.shape, np.float32)
    tensors = [NumPyArrays(a).describe(matrix, "") for matrix in (a, b, c, c)]
    tensors += [abi.tensor(array.ctypes.data, "fp64", (), ()) for array in (expected, tolerance)]
    launcher = abi.load_launcher(harness.module, f"reference_gemm_universal_{dtype}_rcr")
    failure = ctypes.CDLL(harness.module).harness_run(
        ctypes.byref(launcher), ctypes.byref(abi.args(tensors, (alpha, beta))), None
    )
    assert not failure
    return expected, tolerance


def normal(dtype, *shapes):
    rng = np.random.default_rng(3)
    return [rng.standard_normal(shape).astype(NUMPY_TYPES[dtype]) for shape in shapes]


@pytest.mark.parametrize("dtype", GEMM.dtypes)
def test_the_reference_agrees_with_numpy(harness, dtype):
    a, b, c = normal(dtype, (70, 45), (131, 45), (70, 131))
    expected, tolerance = reference(harness, dtype, a, b.T, c, 0.75, -1.5)
    exact = 0.75 * (a.astype(np.float64) @ b.T.astype(np.float64)) - 1.5 * c.astype(np.float64)
    np.testing.assert_allclose(expected, exact, rtol=0, atol=1e-12)
    assert (abs(exact.astype(a.dtype).astype(np.float64) - exact) <= tolerance).all()


@pytest.mark.parametrize("dtype", GEMM.dtypes)
def test_the_tolerance_catches_one_dropped_step_in_65536(harness, dtype):
    a, b, c = normal(dtype, (8, 65536), (65536, 8), (8, 8))
    expected, tolerance = reference(harness, dtype, a, b, c, 1, 0)
    whole, short = (a[:, first:].astype(np.float32) @ b[first:].astype(np.float32) for first in (0, 16))
    assert (abs(whole.astype(a.dtype) - expected) <= tolerance).all()
    assert (abs(short.astype(a.dtype) - expected) > tolerance).mean() > 0.5


@pytest.mark.parametrize("library", ["hipblaslt", "rocblas"])
def test_vendor_launchers_state_every_layout_in_blas_terms(toolchain, harness, library, tmp_path):
    module = build_module(
        toolchain, op_source(GEMM, "vendor", toolchain.target, library=library), tmp_path / "vendor.so"
    )
    candidates = {
        tiled_instance(variant): Candidate(str(variant), str(module), f"vendor_{variant}") for variant in GEMM.variants
    }
    with Supervisor(harness, policy_for(harness.target)) as supervisor:
        assert verify_all(supervisor, candidates, lambda variant: GEMM.probes(variant, toolchain.target)[1:]) == (
            [],
            [],
        )


def test_the_first_vendor_library_that_loads_is_timed(toolchain, harness, tmp_path):
    module = str(
        build_module(
            toolchain, op_source(GEMM, "vendor", toolchain.target, library="rocblas"), tmp_path / "librocblas.so"
        )
    )
    problem = gemm_problem(Variant("gemm_universal", "bf16", "rrr"), 9, 10, 11)
    installed = replace(harness, library_folders=[str(tmp_path)], vendors={"uninstalled": module, "rocblas": module})
    with Supervisor(installed, policy_for(harness.target)) as supervisor:
        assert supervisor.open_vendor() == "rocblas"
        _, vendor = race(supervisor, problem, [], Effort(3))
        assert (vendor.status, vendor.detail, len(vendor.samples_us)) == ("ok", "", 3)
    with Supervisor(replace(installed, vendors={"uninstalled": module}), policy_for(harness.target)) as supervisor:
        assert supervisor.open_vendor().startswith("absent (uninstalled: ")
        assert race(supervisor, problem, [], Effort(3)) == ([], None)

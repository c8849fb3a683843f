"""`tiletune export --format`, on libraries whose solutions and times are made up."""

import csv
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pipeline import command
from stand_ins import ROCM
from support import FIXTURES, gemm_problem, synthetic_row, variant_of
from tiletune.cli import export_solutions
from tiletune.core.errors import InputError
from tiletune.core.problem import EpilogueOp, implied_op
from tiletune.core.solutions import CUBLASLT, HIPBLASLT, ROCBLAS, TunedSolution
from tiletune.formats.workloads import read_shapes
from tiletune.library.logic import Logic
from tiletune.ops import BUILT_IN
from tiletune.system.files import write_bytes
from tiletune.targets import find_target

# As fixtures/vendor/versions.hpp tells them.
VERSIONS = {CUBLASLT: "12.10.1", HIPBLASLT: "1.12.3-5c1f9a2e", ROCBLAS: "4.3.0.8ebd6c11"}
CUDA = "Validator,PT_VERSION,2.14.1\nValidator,CUBLASLT_VERSION,121001\nValidator,CUDA_DEVICE,9.0:NVIDIA H100\n"
FORMATS = ["rocblas", "hipblaslt", "tunableop", "aiter"]

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture(autouse=True)
def installed(monkeypatch, request):
    """Spares most tests a process."""
    if "asks" not in request.node.name:
        monkeypatch.setattr(export_solutions, "installed_version", lambda library, _: VERSIONS[library])


def gemm(m=32, n=64, k=128, batch=1, dtype="bf16", layout="rcr", epilogue="", out_dtype=None, **more):
    ops = tuple(map(EpilogueOp, epilogue.split()))
    variant = variant_of(implied_op(batch, bool(ops)), dtype, layout, out_dtype=out_dtype)
    return gemm_problem(variant, m, n, k, batch, epilogue=ops, **more)


def solution(library, *numbers, time_us=8.0, default_us=10.0, noise=0.001, version=None):
    times = {"time_us": time_us, "noise": noise, "default_us": default_us, "default_noise": noise}
    return TunedSolution(library=library, version=version or VERSIONS[library], numbers=numbers, **times)


def both(index=7):
    return [solution(HIPBLASLT, index), solution(ROCBLAS, index, time_us=9.0)]


def write_library(solutions, target="gfx942"):
    target = find_target(target)
    rows = {
        problem: synthetic_row(problem, BUILT_IN[problem.op].fallback(problem.variant, target), solutions=tuple(tuned))
        for problem, tuned in solutions.items()
    }
    write_bytes(Path("library", target.name, "logic.yaml"), Logic(target, rows).encoded())


def export(file_format, *arguments, validators=ROCM):
    if file_format == "tunableop" and validators:
        Path("theirs.csv").write_text(validators, newline="")
        arguments += ("--validators", "theirs.csv")
    done = command("export", "--format", file_format, *arguments)
    assert done.exit_code == 0, done.stderr
    return done


def results(done):
    return [line for line in done.stdout.splitlines() if not line.startswith("Validator")]


def test_rocblas_gets_a_row_for_each_way_in_which_the_log_stores_a_problem(project):
    sizes = "--transposeA T --transposeB N -m 64 -n 32 -k 128 --alpha 3"
    operands = "--a_type bf16_r --lda {} --b_type bf16_r --ldb 128 --beta {} --c_type bf16_r --ldc 72 --d_type bf16_r"
    strides = "--ldd 72 --stride_a 0 --stride_b 4096 --stride_c 2400 --batch_count 3"
    calls = [
        f"gemm_ex {sizes} {operands.format(128, 0)} --ldd 72",
        f"gemm_ex {sizes} {operands.format(256, 0)} --ldd 72",
        f"gemm_ex {sizes} {operands.format(256, 0)} --ldd 72",
        f"gemm_ex {sizes} {operands.format(128, 0.5)} --ldd 72",
        f"gemm_ex {sizes} {operands.format(128, -1)} --ldd 72",
        f"gemm_strided_batched_ex {sizes} {operands.format(128, 0)} {strides}",
        f"gemm -r f32_r {sizes} --lda 128 --ldb 128 --beta 0 --ldc 64",
    ]
    log = project.write("calls.log", "".join(f"./rocblas-bench -f {call}\n" for call in calls))
    problems = [gemm(), gemm(beta_zero=False), gemm(batch=3), gemm(dtype="fp32")]
    write_library({problem: both(index) for index, problem in enumerate(problems, start=11)})
    done = export("rocblas", log)
    before, after = "transA,transB,M,N,batch_count,K,alpha,beta,lda,ldb,ldc", "input_type,output_type,compute_type"
    assert done.stdout.splitlines() == [
        f"{before},{after},solution_index",
        "T,N,64,32,1,128,1,2,128,128,72,bf16_r,bf16_r,f32_r,12",
        "T,N,64,32,1,128,1,-1,128,128,72,bf16_r,bf16_r,f32_r,12",
        "T,N,64,32,1,128,1,0,128,128,72,bf16_r,bf16_r,f32_r,11",
        "T,N,64,32,1,128,1,0,256,128,72,bf16_r,bf16_r,f32_r,11",
        f"{before},stride_a,stride_b,stride_c,{after},solution_index",
        "T,N,64,32,3,128,1,0,128,128,72,0,4096,2400,bf16_r,bf16_r,f32_r,13",
        "T,N,64,32,1,128,1,0,128,128,64,0,0,0,f32_r,f32_r,f32_r,14",
    ]
    assert done.stderr == "Wrote 6 rows. The library has 4 problems.\n"


@pytest.mark.parametrize(
    "text",
    [
        "m,n,k,dtype,layout,lda,ldb\n32,64,128,bf16,rcr,136.0,144\n",
        "m,n,k,dtype,layout,lda,ldb\n64,32,128,bf16,rcc,144,136\n",
        "GemmTunableOp_BFloat16_TN,tn_64_32_128_ld_144_136_64\n",
    ],
    ids=["row-major", "column-major", "TunableOp"],
)
def test_the_config_s_shapes_give_the_leading_dimensions(project, text):
    project.write("shapes.csv", text)
    project.write("config/config.yaml", "shapes: shapes.csv\n")
    write_library({gemm(): both()})
    assert export("rocblas").stdout.splitlines()[1].startswith("T,N,64,32,1,128,1,0,144,136,64,")


def test_a_stride_that_cannot_be_read_does_not_pass_for_a_logged_one(project):
    log = project.write("old.csv", "T;N;64;32;3;128;1;0;128;128;72;0;4.096;2.400;bf16_r;bf16_r;f32_r;13\n")
    write_library({gemm(batch=3): both()})
    assert "Dense operands are assumed in 1 row," in export("rocblas", log).stderr


def test_without_a_log_only_dense_problems_get_rows():
    write_library({gemm(batch=2, layout="crr"): both(), gemm(alignment=4): both()}, "emu-gfx942")
    done = export("rocblas")
    assert done.stdout.splitlines()[2:] == ["N,T,64,32,2,128,1,0,64,32,64,8192,4096,2048,bf16_r,bf16_r,f32_r,7"]
    for words in ("Dense operands are assumed in 1 row,", "alignment 4): the operands are not dense", "about a GPU"):
        assert words in done.stderr


@pytest.mark.parametrize(
    ("version", "index", "written"),
    [("4.4.1.0a", 4546, ["4546"]), ("5.2.0.0a", -4556, ["4546"]), ("5.2.0.0a", 4546, []), ("5.2.0.0a", -9, [])],
    ids=["old", "Tensile's", "hipBLASLt's", "reserved"],
)
def test_rocblas_s_file_names_only_tensile_s_solutions(version, index, written):
    write_library({gemm(): [solution(ROCBLAS, index, version=version)]})
    done = export("rocblas")
    assert [row["solution_index"] for row in csv.DictReader(done.stdout.splitlines())] == written
    assert ("not one of Tensile's" in done.stderr) == (not written)


@pytest.mark.parametrize(("target", "fp8"), [("gfx942", "f8_fnuz_r"), ("gfx950", "f8_r")])
def test_hipblaslt_s_file_reads_the_same_by_place_and_by_name(target, fp8):
    write_library({gemm(batch=3, layout="rrr"): both(5), gemm(dtype="fp8", epilogue="bias gelu"): both(6)}, target)
    version, *lines = csv.reader(export("hipblaslt").stdout.splitlines())
    assert version == ["Git Version: 5c1f9a2e"]
    assert [len(line) for line in lines] == [37] * 4
    header = "transA transB batch_count m n k a_type b_type c_type compute_type solution_index"
    assert [" ".join(line[place] for place in (0, 1, 3, 4, 5, 6, 17, 18, 19, 21, 34)) for line in lines] == [
        *(header, "N N 3 64 32 128 bf16_r bf16_r bf16_r f32_r 5"),
        *(header, f"T N 1 64 32 128 {fp8} {fp8} f16_r f32_r 6"),
    ]


@pytest.mark.parametrize("file_format", ["hipblaslt", "tunableop"])
@pytest.mark.parametrize(
    ("other", "rows"),
    [(both(7), 1), (both(8), 0), ([solution(HIPBLASLT, time_us=10.0)], 0)],
    ids=["the same", "another", "the default"],
)
@pytest.mark.parametrize(
    "problems", [(gemm(), gemm(beta_zero=False)), (gemm(epilogue="bias"), gemm(epilogue="bias relu"))]
)
def test_problems_that_share_a_key_get_a_row_only_if_they_agree(file_format, other, rows, problems):
    write_library(dict(zip(problems, (both(7), other), strict=True)))
    done = export(file_format)
    assert f"Wrote {rows} row" in done.stderr
    assert done.stdout.count("gfx942,304") + done.stdout.count("Gemm_") == rows
    assert ("also fits another problem" in done.stderr) == (not rows)


def test_tunableop_s_rows_for_each_operator():
    problems = [
        gemm(dtype="fp16", layout="crr", batch=4),
        gemm(dtype="fp32", epilogue="bias"),
        gemm(dtype="fp8", epilogue="bias"),
        gemm(dtype="fp8", out_dtype="bf16"),
        gemm(epilogue="relu"),
        gemm(out_dtype="fp32"),
    ]
    write_library(
        {problem: both() for problem in problems} | {gemm(): [*both()[:1], solution(ROCBLAS, -21, time_us=7)]}
    )
    done = export("tunableop")
    assert done.stdout.startswith(ROCM)
    signature, scaled = "tn_64_32_128_ld_128_128_64", "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz"
    assert sorted(results(done)) == [
        f"GemmAndBiasTunableOp_float_TN,{signature},Gemm_Hipblaslt_7,0.008",
        "GemmStridedBatchedTunableOp_Half_NT,nt_64_32_128_B_4_ld_64_32_64,Gemm_Hipblaslt_7,0.008",
        f"GemmTunableOp_BFloat16_TN,{signature},Gemm_Rocblas_-21,0.007",
        f"{scaled}_BFloat16_TN,{signature}_rw_0_bias_None,Gemm_Hipblaslt_7,0.008",
        f"{scaled}_Half_TN,{signature}_rw_0_bias_Half,Gemm_Hipblaslt_7,0.008",
    ]
    assert "Left out 2 problems" in done.stderr


def test_tunableop_names_cublaslt_s_settings():
    write_library({gemm(): [solution(CUBLASLT, *range(1, 10))]}, "sm_90")
    name = "Gemm_Cublaslt_id_1_tile_2_stages_3_splitk_4_red_5_swizzle_6_custom_7_inner_8_cluster_9"
    assert export("tunableop", validators=CUDA).stdout == (
        f"{CUDA}GemmTunableOp_BFloat16_TN,tn_64_32_128_ld_128_128_64,{name},0.008\n"
    )


def test_tunableop_gets_no_row_for_a_call_that_its_solution_may_refuse(project):
    log = project.write("log", "".join(f"GemmTunableOp_BFloat16_TN,tn_64_32_128_ld_128_128_{n}\n" for n in (65, 72)))
    write_library({gemm(): both()})
    done = export("tunableop", log)
    assert [row.split(",")[1] for row in results(done)] == ["tn_64_32_128_ld_128_128_72"]
    assert "less aligned" in done.stderr


def test_tunableop_s_validators_never_vouch_for_another_build_s_solution():
    write_library({gemm(): both()})
    done = export("tunableop", validators=ROCM.replace("101203", "101300"))
    assert [row.split(",")[2] for row in results(done)] == ["Gemm_Rocblas_7"]
    assert "hipblaslt 1.12.3-5c1f9a2e are stale for this PyTorch, whose version of it is 1.13.0-5c1f9a2e" in done.stderr


def test_validators_are_taken_from_a_file_that_a_spreadsheet_saved():
    write_library({gemm(): both()})
    saved = "\ufeff" + ROCM.replace("\n", ",\r\n") + "GemmTunableOp_Half_TN,tn_1_2_3_ld_3_3_1,Default,1\r\n"
    assert export("tunableop", validators=saved).stdout == export("tunableop").stdout


@pytest.mark.parametrize(
    ("validators", "message"),
    [
        ("m,n,k\n", "no line that starts with Validator,PT_VERSION"),
        (ROCM.replace("gfx942", "gfx950"), "are for gfx950, but the library is for gfx942"),
        (CUDA, "are for sm_90"),
        ("Validator,PT_VERSION,2.9.0\n", "PyTorch 2.14 or newer for CUDA"),
        (ROCM + "Validator,PT_VERSION,2.9.0\n", "line 6: PT_VERSION has a second value"),
        (ROCM.replace("HIP_V", "hip_v"), "line 2: a validator must be"),
        (ROCM + "Validator,HIP", "line 6: a validator must be"),
    ],
)
def test_validators_that_do_not_fit_are_refused(validators, message):
    write_library({gemm(): both()})
    with pytest.raises(InputError, match=f"theirs.csv.*{message}"):
        export("tunableop", validators=validators)


def test_it_asks_the_installed_pytorch_for_its_validators(project, monkeypatch):
    write_library({gemm(): both()})
    pairs = [line.split(",")[1:] for line in ROCM.splitlines()]
    project.write("site/torch/__init__.py", "print('a greeting')")
    module = project.write("site/torch/cuda/tunable.py", f"def get_validators():\n    return {pairs}")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"), prepend=os.pathsep)
    assert export("tunableop", validators=None).stdout == export("tunableop").stdout
    module.write_text("raise RuntimeError('no GPU')")
    with pytest.raises(InputError, match=r"RuntimeError: no GPU.*--validators"):
        export("tunableop", validators=None)


def test_aiter_gets_dense_linear_layers_that_its_own_kernel_does_not_run():
    written = [gemm(1000, 2000, 4000, epilogue="bias"), gemm(8, 256)]
    others = [gemm(8, 128), gemm(layout="rrr"), gemm(batch=2), gemm(dtype="fp8"), gemm(beta_zero=False)]
    write_library({problem: both() for problem in written + others})
    assert export("aiter", "--compute-units", 80).stdout.splitlines() == [
        "gfx,cu_num,M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle,libtype,solidx,splitK,us,kernelName,err_ratio,tflops,bw",
        "gfx942,80,1000,2000,4000,True,torch.bfloat16,torch.bfloat16,False,False,hipblaslt,7,0,8.0000,,0.0,2000.00,3500.50",
        "gfx942,80,8,256,128,False,torch.bfloat16,torch.bfloat16,False,False,hipblaslt,7,0,8.0000,,0.0,0.07,8.96",
    ]
    assert "304 compute units" in export("aiter").stderr


@pytest.mark.parametrize("file_format", FORMATS)
def test_only_a_gain_beyond_the_noise_is_written(file_format):
    kinds = {"no numbers": {}, "noisy": {"noise": 0.06}, "slow": {"time_us": 9.95}}
    write_library(
        {
            gemm(m): [solution(library, *[7][: bool(times)], **times) for library in (HIPBLASLT, ROCBLAS)]
            for m, times in enumerate(kinds.values(), start=32)
        }
    )
    done = export(file_format)
    assert len(results(done)) == (file_format != "tunableop")
    assert "Left out 3 problems (such as 32x64x128 bf16 rcr): no solution beats the default" in done.stderr


@pytest.mark.parametrize(("file_format", "rows"), [("hipblaslt", 1), ("tunableop", 0), ("aiter", 0)])
def test_pytorch_s_default_may_be_either_library_s(file_format, rows):
    write_library({gemm(): [solution(HIPBLASLT, 7), solution(ROCBLAS, time_us=6.0, default_us=6.0)]})
    assert f"Wrote {rows} row" in export(file_format).stderr


def test_a_file_is_for_one_build_and_prefers_the_installed_one():
    older = [solution(HIPBLASLT, 3, version="1.0.0-abc")]
    write_library({gemm(32): older, gemm(48): older, gemm(64): both()})
    done = export("hipblaslt")
    assert done.stdout.startswith("Git Version: 5c1f9a2e\n")
    assert "Left out 2 problems (such as 32x64x128 bf16 rcr): the solution is for another build" in done.stderr


def test_it_asks_the_installed_library_for_its_version(project):
    source = project.write("vendor/versions.cpp", '#include "versions.hpp"\n')
    subprocess.run(
        ["g++", "-shared", "-fPIC", f"-I{FIXTURES}/vendor", source, "-o", "vendor/librocblas.so"], check=True
    )
    project.write("config/config.yaml", "vendor: {path: vendor}\n")
    write_library({gemm(): [solution(ROCBLAS, 7, version="4.2.0.1")]}, "emu-gfx942")
    assert "stale here: it holds only for rocblas 4.2.0.1, but 4.3.0.8ebd6c11 is installed" in export("rocblas").stderr
    Path("vendor/librocblas.so").write_text("damaged")
    assert "No rocblas here tells its version" in export("rocblas").stderr


@pytest.mark.parametrize(
    ("target", "solutions", "arguments", "message"),
    [
        *(("gfx942", [], f"--format {name}", r"kernels: \[tiletune, vendor\]") for name in FORMATS),
        ("gfx942", both()[:1], "--format rocblas", "no solutions of rocblas"),
        ("gfx942", [solution(HIPBLASLT, 7, version="1.0.0-")], "--format hipblaslt", "git revision"),
        ("sm_90", [solution(CUBLASLT)], "--format aiter", "Use --format tunableop"),
        ("gfx942", both(), "--format rocblas missing.log", "missing.log: No such file"),
        ("gfx942", both(), "--format aiter --validators x.csv", "only for --format tunableop"),
        ("gfx942", both(), "--format rocblas --compute-units 8", "only for --format aiter"),
        ("gfx942", both(), "--library library/gfx942", "without --format"),
        ("gfx942", both(), "results/day1/gfx942", "no measurements.csv is there. `tiletune run benchmark`"),
    ],
)
def test_a_request_that_cannot_be_met_says_what_to_do(target, solutions, arguments, message):
    write_library({gemm(): solutions}, target)
    with pytest.raises(InputError, match=message):
        command("export", *arguments.split())


def random_problem(rng, file_format, n):
    """One that the format can state in full."""

    def one_of(*values):
        return values[rng.integers(len(values))]

    sizes = {"m": int(rng.integers(17, 99)), "n": n, "k": int(rng.integers(1, 9)) * one_of(1, 16)}
    if file_format == "aiter":
        return gemm(**sizes, dtype=one_of("fp16", "bf16"), out_dtype=one_of(None, "fp32"), epilogue=one_of("", "bias"))
    dtype = one_of("fp16", "bf16", "fp32", *(() if file_format == "rocblas" else ("fp8", "bf8")))
    layout, out_dtype = one_of("rcr", "rrr", "crr", "ccr"), one_of(None, "bf16" if "8" in dtype else "fp32")
    epilogue = {"rocblas": "", "tunableop": one_of("", "bias")}.get(file_format, one_of("", "", "relu", "bias gelu"))
    batch = 1 if epilogue else one_of(1, 5)
    if file_format != "tunableop":
        return gemm(*sizes.values(), batch, dtype, layout, epilogue, out_dtype, beta_zero=one_of(True, False))
    if dtype in ("fp8", "bf8"):
        return gemm(**sizes, dtype=dtype, out_dtype=out_dtype, epilogue=epilogue)
    return gemm(**sizes, batch=batch, dtype=dtype, layout=layout, epilogue=epilogue)


@pytest.mark.parametrize("file_format", FORMATS)
def test_an_export_reads_back_as_its_problems_and_as_its_own_log(project, file_format):
    rng = np.random.default_rng(FORMATS.index(file_format))
    problems = {random_problem(rng, file_format, n) for n in range(1, 81)}
    write_library({problem: both() for problem in problems})
    exported = project.write("exported.csv", export(file_format).stdout)
    assert set(read_shapes([exported])) == problems
    again = export(file_format, exported)
    assert again.stdout == exported.read_text()
    assert "Dense operands" not in again.stderr

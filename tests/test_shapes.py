"""Shape files as people save them."""

import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import command
from support import problem_of
from tiletune.config.config import Config
from tiletune.core.dtypes import DType, Scales, Types
from tiletune.core.errors import InputError
from tiletune.core.problem import Problem
from tiletune.formats.shapes import Assumed
from tiletune.formats.workloads import read_shapes, read_workload
from tiletune.system.records import to_builtins, to_record

CLEAN = "name,m,n,k,dtype,layout,calls\nqkv,16,6144,4096,bf16,rcr,3\nodd,7,9,11,fp16,crr,1\n"
EXPECTED = {
    problem_of("gemm_universal", "bf16", "rcr", 16, 6144, 4096): 3,
    problem_of("gemm_universal", "fp16", "crr", 7, 9, 11, alignment=2): 1,
}


def read(folder, text, **options):
    path = folder / "shapes.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_workload([path], Assumed(**options)).calls


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").upper(),
        "Shapes, of a model\n\n" + CLEAN.replace("\n", "\n,,,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("qkv", '"q, k\nand v"').replace("6144", "6144.0"),
        CLEAN.replace("bf16", "torch.bfloat16") + "# odd,1,1,1,fp16,rcr,1\n",
        CLEAN.replace("qkv", "#1").replace("6144", "6.144E+03"),
    ],
)
def test_untidy_files_read_as_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("m,n,k,dtype\n", "no shapes"),
        ("m,n,k\n1,2,3", "line 2: no dtype"),
        ("m,n,k,dtype\n\n1,0,3,fp16", "line 3: n is '0'"),
        ("m,n,k,dtype\n#DIV/0!,2,3,fp16\n#N/A,2,3,fp16", "line 2: m is '#DIV/0!'"),
        ("m,n,k,dtype\n1,2,3.5,fp16", "line 2: k is '3.5'"),
        ("m;n;k;dtype\n1;2;1.000;fp16", "line 2: k is '1.000'"),
        ("m,n,k,dtype\n1,4,096,3,fp16", "line 2: the header has 4 columns, but this row 5"),
        ("m,n,k,dtype,layout\n1,2,3,fp16", "line 2: the header has 5 columns, but this row 4"),
        ("m,n,k,dtype\n1,2,3,bp16", "unknown dtype 'bp16'"),
        ("m,n,k,dtype,out_dtype\n1,2,3,fp8,bp16", "line 2: unknown dtype 'bp16'"),
        ("m,n,k,dtype,b_dtype\n1,2,3,fp16,nt4", "line 2: unknown dtype 'nt4'. Did you mean 'int4'"),
        ("m,n,k,dtype,scales\n1,2,3,fp8,rows", "line 2: unknown kind of scales 'rows'. Did you mean 'row'"),
        ("m,n,k,dtype,layout\n1,2,3,fp16,TN", "layout is 'TN'"),
        ("m,n,k,dtype,lda\n1,2,3,fp16,2", "lda is 2, but must be at least 3"),
        ("m,n,k,M,dtype\n1,2,3,4,fp16", "'m' appears twice"),
        ("m,n,k,dtype,batch_count\n1,2,3,fp16,4", "Did you mean 'batch'"),
        ("m,n,k,dtype,layuot\n1,2,3,fp16,rrr", "Did you mean 'layout'"),
        ("m,n,k,dtype,transA\n1,2,3,fp16,T", "State a 'layout'"),
        ('m,n,k,dtype,name\n1,2,3,fp16,"open\n4,5,6,fp16,b\n', "line 2: a quotation mark"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, text)
    assert "shapes.csv" in str(caught.value)


def test_optional_columns(tmp_path):
    text = "m,n,k,layout,lda,beta,batch\n8,16,32,rcc,,,\n8,16,32,rrc,,,\n8,16,32,,34,1,\n8,16,32,,,0.0,4\n"
    assert list(read(tmp_path, text, dtype=DType.FP16)) == [
        problem_of("gemm_universal", "fp16", "rcr", 16, 8, 32),
        problem_of("gemm_universal", "fp16", "ccr", 16, 8, 32),
        problem_of("gemm_universal", "fp16", "rcr", 8, 16, 32, alignment=4, beta_zero=False),
        problem_of("batched_gemm", "fp16", "rcr", 8, 16, 32, 4),
    ]


@given(st.lists(st.tuples(*[st.integers(1, 3)] * 4), min_size=1), st.permutations(range(4)), st.sampled_from(",;\t"))
def test_calls_add_up_in_any_column_order(tmp_path_factory, rows, order, separator):
    lines = [separator.join(str(row[index]) for index in order) for row in [("m", "n", "k", "calls"), *rows]]
    calls = read(tmp_path_factory.getbasetemp(), "\n".join(lines), dtype=DType.BF16)
    expected = [(key, sum(row[3] for row in rows if row[:3] == key)) for key in dict.fromkeys(row[:3] for row in rows)]
    assert [(tuple(problem.sizes.values()), count) for problem, count in calls.items()] == expected


def test_the_command_prints_each_problem_once(project):
    first, second = project.write("a.csv", CLEAN), project.write("b.csv", "K,N,M\n4096,6144,16\n")
    assert project.call("shapes", first, second, "--dtype", "bf16").stdout.splitlines() == [
        "m,n,k,batch,dtype,layout,calls",
        "16,6144,4096,1,bf16,rcr,4",
        "7,9,11,1,fp16,crr,1",
    ]
    assert project.call("shapes", second, status=2).stdout == ""


TYPED = """m,n,k,dtype,b_dtype,out_dtype,scales
8,16,32,fp8,,,
8,16,32,fp8,fp8,fp16,tensor
8,16,32,fp8,,torch.bfloat16,ROW
8,16,32,bf16,int4,,group128
8,16,32,int8,,,
8,16,32,fp16,,fp32,
"""


def test_each_operand_s_type_and_the_scales_are_stated_or_take_their_defaults(tmp_path):
    found = [(*vars(problem.types).values(), calls) for problem, calls in read(tmp_path, TYPED).items()]
    assert found == [
        ("fp8", "fp8", "fp16", "tensor", 2),
        ("fp8", "fp8", "bf16", "row", 1),
        ("bf16", "int4", "bf16", "group128", 1),
        ("int8", "int8", "bf16", "none", 1),
        ("fp16", "fp16", "fp32", "none", 1),
    ]


def test_what_is_assumed_serves_the_gemms_that_do_not_state_it(tmp_path):
    text = "op,m,n,k,dtype,out_dtype,scales\n,8,8,8,fp8,,\n,8,8,8,fp8,fp16,tensor\n,8,8,8,fp16,,\nreduce,8,8,,fp16,,"
    assert [problem.types for problem in read(tmp_path, text, out_dtype=DType.BF16, scales=Scales.ROW)] == [
        Types.of("fp8", out_dtype="bf16", scales="row"),
        Types.of("fp8"),
        Types.of("fp16", out_dtype="bf16"),
        Types.of("fp16"),
    ]


def test_the_config_says_what_is_assumed(project):
    assumed = Config(overrides={"dtype": "e4m3", "out_dtype": "bfloat16", "scales": "row"}).assumed()
    assert assumed == Assumed(DType.FP8, "rcr", DType.BF16, Scales.ROW)
    for key, value in (("out_dtype", "bp16"), ("scales", "rows")):
        with pytest.raises(InputError, match=f"--config: '{key}'.* Did you mean"):
            Config(overrides={key: value}).assumed()


def test_the_command_prints_a_type_s_column_once_a_row_needs_it(project):
    path = project.write("a.csv", "m,n,k,dtype,out_dtype\n8,16,32,fp8,fp16\n8,16,32,bf16,\n")
    assert command("shapes", path).stdout.split()[0] == "m,n,k,batch,dtype,layout,calls"
    rows = list(csv.DictReader(command("shapes", path, "--scales", "row").stdout.split()))
    assert ([row["scales"] for row in rows], "out_dtype" in rows[0]) == (["row", ""], False)
    rows = list(csv.DictReader(command("shapes", path, "--out-dtype", "fp32").stdout.split()))
    assert [row["out_dtype"] for row in rows] == ["fp16", "fp32"]
    printed = command("shapes", project.write("typed.csv", TYPED)).stdout
    assert read(project.folder, printed) == read(project.folder, TYPED)


def test_a_column_major_output_stays_so_where_the_operands_differ(tmp_path):
    rows = (f"8,16,128,rcc,{types}" for types in ("bf16,int4,group32", "fp8,,block", "fp8,,row"))
    text = "\n".join(["m,n,k,layout,dtype,b_dtype,scales", *rows])
    assert [(each.sizes["m"], each.layout) for each in read(tmp_path, text)] == [(8, "rcc"), (8, "rcc"), (16, "rcr")]


def test_a_column_that_seems_to_mean_a_type_s_is_mentioned(project):
    path = project.write("a.csv", "m,n,k,dtype,out_type\n8,16,32,fp8,bf16\n")
    assert read_workload([path], Assumed()).notices == [
        f"{path}: the column 'out_type' is not read. Did you mean 'out_dtype'?"
    ]


@pytest.mark.parametrize(("k", "alignment"), [(64, 16), (32, 16), (16, 8), (2, 1), (3, 1)])
def test_two_4_bit_elements_share_a_byte(tmp_path, k, alignment):
    (problem,) = read(tmp_path, f"m,n,k,dtype\n8,8,{k},fp4")
    assert (problem.alignment, problem.types.out_dtype) == (alignment, DType.BF16)


def problems_of(tmp_path, text):
    (tmp_path / "ops.csv").write_text(text)
    return list(read_workload([tmp_path / "ops.csv"], Assumed(DType.BF16)).calls)


def test_a_shape_s_op_is_named_or_follows_from_its_batch_or_epilogue(tmp_path):
    rows = [",4,8,16,,", ",4,8,16,3,", ",4,8,16,, Bias + GELU", "gemm_streamk,5,8,16,,", "Reduce,4,9,,,", "mine,4,8,,,"]
    problems = problems_of(tmp_path, "\n".join(["op,m,n,k,batch,epilogue", *rows]))
    assert list(map(str, problems)) == [
        "4x8x16 bf16 rcr",
        "batched_gemm 4x8x16 batch 3 bf16 rcr",
        "gemm_multi_d 4x8x16 bf16 rcr bias+gelu",
        "5x8x16 bf16 rcr",
        "reduce 4x9 bf16",
        "mine 4x8 bf16",
    ]
    assert to_record(to_builtins(problems), list[Problem]) == problems
    assert problems_of(tmp_path, "op,m,n\nreduce,4,9") == problems[4:5]
    assert problems[4].alignment == 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",4,8,16,,bias+gleu", "unknown op 'gleu'. Did you mean 'gelu'?"),
        (",4,8,16,,add+add+add+add+add", "up to 4 that read a tensor"),
        (",4,8,16,2,relu", "gemm_multi_d has no size batch"),
        ("gemm_multi_d,4,8,16,,", "needs an epilogue"),
        ("grouped_gemm,4,8,16,2,relu", "grouped_gemm has no epilogue"),
        ("grouped_gemm,4,8,16,1000000000000,", "the limit is 65,536"),
        ("reduce,4,8,16,,", "reduce has no size k"),
        ("batched_gemm,4,8,,2,", "k is ''"),
        ("../x,4,8,16,,", "no op's name"),
    ],
)
def test_a_row_that_its_op_cannot_mean(tmp_path, row, message):
    with pytest.raises(InputError, match=f"line 2: .*{re.escape(message)}"):
        problems_of(tmp_path, f"op,m,n,k,batch,epilogue\n{row}")


@pytest.mark.parametrize("column", ["Out Dtype", "out-dtype"])
def test_a_type_s_column_may_be_written_as_words(tmp_path, column):
    (tmp_path / "shapes.csv").write_text(f"m,n,k,dtype,{column}\n16,16,16,fp8,bf16\n")
    assert [str(problem.types) for problem in read_shapes([tmp_path / "shapes.csv"])] == ["fp8 to bf16"]

"""benchmarks/against_peers.py, with an emulator library, PyTorch's CPU calls, and stand-ins for the other peers."""

import contextlib
import csv
import importlib
import sys
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pipeline import ROOT
from support import BUILT_IN, FIXTURES, library_with
from tiletune import Library
from tiletune.core.errors import InputError
from tiletune.core.problem import Sizes
from tiletune.formats.workloads import read_shapes
from tiletune.targets import find_target
from torch_support import torch

pytestmark = pytest.mark.thorough

TARGET = "emu-gfx950"  # its fp8 is NVIDIA's
SHAPES = """op,m,n,k,batch,dtype,b_dtype,out_dtype,scales,layout,epilogue
gemm_universal,1,128,256,,fp8,,bf16,row,rcr,
gemm_universal,1,256,384,,fp8,,bf16,block,rcr,
gemm_universal,18,256,384,,fp8,,bf16,block,rcr,
gemm_universal,16,128,256,,int8,,,row,rcr,
gemm_universal,18,128,256,,int8,,,row,rcr,
gemm_universal,3,128,256,,bf16,int4,,group128,rcr,
gemm_universal,3,128,256,,bf16,fp4,,mx,rcr,
grouped_gemm,400,256,256,9,fp8,,bf16,block,rcr,
gemm_multi_d,3,256,128,,bf16,,,,rcr,swiglu
gemm_multi_d,3,256,128,,bf16,,,,rcr,bias+gelu
gemm_multi_d,3,256,128,,bf16,,,,rcr,bias+gelu+add
grouped_gemm,40,128,128,5,bf16,,,,rcr,
"""


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("peers")):
        (shapes := folder / "shapes.csv").write_text(SHAPES)
        problems = list(read_shapes([shapes]))
        library = library_with(
            TARGET, {each: BUILT_IN.fallback(each.variant, find_target(TARGET)) for each in problems}
        )
    return SimpleNamespace(shapes=shapes, problems=problems, library=library)


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setenv("CUBLASLT_WORKSPACE_SIZE", "32768")  # or the script would set it for later tests
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with torch.compiler.set_stance("force_eager"):  # Inductor would take most of this file's time
        yield importlib.import_module("against_peers")


@pytest.fixture
def peers(monkeypatch):
    monkeypatch.syspath_prepend(FIXTURES / "peers")
    yield
    for name in ("deep_gemm", "humming", "humming.layer"):
        sys.modules.pop(name, None)


def statuses(printed):
    return Counter((row["side"], row["status"], row["time_us"]) for row in csv.DictReader(printed.out.splitlines()))


def test_every_side_gives_the_right_answer_and_the_emulator_no_time(script, peers, tuned, capsys):
    assert script.main(tuned.shapes, tuned.library) == 0
    printed = capsys.readouterr()
    counts = Counter(peer.name for kind in script.KINDS for peer in kind.peers)
    counts.update({"tiletune": len(tuned.problems), "DeepGEMM": 1})
    assert statuses(printed) == {(name, "ok", ""): count for name, count in counts.items()}
    assert "torch._int_mm is skipped, because it takes no m below 17. Problems: 1." in printed.err


def test_without_a_library_the_installed_peers_run_alone(script, tuned, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "deep_gemm", None)
    monkeypatch.setitem(sys.modules, "humming", None)
    assert script.main(tuned.shapes, None) == 0
    printed = capsys.readouterr()
    assert {name.split()[0] for name, _, _ in statuses(printed)} == {
        *("torch._scaled_mm", "torch._int_mm", "torch._grouped_mm", "cuBLASLt", "cuBLASLt's", "cuBLAS")
    }
    assert "Humming is skipped, because the module humming is not installed. Problems: 1." in printed.err


def test_a_wrong_answer_fails_its_side_and_spares_the_others(script, peers, tuned, capsys, monkeypatch):
    monkeypatch.setattr("deep_gemm.get_mk_alignment_for_contiguous_layout", lambda: 64)
    assert script.main(tuned.shapes, tuned.library) == 1
    printed = capsys.readouterr()
    assert [name for name, status, _ in statuses(printed) if status == "failed"] == ["DeepGEMM contiguous"]
    assert "its answer is wrong" in printed.err
    assert statuses(printed)["tiletune", "ok", ""] == len(tuned.problems)


def test_a_problem_needs_a_peer_and_a_row(script, tuned):
    mxfp4 = tuned.problems[6]
    with pytest.raises(InputError, match="multiples of 128"):
        script.kind_of(replace(mxfp4, sizes=Sizes(m=1, n=100, k=128)))
    with pytest.raises(InputError, match="no kind that has a peer"):
        script.kind_of(replace(mxfp4, op="gemm_preshuffle"))
    with pytest.raises(InputError, match="has no row for 4x128x256"):
        script.require_own_kernels(tuned.library, [replace(mxfp4, sizes=mxfp4.sizes.changed(m=4))])


def test_each_shipped_problem_has_a_peer_that_takes_it(script):
    problems = read_shapes([ROOT / "config/shapes/gemm-quantised.csv"])
    assert Counter(script.kind_of(problem).name for problem in problems) == {
        **dict.fromkeys(["fp8 row", "fp8 block", "int4", "MXFP4"], 20),
        **{"int8": 12, "grouped fp8 block": 4, "SwiGLU": 5},
    }
    for problem in problems:
        for side in script.kind_of(problem).sides:
            assert problem.sizes["m"] >= side.least_m
            assert side.problem_for(problem) in problems


@pytest.fixture
def scripted_graphs(script, monkeypatch):
    """A graph replays the ops that it has recorded. A product takes 8 or 10 us, and an addition in place 3."""
    clock = SimpleNamespace(us=0)

    class Graph(torch.utils._python_dispatch.TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.ops = []

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            self.ops.append((op, args, kwargs or {}, op(*args, **kwargs or {})))
            return self.ops[-1][-1]

        def replay(self):
            for op, args, kwargs, output in (each for each in self.ops if not each[0].is_view):
                output.copy_(op(*args, **kwargs))
                clock.us += 8 if op.namespace == "tiletune" else {"_int_mm": 10, "add_": 3}.get(op._opname, 0)

    class Event(SimpleNamespace):
        def record(self):
            self.us = clock.us

        def synchronize(self):
            pass

        def elapsed_time(self, later):
            return (later.us - self.us) / 1000

    stand_ins = {"CUDAGraph": Graph, "graph": lambda graph, stream: graph, "Event": Event, "synchronize": lambda: None}
    for name, stand_in in (stand_ins | {"Stream": object, "stream": contextlib.nullcontext}).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(script, "ROTATED_BYTES", 1)
    monkeypatch.setattr("torch_timing.SAMPLES", 2)


def test_the_unrelated_kernel_s_time_is_taken_off(script, scripted_graphs, tuned):
    int8 = tuned.problems[4]
    result = script.compare(int8, script.kind_of(int8).sides, Library.load(tuned.library), "cpu", is_timed=True)
    assert [row[-4:] for row in script.rows_of(result)] == [
        ["tiletune", "ok", "8.00", "1.250"],
        ["torch._int_mm", "ok", "10.00", ""],
    ]


def test_a_call_that_escapes_the_graph_is_not_timed(script, scripted_graphs, tuned):
    def computed_once(operands):
        prepared = script.calls.int_mm(operands)
        output = prepared.call()
        return prepared._replace(call=lambda: output)

    result = script.compare(tuned.problems[4], [script.Side("idle", computed_once)], None, "cpu", is_timed=True)
    assert (result.times_us, result.failed) == ({}, ["idle"])


def test_the_summary_takes_the_fastest_peer_and_no_problem_with_a_failure(script, tuned):
    first, second, third = tuned.problems[:3]
    results = [
        script.Result("", first, {"tiletune": 1, "slow": 9, "fast": 8}, []),
        script.Result("", second, {"tiletune": 2, "slow": 3, "fast": 1}, []),
        script.Result("", third, {"tiletune": 1, "slow": 9}, ["fast"]),
    ]
    assert script.summary(script.KINDS[1], results) == (
        "fp8 block: 2.000 times the speed of DeepGEMM in geometric mean, on 2 of 3 problems. "
        f"The lowest is 0.500, on {second}."
    )

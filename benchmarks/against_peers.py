"""Times the library's quantised, grouped and fused products in turns with their peers, each after another kernel.

Each side's answer is checked before it is timed. A ratio is the fastest peer's time over ours. With an emulator library
or without a library, the answers are checked and nothing is timed. DeepGEMM and Humming compile their kernels at first
use and keep them, so a run without a library prepares them.
"""

import argparse
import csv
import importlib.util
import math
import statistics
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import peer_calls as calls
import torch
from peer_operands import BLOCK, Operands, exact_product, random_operands
from torch_timing import LEAST_LAUNCHES, ROTATED_BYTES, captured_apart, times_apart_us

from tiletune import Library
from tiletune.core.dtypes import Types
from tiletune.core.errors import InputError
from tiletune.core.problem import PLAIN_OP, EpilogueOp, Problem
from tiletune.formats.workloads import read_shapes
from tiletune.library.logic import read_library
from tiletune.targets import find_target

TOLERANCE = 0.01  # in each row's norm. Rounding to bf16 makes 0.002, and a lost 128th of k makes 0.09.
OURS = "tiletune"
INT4 = Types.of("bf16", "int4", scales="group128")


class Side(NamedTuple):
    name: str
    prepare: Callable[..., calls.Prepared]
    module: str = "torch"  # that must be installed
    is_ours: bool = False  # if so, `prepare` takes the library first
    least_m: int = 1
    types: Types | None = None  # if it multiplies other types than the problem has

    def problem_for(self, problem: Problem) -> Problem:
        return replace(problem, types=self.types or problem.types)


class Kind(NamedTuple):
    name: str
    op: str
    types: Types
    ours: Callable[[Library, Operands], calls.Prepared]
    peers: list[Side]
    epilogue: tuple[EpilogueOp, ...] = ()

    @property
    def sides(self) -> list[Side]:
        return [Side(OURS, self.ours, is_ours=True), *self.peers]


_FP8_ROW, _FP8_BLOCK = (Types.of("fp8", out_dtype="bf16", scales=scales) for scales in ("row", "block"))
_INT8, _MXFP4 = Types.of("int8", scales="row"), Types.of("bf16", "fp4", scales="mx")
_GROUPED_PEERS = [
    Side("DeepGEMM contiguous", calls.deep_gemm_contiguous, "deep_gemm"),
    Side("DeepGEMM masked", calls.deep_gemm_masked, "deep_gemm"),
]
_BLAS = ("cuBLASLt", "cuBLAS")
_SWIGLU_PEERS = [Side(f"{blas} and one kernel", partial(calls.blas_then_swiglu, blas.lower())) for blas in _BLAS]
_GELU_PEERS = [
    Side("cuBLASLt's epilogue", calls.fused_gelu),
    *(Side(f"{blas} and one kernel", partial(calls.blas_then_gelu, blas.lower())) for blas in _BLAS),
]
_BF16, _GELU = Types.of("bf16"), (EpilogueOp.BIAS, EpilogueOp.GELU)
KINDS = [
    Kind("fp8 row", PLAIN_OP, _FP8_ROW, calls.own_8_bits, [Side("torch._scaled_mm", calls.scaled_mm)]),
    Kind("fp8 block", PLAIN_OP, _FP8_BLOCK, calls.own_8_bits, [Side("DeepGEMM", calls.deep_gemm_dense, "deep_gemm")]),
    Kind("int8", PLAIN_OP, _INT8, calls.own_8_bits, [Side("torch._int_mm", calls.int_mm, least_m=17)]),
    Kind("int4", PLAIN_OP, INT4, calls.own_int4, [Side("Humming", calls.humming_layer, "humming")]),
    Kind("MXFP4", PLAIN_OP, _MXFP4, calls.own_mxfp4, [Side("our int4", calls.own_int4, is_ours=True, types=INT4)]),
    Kind("grouped fp8 block", "grouped_gemm", _FP8_BLOCK, calls.own_8_bits, _GROUPED_PEERS),
    Kind("SwiGLU", "gemm_multi_d", _BF16, calls.own_swiglu, _SWIGLU_PEERS, (EpilogueOp.SWIGLU,)),
    Kind("GELU", "gemm_multi_d", _BF16, calls.own_gelu, _GELU_PEERS, _GELU),
    Kind("GELU and residual", "gemm_multi_d", _BF16, calls.own_gelu, _GELU_PEERS, (*_GELU, EpilogueOp.ADD)),
    Kind("grouped bf16", "grouped_gemm", _BF16, calls.own_grouped, [Side("torch._grouped_mm", calls.grouped_mm)]),
]


class Result(NamedTuple):
    kind: str
    problem: Problem
    times_us: dict[str, float | None]  # of each side whose answer is right
    failed: list[str]

    @property
    def ratio(self) -> float | None:
        """There is none if a side has failed, since that one might have been the fastest."""
        peers = [time for name, time in self.times_us.items() if time and name != OURS]
        ours = self.times_us.get(OURS)
        return min(peers) / ours if ours and peers and not self.failed else None


def kind_of(problem: Problem) -> Kind:
    _, n, k, _ = problem.sizes.padded
    if n % BLOCK or k % BLOCK or problem.layout != "rcr" or not problem.beta_zero:
        raise InputError(f"{problem.title}: the peers need the layout rcr, no beta, and multiples of 128 as n and k.")
    for kind in KINDS:
        if (kind.op, kind.types, kind.epilogue) == (problem.op, problem.types, problem.epilogue):
            return kind
    raise InputError(f"{problem.title} is of no kind that has a peer: {', '.join(kind.name for kind in KINDS)}.")


def require_own_kernels(folder: Path, problems: Sequence[Problem]) -> None:
    """The figures are those of our own tuned kernels."""
    rows = read_library(folder).rows
    for problem in (side.problem_for(each) for each in problems for side in kind_of(each).sides if side.is_ours):
        if problem not in rows:
            raise InputError(f"{folder} has no row for {problem.title}. Tune it first.")
        if rows[problem].serving_solution:
            raise InputError(f"a vendor's solution serves {problem.title}. Tune with kernels=tiletune alone.")


def sides_to_run(problem: Problem, has_library: bool, notices: Counter[str]) -> list[Side]:
    sides = []
    for side in (side for side in kind_of(problem).sides if has_library or not side.is_ours):
        if not importlib.util.find_spec(side.module):
            notices[f"{side.name} is skipped, because the module {side.module} is not installed"] += 1
        elif problem.sizes["m"] < side.least_m:
            notices[f"{side.name} is skipped, because it takes no m below {side.least_m}"] += 1
        else:
            sides.append(side)
    return sides


def check(answer: torch.Tensor, exact: torch.Tensor) -> None:
    if answer.shape != exact.shape:
        raise ArithmeticError(f"its answer is {tuple(answer.shape)}, but must be {tuple(exact.shape)}")
    error = ((answer.float() - exact).norm(dim=1) / exact.norm(dim=1)).max().item()
    if not error < TOLERANCE:
        raise ArithmeticError(f"its answer is wrong: a row's relative error is {error:.3g}")


def compare(problem: Problem, sides: Sequence[Side], library: Library | None, device: str, is_timed: bool) -> Result:
    """A side that fails is reported and left out, so that it does not cost the others their figures."""
    graphs, right, failed = [], [], []
    for side in sides:
        try:
            torch.manual_seed(0)
            operands = random_operands(side.problem_for(problem), device)
            exact = exact_product(side.problem_for(problem), operands)
            prepare = partial(side.prepare, library) if side.is_ours else side.prepare
            count = max(2, math.ceil(ROTATED_BYTES / operands.nbytes)) if is_timed else 1
            copies = [prepare(operands.cloned()) for _ in range(count)]
            check(copies[0].answer(copies[0].call()), exact)
            if is_timed:
                graph = captured_apart([copy.call for copy in copies] * math.ceil(LEAST_LAUNCHES / count), device)
                check(copies[-1].answer(graph.replayed_output()), exact)
                graphs.append(graph)
            right.append(side.name)
        except Exception:
            print(f"{side.name} failed on {problem.title}:\n{traceback.format_exc(-3)}", file=sys.stderr)
            failed.append(side.name)
    times = times_apart_us(graphs) if is_timed else [None] * len(right)
    return Result(kind_of(problem).name, problem, dict(zip(right, times, strict=True)), failed)


def rows_of(result: Result) -> list[list[object]]:
    """The ratio stands beside our time."""
    start, ratio = [result.kind, *result.problem.sizes.padded], f"{result.ratio:.3f}" if result.ratio else ""
    return [
        *(
            [*start, name, "ok", f"{time:.2f}" if time else "", ratio if name == OURS else ""]
            for name, time in result.times_us.items()
        ),
        *([*start, name, "failed", "", ""] for name in result.failed),
    ]


def summary(kind: Kind, results: Sequence[Result]) -> str:
    if not (timed := [result for result in results if result.ratio]):
        return f"{kind.name}: no ratio"
    mean, lowest = statistics.geometric_mean(each.ratio for each in timed), min(timed, key=lambda each: each.ratio)
    peers = " or ".join(peer.name for peer in kind.peers)
    return (
        f"{kind.name}: {mean:.3f} times the speed of {peers} in geometric mean, on {len(timed)} of {len(results)} "
        f"problems. The lowest is {lowest.ratio:.3f}, on {lowest.problem}."
    )


def main(shapes: Path, folder: Path | None) -> int:
    problems = list(read_shapes([shapes]))
    kinds = {kind.name: kind for kind in map(kind_of, problems)}
    library, is_on_gpu = None, torch.cuda.is_available()
    if folder:
        require_own_kernels(folder, problems)
        library = Library.load(folder)
        is_on_gpu = not find_target(library.target).emulated
    is_timed = library is not None and is_on_gpu
    table, results, notices = csv.writer(sys.stdout, lineterminator="\n"), [], Counter[str]()
    table.writerow(["kind", "m", "n", "k", "groups", "side", "status", "time_us", "ratio"])
    for problem in problems:
        sides = sides_to_run(problem, library is not None, notices)
        results.append(compare(problem, sides, library, "cuda" if is_on_gpu else "cpu", is_timed))
        table.writerows(rows_of(results[-1]))
        sys.stdout.flush()
    lines = [f"{notice}. Problems: {count}." for notice, count in notices.items()]
    if is_timed:
        lines.append(f"On {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}:")
        lines += [summary(kind, [each for each in results if each.kind == name]) for name, kind in kinds.items()]
    else:
        lines.append("The answers were checked, and nothing was timed.")
    print(*lines, sep="\n", file=sys.stderr)
    return int(any(result.failed for result in results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", type=Path, help="a shape file, such as config/shapes/gemm-quantised.csv")
    parser.add_argument("library", type=Path, nargs="?", help="a library that was tuned for those shapes")
    arguments = parser.parse_args()
    try:
        sys.exit(main(arguments.shapes, arguments.library))
    except InputError as error:
        parser.exit(2, f"{error}\n")

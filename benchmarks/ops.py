"""Each op beside its usual alternative: python benchmarks/ops.py results/<run>/<target>/summary.json

Run it in the folder of that run. The GEMMs' times are the run's own, taken in turns with the vendor's. Reductions and
the RMSNorm example are timed here, through the library, in turns with PyTorch, each call after an unrelated kernel.
against_peers.py has stronger alternatives for grouped and fused GEMMs.
"""

import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch_timing import Call, captured_on, rotated, times_apart_us

from tiletune import Library

TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
ALTERNATIVES = {"gemm_multi_d": "{}, then an elementwise kernel", "grouped_gemm": "a loop of {} calls"}
EPSILON = 1e-5


class Row(NamedTuple):
    op: str
    alternative: str
    problem: dict[str, Any]
    ours_us: float
    theirs_us: float


def gemm_rows(problem: dict[str, Any], vendor: str) -> Iterator[Row]:
    types = " to ".join(filter(None, [problem["dtype"], problem.get("out_dtype")]))
    for op, time_us in problem["best_us_by_op"].items():
        yield Row(
            f"{op} {types}",
            ALTERNATIVES.get(op, "{}").format(vendor),
            problem,
            time_us,
            problem["vendor_us"],
        )


def timed(copies: list[Any], calls: list[Call], expected: list[Any], tolerance: float) -> list[float]:
    graphs = []
    for call, exact in zip(calls, expected, strict=True):
        graph = captured_on(call, copies, "cuda")
        if exact is not None and not (graph.replayed_output().double() - exact).norm() / exact.norm() < tolerance:
            raise RuntimeError(f"a wrong result for {copies[0][0].shape}")
        graphs.append(graph)
    return times_apart_us(graphs)


def reduce_rows(problem: dict[str, Any], library: Library) -> Iterator[Row]:
    copies = rotated(lambda: [torch.randn(problem["sizes"], dtype=TYPES[problem["dtype"]], device="cuda")])
    calls: list[Call] = [
        lambda x: library.reduce(x, "sum"),
        lambda x: torch.sum(x, -1),
        lambda x: library.reduce(x, "sum", "mean_square")[1],
        lambda x: torch.var_mean(x, -1),
    ]
    exact = copies[-1][0].double()
    times = timed(copies, calls, [exact.sum(-1), None, exact.square().mean(-1), None], 1e-5)
    yield Row("reduce, one sum", "torch.sum", problem, *times[:2])
    yield Row("reduce, sum and squares", "torch.var_mean", problem, *times[2:])


def rmsnorm_rows(problem: dict[str, Any], library: Library) -> Iterator[Row]:
    def ours(x: Any, weight: Any) -> Any:
        library.call("rmsnorm", x, weight, y := torch.empty_like(x), EPSILON)
        return y

    def theirs(x: Any, weight: Any) -> Any:
        return torch.nn.functional.rms_norm(x, weight.shape, weight, EPSILON)

    shapes = problem["sizes"], problem["sizes"][1:]
    copies = rotated(lambda: [torch.randn(shape, dtype=TYPES[problem["dtype"]], device="cuda") for shape in shapes])
    exact = theirs(*(operand.double() for operand in copies[-1]))
    yield Row("rmsnorm", "torch's rms_norm", problem, *timed(copies, [ours, theirs], [exact, None], 4e-3))


def main(file: str) -> None:
    summary = json.loads(Path(file).read_text(encoding="utf-8"))
    library, speedups = Library.load(summary["library"]), defaultdict(list)
    print("op,sizes,ours_us,theirs_us,speedup,ours_gbps")
    for problem in summary["problems"]:
        against_torch = {"reduce": reduce_rows, "rmsnorm": rmsnorm_rows}.get(problem["op"])
        rows = against_torch(problem, library) if against_torch else gemm_rows(problem, summary["vendor"])
        for row in (row for row in rows if row.theirs_us):
            speedups[row.op, row.alternative].append(speedup := row.theirs_us / row.ours_us)
            gbps = problem["gbps"] * problem["time_us"] / row.ours_us
            sizes = "x".join(map(str, problem["sizes"]))
            print(f'"{row.op}",{sizes},{row.ours_us:.2f},{row.theirs_us:.2f},{speedup:.2f},{gbps:.0f}')
    print(f"On {summary['device']}, in geometric mean:", file=sys.stderr)
    for (op, alternative), each in speedups.items():
        spread = f"{len(each)} problems, from {min(each):.2f} to {max(each):.2f}"
        print(f"  {op}: {statistics.geometric_mean(each):.3f} times {alternative} ({spread})", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1])

"""Checks the yardstick and the library from outside the harness, with PyTorch's tensors, graphs and timers.

For each shape it times torch.mm, the vendor launcher that tiletune compares against, and Library.gemm, in turns on
the same rotating buffers, each call after an unrelated kernel. Usage: python benchmarks/against_torch.py SHAPES LIBRARY
"""

import ctypes
import math
import statistics
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from alignment import is_aligned
from torch_timing import captured_on, rotated, times_apart_us

from tiletune import Library
from tiletune.bench.device import load_globally
from tiletune.bench.harness import build_harness
from tiletune.config.config import Config
from tiletune.core import abi
from tiletune.core.problem import Problem
from tiletune.formats.workloads import read_shapes
from tiletune.ops import BUILT_IN
from tiletune.runtime.arguments import Arguments
from tiletune.store.store import Store
from tiletune.targets import Target, find_target

Gemm = Callable[[Any, Any, Any], object]


def operands(problem: Problem) -> tuple[Any, Any, Any]:
    def matrix(rows: int, columns: int, order: str) -> Any:
        dtype = torch.float16 if problem.dtype == "fp16" else torch.bfloat16
        stored = torch.randn((rows, columns) if order == "r" else (columns, rows), dtype=dtype, device="cuda")
        return stored if order == "r" else stored.T

    m, n, k = problem.sizes.values()
    return matrix(m, k, problem.layout[0]), matrix(k, n, problem.layout[1]), matrix(m, n, "r")


def vendor_gemm(target: Target, module: str, problem: Problem, workspace: Any) -> Gemm:
    launcher = abi.load_launcher(module, f"vendor_{problem.variant}")
    prepare = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(launcher.prepare)
    launch = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 2)(launcher.launch)

    def gemm(a: Any, b: Any, out: Any) -> None:
        arguments, plan = Arguments(target, {"a": a}), ctypes.create_string_buffer(4096)
        for tensor in (a, b, None, out):
            arguments.add(tensor, "a matrix")
        args = arguments.block((1, 0))
        if prepare(ctypes.byref(args), workspace.data_ptr(), plan) or launch(plan, arguments.arrays.stream()):
            raise RuntimeError(f"the vendor library refused {problem}")

    return gemm


def checked_times_us(problem: Problem, gemms: list[Gemm]) -> list[float]:
    copies = rotated(lambda: operands(problem))
    a, b, out = copies[-1]
    expected, graphs = a.float() @ b.float(), [captured_on(gemm, copies, "cuda") for gemm in gemms]
    for graph in graphs:
        out.fill_(math.nan)
        graph.whole.replay()
        if not (out.float() - expected).norm() / expected.norm() < 4e-3:
            raise RuntimeError(f"a wrong result for {problem}")
    return times_apart_us(graphs)


def main(shapes: str, folder: str) -> None:
    library = Library.load(folder)
    target = find_target(library.target)
    toolchain = Config().toolchain(target)
    with redirect_stdout(sys.stderr):
        harness = build_harness(BUILT_IN, toolchain, Store("store", library.target))
    vendor, module = next(iter(harness.vendors.items()))
    load_globally(vendor, harness.library_folders)
    workspace = torch.zeros(33 << 20, dtype=torch.uint8, device="cuda")

    aligned = []
    print("problem,torch_us,vendor_us,library_us")
    for problem in read_shapes([Path(shapes)]):
        gemms: list[Gemm] = [
            lambda a, b, out: torch.mm(a, b, out=out),
            vendor_gemm(target, module, problem, workspace),
            library.gemm,
        ]
        times_us = checked_times_us(problem, gemms)
        print(problem, *(f"{time:.2f}" for time in times_us), sep=",")
        if is_aligned(problem):
            aligned.append(times_us)
    print(f"On {torch.cuda.get_device_name()}, over {len(aligned)} aligned problems:", file=sys.stderr)
    for name, column in ((vendor, 1), ("the library", 2)):
        speed = statistics.geometric_mean(row[0] / row[column] for row in aligned)
        print(f"  {name}: {speed:.3f} times torch.mm's speed", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])

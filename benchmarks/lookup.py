"""Nanoseconds for tiletune_select in a library of 10,000 rows: python benchmarks/lookup.py [TARGET]

The rows are synthetic and the kernels real, so each look-up pays for asking them. It needs the compiler and no GPU.
"""

import contextlib
import io
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tiletune.build.backends import Backends
from tiletune.build.listing import enumerate_variant
from tiletune.build.shippable import build_alone
from tiletune.config.config import Config
from tiletune.core.dtypes import Types
from tiletune.core.problem import Problem, Variant
from tiletune.library.logic import Logic, Row, fallback_kernels
from tiletune.library.manifest import SHARED_OBJECT
from tiletune.library.package.folder import write_version
from tiletune.library.package.parts import parts_from_store
from tiletune.pipeline.resolve import Resolver
from tiletune.pipeline.validate import start_run
from tiletune.store.run import Run
from tiletune.targets import find_target
from tiletune.targets.device import Device

ROWS, KERNELS = 10_000, 16
FAMILIES = ("hopper", "tiled")  # the first that the target has. Both take any m.
VARIANT = Variant("gemm_universal", Types.of("bf16"), "rcr")
Sizes = tuple[int, int, int]
rng = random.Random(0)


def log_uniform(low: int, high: int, step: int) -> int:
    return step * round(low * math.pow(high / low, rng.random()) / step)


def scattered() -> Sizes:
    return log_uniform(1, 16384, 1), log_uniform(64, 32768, 8), log_uniform(64, 32768, 8)


WEIGHTS = [(log_uniform(1024, 32768, 128), log_uniform(1024, 32768, 128)) for _ in range(40)]


def layers() -> Sizes:
    """Many token counts for each of a few weights."""
    return log_uniform(1, 16384, 1), *rng.choice(WEIGHTS)


def build_library(run: Run, keys: list[Sizes]) -> Path:
    op, backends = run.ops[VARIANT.op], Backends.for_run(run)
    pools, _ = enumerate_variant(backends, run.settings.spaces[op.name], VARIANT)
    pool = next(each for name in FAMILIES for each in pools if each.family.name == name)
    drawn = [pool.instance(row) for row in random.Random(1).sample(range(len(pool)), 200)]
    # A row's kernel supports its problem, and one that does not split k supports them all.
    kernels = [kernel for kernel in drawn if run.ops.tiling_of(kernel, run.target).slices == 1][:KERNELS]
    assert not build_alone(run, backends, [*kernels, *fallback_kernels(run.ops, run.target)], os.cpu_count() or 1)
    rows, tilings = {}, {kernel: run.ops.tiling_of(kernel, run.target) for kernel in kernels}
    for problem in (Problem(*VARIANT, op.sizes(key)) for key in keys):
        suited = sorted(kernels, key=lambda kernel: tilings[kernel].cost(problem))[:3]
        time_us = 1e6 * op.floor_seconds(problem, run.target)
        assert all(run.ops.expected_to_support(kernel, run.target, problem) for kernel in suited)
        rows[problem] = Row(
            problem, rng.choice(suited), time_us, 0, None, "synthetic", Device("none"), "none", "none", "0"
        )
    logic = Logic(run.target, rows)
    return write_version(
        run.toolchain, logic, parts_from_store(run, logic.shipped_kernels()), [], Path("versions")
    ).resolve()


def main(name: str = "emu-gfx942") -> None:
    source, target = Path(__file__).resolve().with_suffix(".cpp"), find_target(name)
    # The emulator's usual flags favour compile time and checks. A GPU's compiler optimises its host code.
    flags = {"compilers": {"cxx": {"flags": ["-O3", "-fno-sanitize=alignment"]}}}
    print("keys,exact_ns,nearest_ns,ratio_scan_ns,times_nearest,bare_scan_ns,times_nearest")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run = start_run("lookup", target, Resolver(Config(overrides=flags)).for_target(target))
        for draw in (scattered, layers):
            keys = list(dict.fromkeys(draw() for _ in range(20 * ROWS)))[: 2 * ROWS]
            rng.shuffle(keys)
            with contextlib.redirect_stdout(io.StringIO()):
                library = build_library(run, keys[:ROWS])
            link = [f"-I{library}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-ltiletune", "-ldl"]
            subprocess.run(["g++", "-std=c++17", "-O2", source, *link, "-o", "lookup"], check=True)
            print(draw.__name__, end=",", flush=True)
            subprocess.run(
                ["./lookup", shutil.copy(library / SHARED_OBJECT, "./copy.so")],
                input="".join("{} {} {}\n".format(*key) for key in keys),
                text=True,
                check=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

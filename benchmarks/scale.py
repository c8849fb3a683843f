"""Planning for many problems, and starting on a large store: python benchmarks/scale.py [problems|store] [COUNT]

The store is synthetic: its kernels are real instances, with made-up times and no binaries.
"""

import contextlib
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tiletune.build.backends import Backends
from tiletune.build.listing import enumerate_pools
from tiletune.config.config import Config
from tiletune.core.status import Stage, Status
from tiletune.pipeline.resolve import Resolver
from tiletune.pipeline.validate import start_run
from tiletune.store.results import BINARY, RESULT, Binary, Result
from tiletune.system.job_records import job_records
from tiletune.targets import find_target
from tiletune.targets.device import Device

TARGET, DAYS, RESULTS_EACH = "gfx942", 12, 8
SUITE = {"target": TARGET, "ops": "gemm_universal", "shapes": "config/shapes/gemm-suite.csv"}


def measured(*arguments):
    """A command's seconds, and the peak of its largest process in GB."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "tiletune", *arguments], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def many_problems(count=10_000):
    sizes = np.random.default_rng(0).integers(1, 1024, (2 * count, 3)) * 8
    shapes = list(dict.fromkeys(f"{m},{n},{k},fp16\n" for m, n, k in sizes))[:count]
    Path("shapes.csv").write_text("m,n,k,dtype\n" + "".join(shapes))
    seconds, memory = measured("plan", "--config", f"target={TARGET}", "shapes=shapes.csv", f"max_problems={count}")
    print(f"plan for {count:,} problems: {memory:.2f} GB, {seconds:.0f} s")


def fill_store(count):
    """It writes the store's files directly, since waiting for the disk after each would take minutes."""
    run = start_run("earlier", target := find_target(TARGET), Resolver(Config(overrides=SUITE)).for_target(target))
    pools, rng = enumerate_pools(Backends.for_run(run), run.settings.spaces, run.problems), np.random.default_rng(0)
    shared = {"stage": Stage.SCREEN, "device": Device("synthetic"), "protocol": run.policy.protocol}
    for pool in pools:
        problems = [problem for problem in run.problems if problem.variant == pool.variant]
        share = math.ceil(count * len(pool) / sum(map(len, pools)))
        for place, row in enumerate(rng.choice(len(pool), share, replace=False)):
            kernel, name = pool.instance(row), f"day{place % DAYS}"
            (folder := run.store.folder(run.build_of(kernel), kernel.name)).mkdir(parents=True)
            (folder / "binary.json").write_text(BINARY.to_text(Binary(instance=kernel, run=name, status=Status.OK)))
            own = {"kernel": kernel.name, "run": name, "reference": run.references[kernel.op], "status": Status.OK}
            results = (
                Result(problem=problems[each], time_us=time, samples_us=[time] * 3, recorded=place, **shared, **own)
                for each in rng.permutation(len(problems))[:RESULTS_EACH]
                for time in [float(rng.uniform(10, 20))]
            )
            (folder / "0.jsonl").write_text("".join(map(RESULT.to_text, results)))


def large_store(count=100_000):
    def start(label):
        config = [f"{key}={value}" for key, value in SUITE.items()]
        began = time.time()
        seconds, memory = measured("run", "validate", "--config", *config)
        (job,) = job_records(next(Path("results").glob(f"*/{TARGET}/logs")))
        print(f"{label}: validated after {job.end - began:.1f} s, and ended after {seconds:.1f} s, in {memory:.2f} GB")
        shutil.rmtree("results")

    start("an empty store")
    fill_store(count)
    time.sleep(3)
    start(f"{count:,} kernels without an index")
    for _ in range(3):
        start(f"{count:,} kernels")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        parts = {"problems": many_problems, "store": large_store}
        for name in sys.argv[1:2] or parts:
            parts[name](*map(int, sys.argv[2:]))

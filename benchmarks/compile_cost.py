"""CPU seconds to compile an instance, as the pipeline does it: python benchmarks/compile_cost.py [TARGET] [STEP]

The instances are the search's picks for the first round of a daily run over every op. Every STEP-th shard is compiled.
"""

import contextlib
import io
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tiletune.build.backends import Backends
from tiletune.build.binaries import compile_shard, shard_of
from tiletune.core.shards import Shards, usual_rounds
from tiletune.core.status import Status
from tiletune.store.manifests import SAMPLE, SOURCES
from tiletune.store.run import Run

BUDGET = 8000


def compilers_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


target = sys.argv[1] if len(sys.argv) > 1 else "gfx942"
step = int(sys.argv[2]) if len(sys.argv) > 2 else 1
rounds, results = usual_rounds(BUDGET), Path("results/cost") / target
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    settings = ["run=cost", f"target={target}", f"budget={BUDGET}", f"rounds={rounds}"]
    command = [sys.executable, "-m", "tiletune", "run", results / "round0/sources.json", "--config", *settings]
    subprocess.run(command, check=True, stdout=sys.stderr)
    run, sources = Run.load(results / "run.json"), SOURCES.read(results / "round0/sources.json")
    picks, jobs = SAMPLE.read(results / "round0/sample.json").picks, Shards(BUDGET, rounds, emulated=False).compile_jobs
    shards = [shard_of(run, Backends.for_run(run), picks, index, jobs) for index in range(step - 1, jobs, step)]
    started = compilers_seconds()
    with contextlib.redirect_stdout(io.StringIO()):
        for shard in shards:
            compile_shard(run, Backends.for_run(run), shard, sources, last_try=True)
    seconds = compilers_seconds() - started
    instances = [pick.instance for shard in shards for pick in shard]
    binaries = [run.store.binary(run.build_of(instance), instance.name) for instance in instances]

assert {binary.status for binary in binaries} == {Status.OK}
print(f"{target}: {len(binaries)} instances in {len({binary.module for binary in binaries})} compiler calls")
print(f"CPU seconds for each: {seconds / len(binaries):.2f}")
print(f"registers at the median: {statistics.median(binary.resources.registers for binary in binaries)}")
print(f"spilling: {sum(binary.resources.spilled_bytes > 0 for binary in binaries)}")

"""Times a library's dispatcher against the vendor's first choice on many shapes, briefly. Other scripts use this."""

import argparse
import contextlib
import csv
import statistics
import sys
from pathlib import Path

from alignment import is_aligned
from unseen_shapes import times_on

from tiletune.bench.harness import build_harness
from tiletune.bench.methods import Effort, time_interleaved, warm_up_share
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.config.config import Config
from tiletune.library.logic import read_library
from tiletune.library.manifest import SHARED_OBJECT
from tiletune.store.store import Store

SAMPLES = 9


def main(description, groups_of):
    """`groups_of` gives lists of problems by name, for a library's logic. The CSV goes to standard output."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("library", type=lambda text: Path(text).resolve())
    parser.add_argument("--efficiency", action="store_true", help="also time each of the library's kernels")
    arguments = parser.parse_args()
    library, logic = arguments.library, read_library(arguments.library)
    if any(row.serving_solution for row in logic.rows.values()):
        parser.error("the vendor's solutions serve some rows. Tune without `vendor` among the kernels.")
    groups = groups_of(logic)
    config = Config(overrides={"benchmark": {"spacing": next(iter(logic.rows.values())).spacing.value}})
    with contextlib.redirect_stdout(sys.stderr):
        store = Store(config.settings.store, logic.target.name)
        harness = build_harness(logic.ops, config.toolchain(logic.target), store)

    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(("shapes", "m", "n", "k", "dtype", "layout", "kernel", "time_us", "speedup", "efficiency"))
    with Supervisor(harness, config.policy(logic.target), logic.ops) as supervisor:
        print(f"{supervisor.device}, against {supervisor.open_vendor()}, {supervisor.policy.protocol}", file=sys.stderr)
        for name, problems in groups.items():
            figures = {}
            for problem in sorted(set(problems), key=lambda it: (logic.ops[it.op].flops(it), it)):
                ours, *figures[problem] = measure(supervisor, library, logic, problem, arguments.efficiency)
                cells = (value and round(value, 3) for value in (ours.time_us, *figures[problem]))
                table.writerow((name, *problem.sizes.padded[:3], problem.types, problem.layout, ours.kernel, *cells))
                sys.stdout.flush()
            print_means(name, [(problem, *figures[problem]) for problem in problems])


def measure(supervisor, library, logic, problem, with_efficiency):
    """The dispatcher's outcome, its speed over the vendor's, and over that of the library's fastest kernel."""
    dispatcher = Candidate("library", str(library / SHARED_OBJECT), None)
    effort = Effort(SAMPLES, warm_up=warm_up_share(logic.ops[problem.op], problem, logic.target))
    (ours,), vendor = time_interleaved(supervisor, problem, [dispatcher], effort)
    assert ours.status == "ok", (problem, ours)
    speedup = vendor and vendor.time_us and vendor.time_us / ours.time_us
    if not with_efficiency:
        return ours, speedup, None
    times = {kernel.name: time for kernel, time in times_on(supervisor, library, logic, problem).items()}
    return ours, speedup, min(times.values()) / times[ours.kernel]


def print_means(name, figures):
    aligned = [each for each in figures if is_aligned(each[0])]
    print(f"{name}: all {len(figures)} shapes verified, of which {len(aligned)} are aligned", file=sys.stderr)
    for place, rival in enumerate(("the vendor's first choice", "the library's fastest kernel"), start=1):
        if ratios := [(each[place], each[0]) for each in aligned if each[place]]:
            mean, (lowest, problem) = statistics.geometric_mean(ratio for ratio, _ in ratios), min(ratios)
            print(f"  against {rival}: {mean:.3f} in geometric mean, lowest {lowest:.3f} on {problem}", file=sys.stderr)

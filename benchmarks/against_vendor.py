"""A library against the vendor's first eight heuristic choices: python benchmarks/against_vendor.py SHAPES LIBRARY

All take turns on the same data, with the spacing that the library was tuned with. The library runs through its
dispatcher. If it has the vendor's solutions, each row's own kernel and best solution are timed too. The floor is an
H100's.
"""

import contextlib
import itertools
import statistics
import sys
from pathlib import Path

from alignment import is_aligned

from tiletune.bench.harness import build_harness
from tiletune.bench.methods import Effort, time_interleaved
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.config.config import Config
from tiletune.core.solutions import Solution
from tiletune.formats.workloads import read_shapes
from tiletune.library.logic import read_library
from tiletune.library.manifest import SHARED_OBJECT
from tiletune.ops import BUILT_IN
from tiletune.store.store import Store

CHOICES = 8
OURS, THEIRS = ("Library", "Own kernel", "Best solution"), ("First choice", "Best of 8", "Floor")
FLOOR_FLOPS, FLOOR_BYTES, FLOOR_US = 800e6, 3e6, 2  # in a microsecond


def later_choices(supervisor, library, problem):
    """A library lists its heuristic's choices first. As baselines, they are timed even if they miss our tolerance."""
    supervisor.load(BUILT_IN.case_of(problem, supervisor.target))
    solutions = [Solution(library, numbers) for numbers in supervisor.list_solutions(library)[1:CHOICES]]
    return [supervisor.solution_for(problem, solution)._replace(is_baseline=True) for solution in solutions]


def times_on(supervisor, vendor, dispatcher, problem, row):
    """In microseconds, by who took them."""
    candidates = {"Library": dispatcher}
    if row and row.best_solution:
        candidates["Own kernel"] = Candidate(row.kernel.name, dispatcher.module, row.kernel.name)
        candidates["Best solution"] = supervisor.solution_for(problem, row.best_solution.solution)
    later = later_choices(supervisor, vendor.library, problem)
    outcomes, first = time_interleaved(
        supervisor, problem, [*candidates.values(), *later], Effort.full(supervisor.policy)
    )
    ours = dict(zip(candidates, outcomes, strict=False))
    assert {each.status for each in (first, *ours.values())} == {"ok"}, (problem, ours, first)
    op = BUILT_IN[problem.op]
    return {name: outcome.time_us for name, outcome in ours.items()} | {
        "First choice": first.time_us,
        "Best of 8": min(each.time_us for each in (first, *outcomes[len(ours) :]) if each.time_us),
        "Floor": max(op.flops(problem) / FLOOR_FLOPS, op.least_bytes(problem) / FLOOR_BYTES, FLOOR_US),
    }


def print_means(times):
    aligned = [each for problem, each in times.items() if is_aligned(problem)]
    print(f"\nThe means are of the {len(aligned)} aligned problems, and the lowest are of all {len(times)}.")
    for ours, theirs in itertools.product(OURS, THEIRS):
        if ratios := [each[theirs] / each[ours] for each in aligned if ours in each]:
            lowest = min(each[theirs] / each[ours] for each in times.values() if ours in each)
            print(f"{ours} against {theirs.lower()}: {statistics.geometric_mean(ratios):.3f}, lowest {lowest:.3f}")


def main(shapes, library):
    logic = read_library(library)
    config = Config(overrides={"benchmark": {"spacing": next(iter(logic.rows.values())).spacing.value}})
    target = logic.target
    with contextlib.redirect_stdout(sys.stderr):
        harness = build_harness(BUILT_IN, config.toolchain(target), Store(config.settings.store, target.name))

    dispatcher, times = Candidate("library", str(library.resolve() / SHARED_OBJECT), None), {}
    with Supervisor(harness, config.policy(target), BUILT_IN) as supervisor:
        vendor = supervisor.open_vendor()
        print(f"{supervisor.device}, against {vendor.with_version}, {supervisor.policy.protocol}\n")
        print("| m × n × k | Type |", " | ".join(OURS + THEIRS), "| The row's own kernel |")  # noqa: RUF001
        print("|---|---|", *["---:|"] * len(OURS + THEIRS), "---|", sep="")
        for problem in read_shapes([shapes]):
            row = logic.rows.get(problem)
            times[problem] = timed = times_on(supervisor, vendor, dispatcher, problem, row)
            cells = [" × ".join(map(str, problem.sizes.values())), f"{problem.types} {problem.layout}"]  # noqa: RUF001
            cells += [f"{timed[name]:.2f}" if name in timed else "" for name in OURS + THEIRS]
            cells.append(f"`{row.kernel.name.partition(f'_{problem.layout}_')[2]}`" if row else "")
            print("|", " | ".join(cells), "|", flush=True)
    print_means(times)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

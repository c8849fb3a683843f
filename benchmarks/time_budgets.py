"""What time budgets reach, against budgets of instances: python benchmarks/time_budgets.py FOLDER [STEP...]

FOLDER must be new, or hold the steps before those that are named. Without a step, all run in this order:

  tier     the default daily run, from an empty store
  short    a short time budget on the suite, from an empty store. It is compared with `tier`.
  scratch  a budget of instances on the further shapes, from an empty store
  added    a time budget on the suite and the further shapes, with the store of `short`. It is compared with `scratch`.
  again    the same once more

Two libraries are compared through their dispatchers, in turns.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from against_library import times_of

from tiletune.report.summary import SUMMARY
from tiletune.system.paths import WORKFLOW

STEPS = ("tier", "short", "scratch", "added", "again")


def tune(folder, step, budget, *shapes):
    folder.mkdir(parents=True, exist_ok=True)
    settings = [f"run={step}", f"budget={budget}"]
    if shapes:
        settings.append(f"shapes={json.dumps([str(path.resolve()) for path in shapes])}")
    started = time.monotonic()
    command = [sys.executable, "-m", "tiletune", "run", "daily", "--config", *settings]
    subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
    seconds, summary = time.monotonic() - started, SUMMARY.read(next(folder.glob(f"results/{step}/*/summary.json")))
    stages = ", ".join(f"{stage} {spent.seconds:.0f}" for stage, spent in summary.time.stages.items())
    print(f"{step}: budget={budget} took {seconds:.0f} s from the command to the report, on {summary.device}.")
    print(f"  It timed {summary.timed:,} instances and skipped {len(summary.skipped)} problems. Seconds: {stages}.")


def compare(shapes, folder, baseline_folder):
    if not baseline_folder.exists():
        print(f"  It is not compared, because the step {baseline_folder.name} has not run.")
        return
    libraries = [next(each.glob("library/[!.]*")) for each in (folder, baseline_folder)]
    times = times_of(shapes, libraries, folder / "store")
    ratios = {problem: each.other / each.library for problem, each in times.items()}
    mean = statistics.geometric_mean(ratios.values())
    print(f"  Its speed is {mean:.3f} of {baseline_folder.name}'s on {shapes.name}. The lowest are:")
    for problem in sorted(ratios, key=ratios.get)[:5]:
        print(f"    {ratios[problem]:.3f} on {problem}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", default=STEPS)
    parser.add_argument("--suite", type=Path, default=WORKFLOW / "config/shapes/gemm-suite.csv")
    parser.add_argument("--further", type=Path, default=WORKFLOW / "config/shapes/gemm-models.csv")
    for step, budget in {"tier": "daily", "short": "90s", "scratch": "2000", "added": "2min"}.items():
        parser.add_argument(f"--{step}", default=budget, metavar="BUDGET", help=f"default: {budget}")
    given = parser.parse_args()
    if unknown := set(given.steps) - set(STEPS):
        parser.error(f"there is no step {unknown.pop()!r}")
    tier, short, scratch = (given.folder / name for name in ("tier", "short", "scratch"))
    sys.stdout.reconfigure(line_buffering=True)
    if "tier" in given.steps:
        tune(tier, "tier", given.tier)
    if "short" in given.steps:
        tune(short, "short", given.short, given.suite)
        compare(given.suite, short, tier)
    if "scratch" in given.steps:
        tune(scratch, "scratch", given.scratch, given.further)
    if "added" in given.steps:
        tune(short, "added", given.added, given.suite, given.further)
        compare(given.further, short, scratch)
    if "again" in given.steps:
        tune(short, "again", given.added, given.suite, given.further)


if __name__ == "__main__":
    main()

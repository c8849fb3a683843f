"""Tunes an example with another tuner and with tiletune, and times both sets of winners in turns.

  peer  The other tuner tries every configuration on each problem, as its user would run it, from an empty cache.
  ours  tiletune tunes from an empty store and cache. Then both sides' winners are checked and timed.

`peer` takes many minutes. It notes each finished problem in FOLDER/peer.json, and a later call goes on from that file,
on any host with the same kind of GPU. What earlier calls had compiled is then compiled again off the clock.

The other tuner's time is only that of its tuning calls, and it verifies nothing. Ours is the whole command's, with the
verification, the library and the report. A ratio is the time of the other tuner's winner over that of ours.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import torch
from torch_timing import captured_on, rotated, times_apart_us
from tuners.autotune import Autotune
from tuners.example import DEVICE, Call, Example
from tuners.kernel_tuner import KernelTuner
from tuners.progress import Progress, tune_with_peer

from tiletune import Library
from tiletune.core.errors import InputError
from tiletune.core.problem import Problem
from tiletune.library.logic import read_library
from tiletune.report.summary import SUMMARY
from tiletune.targets import find_target

PEERS = {"triton": Autotune, "kernel-tuner": KernelTuner}
LEAST_LAUNCHES = 100  # in a graph


def tune_with_ours(example: Example, folder: Path, budget: str) -> float:
    """Returns the seconds that it took."""
    if folder.exists():
        raise InputError(f"{folder} exists, but the store must be empty.")
    folder.mkdir(parents=True)
    settings = [f"custom_ops={example.folder}", f"ops={example.op.name}", f"target={example.target.name}"]
    command = [sys.executable, "-m", "tiletune", "run", "daily", "--config", *settings, f"budget={budget}", "run=ours"]
    environment = {**os.environ, "TRITON_CACHE_DIR": str(folder / "triton-cache")}
    started = time.monotonic()
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=sys.stderr)
    seconds, summary = (
        time.monotonic() - started,
        SUMMARY.read(folder / "results/ours" / example.target.name / "summary.json"),
    )
    stages = ", ".join(f"{stage} {spent.seconds:.0f}" for stage, spent in summary.time.stages.items())
    say(f"With budget={budget}, tiletune timed {summary.timed} instances in {seconds:.0f} s. Seconds: {stages}.")
    return seconds


def times_us(example: Example, problem: Problem, calls: list[Call]) -> list[float]:
    copies = rotated(partial(example.tensors, problem))
    return times_apart_us([captured_on(call, copies, DEVICE, LEAST_LAUNCHES) for call in calls])


def compare(peer: Autotune | KernelTuner, progress: Progress, folder: Path) -> list[float]:
    """Returns the ratios. The emulator's library is only checked."""
    example, library, rows = peer.example, Library.load(folder), read_library(folder).rows
    table, ratios = csv.writer(sys.stdout, lineterminator="\n"), []
    table.writerow(["problem", "ours", "theirs", "our_us", "their_us", "ratio"])

    def ours(*tensors: torch.Tensor) -> None:
        library.call(example.op.name, *tensors, *example.scalars)

    for problem in example.problems:
        winner = progress.tuned[str(problem)].winner
        calls, figures = {"tiletune": ours, peer.name: peer.call(problem, winner)}, ["", "", ""]
        for name, call in calls.items():
            example.check(problem, name, call)
        if not example.target.emulated:
            our_us, their_us = times_us(example, problem, list(calls.values()))
            ratios.append(their_us / our_us)
            figures = [f"{our_us:.2f}", f"{their_us:.2f}", f"{ratios[-1]:.3f}"]
        chosen = (rows[problem].kernel.parameters, winner)
        table.writerow([problem, *(" ".join(f"{axis}={each[axis]}" for axis in winner) for each in chosen), *figures])
    return ratios


def say(text: str) -> None:
    print(text, file=sys.stderr)


def run(given: argparse.Namespace) -> int:
    started, folder, kind = time.monotonic(), given.folder.resolve(), PEERS[given.peer]
    peer = kind(Example((given.example or kind.example_folder).resolve(), find_target(given.target)))
    os.environ[peer.cache_variable] = str(folder / "peer-cache")
    progress = Progress.of(peer, folder / "peer.json")
    if "peer" in given.steps:
        tune_with_peer(peer, progress, folder / "peer.json", started + given.seconds)
    problems, configurations = len(peer.example.problems), len(peer.example.configurations)
    say(
        f"{peer.name} has tried {configurations} configurations on {len(progress.tuned)} of {problems} problems "
        f"in {progress.seconds:.0f} s, on {progress.device}."
    )
    if len(progress.tuned) < problems:
        say("Run the step `peer` again for the others.")
        return 3
    if "ours" in given.steps:
        seconds = tune_with_ours(peer.example, ours := folder / f"ours-{given.budget}", given.budget)
        if ratios := compare(peer, progress, ours / "library" / peer.example.target.name):
            say(f"The geometric mean of the ratios is {statistics.geometric_mean(ratios):.3f}.")
            say(f"The lowest is {min(ratios):.3f}.")
            say(f"tiletune took {seconds:.0f} s, which is {seconds / progress.seconds:.2f} of {peer.name}'s time.")
    return 0


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", nargs="+", choices=("peer", "ours"), default=("peer", "ours"))
    parser.add_argument("--budget", default="400", help="tiletune's. Default: 400")
    parser.add_argument(
        "--seconds", type=float, default=float("inf"), help="`peer` starts no problem that would end later"
    )
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--example", type=Path, help="a copy of the example, with other axes or problems")
    try:
        return run(parser.parse_args(arguments))
    except InputError as error:
        say(f"error: {error}")
        return 2


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main(sys.argv[1:]))

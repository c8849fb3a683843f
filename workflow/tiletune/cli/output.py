"""What the commands print."""

import csv
import sys
from collections.abc import Iterable

from tiletune.problem import Problem
from tiletune.targets import Target

SHAPE_COLUMNS = ("m", "n", "k", "batch", "dtype", "layout")


def say(message: str) -> None:
    print(message, file=sys.stderr)


def say_device(device: str, target: Target) -> None:
    say(f"Device: {device}{', whose times say nothing about a GPU' if target.emulated else ''}.")


def write_row(cells: Iterable[object]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(cells)


def shape_of(problem: Problem) -> tuple[object, ...]:
    return tuple(getattr(problem, column) for column in SHAPE_COLUMNS)

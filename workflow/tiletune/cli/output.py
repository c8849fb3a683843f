"""What the commands print."""

import csv
import sys
from collections.abc import Iterable

from tiletune.problem import Problem

SHAPE_COLUMNS = ("m", "n", "k", "batch", "dtype", "layout")


def say(message: str) -> None:
    print(message, file=sys.stderr)


def write_row(cells: Iterable[object]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(cells)


def shape_of(problem: Problem) -> tuple[object, ...]:
    return tuple(getattr(problem, column) for column in SHAPE_COLUMNS)

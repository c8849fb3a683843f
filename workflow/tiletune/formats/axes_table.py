"""Reads a CSV whose columns are axes, and which may have a time for each row."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from tiletune.errors import InputError
from tiletune.formats.sheet import Sheet, real_number

TIME = "time_ms"
_MOST_VALUES = 4096
_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d*)?([eE][-+]?\d\d?)?")
_TIME_TITLES = (TIME, "time ms", "time (ms)")
_NO_AXES = ("", "name", TIME)


@dataclass(frozen=True)
class AxesTable:
    titles: list[str]
    rows: list[list[str]]  # as they were written
    axes: dict[str, list[int] | list[float] | list[str]]
    times_ms: list[float | None]  # None for a failure, and empty if the table is not timed


def read_axes_table(path: Path, timed: bool) -> AxesTable:
    sheet = _sheet(path, timed)
    sheet.rename(_TIME_TITLES, TIME)
    names = [name for name in sheet.columns if name not in _NO_AXES]
    lines = {line: sheet.named(cells) for line, cells in sheet.rows(names)}
    if not names or not lines:
        raise InputError(f"{path}: no {'rows' if names else 'axes'} under the header on line {sheet.header_line}.")
    times = []
    for line, row in lines.items():
        try:
            for name in (name for name in names if not row[name]):
                raise InputError(f"{name} is empty.")
            times += [_time(real_number(row, TIME), row[TIME])] if timed else []
        except InputError as error:
            raise sheet.error(line, error) from None
    kept = [(title, name) for title, name in zip(sheet.titles, sheet.columns, strict=True) if name]
    rows = [[row[name] for _, name in kept] for row in lines.values()]
    axes = {name: _typed([row[name] for row in lines.values()]) for name in names}
    for name, values in axes.items():
        words = (
            {line: row[name] for line, row in lines.items() if not _NUMBER.fullmatch(row[name])}
            if isinstance(values[0], str)
            else {}
        )
        if 0 < len(words) < len(lines) and (gap := _first_gap(words)):
            raise sheet.error(gap, f"{name} is {words[gap]!r}, among numbers.")
        if len(set(values)) > _MOST_VALUES:
            raise InputError(f"{path}: {name} takes {len(set(values))} values, but an axis only {_MOST_VALUES}.")
    return AxesTable([title for title, _ in kept], rows, axes, times)


def _sheet(path: Path, timed: bool) -> Sheet:
    if timed:
        return Sheet(path, lambda columns: any(title in columns for title in _TIME_TITLES), f"the column {TIME}")
    # Axes may have any names, so only its width tells the header from a title.
    widest = Sheet(path, any, "the axes").usual_width()
    return Sheet(
        path,
        lambda columns: sum(map(bool, columns)) >= widest and not columns[0].startswith("#"),
        "a name for each axis",
    )


def _first_gap(words: dict[int, str]) -> int | None:
    """A word such as `auto` may be a value, but a spreadsheet's mark for a missing one is not."""
    return next((line for line, word in words.items() if re.fullmatch(r"n/?a|nan|-|\?|#.*", word.lower())), None)


def _time(number: float, text: str) -> float | None:
    if not text or math.isnan(number) or number == math.inf:
        return None
    if number <= 0:
        raise InputError(f"{TIME} is {text!r}, but must be above 0, or empty for a failure.")
    return number


def _typed(cells: list[str]) -> list[int] | list[float] | list[str]:
    distinct = set(cells)
    if not all(_NUMBER.fullmatch(cell) for cell in distinct):
        return cells
    numbers = {cell: float(cell.replace(",", ".")) for cell in distinct}
    if all(number.is_integer() and abs(number) < 2**53 for number in numbers.values()):
        return [int(numbers[cell]) for cell in cells]
    return [numbers[cell] for cell in cells]

"""Reads GEMM shape files: CSV, as a program or a spreadsheet saves it."""

import csv
import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path

from tiletune.errors import InputError, nearest_name
from tiletune.formats.text import read_text
from tiletune.problem import DTYPE_BYTES, Problem, alignment_of

_COLUMNS = ("m", "n", "k", "batch", "dtype", "layout", "calls", "lda", "ldb", "beta")
_DTYPE_SPELLINGS = {
    "f16": "fp16",
    "float16": "fp16",
    "half": "fp16",
    "bfloat16": "bf16",
    "f32": "fp32",
    "float32": "fp32",
}
_FLIP = {"r": "c", "c": "r"}
_LARGEST = 2**63 - 1


def read_shapes(paths: Iterable[Path], dtype: str | None = None) -> Counter[Problem]:
    """Each distinct problem with its number of calls, in order of first appearance."""
    calls: Counter[Problem] = Counter()
    for path in paths:
        for line, row in _rows(path):
            try:
                calls[_problem(row, dtype)] += _whole_number(row, "calls", default=1)
            except InputError as error:
                raise InputError(f"{path}, line {line}: {error}") from None
    return calls


def parse_dtype(text: str) -> str:
    name = text.lower().removeprefix("torch.")
    name = _DTYPE_SPELLINGS.get(name, name)
    if name not in DTYPE_BYTES:
        raise InputError(f"unknown dtype {text!r}. {nearest_name(text, DTYPE_BYTES)}")
    return name


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The header's line number and its separator. A title may come before it."""
    for number, line in enumerate(lines, start=1):
        for separator in ",;\t|":
            if {"m", "n", "k"} <= {cell.lower() for cell in _cells(line, separator)}:
                return number, separator
    raise InputError(f"{path}: no header row with the columns m, n and k.")


def _records(path: Path, lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each record from line `first` on, with the line that it starts on."""
    # The extra line only comes out as a record of its own if every quotation before it was closed.
    feed = (f"{line}\n" for line in [*lines[first - 1 :], ""])
    reader, line = csv.reader(feed, delimiter=separator, skipinitialspace=True), first
    for cells in reader:
        if cells and first + reader.line_num > len(lines) + 1:
            raise InputError(f"{path}, line {line}: a quotation mark is never closed.")
        yield line, [cell.strip() for cell in cells]
        line = first + reader.line_num


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    lines = read_text(path).split("\n")
    try:
        header_line, separator = _find_header(path, lines)
        header = [cell.lower() for cell in _cells(lines[header_line - 1], separator)]
        _check_header(header, f"{path}, line {header_line}")
        empty = True
        for line, cells in _records(path, lines, header_line + 1, separator):
            if not any(cells) or _is_comment(cells) or [cell.lower() for cell in cells] == header:
                continue
            if any(cells[len(header) :]) or any(name in _COLUMNS for name in header[len(cells) :]):
                raise InputError(
                    f"{path}, line {line}: the header has {len(header)} columns, but this row {len(cells)}."
                )
            empty = False
            yield line, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{path}: {error}.") from None
    if empty:
        raise InputError(f"{path}: no shapes under the header on line {header_line}.")


def _is_comment(cells: list[str]) -> bool:
    """`#1` is a row's name, not a comment."""
    return cells[0].startswith("#") and not re.fullmatch(r"#\d+", cells[0])


def _check_header(header: list[str], place: str) -> None:
    """Other columns are ignored, so one that was meant for us must not pass as one of them."""
    for name in header:
        if name in _COLUMNS and header.count(name) > 1:
            raise InputError(f"{place}: the column {name!r} appears twice.")
        for known in ("batch", "layout", "calls", "dtype"):
            if known not in header and (known[:4] in name or difflib.get_close_matches(name, [known], cutoff=0.8)):
                raise InputError(f"{place}: unknown column {name!r}. Did you mean {known!r}?")
        if name.startswith("trans") and "layout" not in header:
            raise InputError(f"{place}: the column {name!r} is not read. State a 'layout', such as rcr, instead.")


def _whole_number(row: dict[str, str], column: str, default: int | None = None) -> int:
    text = row.get(column, "")
    if not text and default is not None:
        return default
    # 1.000 and 1,000 mean different numbers in different countries, so neither is taken.
    plain = re.fullmatch(r"\+?(\d+([.,]00?)?|\d([.,]\d+)?[eE]\+?\d\d?)", text)
    number = Decimal(text.replace(",", ".") if plain else 0)
    if not 1 <= number <= _LARGEST or number != int(number):
        raise InputError(f"{column} is {text!r}, but must be a whole number of at least 1, without separators.")
    return int(number)


def _beta_is_zero(row: dict[str, str]) -> bool:
    try:
        return float(row.get("beta", "").replace(",", ".") or 0) == 0
    except ValueError:
        raise InputError(f"beta is {row['beta']!r}, but must be a number.") from None


def _problem(row: dict[str, str], fallback_dtype: str | None) -> Problem:
    m, n, k = (_whole_number(row, column) for column in "mnk")
    stated_dtype = row.get("dtype") or fallback_dtype
    if not stated_dtype:
        raise InputError("no dtype is given. Add a dtype column, such as bf16.")
    dtype = parse_dtype(stated_dtype)
    layout = row.get("layout", "").lower() or "rcr"
    if not re.fullmatch("[rc]{3}", layout):
        raise InputError(f"layout is {row['layout']!r}, but must be an r or a c for each of A, B and C, such as rcr.")

    lengths = {"lda": k if layout[0] == "r" else m, "ldb": n if layout[1] == "r" else k}
    pitches = {column: _whole_number(row, column, default=length) for column, length in lengths.items()}
    for column, length in lengths.items():
        if pitches[column] < length:
            raise InputError(f"{column} is {pitches[column]}, but must be at least {length} in layout {layout}.")
    alignment = alignment_of(dtype, *lengths.values(), *pitches.values())

    if layout[2] == "c":  # a column-major C is the row-major product of the transposes
        m, n, layout = n, m, _FLIP[layout[1]] + _FLIP[layout[0]] + "r"
    batch = _whole_number(row, "batch", default=1)
    return Problem(
        "batched_gemm" if batch > 1 else "gemm_universal", dtype, layout, m, n, k, batch, alignment, _beta_is_zero(row)
    )

"""Reads GEMM shape files, and the call logs of libraries, which have the same form."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from tiletune.errors import InputError, nearest_name
from tiletune.formats.limits import MOST_PROBLEMS
from tiletune.formats.sheet import Cells, Sheet, real_number, whole_number
from tiletune.problem import DTYPE_BYTES, FULL_ALIGNMENT, Problem, alignment_of

_COLUMNS = ("m", "n", "k", "batch", "dtype", "layout", "calls", "lda", "ldb", "alignment", "beta")
_DTYPE_SPELLINGS = {
    "f16": "fp16",
    "float16": "fp16",
    "half": "fp16",
    "bfloat16": "bf16",
    "f32": "fp32",
    "float32": "fp32",
}
_FLIP = {"r": "c", "c": "r"}


def read_shapes(paths: Iterable[Path], dtype: str | None = None) -> Counter[Problem]:
    """Each distinct problem with its number of calls, in order of first appearance."""
    calls: Counter[Problem] = Counter()
    for path in paths:
        for _, problem, count in shape_rows(shape_sheet(path), dtype):
            calls[problem] += count
            if len(calls) > MOST_PROBLEMS:
                raise InputError(f"{path}: more distinct problems than the limit of {MOST_PROBLEMS:,}.")
    return calls


def shape_sheet(path: Path) -> Sheet:
    sheet = Sheet(path, lambda columns: {"m", "n", "k"} <= set(columns), "the columns m, n and k")
    _check_header(sheet.columns, f"{path}, line {sheet.header_line}")
    return sheet


def shape_rows(sheet: Sheet, dtype: str | None) -> Iterator[tuple[list[str], Problem, int]]:
    """Each row's cells, problem and calls."""
    cells = None
    for line, cells in sheet.rows(_COLUMNS):
        row = sheet.named(cells)
        try:
            yield cells, _problem(row, dtype), whole_number(row, "calls", default=1)
        except InputError as error:
            raise sheet.error(line, error) from None
    if cells is None:
        raise InputError(f"{sheet.path}: no shapes under the header on line {sheet.header_line}.")


def parse_dtype(text: str) -> str:
    name = text.lower().removeprefix("torch.")
    name = _DTYPE_SPELLINGS.get(name, name)
    if name not in DTYPE_BYTES:
        raise InputError(f"unknown dtype {text!r}. {nearest_name(text, DTYPE_BYTES)}")
    return name


def _check_header(header: list[str], place: str) -> None:
    """Other columns are ignored, so one that was meant for us must not pass as one of them."""
    for name in header:
        for known in ("batch", "layout", "calls", "dtype"):
            if known not in header and (known[:4] in name or difflib.get_close_matches(name, [known], cutoff=0.8)):
                raise InputError(f"{place}: unknown column {name!r}. Did you mean {known!r}?")
        if name.startswith("trans") and "layout" not in header:
            raise InputError(f"{place}: the column {name!r} is not read. State a 'layout', such as rcr, instead.")


def _stated_alignment(row: Cells, dtype: str) -> int:
    alignment = whole_number(row, "alignment", default=FULL_ALIGNMENT)
    if alignment.bit_count() > 1 or alignment < DTYPE_BYTES[dtype]:
        raise InputError(f"alignment is {alignment}, but must be a power of two, and at least one {dtype}'s bytes.")
    return alignment


def _problem(row: Cells, fallback_dtype: str | None) -> Problem:
    m, n, k = (whole_number(row, column) for column in "mnk")
    stated_dtype = row.get("dtype") or fallback_dtype
    if not stated_dtype:
        raise InputError("no dtype is given. Add a dtype column, such as bf16.")
    dtype = parse_dtype(stated_dtype)
    layout = row.get("layout", "").lower() or "rcr"
    if not re.fullmatch("[rc]{3}", layout):
        raise InputError(f"layout is {row['layout']!r}, but must be an r or a c for each of A, B and C, such as rcr.")

    lengths = {"lda": k if layout[0] == "r" else m, "ldb": n if layout[1] == "r" else k}
    pitches = {column: whole_number(row, column, default=length) for column, length in lengths.items()}
    for column, length in lengths.items():
        if pitches[column] < length:
            raise InputError(f"{column} is {pitches[column]}, but must be at least {length} in layout {layout}.")
    alignment = min(alignment_of(dtype, *lengths.values(), *pitches.values()), _stated_alignment(row, dtype))

    if layout[2] == "c":  # a column-major C is the row-major product of the transposes
        m, n, layout = n, m, _FLIP[layout[1]] + _FLIP[layout[0]] + "r"
    batch = whole_number(row, "batch", default=1)
    op = "batched_gemm" if batch > 1 else "gemm_universal"
    return Problem(op, dtype, layout, m, n, k, batch, alignment, real_number(row, "beta") == 0)

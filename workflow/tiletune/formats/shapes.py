"""Reads shape files, and the call logs of libraries, which have the same form."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from tiletune.errors import InputError, nearest_name
from tiletune.formats.limits import MOST_PROBLEMS
from tiletune.formats.sheet import Cells, Sheet, real_number, whole_number
from tiletune.ops import OPS
from tiletune.problem import DTYPE_BYTES, FULL_ALIGNMENT, PLAIN_OP, ROW_MAJOR, Problem, alignment_of, implied_op

_COLUMNS = ("m", "n", "k", "batch", "dtype", "layout", "calls", "lda", "ldb", "alignment", "beta", "op", "epilogue")
_DTYPE_SPELLINGS = {
    "f16": "fp16",
    "float16": "fp16",
    "half": "fp16",
    "bfloat16": "bf16",
    "f32": "fp32",
    "float32": "fp32",
    **dict.fromkeys(("f8", "e4m3", "float8_e4m3fn", "float8_e4m3fnuz"), "fp8"),
    **dict.fromkeys(("e5m2", "float8_e5m2", "float8_e5m2fnuz"), "bf8"),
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
    sheet = Sheet(path, _is_header, "the columns m, n and k")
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


def _is_header(columns: Iterable[str]) -> bool:
    return any(needed <= set(columns) for needed in ({"m", "n", "k"}, {"op", "m", "n"}))


def _check_header(header: list[str], place: str) -> None:
    """Other columns are ignored, so one that was meant for us must not pass as one of them."""
    for name in header:
        for known in ("batch", "layout", "calls", "dtype", "epilogue"):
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
    batch, epilogue = (
        whole_number(row, "batch", default=1),
        "+".join(re.findall(r"[^\s+]+", row.get("epilogue", "").lower())),
    )
    name = row.get("op", "").lower() or PLAIN_OP
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"op is {row['op']!r}, which is no op's name. {nearest_name(name, OPS)}")
    op = OPS.get(name)  # a user's op is only known to the config that names it
    name = op.serves if op else name
    name = implied_op(batch, epilogue) if name == PLAIN_OP else name
    is_gemm = op is not None and ROW_MAJOR not in op.layouts
    m, n, k = whole_number(row, "m"), *(whole_number(row, size, default=None if is_gemm else 1) for size in "nk")
    stated_dtype = row.get("dtype") or fallback_dtype
    if not stated_dtype:
        raise InputError("no dtype is given. Add a dtype column, such as bf16.")
    dtype = parse_dtype(stated_dtype)
    problem = Problem(
        name, dtype, ROW_MAJOR, m, n, k, batch, _stated_alignment(row, dtype), real_number(row, "beta") == 0, epilogue
    )
    if op is None:
        return problem
    problem = _with_layout(problem, row) if is_gemm else problem
    if flaw := OPS[name].flaw(problem):
        raise InputError(f"{flaw}{'' if flaw.endswith('?') else '.'}")
    return replace(problem, alignment=min(problem.alignment, OPS[name].alignment(problem)))


def _with_layout(problem: Problem, row: Cells) -> Problem:
    m, n, k, layout = problem.m, problem.n, problem.k, row.get("layout", "").lower() or "rcr"
    if not re.fullmatch("[rc]{3}", layout):
        raise InputError(f"layout is {row['layout']!r}, but must be an r or a c for each of A, B and C, such as rcr.")

    lengths = {"lda": k if layout[0] == "r" else m, "ldb": n if layout[1] == "r" else k}
    pitches = {column: whole_number(row, column, default=length) for column, length in lengths.items()}
    for column, length in lengths.items():
        if pitches[column] < length:
            raise InputError(f"{column} is {pitches[column]}, but must be at least {length} in layout {layout}.")
    alignment = min(alignment_of(problem.dtype, *pitches.values()), problem.alignment)

    # A column-major C is the row-major product of the transposes, unless the op treats A and B differently.
    if layout[2] == "c" and problem.op == implied_op(problem.batch, ""):
        m, n, layout = n, m, _FLIP[layout[1]] + _FLIP[layout[0]] + "r"
    return replace(problem, m=m, n=n, layout=layout, alignment=alignment)

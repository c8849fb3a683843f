"""Reads tables of BLAS calls: the tuning files of rocBLAS, hipBLASLt and Transformer Engine, and bench results."""

import re

from tiletune.core.errors import InputError
from tiletune.formats.override_columns import override_columns
from tiletune.formats.shapes import Assumed
from tiletune.formats.sheet import SEPARATORS, is_comment, is_numbered_row
from tiletune.formats.text import Line
from tiletune.formats.workloads.blas import ScaleMode
from tiletune.formats.workloads.entry import OTHER_OUTPUT, Entry
from tiletune.formats.workloads.named_calls import named_call

# By the number of columns, which is 15 or 18.
_ROCBLAS = {len(names): tuple(map(str.lower, names)) for names in map(override_columns, (False, True))}
_ROW = re.compile(r"""(?:[\s"]*[ntc][ "]*[,;\t|]){2}""", re.IGNORECASE)
_RANK = re.compile(r"^\s*\[\d+\]:")  # hipblaslt-bench numbers its solutions in their headers
_TIMED = "hipblaslt-gflops"
_TELLING_COLUMNS = {"solution_index", "a_type", "input_type", _TIMED}
_COMMENTED = Entry(None, notes=("rows that start with # left out as comments",))

# Transformer Engine's names, and its numbers for the scale modes, which are those of hipBLASLt's C API.
_ENGINE_COLUMNS = {"trans_a": "transa", "trans_b": "transb", "type_a": "a_type", "type_b": "b_type", "type_d": "d_type"}
_ENGINE_SCALES = {"0": ScaleMode.SCALAR, "2": ScaleMode.MX, "3": ScaleMode.VECTOR}


def starts_solutions(line: str) -> bool:
    """rocBLAS needs no header."""
    cells = _cells(line)
    if not cells or cells[0].startswith("#"):
        return False
    is_table = "solution_index" in cells or (bool(_TELLING_COLUMNS.intersection(cells)) and "layout" not in cells)
    return ("transa" in cells and is_table) or bool(_ROW.match(line))


class Solutions:
    """Takes a file's lines in order, since a header may come before any row."""

    def __init__(self, assumed: Assumed) -> None:
        self._assumed = assumed
        self._header: list[str] = []

    def entries(self, line: Line) -> list[Entry]:
        cells, header = _cells(line[1]), self._header
        if not cells or cells[0].startswith("git version"):
            return []
        if is_comment(cells):
            if len(cells) != len(header) or header[0] in _ROCBLAS[18] or "transa" in cells:
                return []
            if not is_numbered_row(cells):  # the first column may hold names
                return [_COMMENTED]
        if "transa" in cells:
            self._header = cells
            return []
        if len(cells) == len(header):
            return [named_call(_in_usual_names(dict(zip(header, cells, strict=True))), self._assumed)]
        if len(cells) < 3 or (_TIMED in header and not _ROW.search(line[1])):
            return [OTHER_OUTPUT]
        # Only rocBLAS mixes two widths. Under another header, a row of 15 cells is a longer one that was cut.
        if len(cells) not in _ROCBLAS or "a_type" in header or _TIMED in header:
            expected = f"the header has {len(header)}" if header else "rocBLAS's rows have 15 or 18"
            raise InputError(f"{expected} columns, but this row {len(cells)}.")
        return [named_call(dict(zip(_ROCBLAS[len(cells)], cells, strict=True)), self._assumed)]


def _in_usual_names(fields: dict[str, str]) -> dict[str, str]:
    """Transformer Engine has one column for the epilogue, and one for both scale modes."""
    if "epi" not in fields:
        return fields
    epilogue = fields["epi"].strip("-")
    usual = {"bias_vector": str(epilogue.endswith("bias")).lower(), "activation_type": epilogue.removesuffix("bias")}
    if (mode := fields.get("scale_mode") or fields.get("fp8_scale")) and "float8" in fields.get("a_type", ""):
        usual |= dict.fromkeys(("scalea", "scaleb"), _ENGINE_SCALES.get(mode.removesuffix(".0"), f"number {mode}"))
    return fields | usual


def _cells(line: str) -> list[str]:
    text = _RANK.sub("", line.lower())
    cells = [cell.strip().strip('"').strip() for cell in text.split(max(SEPARATORS, key=text.count))]
    while cells and not cells[-1]:
        cells.pop()
    return [_ENGINE_COLUMNS.get(cell, cell) for cell in cells]

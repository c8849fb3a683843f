"""Recognises what kind of file states a workload, and adds up its calls."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tiletune.core.errors import InputError, about
from tiletune.core.problem import Problem
from tiletune.core.ranges import ProblemRange
from tiletune.formats.limits import MOST_PROBLEMS
from tiletune.formats.shapes import Assumed
from tiletune.formats.sheet import Sheet
from tiletune.formats.tensile.logic import is_logic, read_logic_document
from tiletune.formats.tensile.settings import is_tuning_config
from tiletune.formats.tensile.sizes import bare_entries, bare_sizes, config_entries, logic_entries
from tiletune.formats.text import Line, require_utf8, stream_lines
from tiletune.formats.workloads.aiter_moe import is_moe_header, moe_sheet_entries
from tiletune.formats.workloads.ck_problems import ck_entries
from tiletune.formats.workloads.entry import OTHER_OUTPUT, Entry
from tiletune.formats.workloads.logs import Log, whole_lines
from tiletune.formats.workloads.model_config import is_model_config, model_entries
from tiletune.formats.workloads.sheets import ignored_columns, is_header, shape_rows, shape_sheet
from tiletune.formats.workloads.solutions import Solutions, starts_solutions
from tiletune.formats.workloads.storage import Storage
from tiletune.ops import BUILT_IN, Registry

_DOCUMENT_SUFFIXES = (".json", ".msgpack", ".dat")
_DOCUMENT = re.compile(
    r"""^[\s{"'-]*(GlobalParameters|BenchmarkProblems|MinimumRequiredVersion|ProblemType|ProblemSizes|Exact|Range)["']?\s*:"""
    r"""|"(problems|problem_sizes|input_shape|model_type)"\s*:"""
)
_LOOK_AHEAD = 100  # lines after a header, since a program may print a table of its own into a log


@dataclass
class Workload:
    """Problems and ranges are in order of first appearance."""

    calls: Counter[Problem] = field(default_factory=Counter)  # each point of a range has all of the range's calls
    stated: Counter[Problem | ProblemRange] = field(default_factory=Counter)  # the same, with ranges kept whole
    notices: list[str] = field(default_factory=list)
    unread_calls: int = 0  # of GEMMs that no problem can describe

    @property
    def ranges(self) -> list[ProblemRange]:
        return [each for each in self.stated if isinstance(each, ProblemRange)]

    def samples(self) -> list[Problem]:
        """The problems on which to try a library."""
        listed = (each.samples() if isinstance(each, ProblemRange) else [each] for each in self.stated)
        return list(dict.fromkeys(itertools.chain.from_iterable(listed)))


def read_workload(paths: Iterable[Path], assumed: Assumed, ops: Registry = BUILT_IN) -> Workload:
    workload, points = Workload(), set[Problem]()
    for path in paths:
        notes, has_problems = Counter[str](), False
        for problem, calls, entry_notes, is_unread, _, m_range in _entries(path, assumed, ops, workload.notices):
            for note in entry_notes:
                notes[note] += calls
            if is_unread:
                workload.unread_calls += calls
            if problem:
                workload.stated[m_range or problem] += calls
                points.update(m_range.points() if m_range else ())
                has_problems = True
                if len(workload.stated) + len(points) > MOST_PROBLEMS:
                    raise InputError(f"{path}: more distinct problems than the limit of {MOST_PROBLEMS:,}.")
        account = "; ".join(f"{note}: {count:,}" for note, count in notes.items())
        if not has_problems:
            raise InputError(f"{path}: it holds no problem to tune{f' ({account})' if notes else ''}.")
        if notes:
            workload.notices.append(f"{path}: {account}.")
        _add_up_calls(workload, path)
    return workload


def _add_up_calls(workload: Workload, path: Path) -> None:
    """A dispatcher cannot tell loads apart. So calls that state none count for the same problem with its load."""
    loaded: dict[Problem, Problem] = {}
    points = {each: each.points() if isinstance(each, ProblemRange) else [each] for each in workload.stated}
    for problem in itertools.chain.from_iterable(points.values()):
        if problem.expert_load and loaded.setdefault(problem.without_load, problem) != problem:
            raise InputError(
                f"{path}: {problem} has two values of expert_load, but a library has one kernel for it, whatever "
                "the load. Keep the more usual one."
            )
    calls, stated = Counter[Problem](), Counter[Problem | ProblemRange]()
    for each, count in workload.stated.items():
        for problem in points[each]:
            calls[loaded.get(problem, problem)] += count
        stated[each if isinstance(each, ProblemRange) else loaded.get(each, each)] += count
    workload.calls, workload.stated = calls, stated


def read_shapes(paths: Iterable[Path]) -> Counter[Problem]:
    return read_workload(paths, Assumed()).calls


def read_storages(
    paths: Iterable[Path], problems: Container[Problem], assumed: Assumed, ops: Registry = BUILT_IN
) -> dict[Problem, list[Storage]]:
    """Each way in which the files' calls store the operands of these problems, in order of first appearance."""
    entries = itertools.chain.from_iterable(_entries(path, assumed, ops, notices=[]) for path in paths)
    storages: dict[Problem, list[Storage]] = {}
    for problem, storage in dict.fromkeys((entry.problem, entry.storage) for entry in entries):
        if problem and storage and problem in problems:
            storages.setdefault(problem, []).append(storage)
    return storages


def _entries(path: Path, assumed: Assumed, ops: Registry, notices: list[str]) -> Iterator[Entry]:
    """The first line that belongs to a format decides. The file is read once, so it may be a pipe."""
    if path.suffix.lower() in _DOCUMENT_SUFFIXES:
        return _document_entries(path, assumed, notices)
    lines = whole_lines(stream_lines(path))
    other_lines, first, previous = 0, (1, ""), (0, "")
    for line in lines:
        first = line if line[0] == 1 else first
        cells = _cells(line[1])
        may_be_header = len(cells) > 2 and (is_header(cells) or is_moe_header(cells))
        ahead = [line, *itertools.islice(lines, _LOOK_AHEAD if may_be_header else 0)]
        whole = itertools.chain(ahead, lines)
        if any(entry is not OTHER_OUTPUT for entry in _line_entries(path, ahead, Log(assumed).entries)):
            before = [OTHER_OUTPUT._replace(calls=other_lines)] if other_lines else []
            return itertools.chain(before, _line_entries(path, whole, Log(assumed).entries))
        if starts_solutions(line[1]):
            return _line_entries(path, whole, Solutions(assumed).entries)
        if is_moe_header(cells):
            return moe_sheet_entries(path, map(partial(require_utf8, path), whole), notices)
        if may_be_header:
            sheet = shape_sheet(path, map(partial(require_utf8, path), whole))
            sheet.check_line_above(previous)
            return _sheet_entries(sheet, assumed, ops, notices)
        if _DOCUMENT.search(line[1]):
            return _document_entries(path, assumed, notices)
        other_lines += OTHER_OUTPUT in Log(assumed).entries(line)
        previous = line if line[1].strip() else previous
    require_utf8(path, first)
    raise InputError(f"{path}: no header row with the columns m, n and k, and no GEMM in any format that is known.")


def _sheet_entries(sheet: Sheet, assumed: Assumed, ops: Registry, notices: list[str]) -> Iterator[Entry]:
    notices += ignored_columns(sheet)
    for _, entry in shape_rows(sheet, assumed, ops):
        yield entry
    notices += sheet.notices


def _cells(line: str) -> list[str]:
    return [cell.strip().strip('"').strip() for cell in re.split("[,;\t|]", line.lower())]


def _line_entries(path: Path, lines: Iterable[Line], read: Callable[[Line], Iterable[Entry]]) -> Iterator[Entry]:
    for line in lines:
        try:
            yield from read(line)
        except InputError as error:
            raise InputError(f"{path}, line {line[0]}: {error}") from None


def _document_entries(path: Path, assumed: Assumed, notices: list[str]) -> Iterator[Entry]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: YAML and JSON must be in a file, and cannot come through a pipe.")
    document = read_logic_document(path)
    logic = logic_entries(path, document, assumed) if is_logic(document) else None
    with about(path):
        if logic:
            yield from logic
        elif is_tuning_config(document):
            yield from config_entries(document, assumed)
        elif is_model_config(document):
            omissions: list[str] = []
            yield from model_entries(document, assumed, omissions)
            notices += (f"{path}: {omission}" for omission in omissions)
        elif items := bare_sizes(document):
            yield from bare_entries(items, assumed)
        else:
            yield from ck_entries(document, assumed)

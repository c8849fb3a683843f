"""A library's logic: which kernel won each problem. schemas/logic.schema.yaml describes the file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tiletune.errors import InputError
from tiletune.files import FORMAT_VERSION, Json, without_version
from tiletune.formats.documents import encoded, read_document
from tiletune.formats.schemas import check
from tiletune.matching.table import DEFAULT_DISTANCE, parse_distance
from tiletune.ops import OPS, checked_instance, family_of
from tiletune.problem import Instance, Problem, Variant
from tiletune.targets import Target, find_target

LOGIC_FILE = "logic.yaml"


@dataclass(frozen=True)
class Row:
    problem: Problem
    kernel: Instance
    time_us: float
    noise: float
    vendor_us: float | None
    run: str
    device: str
    protocol: str
    compiler: str
    build: str
    challengers: tuple[Instance, ...] = ()

    def clearly_beats(self, other: "Row", min_gain: float) -> bool:
        return self.time_us < other.time_us * (1 - max(min_gain, 2 * (self.noise + other.noise)))


@dataclass
class Logic:
    target: Target
    rows: dict[Problem, Row] = field(default_factory=dict)
    distance: str = DEFAULT_DISTANCE

    def kernels(self) -> list[Instance]:
        return sorted({row.kernel for row in self.rows.values()})

    def rows_of(self, variant: Variant) -> list[Row]:
        return [row for problem, row in self.rows.items() if problem.variant == variant]

    def encoded(self, suffix: str = ".yaml") -> bytes:
        challengers = (kernel for row in self.rows.values() for kernel in row.challengers)
        document = {
            "version": FORMAT_VERSION,
            "target": self.target.name,
            "distance": self.distance,
            "rows": [_row_entry(row) for _, row in sorted(self.rows.items())],
            "kernels": {kernel.name: _kernel_entry(kernel) for kernel in sorted({*self.kernels(), *challengers})},
        }
        return encoded(document, suffix)

    @staticmethod
    def read(path: Path) -> "Logic":
        return Logic.parse(path, read_document(path))

    @staticmethod
    def parse(path: Path, document: Any) -> "Logic":
        if isinstance(document, dict):
            without_version(dict(document), path)
        document = check(document, "logic", path)
        try:
            rows = {row.problem: row for row in _rows(document)}
            return Logic(find_target(document["target"]), rows, parse_distance(document["distance"]))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @staticmethod
    def read_or_empty(folder: Path, target: Target) -> "Logic":
        return Logic.read(folder / LOGIC_FILE) if (folder / LOGIC_FILE).exists() else Logic(target)


def is_ours(document: Any) -> bool:
    return isinstance(document, dict) and len({"version", "target", "rows", "kernels"} & document.keys()) > 1


def read_library(folder: Path) -> Logic:
    if not (folder / LOGIC_FILE).is_file():
        raise InputError(
            f"{folder}: no tiletune library here, since it has no {LOGIC_FILE}. `tiletune run daily` makes one."
        )
    return Logic.read(folder / LOGIC_FILE)


def general_kernels(target: Target) -> list[Instance]:
    """Every library holds these, so that it can run any problem."""
    return [op.general(variant, target) for op in OPS.values() for variant in op.variants]


def _row_entry(row: Row) -> Json:
    entry = {**vars(row), "problem": dict(vars(row.problem)), "kernel": row.kernel.name}
    if challengers := entry.pop("challengers"):
        entry["challengers"] = [kernel.name for kernel in challengers]
    return entry


def _kernel_entry(kernel: Instance) -> Json:
    values = ((axis, kernel.parameters.get(axis.name, axis.default)) for axis in family_of(kernel).axes)
    stated = {axis.name: value for axis, value in values if value != axis.default}
    return {**kernel.variant._asdict(), "family": kernel.family, "parameters": stated}


def _rows(document: Json) -> Iterator[Row]:
    target = find_target(document["target"])
    kernels = {name: checked_instance(name, entry, target) for name, entry in document["kernels"].items()}
    places: dict[Problem, int] = {}
    for place, entry in enumerate(document["rows"]):
        problem = Problem(**entry["problem"])
        if places.setdefault(problem, place) != place:
            raise InputError(f"rows[{place}] has the same problem as rows[{places[problem]}].")
        names = [entry["kernel"], *entry.get("challengers", [])]
        for name in names:
            if name not in kernels or kernels[name].variant != problem.variant:
                raise InputError(f"rows[{place}] names {name!r}, but 'kernels' has no such kernel for {problem}.")
        kernel, *challengers = (kernels[name] for name in names)
        parts = {"problem": problem, "kernel": kernel, "challengers": tuple(challengers), "run": str(entry["run"])}
        values: Json = {"vendor_us": None, **entry, **parts}
        yield Row(**values)

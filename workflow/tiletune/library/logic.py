"""A library's logic: which kernel won each problem. schemas/logic.schema.yaml describes the file."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

import yaml

from tiletune.errors import InputError
from tiletune.files import FORMAT_VERSION, without_version
from tiletune.formats.documents import check, read_document
from tiletune.ops import OPS
from tiletune.problem import Instance, Problem
from tiletune.targets import Target, find_target

LOGIC_FILE = "logic.yaml"
SHARED_OBJECT = "libtiletune.so"


@dataclass(frozen=True)
class Row:
    problem: Problem
    kernel: Instance
    time_us: float
    noise: float
    vendor_us: float | None
    run: str
    device: str
    compiler: str
    build: str


@dataclass
class Logic:
    target: Target
    rows: dict[Problem, Row] = field(default_factory=dict)

    def kernels(self) -> list[Instance]:
        return sorted({row.kernel for row in self.rows.values()})

    def to_yaml(self) -> str:
        rows = [{**asdict(row), "kernel": row.kernel.name} for _, row in sorted(self.rows.items())]
        kernels = {
            kernel.name: {key: value for key, value in asdict(kernel).items() if key != "name"}
            for kernel in self.kernels()
        }
        document = {"version": FORMAT_VERSION, "target": self.target.name, "rows": rows, "kernels": kernels}
        return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=1000)

    @staticmethod
    def read(path: Path) -> "Logic":
        document = read_document(path)
        if isinstance(document, dict):
            without_version(dict(document), path)
        document = check(document, "logic", path)
        kernels = {name: Instance(name, **entry) for name, entry in document["kernels"].items()}
        logic = Logic(find_target(document["target"]))
        for index, entry in enumerate(document["rows"]):
            if entry["kernel"] not in kernels:
                raise InputError(f"{path}: rows[{index}] names the kernel {entry['kernel']!r}, which 'kernels' lacks.")
            values = {part.name: entry.get(part.name) for part in fields(Row)}
            row = Row(**{**values, "problem": Problem(**entry["problem"]), "kernel": kernels[entry["kernel"]]})
            logic.rows[row.problem] = row
        return logic

    @staticmethod
    def read_or_empty(folder: Path, target: Target) -> "Logic":
        return Logic.read(folder / LOGIC_FILE) if (folder / LOGIC_FILE).exists() else Logic(target)


def read_library(folder: Path) -> Logic:
    if not (folder / LOGIC_FILE).is_file():
        raise InputError(
            f"{folder}: no tiletune library here, since it has no {LOGIC_FILE}. `tiletune run daily` makes one."
        )
    return Logic.read(folder / LOGIC_FILE)


def general_kernels(target: Target) -> list[Instance]:
    """Every library holds these, so that it can run any problem."""
    return [op.general(variant, target) for op in OPS.values() for variant in op.variants]

"""The content-addressed store of one target: <root>/<target>/<build>/<kernel>/.

A build is a digest of a family's template and headers, the compiler and its flags, and a kernel's name states its
parameters, so together they fix the binary. Writers rename into place or append to a file of their own.
"""

import json
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tiletune.files import FORMAT_VERSION, read_json, without_version, write_json
from tiletune.problem import Instance

OK, UNSUPPORTED = "ok", "unsupported"
# Raise its number with any change to how kernels are verified or timed. Earlier times then stop counting.
TIMING_PROTOCOL = "cold-graph-1"


def is_failure(status: str) -> bool:
    return status not in (OK, UNSUPPORTED)


@dataclass(frozen=True)
class Binary:
    instance: Instance
    run: str
    status: str  # ok, compile_error or compile_timeout
    module: str = ""  # a shared object in the build's folder, which holds its whole compiler batch
    detail: str = ""
    timeout_s: float = 0  # the limit that it ran under


@dataclass(frozen=True)
class Result:
    """What became of one kernel on one problem. A time is only ever that of a kernel that has just verified."""

    kernel: str
    problem: str
    status: str  # ok, unsupported, wrong, crash, timeout, or a Binary's failure
    time_us: float | None = None
    noise: float | None = None  # the standard error of time_us, relative to it
    samples_us: list[float] = field(default_factory=list)
    detail: str = ""
    stage: str = ""  # screen, final or survey
    device: str = ""
    protocol: str = ""
    run: str = ""
    timeout_s: float = 0  # the limit that it ran under
    recorded: float = 0  # seconds since the epoch


class Store:
    def __init__(self, root: str | Path, target: str) -> None:
        self.root = Path(root) / target
        self._writer = uuid.uuid4().hex

    def folder(self, build: str, kernel: str = "") -> Path:
        return self.root / build / kernel

    def binary(self, build: str, kernel: str) -> Binary | None:
        path = self.folder(build, kernel) / "binary.json"
        if not path.exists():
            return None
        fields = read_json(path)
        binary = Binary(**{**fields, "instance": Instance(**fields["instance"])})
        return binary if (self.folder(build) / binary.module).exists() else None

    def builds(self) -> list[str]:
        """The newest first."""
        folders = sorted(self.root.glob("*/modules"), key=lambda folder: -folder.stat().st_mtime)
        return [folder.parent.name for folder in folders]

    def kernels(self, build: str) -> list[str]:
        return sorted(path.parent.name for path in self.folder(build).glob("*/binary.json"))

    def add_binary(self, build: str, binary: Binary) -> None:
        write_json(self.folder(build, binary.instance.name) / "binary.json", asdict(binary))

    def has_results(self, build: str, kernel: str) -> bool:
        return any(self.folder(build, kernel).glob("*.jsonl"))

    def results(self, build: str, kernel: str) -> list[Result]:
        """Oldest first."""
        results = []
        for path in self.folder(build, kernel).glob("*.jsonl"):
            for line in path.read_text(encoding="utf-8").splitlines(keepends=True):
                if line.endswith("\n"):  # else its writer was killed in the middle of it
                    results.append(Result(**without_version(json.loads(line), path)))
        return sorted(results, key=lambda result: result.recorded)

    def add_result(self, build: str, result: Result) -> None:
        folder = self.folder(build, result.kernel)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / f"{self._writer}.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps({"version": FORMAT_VERSION, **asdict(result)}) + "\n")

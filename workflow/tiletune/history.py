"""What earlier runs found, frozen so that redoing a stage makes the same choices."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tiletune.files import read_json, write_json
from tiletune.problem import Instance
from tiletune.run import Run
from tiletune.store import Result, is_failure


@dataclass
class Record:
    """One kernel's standing. One failure bars it from every problem."""

    instance: Instance
    failed: bool = False
    times_us: dict[str, float | None] = field(default_factory=dict)  # by problem; None where it is unsupported

    def add(self, results: Iterable[Result]) -> None:
        for result in results:
            self.failed |= is_failure(result.status)
            if result.stage == "screen":
                self.times_us[result.problem] = result.time_us


History = dict[str, Record]


def freeze(run: Run) -> History:
    """Leaves out the run's own entries, so that repeating it spends the same budget rather than another."""
    found = [
        (binary, [result for result in run.stored_results(build, kernel) if result.run != run.name])
        for build in run.builds.values()
        for kernel in run.store.kernels(build)
        if (binary := run.stored_binary(build, kernel))
    ]
    # This host may have no GPU, so the device is taken to be the one that was used last.
    latest = max((results[-1] for _, results in found if results), key=lambda result: result.recorded, default=None)
    history = {}
    for binary, results in found:
        record = Record(binary.instance, failed=is_failure(binary.status) and binary.run != run.name)
        record.add(result for result in results if latest and result.device == latest.device)
        if record.failed or record.times_us:
            history[binary.instance.name] = record
    return history


def save_history(path: str | Path, history: History) -> None:
    write_json(path, {"kernels": [asdict(record) for record in history.values()]}, indent=None)


def load_history(path: str | Path) -> History:
    records = (
        Record(Instance(**entry["instance"]), entry["failed"], entry["times_us"])
        for entry in read_json(path)["kernels"]
    )
    return {record.instance.name: record for record in records}

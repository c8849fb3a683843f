"""What earlier runs found, frozen so that redoing a stage makes the same choices."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tiletune.files import Json, read_json, write_json
from tiletune.problem import Instance
from tiletune.run import Run
from tiletune.store import INCONCLUSIVE, Result, Store, is_failure
from tiletune.targets import TARGETS

_BUILDS_TO_LEARN_FROM = 4  # the newest of each target


@dataclass
class Record:
    """One kernel's standing. One failure bars it from every problem."""

    instance: Instance
    failed: bool = False
    times_us: dict[str, float | None] = field(default_factory=dict)  # by problem; None where it is unsupported

    def add(self, results: Iterable[Result]) -> None:
        for result in results:
            self.failed |= is_failure(result.status)
            if result.stage == "screen" and result.status not in INCONCLUSIVE:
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
        if (
            record.failed
            or record.times_us
            or (run.retiming and run.store.has_results(run.build_of(binary.instance), binary.instance.name))
        ):
            history[binary.instance.name] = record
    return history


def measured_elsewhere(run: Run, own: History) -> list[History]:
    """Times that do not count here but can steer the search: from other GPUs, devices, builds and protocols."""
    histories: dict[tuple[str, ...], History] = {}
    timed = {name for name, record in own.items() if record.failed or record.times_us}
    for target in TARGETS.values():
        if target.emulated != run.target.emulated:
            continue
        store = Store(run.settings["store"], target.name)
        for build in store.builds()[:_BUILDS_TO_LEARN_FROM]:
            for binary in filter(None, (store.binary(build, kernel) for kernel in store.kernels(build))):
                if target == run.target and build in run.builds.values() and binary.instance.name in timed:
                    continue
                for result in store.results(build, binary.instance.name):
                    if result.stage == "screen" and result.run != run.name and result.time_us:
                        history = histories.setdefault((target.name, build, result.device, result.protocol), {})
                        history.setdefault(binary.instance.name, Record(binary.instance)).add([result])
    return [history for _, history in sorted(histories.items())]


def with_screens(history: History, screens: list[Json]) -> History:
    records = {name: replace(record, times_us=dict(record.times_us)) for name, record in history.items()}
    for screened in screens:
        for entry in screened["instances"]:
            records.setdefault(entry["name"], Record(Instance(**entry)))
        for entry in screened["results"]:
            records[entry["kernel"]].add([Result(**entry)])
    return records


def save_history(path: str | Path, history: History, elsewhere: list[History]) -> None:
    own, *others = ([asdict(record) for record in each.values()] for each in [history, *elsewhere])
    write_json(path, {"kernels": own, "elsewhere": others}, indent=None)


def load_history(path: str | Path) -> tuple[History, list[History]]:
    def parsed(entries: list[Json]) -> History:
        records = (Record(Instance(**entry["instance"]), entry["failed"], entry["times_us"]) for entry in entries)
        return {record.instance.name: record for record in records}

    content = read_json(path)
    return parsed(content["kernels"]), list(map(parsed, content["elsewhere"]))

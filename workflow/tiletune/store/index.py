"""All results of one build in one file, so that a run need not open each kernel's.

The index can be deleted at any time. It is brought up to date from the kernels' folders whose times have changed.
"""

import contextlib
import os
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tiletune.core.errors import DamagedFileError, InputError
from tiletune.core.problem import Problem, Variant
from tiletune.core.status import Stage, Status
from tiletune.store.history import Kernels, Times
from tiletune.store.results import Binary, Result
from tiletune.store.store import Store
from tiletune.system.notices import notify
from tiletune.system.records import LargeFormat
from tiletune.targets.device import Device

_SETTLED_NS = 2 * 10**9  # a file system's clock is coarse, so a folder this fresh may change again unnoticed


class Batch(msgspec.Struct):
    """The results that one run has found under the same conditions, apart from failures."""

    conditions: Result  # the last of them, without what is particular to a kernel
    times: dict[str, Times] = {}  # the screen's, in its order, by the problem's key


class Section(msgspec.Struct):
    """Of one variant."""

    kernels: Kernels
    batches: list[Batch] = []
    failures: dict[int, list[Result]] = {}  # by the kernel's place. One without a device is the compiler's.


class Index(msgspec.Struct):
    changed_ns: dict[str, int] = {}  # the time of each kernel's folder when it was read
    sections: list[Section] = []
    problems: dict[str, Problem] = {}  # by key


_INDEX = LargeFormat(Index)


def index_file(store: Store, build: str) -> Path:
    return store.root / "index" / f"{build}.json"


def read_index(store: Store, build: str, may_write: bool = True) -> Index:
    index, now = _stored_index(index_file(store, build)), time.time_ns()
    found = _folder_times(store.folder(build))
    changed = sorted((name for name in found if index.changed_ns.get(name) != found[name]), key=found.__getitem__)
    gone = index.changed_ns.keys() - found.keys()
    if not changed and not gone:
        return index
    updater = _Updater(index, outdated={*changed, *gone})
    for kernel in changed:
        if binary := store.binary(build, kernel):
            updater.add(binary, store.results(build, kernel))
    updater.finish()
    index.changed_ns = {name: at_ns if at_ns < now - _SETTLED_NS else 0 for name, at_ns in found.items()}
    if may_write:
        with contextlib.suppress(PermissionError):  # another user's store
            _INDEX.write(index_file(store, build), index)
    return index


def _stored_index(path: Path) -> Index:
    try:
        return _INDEX.read(path)
    except DamagedFileError as damage:
        notify(f"{damage.finding} It is made again from the store.")
    except (FileNotFoundError, InputError):  # a later version's is of no use either
        pass
    return Index()


def _folder_times(build: Path) -> dict[str, int]:
    if not build.is_dir():
        return {}
    with os.scandir(build) as entries:
        return {entry.name: entry.stat().st_mtime_ns for entry in entries if entry.name != "modules"}


class _BatchKey(NamedTuple):
    variant: Variant
    device: Device | None
    reference: str
    protocol: str
    retiming: str
    run: str


class _Timed(NamedTuple):
    recorded: float
    place: int
    time_us: float | None


class _Updater:
    """Replaces all that the index has of the outdated kernels by what is added."""

    def __init__(self, index: Index, outdated: set[str]) -> None:
        self._index = index
        self._sections = {section.kernels.variant: section for section in index.sections}
        self._batches = {
            _batch_key(section, batch.conditions): batch for section in index.sections for batch in section.batches
        }
        self._added = defaultdict[tuple[_BatchKey, str], list[_Timed]](list)  # by the batch and the problem
        self._outdated: dict[Variant, set[int]] = defaultdict(set)
        for variant, section in self._sections.items():
            for name in outdated & section.kernels.places.keys():
                self._outdated[variant].add(place := section.kernels.places[name])
                section.failures.pop(place, None)

    def add(self, binary: Binary, results: list[Result]) -> None:
        instance = binary.instance
        if instance.variant not in self._sections:
            self._sections[instance.variant] = Section(Kernels(instance.variant, instance.family))
            self._index.sections.append(self._sections[instance.variant])
        section = self._sections[instance.variant]
        place = section.kernels.add(instance)
        failures = [result for result in results if result.status.is_failure and result.device]
        if binary.status.is_failure:
            status, run, timeout_s = binary.status, binary.run, binary.timeout_s
            failures.append(Result(kernel="", problem=None, status=status, run=run, timeout_s=timeout_s))
        if failures:
            distinct = {(each.status, each.timeout_s, _batch_key(section, each)): each for each in failures}
            section.failures[place] = [replace(_conditions(each), status=each.status) for each in distinct.values()]
        for result in results:
            if result.status.is_sound and result.device:
                self._add_time(section, place, result)

    def _add_time(self, section: Section, place: int, result: Result) -> None:
        key = _batch_key(section, result)
        if key not in self._batches:
            self._batches[key] = Batch(_conditions(result))
            section.batches.append(self._batches[key])
        batch = self._batches[key]
        if result.recorded > batch.conditions.recorded:
            batch.conditions = _conditions(result)
        if result.problem and result.stage is Stage.SCREEN:
            self._index.problems.setdefault(result.problem.key, result.problem)
            batch.times.setdefault(result.problem.key, {})
            self._added[key, result.problem.key].append(_Timed(result.recorded, place, result.time_us))

    def finish(self) -> None:
        """A time that is read again keeps its position, since the search judges its progress by their order."""
        for key, batch in self._batches.items():
            for problem, times in batch.times.items():
                in_order = sorted(self._added.get((key, problem), []), key=lambda each: each.recorded)
                added = {each.place: each.time_us for each in in_order}
                for place in (times.keys() & self._outdated[key.variant]) - added.keys():
                    del times[place]
                times.update(added)


def _batch_key(section: Section, result: Result) -> _BatchKey:
    variant = section.kernels.variant
    return _BatchKey(variant, result.device, result.reference, result.protocol, result.retiming, result.run)


def _conditions(result: Result) -> Result:
    return Result(
        kernel="",
        problem=None,
        status=Status.OK,
        device=result.device,
        reference=result.reference,
        protocol=result.protocol,
        run=result.run,
        retiming=result.retiming,
        timeout_s=result.timeout_s,
        recorded=result.recorded,
    )

"""Compiles instances into the store, unless they are there."""

import itertools
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tiletune.build.codegen import instance_source
from tiletune.build.command import CompileError, CompilerKilledError
from tiletune.build.resources import resources_in
from tiletune.build.toolchain import Toolchain
from tiletune.errors import InputError, MachineError
from tiletune.files import Json, digest, read_json, write_json
from tiletune.ops import family_of
from tiletune.ops.base import OURS
from tiletune.problem import Instance
from tiletune.run import Run
from tiletune.store import OK, Binary

# Parsing the GPU headers costs about as much as four kernels, so kernels share a compiler call.
BATCH = 24


def build_module(toolchain: Toolchain, source: str, module: Path, timeout: float | None = None) -> Path:
    _build_module(toolchain, source, module, timeout)
    return module


def _build_module(toolchain: Toolchain, source: str, module: Path, timeout: float | None) -> dict[str, Json]:
    with tempfile.TemporaryDirectory() as folder:
        resources = compile_text(toolchain, source, object_file := Path(folder) / "module.o", timeout)
        toolchain.link_module([object_file], module)
    return resources


def compile_text(toolchain: Toolchain, source: str, object_file: Path, timeout: float | None = None) -> dict[str, Json]:
    """Returns each instance's resources."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "source.hip"
        path.write_text(source, encoding="utf-8")
        return resources_in(toolchain.target, object_file, toolchain.compile(path, object_file, timeout))


def compile_shard(run: Run, picks: list[Json], sources: dict[str, str], last_try: bool) -> Json:
    """A kernel that the host has no memory for fails the job. On its last try, it is left for a later run instead."""
    instances = [Instance(**pick["instance"]) for pick in picks]
    missing = [instance for instance in instances if not run.usable_binary(run.build_of(instance), instance.name)]
    for instance in missing:
        if Path(sources[instance.name]).read_text(encoding="utf-8") != instance_source(instance, run.target):
            raise InputError(
                f"{sources[instance.name]} was edited. Edit the kernel's headers instead, and run with -R codegen."
            )
    if missing:
        run.toolchain.require_same_version()
    deferred: dict[str, str] = {}
    for _, group in itertools.groupby(sorted(missing, key=run.build_of), key=run.build_of):
        family = list(group)
        size = BATCH if family_of(family[0]).origin == OURS else 1  # CK's take half a minute and a gigabyte each
        for first in range(0, len(family), size):
            deferred |= _compile_batch(run, family[first : first + size], sources)
    if deferred and not last_try:
        raise MachineError(next(iter(deferred.values())))
    return {
        "compiled": len(missing) - len(deferred),
        "picks": [
            pick | {"deferred": deferred[name]} if (name := pick["instance"]["name"]) in deferred else pick
            for pick in picks
        ],
    }


def _compile_batch(run: Run, batch: list[Instance], sources: dict[str, str]) -> dict[str, str]:
    """Returns the kernels whose compiler was killed, with the cause."""
    build = run.build_of(batch[0])
    module = f"modules/{digest([instance.name for instance in batch])}.so"
    source = "\n".join(Path(sources[instance.name]).read_text(encoding="utf-8") for instance in batch)
    toolchain, timeout = run.toolchain_for(batch[0]).for_screening(), run.settings["compile"]["timeout_s"]
    try:
        resources = _build_module(toolchain, source, run.store.folder(build) / module, timeout)
    except (CompileError, CompilerKilledError) as error:
        if len(batch) > 1:  # one bad kernel must not fail its neighbours, and fewer need less memory
            half = len(batch) // 2
            return _compile_batch(run, batch[:half], sources) | _compile_batch(run, batch[half:], sources)
        if isinstance(error, CompilerKilledError):
            return {batch[0].name: str(error)}
        run.store.add_binary(build, Binary(batch[0], run.name, error.status, "", str(error), timeout))
    else:
        for instance in batch:
            used = resources.get(instance.name, {})
            run.store.add_binary(build, Binary(instance, run.name, OK, module, "", timeout, used))
    return {}


@dataclass(frozen=True)
class Shippable:
    """A kernel compiled alone. The final comparison loads `module`, and the library links the same `object_file`."""

    object_file: Path
    module: Path

    def exists(self) -> bool:
        return self.object_file.exists() and self.module.exists()

    @property
    def resources_file(self) -> Path:
        return self.object_file.with_suffix(".json")

    def resources(self) -> Json:
        return read_json(self.resources_file) if self.resources_file.exists() else {}


def shippable(run: Run, instance: Instance) -> Shippable:
    folder = run.store.folder(run.build_of(instance), instance.name)
    return Shippable(folder / "isolated.o", folder / "isolated.so")


def build_alone(run: Run, instances: Iterable[Instance], threads: int) -> dict[str, CompileError | CompilerKilledError]:
    """Returns the failures by kernel."""

    def build(instance: Instance) -> CompileError | CompilerKilledError | None:
        files = shippable(run, instance)
        try:
            if not files.exists():
                with tempfile.TemporaryDirectory() as folder:
                    source, timeout = instance_source(instance, run.target), run.settings["compile"]["timeout_s"]
                    compiled = Path(folder) / "kernel.o"
                    if resources := compile_text(run.toolchain_for(instance), source, compiled, timeout):
                        write_json(files.resources_file, resources.get(instance.name, {}))
                    run.toolchain.isolate(compiled, instance.name, files.object_file)
                run.toolchain.link_module([files.object_file], files.module)
        except (CompileError, CompilerKilledError) as error:
            return error
        return None

    distinct = sorted(set(instances))
    run.toolchain.require_same_version()
    with ThreadPoolExecutor(threads) as pool:
        return {
            instance.name: error for instance, error in zip(distinct, pool.map(build, distinct), strict=True) if error
        }

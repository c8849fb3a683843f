"""The codegen and compile stages: writes the instances' sources, and builds those that the store lacks."""

import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from tiletune.build.backends import Backends
from tiletune.build.backends.base import Backend
from tiletune.compilers.command import CompileError, CompilerKilledError, CompileTimeoutError
from tiletune.compilers.modules import require_working_compiler
from tiletune.compilers.resources import Resources
from tiletune.core.errors import InputError, MachineError
from tiletune.core.problem import Instance, Pick
from tiletune.core.shards import part, part_by_cost
from tiletune.core.status import Status
from tiletune.store.manifests import Compiled, Sample, Sources
from tiletune.store.results import Binary
from tiletune.store.run import Run
from tiletune.store.schedule import OUT_OF_TIME, UNLIMITED, Clock
from tiletune.store.validity import usable_binary
from tiletune.system.files import digest, write_bytes


def write_sources(backends: Backends, sample: Sample, folder: Path) -> Sources:
    folder.mkdir(parents=True, exist_ok=True)
    sources = {}
    for instance in (pick.instance for pick in sample.picks):
        path = folder / f"{instance.name}.hip"
        path.write_text(backends.of(instance).source(instance), encoding="utf-8")
        sources[instance.name] = str(path)
    return Sources(sources)


def shard_of(run: Run, backends: Backends, picks: list[Pick], index: int, shards: int) -> list[Pick]:
    """A round's screen waits for its slowest shard, so each gets the same work."""
    if run.settings.has_release_1_jobs:
        return part(picks, index, shards)
    return part_by_cost(
        picks, [backends.of(pick.instance).compile_cost(pick.instance) for pick in picks], index, shards
    )


def compile_shard(
    run: Run, backends: Backends, picks: list[Pick], sources: Sources, last_try: bool, clock: Clock = UNLIMITED
) -> Compiled:
    """A kernel that the host has no memory for fails the job. On its last try, it is left for a later run instead."""
    missing = [pick.instance for pick in picks if not usable_binary(run, pick.instance)]
    for instance in missing:
        path = Path(sources.sources[instance.name])
        if not path.is_file() or path.read_bytes() != backends.of(instance).source(instance).encode():
            raise InputError(
                f"{path} was edited or damaged. Run again with -R codegen. To change a kernel, edit its headers."
            )
    if missing:
        run.toolchain.require_same_version()
    deferred: dict[str, str] = {}
    for group in _compiled_together(run, backends, missing):
        backend = backends.of(group[0])
        while group:
            size = 1 if run.ops.family_of(group[0]).compiles_alone else clock.batch_size(backend.batch_size)
            batch, group = group[:size], group[size:]
            deferred |= _compile_batch(run, backend, batch, clock)
    if (killed := [cause for cause in deferred.values() if cause != OUT_OF_TIME]) and not last_try:
        raise MachineError(killed[0])
    picks = [replace(pick, deferred=deferred.get(pick.instance.name)) for pick in picks]
    binaries = (usable_binary(run, pick.instance) for pick in picks)
    errors = {binary.instance.name: binary.detail for binary in binaries if binary and binary.status.is_failure}
    built = [instance for instance in missing if instance.name not in deferred and instance.name not in errors]
    return Compiled(len(built), picks, errors)


def _compiled_together(run: Run, backends: Backends, instances: list[Instance]) -> list[list[Instance]]:
    """Our own families share a compiler call, which parses the headers once. A user's op may clash with any other."""
    groups = defaultdict[tuple[Backend, str | None], list[Instance]](list)
    for instance in instances:
        groups[backends.of(instance), instance.op if instance.op in run.ops.definitions else None].append(instance)
    return list(groups.values())


def _compile_batch(run: Run, backend: Backend, batch: list[Instance], clock: Clock) -> dict[str, str]:
    """Returns the kernels whose compiler was killed or came too late, with the cause."""
    build, timeout, started = run.build_of(batch[0]), run.settings.compile_timeout_s, time.monotonic()
    module, time_left = f"modules/{digest([instance.name for instance in batch])}.so", clock.left_to_compile
    too_late = dict.fromkeys((instance.name for instance in batch), OUT_OF_TIME)
    if time_left <= 0:
        return too_late
    try:
        resources = backend.build_module(batch, run.store.folder(build) / module, min(timeout, time_left))
    except (CompileError, CompilerKilledError) as error:
        if isinstance(error, CompileTimeoutError) and time_left < timeout:
            return too_late
        if len(batch) > 1:  # one bad kernel must not fail its neighbours, and fewer need less memory
            first, second = batch[: len(batch) // 2], batch[len(batch) // 2 :]
            return _compile_batch(run, backend, first, clock) | _compile_batch(run, backend, second, clock)
        if isinstance(error, CompilerKilledError):
            return {batch[0].name: str(error)}
        require_working_compiler(run.toolchain)
        failure = Binary(instance=batch[0], run=run.name, status=error.status, detail=str(error), timeout_s=timeout)
        run.store.add_binary(build, failure)
        return {}
    for other in set(map(run.build_of, batch)) - {build}:  # trimming removes each build by itself
        write_bytes(run.store.folder(other) / module, (run.store.folder(build) / module).read_bytes())
    unit_s = (time.monotonic() - started) / sum(map(backend.compile_cost, batch))
    for instance in batch:
        binary = Binary(
            instance=instance,
            run=run.name,
            status=Status.OK,
            module=module,
            timeout_s=timeout,
            resources=resources.get(instance.name, Resources()),
            cost_s=round(unit_s * backend.compile_cost(instance), 3),
        )
        run.store.add_binary(run.build_of(instance), binary)
    return {}

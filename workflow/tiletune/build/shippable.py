"""Compiles kernels one to a call, as they would ship."""

import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tiletune.build.backends import Backends
from tiletune.compilers.command import CompileError, CompilerKilledError
from tiletune.compilers.resources import Resources
from tiletune.core.problem import Instance
from tiletune.store.results import RESOURCES
from tiletune.store.run import Run
from tiletune.system.checksums import checksum, has_whole_binary


@dataclass(frozen=True)
class Shippable:
    """A kernel compiled alone. The final comparison loads `module`, and the library links the same `object_file`."""

    object_file: Path
    module: Path

    def is_whole(self) -> bool:
        binaries = [has_whole_binary(self.object_file), has_whole_binary(self.module)]
        return self._stored_resources() is not None and all(binaries)

    def checksum(self) -> str | None:
        return checksum(self.object_file.read_bytes()) if self.object_file.exists() else None

    @property
    def resources_file(self) -> Path:
        return self.object_file.with_suffix(".json")

    def resources(self) -> Resources:
        return self._stored_resources() or Resources()

    def _stored_resources(self) -> Resources | None:
        return RESOURCES.read_if_whole(self.resources_file, "The kernel is built again when a run needs it.")


def shippable(run: Run, instance: Instance) -> Shippable:
    folder = run.store.folder(run.build_of(instance), instance.name)
    return Shippable(folder / "isolated.o", folder / "isolated.so")


def build_shippable(run: Run, backends: Backends, instance: Instance) -> CompileError | CompilerKilledError | None:
    """Returns what has kept it from being built."""
    files = shippable(run, instance)
    try:
        if not files.is_whole():
            with tempfile.TemporaryDirectory() as folder:
                compiled = Path(folder) / "kernel.o"
                resources = backends.of(instance).build_object(instance, compiled, run.settings.compile_timeout_s)
                RESOURCES.write(files.resources_file, resources)
                run.toolchain.isolate(compiled, instance.name, files.object_file)
            run.toolchain.link_module([files.object_file], files.module)
    except (CompileError, CompilerKilledError) as error:
        return error
    return None


def build_alone(
    run: Run,
    backends: Backends,
    instances: Iterable[Instance],
    threads: int,
    should_stop: Callable[[], bool] = lambda: False,
) -> dict[str, CompileError | CompilerKilledError]:
    """Builds them in their order, and returns the failures by kernel."""

    def build(instance: Instance) -> CompileError | CompilerKilledError | None:
        return None if should_stop() else build_shippable(run, backends, instance)

    distinct = list(dict.fromkeys(instances))
    run.toolchain.require_same_version()
    with ThreadPoolExecutor(threads) as pool:
        return {
            instance.name: error for instance, error in zip(distinct, pool.map(build, distinct), strict=True) if error
        }

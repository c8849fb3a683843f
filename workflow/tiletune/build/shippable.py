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
from tiletune.system.checksums import has_whole_binary

BuildErrors = dict[str, CompileError | CompilerKilledError]  # by kernel


@dataclass(frozen=True)
class Shippable:
    """A kernel compiled alone. The final comparison loads `module`, and the library links the same `object_file`."""

    object_file: Path
    module: Path

    def is_whole(self) -> bool:
        binaries = [has_whole_binary(self.object_file), has_whole_binary(self.module)]
        return self._stored_resources() is not None and all(binaries)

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


def build_alone(
    run: Run,
    backends: Backends,
    instances: Iterable[Instance],
    threads: int,
    should_stop: Callable[[], bool] = lambda: False,
) -> BuildErrors:
    """Builds them in their order."""

    def build(instance: Instance) -> CompileError | CompilerKilledError | None:
        files = shippable(run, instance)
        try:
            if not should_stop() and not files.is_whole():
                with tempfile.TemporaryDirectory() as folder:
                    compiled = Path(folder) / "kernel.o"
                    resources = backends.of(instance).build_object(instance, compiled, run.settings.compile_timeout_s)
                    RESOURCES.write(files.resources_file, resources)
                    run.toolchain.isolate(compiled, instance.name, files.object_file)
                run.toolchain.link_module([files.object_file], files.module)
        except (CompileError, CompilerKilledError) as error:
            return error
        return None

    distinct = list(dict.fromkeys(instances))
    run.toolchain.require_same_version()
    with ThreadPoolExecutor(threads) as pool:
        return {
            instance.name: error for instance, error in zip(distinct, pool.map(build, distinct), strict=True) if error
        }

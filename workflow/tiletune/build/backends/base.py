"""What the pipeline asks of a source of candidates."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tiletune.build.codegen import Recipe
from tiletune.compilers.resources import Resources
from tiletune.compilers.toolchain import Toolchain
from tiletune.core.problem import Instance, Variant
from tiletune.formats.spaces import Space
from tiletune.ops import Registry
from tiletune.ops.base import Op
from tiletune.ops.family import Family
from tiletune.space.enumeration import Listing


@dataclass(frozen=True)
class Package:
    """What a library carries of a kernel, beside its object file."""

    recipe: Recipe
    source: str
    headers: dict[str, str]  # by their path from the source's folder


class Backend(ABC):
    """It lists, fingerprints, builds and packages the instances of some families.

    What it builds exports a function of the instance's name, which returns a launcher of the C ABI.
    """

    batch_size = 1  # instances in one call of `build_module`
    compile_seconds: float | None = None  # for one instance, if far more than our own kernels take

    def __init__(self, ops: Registry, toolchain: Toolchain) -> None:
        self.ops, self.toolchain = ops, toolchain

    def require(self, need: str) -> None:  # noqa: B027
        """Raises an InputError that starts with `need` if the user must first install or name something."""

    def compile_cost(self, instance: Instance) -> float:
        """Roughly in seconds."""
        return self.compile_seconds or self.ops[instance.op].compile_cost

    @abstractmethod
    def list_instances(self, space: Space, family: Family, variant: Variant) -> Listing:
        """The pool may come from a grid of axes, or be a plain list."""

    @abstractmethod
    def fingerprint(self, op: Op, family: Family) -> str:
        """A `digest` that changes whenever one of the family's binaries could."""

    @abstractmethod
    def source(self, instance: Instance) -> str:
        """What a person reads to understand the kernel."""

    @abstractmethod
    def build_module(self, instances: Sequence[Instance], module: Path, timeout: float | None) -> dict[str, Resources]:
        """Builds one shared object for the screen, and returns the resources that it knows, by name."""

    @abstractmethod
    def build_object(self, instance: Instance, object_file: Path, timeout: float | None) -> Resources:
        """Builds one kernel as it would ship."""

    @abstractmethod
    def package(self, instance: Instance) -> Package: ...

    def build_loadable(self, instance: Instance, module: Path, timeout: float | None = None) -> None:
        """Builds one kernel as it would ship, in a shared object that a worker can load."""
        with tempfile.TemporaryDirectory() as folder:
            self.build_object(instance, object_file := Path(folder) / "kernel.o", timeout)
            self.toolchain.link_module([object_file], module)

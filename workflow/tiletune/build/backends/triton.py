"""Users' Triton kernels. Triton compiles each without a GPU, and our launcher carries the binary."""

import importlib.util
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec
from packaging.version import Version

from tiletune.build.backends.base import Package
from tiletune.build.backends.templates import TemplateBackend
from tiletune.build.codegen import templates
from tiletune.compilers.command import run_compiler
from tiletune.compilers.modules import build_with_resources, compile_text
from tiletune.compilers.resources import Resources
from tiletune.core.errors import InputError
from tiletune.core.problem import Instance
from tiletune.ops.base import Op
from tiletune.ops.declared.triton import TritonOp
from tiletune.ops.declared.triton_jobs import TritonBinary
from tiletune.ops.family import Family
from tiletune.system.files import digest, write_text

_OLDEST = "3.6"  # earlier ones pass other hidden parameters
_COMPILER = "tiletune.build.backends.run_triton"
_BYTES_IN_A_LINE = 256
_ESCAPES = [chr(byte) if chr(byte).isalpha() and byte < 128 else f"\\{byte:03o}" for byte in range(256)]


class TritonBackend(TemplateBackend):
    batch_size = 16  # each call imports Triton and parses the GPU headers, which costs as much as three kernels

    def require(self, need: str) -> None:
        found = triton_version()
        if not found or Version(found) < Version(_OLDEST):
            installed = f"has {found}" if found else "has none"
            raise InputError(f"{need}, which needs Triton {_OLDEST} or newer, and {sys.executable} {installed}.")

    def fingerprint(self, op: Op, family: Family) -> str:
        return digest(super().fingerprint(op, family), triton_version())

    def build_module(self, instances: Sequence[Instance], module: Path, timeout: float | None) -> dict[str, Resources]:
        binaries = self._compile(instances, timeout)
        source = "\n".join(self._whole_source(instance, binaries[instance]) for instance in instances)
        build_with_resources(self.toolchain.for_screening(), source, module, timeout)
        return {instance.name: _resources(binaries[instance]) for instance in instances}

    def build_object(self, instance: Instance, object_file: Path, timeout: float | None) -> Resources:
        binaries = self._compile([instance], timeout)[instance]
        compile_text(self.toolchain, self._whole_source(instance, binaries), object_file, timeout)
        return _resources(binaries)

    def package(self, instance: Instance) -> Package:
        """The binaries come from Triton's own cache, if it still has them."""
        package, op = super().package(instance), self._op(instance)
        own = {
            f"include/{_header_name(instance)}": self._header(instance, self._compile([instance], None)[instance]),
            f"include/triton/{op.name}.py": op.definition.kernel,
            **{f"include/triton/{path}": source for path, source in _modules(op).items()},
        }
        return replace(package, headers=package.headers | own)

    def _op(self, instance: Instance) -> TritonOp:
        op = self.ops[instance.op]
        assert isinstance(op, TritonOp)
        return op

    def _compile(self, instances: Sequence[Instance], timeout: float | None) -> dict[Instance, list[TritonBinary]]:
        """For instances of one op. Each has a binary for each of its launches."""
        self.require(f"{instances[0].op} is written in Triton")
        op = self._op(instances[0])
        launches = [launch for instance in instances for launch in op.launches_of(instance, self.toolchain.target)]
        with tempfile.TemporaryDirectory() as name:
            file, wanted, made = (Path(name) / each for each in (f"{op.name}.py", "compilations", "binaries"))
            for path, source in {file.name: op.definition.kernel, **_modules(op)}.items():
                write_text(Path(name) / path, source)
            wanted.write_bytes(msgspec.msgpack.encode([launch.compilation for launch in launches]))
            arguments = [*map(str, (file, wanted, made)), op.definition.kernel_label]
            run_compiler([sys.executable, "-P", "-m", _COMPILER, *arguments], Path(name), timeout)
            binaries = iter(msgspec.msgpack.decode(made.read_bytes(), type=list[TritonBinary]))
        return {instance: [next(binaries) for _ in op.definition.launches] for instance in instances}

    def _header(self, instance: Instance, binaries: list[TritonBinary]) -> str:
        template = templates(TritonOp.templates).get_template("triton_binaries.hpp.j2")
        return template.render(instance=instance, binaries=binaries, version=triton_version(), c_lines=_c_lines)

    def _whole_source(self, instance: Instance, binaries: list[TritonBinary]) -> str:
        return self.source(instance).replace(f'#include "{_header_name(instance)}"', self._header(instance, binaries))


@cache
def triton_version() -> str | None:
    """Several packages provide the module, and importing it takes a second."""
    found = importlib.util.find_spec("triton")
    text = Path(found.origin).read_text(encoding="utf-8") if found and found.origin else ""
    stated = re.search(r"__version__ = ['\"]([0-9.]*[0-9])", text)
    return stated[1] if stated else None


def _modules(op: TritonOp) -> dict[str, str]:
    """By their paths beside the kernel's file. They have a folder, since one may have the op's name."""
    return {f"{op.name}/{name}.py": source for name, source in op.definition.modules.items()}


def _header_name(instance: Instance) -> str:
    return f"triton/{instance.name}.hpp"


def _c_lines(image: bytes) -> Iterator[str]:
    """A compiler reads a string far faster than a list of numbers."""
    for start in range(0, len(image), _BYTES_IN_A_LINE):
        yield "".join(map(_ESCAPES.__getitem__, image[start : start + _BYTES_IN_A_LINE]))


def _resources(binaries: list[TritonBinary]) -> Resources:
    return Resources(shared_bytes=max(binary.shared_bytes for binary in binaries))

"""Finds a target's compiler, and runs it."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tiletune.errors import InputError
from tiletune.files import Json, scratch_name
from tiletune.paths import KERNELS
from tiletune.targets import Target

_LINKER = "g++"
HOST_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off")


class CompileError(Exception):
    status = "compile_error"


class CompileTimeoutError(CompileError):
    status = "compile_timeout"


@dataclass(frozen=True)
class Toolchain:
    target: Target
    compiler: str | None  # None if it is not installed, which only matters from the compile stage on
    version: str
    extra_flags: list[str]
    library_folders: list[str]

    @property
    def flags(self) -> list[str]:
        target = self.target
        defines = [f"-DTILETUNE_TARGET_{target.architecture}", f"-DTILETUNE_SHARED_BYTES={target.shared_bytes}"]
        return [
            "-std=c++17",
            *(flag.format(**vars(target)) for flag in target.platform.flags),
            *defines,
            *self.extra_flags,
        ]

    @property
    def include_folders(self) -> list[Path]:
        return [*(KERNELS / "platform" / name for name in self.target.platform.headers), KERNELS]

    def compile(self, source: Path, object_file: Path, timeout: float | None = None) -> None:
        if self.compiler is None:
            raise missing_compiler(self.target)
        includes = [f"-I{folder}" for folder in self.include_folders]
        _produce([self.compiler, *self.flags, *includes, "-c", str(source)], object_file, timeout)

    def isolate(self, object_file: Path, symbol: str, isolated: Path) -> None:
        """Hides all but `symbol`, or a linker would swap this object's template code for a namesake in another."""
        whole = scratch_name(isolated)
        try:
            _produce([_LINKER, "-r", "-nostdlib", "-Wl,--force-group-allocation", str(object_file)], whole)
            # GCC's unique symbols cannot be made local, so they get names of their own.
            listed = subprocess.run(["nm", str(whole)], capture_output=True, text=True, check=True).stdout
            renamed = (f"--redefine-sym={name}={name}.{symbol}" for name in re.findall(r" u (\S+)", listed))
            _produce(["objcopy", f"--keep-global-symbol={symbol}", *renamed, str(whole)], isolated, output_flag=())
        finally:
            whole.unlink(missing_ok=True)

    def link_module(self, objects: Sequence[Path], module: Path) -> None:
        """A module borrows the GPU runtime of the worker that loads it, so it links on a host without one."""
        _produce([_LINKER, "-shared", "-pthread", *map(str, objects)], module)

    def link_library(self, objects: Sequence[Path], library: Path) -> None:
        search = [flag for folder in self.library_folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
        flags = [*search, *self.target.platform.link_flags, "-Wl,--no-undefined", f"-Wl,-soname,{library.name}"]
        _produce([_LINKER, "-shared", *map(str, objects), *flags], library)


def compile_for_host(source: Path, object_file: Path) -> None:
    _produce([_LINKER, *HOST_FLAGS, f"-I{KERNELS}", "-c", str(source)], object_file)


def missing_compiler(target: Target) -> InputError:
    platform = target.platform
    hints = [*(f"set {variable}" for variable in platform.root_variables[:1]), "put it on PATH"]
    return InputError(
        f"{target.name} needs {platform.program}, which was not found. Install it and {', '.join(hints)}, "
        f"or name it in the config as compilers.{platform.compiler}.path."
    )


def locate_compiler(target: Target, named: str | None) -> str | None:
    """The config's choice, else the one under a root variable such as ROCM_PATH, else on PATH, else the usual place."""
    platform = target.platform
    if named:
        if not (found := shutil.which(os.path.expanduser(named))):
            raise InputError(f"the path {named!r} is not a program.")
        return os.path.abspath(found)
    folders = [f"{os.environ[variable]}/bin" for variable in platform.root_variables if os.environ.get(variable)]
    folders += [*os.get_exec_path(), *([f"{platform.default_root}/bin"] if platform.default_root else [])]
    found = shutil.which(platform.program, path=os.pathsep.join(folders))
    return found and os.path.abspath(found)


def find_toolchain(target: Target, settings: Json) -> Toolchain:
    compiler, flags = settings["path"], settings["flags"]
    if compiler is None:
        return Toolchain(target, None, "", flags, [])
    printed = subprocess.run([compiler, "--version"], capture_output=True, text=True, errors="replace").stdout
    version = "; ".join(
        line.strip()
        for line in printed.splitlines()
        if re.search(r"\d\.\d+\.\d", line) and not line.startswith("Installed")
    )
    return Toolchain(target, compiler, version, flags, _library_folders(target, compiler))


def _library_folders(target: Target, compiler: str) -> list[str]:
    """Where the toolkit keeps its libraries. The compiler may be a wrapper elsewhere, so the usual roots count too."""
    platform = target.platform
    if platform.runtime is None:
        return []
    roots = [Path(compiler).resolve().parents[1]]
    roots += [Path(root) for root in (*map(os.environ.get, platform.root_variables), platform.default_root) if root]
    folders = [
        folder for root in roots for pattern in ("lib", "lib64", "targets/*/lib") for folder in root.glob(pattern)
    ]
    return list(
        dict.fromkeys(str(folder.resolve()) for folder in folders if any(folder.glob(f"lib{platform.runtime}*")))
    )


def _produce(
    command: list[str], output: Path, timeout: float | None = None, output_flag: Sequence[str] = ("-o",)
) -> None:
    """Runs a compiler or linker, and publishes its output with one rename."""
    scratch = scratch_name(output)
    command = [*command, *output_flag, str(scratch)]
    print(shlex.join(command), flush=True)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", process_group=0
    ) as process:
        try:
            messages = process.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            raise CompileTimeoutError(f"the compiler was stopped after {timeout:g} s") from None
        finally:
            if process.returncode is None:  # a compiler driver has children of its own
                os.killpg(process.pid, signal.SIGKILL)
            if process.returncode != 0:
                scratch.unlink(missing_ok=True)
    print(messages, end="", flush=True)
    if process.returncode == -signal.SIGKILL or re.search(
        "No space left on device|Killed|Cannot allocate memory", messages
    ):
        raise OSError(f"the host ran out of memory or disk space while it ran {command[0]}")
    if process.returncode != 0:
        errors = [
            line
            for line in messages.splitlines()
            if re.search("error|fatal|cannot find|undefined", line, re.IGNORECASE)
        ]
        raise CompileError("\n".join(errors[:3] or messages.splitlines()[-3:])[:2000])
    scratch.replace(output)

"""`tiletune merge`: pairs two files or folders up, and writes nothing until every pair has merged."""

import contextlib
import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tiletune.build.toolchain import find_toolchain, missing_compiler
from tiletune.cli.output import say
from tiletune.config import Config
from tiletune.errors import InputError
from tiletune.files import scratch_name, write_bytes
from tiletune.formats.documents import SUFFIXES, encoded
from tiletune.formats.tensile.logic import TensileLogic, is_logic, read_logic_document
from tiletune.formats.tensile.merge import merge_logic
from tiletune.formats.text import read_bytes
from tiletune.library.diff import diff
from tiletune.library.logic import LOGIC_FILE, Logic, general_kernels, is_ours, read_library
from tiletune.library.manifest import MANIFEST_FILE
from tiletune.library.offline import merge_offline
from tiletune.library.package import write_version
from tiletune.library.parts import part_from_libraries
from tiletune.library.versions import Versions

Write = Callable[[], None]

_TENSILE_WIDTH = 80  # as its own tools wrap lines, which keeps a diff small


def merge(
    base: Path,
    new: Path,
    out: Annotated[Path, typer.Option("-o", "--output", help="The file or folder to write.")],
    force: Annotated[bool, typer.Option("--force", help="Take NEW's row even where it is slower.")] = False,
) -> None:
    """Merge two logic files, libraries or folders, ours or Tensile's: tiletune merge old/ new/ -o merged/"""
    for path in (base, new):
        if not path.exists():
            raise InputError(f"{path}: No such file or directory.")
    if _is_library(base) != _is_library(new):
        base, new = (path / LOGIC_FILE if _is_library(path) else path for path in (base, new))
    if base.is_dir() != new.is_dir():
        raise InputError(f"{base} and {new} must both be files or both be folders.")
    if base.is_file() and out.is_dir():
        out /= base.name
    try:
        with contextlib.ExitStack() as resources:
            merger = _Merger([base, new], force, resources)
            for write in list(merger.pair(base, new, out)):
                write()
    except OSError as error:
        raise InputError(f"{error.filename or out}: {error.strerror or error}.") from None
    sys.stdout.writelines(merger.diffs)
    say("\n".join([*merger.notices, f"Wrote {out}."]))


def _is_library(path: Path) -> bool:
    return (path / MANIFEST_FILE).is_file() and (path / LOGIC_FILE).is_file()


class _Merger:
    def __init__(self, inputs: list[Path], force: bool, resources: contextlib.ExitStack) -> None:
        self._inputs, self._force, self._resources = [path.resolve() for path in inputs], force, resources
        self.diffs: list[str] = []
        self.notices: list[str] = []

    def pair(self, base: Path, new: Path, out: Path) -> Iterator[Write]:
        if _is_library(base) and _is_library(new):
            yield self._libraries(base, new, out)
            return
        self._protect(out, is_folder=base.is_dir() or new.is_dir())
        if base.is_dir() or new.is_dir():
            if base.is_file() or new.is_file():
                raise InputError(f"{base} and {new} must both be files or both be folders.")
            yield partial(out.mkdir, parents=True, exist_ok=True)
            for name in sorted({path.name for folder in (base, new) for path in folder.glob("[!.]*")}):
                yield from self.pair(base / name, new / name, out / name)
        elif base.exists() and new.exists():
            yield partial(write_bytes, out, self._files(base, new, out))
        else:
            yield partial(write_bytes, out, read_bytes(base if base.exists() else new))

    def _protect(self, out: Path, is_folder: bool) -> None:
        if any(out.resolve().is_relative_to(path) for path in self._inputs):
            raise InputError(f"{out}: writing here would change an input. Choose another output.")
        if ".versions" in out.resolve().parts:
            raise InputError(f"{out} is part of a library, which never changes. Merge two library folders instead.")
        if out.exists() and out.is_dir() != is_folder:
            raise InputError(f"{out} is in the way of the {'folder' if is_folder else 'file'} to be written there.")

    def _files(self, base: Path, new: Path, out: Path) -> bytes:
        named = base.resolve() in self._inputs
        documents = [read_logic_document(path) for path in (base, new) if named or path.suffix in SUFFIXES]
        if documents and all(map(is_ours, documents)):
            return self._our_logic(Logic.parse(base, documents[0]), Logic.parse(new, documents[1]), new, out).encoded(
                out.suffix
            )
        if documents and all(map(is_logic, documents)):
            merged = merge_logic(TensileLogic(base, documents[0]), TensileLogic(new, documents[1]), self._force)
            self._note(out, "".join(f"{line}\n" for line in merged.diff), merged.notices)
            if merged.document is None and out.suffix == base.suffix:
                return read_bytes(base)
            return encoded(merged.document or documents[0], out.suffix, _TENSILE_WIDTH)
        if named or any(is_ours(document) or is_logic(document) for document in documents):
            for path, document in zip((base, new), documents, strict=True):
                if not is_ours(document) and not is_logic(document):
                    raise InputError(f"{path}: this is neither tiletune's logic nor Tensile's.")
            raise InputError(f"{base} and {new}: one is tiletune's logic and one Tensile's. They cannot be merged.")
        if read_bytes(base) != read_bytes(new):
            self._note(out, "", ["this is no logic file, so BASE's copy is kept."])
        return read_bytes(base)

    def _our_logic(self, before: Logic, offered: Logic, new: Path, out: Path) -> Logic:
        if before.target != offered.target:
            raise InputError(f"{new}: its target is {offered.target.name}, but BASE's is {before.target.name}.")
        merged = merge_offline(before, offered, Config().values["merge"]["min_gain"], self._force)
        conflicts = f"{len(merged.conflicts)} conflicts keep BASE's row until a run has timed both kernels."
        self._note(out, diff(before, merged.logic, merged.reasons), [conflicts] * bool(merged.conflicts))
        return merged.logic

    def _libraries(self, base: Path, new: Path, out: Path) -> Write:
        """The kernels' verified objects are linked as they are. Only the dispatcher is compiled."""
        versions = Versions(out)
        is_current = out.is_symlink() and versions.folder.is_dir()
        if is_current:
            self._resources.enter_context(versions.locked())
        else:
            self._protect(out, is_folder=True)
            if out.exists() and any(out.iterdir()) and not _is_library(out):
                raise InputError(f"{out} is in the way, and is not a tiletune library.")
        logic, config = self._our_logic(read_library(base), read_library(new), new, out), Config()
        toolchain = find_toolchain(logic.target, config.compiler(logic.target))
        if toolchain.compiler is None:
            raise missing_compiler(logic.target)
        donors = [new, base] if self._force else [base, new]
        parts = {
            kernel: part_from_libraries(kernel, donors) for kernel in {*logic.kernels(), *general_kernels(logic.target)}
        }
        folder = versions.folder if is_current else Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
        with contextlib.redirect_stdout(io.StringIO()):  # the compiler's command lines
            version = write_version(toolchain, logic, parts, config.values["library"]["formats"], folder)
        return partial(versions.publish, version, "merge") if is_current else partial(_replace_folder, version, out)

    def _note(self, out: Path, changes: str, notices: list[str]) -> None:
        self.diffs += [f"=== {out}\n{changes}"] * bool(changes)
        self.notices += [f"{out}: {notice}" for notice in notices]


def _replace_folder(version: Path, out: Path) -> None:
    out = out.resolve()
    draft, old = shutil.copytree(version, scratch_name(out)), scratch_name(out)
    if out.exists():
        out.rename(old)
    draft.rename(out)
    shutil.rmtree(old, ignore_errors=True)

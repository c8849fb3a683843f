"""`tiletune merge`: pairs two files or folders up, and writes nothing until every pair has merged."""

import contextlib
import sys
from collections.abc import Iterator
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tiletune.cli.merge_libraries import Write, build_library, is_current_library, is_library
from tiletune.cli.output import say
from tiletune.config.config import Config
from tiletune.core.errors import InputError
from tiletune.formats.documents import SUFFIXES, encoded
from tiletune.formats.tensile.logic import TensileLogic, is_logic, read_logic_document
from tiletune.formats.tensile.merge import merge_logic
from tiletune.formats.text import read_bytes
from tiletune.library.logic import LOGIC_FILE, Logic, read_library
from tiletune.library.logic_file import is_ours
from tiletune.library.merge.diff import diff
from tiletune.library.merge.offline import merge_offline
from tiletune.library.versions import Versions
from tiletune.runtime.manifest import library_file, refuse_dangling_link
from tiletune.system.files import write_bytes

_TENSILE_WIDTH = 80  # as its own tools wrap lines, which keeps a diff small


class _Maker(StrEnum):
    """Whose logic a file holds."""

    US = "tiletune"
    TENSILE = "Tensile"


def merge(
    base: Annotated[Path, typer.Argument(help="Its rows stay unless they are beaten.")],
    new: Annotated[Path, typer.Argument(help="Of the same kind as BASE.")],
    output: Annotated[str, typer.Option("-o", "--output", help="The file or folder to write.")],
    force: Annotated[bool, typer.Option("--force", help="Take NEW's row even where it is slower.")] = False,
) -> None:
    """Merge two logic files, libraries or folders, ours or Tensile's.

    Example: tiletune merge old/ new/ -o merged/
    """
    for path in (base, new):
        refuse_dangling_link(path)
        if not path.exists():
            raise InputError(f"{path}: No such file or directory.")
    if base.is_file() or new.is_file():
        base, new = (library_file(path, LOGIC_FILE) if is_library(path) else path for path in (base, new))
    out = Path(output)
    if base.is_file() and (out.is_dir() or output.endswith("/")):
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


class _Merger:
    def __init__(self, inputs: list[Path], force: bool, resources: contextlib.ExitStack) -> None:
        self._inputs, self._force, self._resources = [path.resolve() for path in inputs], force, resources
        self.diffs: list[str] = []
        self.notices: list[str] = []

    def pair(self, base: Path, new: Path, out: Path) -> Iterator[Write]:
        """One of the two may be missing, and then the other is copied."""
        if is_library(base) and is_library(new):
            yield self._libraries(base, new, out)
        elif base.is_dir() or new.is_dir():
            yield from self._folders(base, new, out)
        else:
            self._protect(out, is_folder=False)
            if base.exists() and new.exists():
                yield partial(write_bytes, out, self._files(base, new, out))
            else:
                yield partial(write_bytes, out, read_bytes(base if base.exists() else new))

    def _protect(self, out: Path, is_folder: bool) -> None:
        if any(out.resolve().is_relative_to(path) for path in self._inputs):
            raise InputError(f"{out}: writing here would change an input. Choose another output.")
        if out.exists() and out.is_dir() != is_folder:
            raise InputError(f"{out} is in the way of the {'folder' if is_folder else 'file'} to be written there.")

    def _folders(self, base: Path, new: Path, out: Path) -> Iterator[Write]:
        if base.is_file() or new.is_file():
            raise InputError(f"{base} and {new} must both be files or both be folders.")
        self._protect(out, is_folder=True)
        names = {path.name for folder in (base, new) for path in folder.glob("[!.]*")}
        if (is_library(base) and new.exists()) or (is_library(new) and base.exists()):
            names = {LOGIC_FILE}  # the one library's binaries would not match the merged logic
        yield partial(out.mkdir, parents=True, exist_ok=True)
        for name in sorted(names):
            yield from self.pair(base / name, new / name, out / name)

    def _libraries(self, base: Path, new: Path, out: Path) -> Write:
        if is_current_library(out):
            self._resources.enter_context(Versions(out).locked())
        elif ".versions" in out.resolve().parts:
            raise InputError(f"{out} is a version of a library, which never changes. Choose another output.")
        else:
            self._protect(out, is_folder=True)
        logic = self._our_logic(read_library(base), read_library(new), new, out)
        return build_library(logic, [new, base] if self._force else [base, new], out, self._resources)

    def _files(self, base: Path, new: Path, out: Path) -> bytes:
        is_named = base.resolve() in self._inputs
        documents = [read_logic_document(path) if is_named or path.suffix in SUFFIXES else None for path in (base, new)]
        kinds = [_Maker.US if is_ours(each) else _Maker.TENSILE if is_logic(each) else None for each in documents]
        if not is_named and not any(kinds):
            if read_bytes(base) != read_bytes(new):
                self._note(out, "", ["this is no logic file, so BASE's copy is kept."])
            return read_bytes(base)
        if None in kinds:
            raise InputError(f"{new if kinds[0] else base}: this is neither tiletune's logic nor Tensile's.")
        if kinds[0] != kinds[1]:
            raise InputError(f"{base} is {kinds[0]}'s logic and {new} {kinds[1]}'s. They cannot be merged.")
        if is_library(out.parent) and out.stem == Path(LOGIC_FILE).stem:
            raise InputError(f"{out} must match the library around it. Merge two library folders, or write elsewhere.")
        if kinds[0] is _Maker.US:
            logic = self._our_logic(Logic.parse(base, documents[0]), Logic.parse(new, documents[1]), new, out)
            return logic.encoded(out.suffix)
        merged = merge_logic(TensileLogic(base, documents[0]), TensileLogic(new, documents[1]), self._force)
        self._note(out, "".join(f"{line}\n" for line in merged.diff), merged.notices)
        if merged.document is None and out.suffix == base.suffix:
            return read_bytes(base)
        return encoded(merged.document or documents[0], out.suffix, _TENSILE_WIDTH)

    def _our_logic(self, before: Logic, offered: Logic, new: Path, out: Path) -> Logic:
        if before.target != offered.target:
            raise InputError(f"{new}: its target is {offered.target.name}, but BASE's is {before.target.name}.")
        for op, definition in before.ops.definitions.items():
            if not definition.is_same_op(offered.ops.definitions.get(op, definition)):
                raise InputError(f"{new}: it defines the op {op} otherwise than BASE. Tune both from the same folder.")
        merged = merge_offline(before, offered, Config().settings.merge.min_gain, self._force)
        conflicts = f"{len(merged.conflicts)} conflicts keep BASE's row until a run has timed both kernels."
        self._note(out, diff(before, merged.logic, merged.reasons), [conflicts] if merged.conflicts else [])
        return merged.logic

    def _note(self, out: Path, changes: str, notices: list[str]) -> None:
        if changes:
            self.diffs.append(f"=== {out}\n{changes}")
        self.notices += [f"{out}: {notice}" for notice in notices]

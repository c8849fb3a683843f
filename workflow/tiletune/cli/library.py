"""The commands that work on a tuned library."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from tiletune import Library
from tiletune.bench import compare as comparing
from tiletune.bench.harness import build_harness
from tiletune.bench.supervisor import Supervisor
from tiletune.cli.output import quiet_compilers, say, say_device, write_row
from tiletune.config.config import Config
from tiletune.core.errors import DamagedFileError, InputError
from tiletune.core.status import Status
from tiletune.formats.overrides import can_be_overridden, override_lines
from tiletune.formats.shape_columns import shape_columns, shape_row
from tiletune.formats.workloads import read_workload
from tiletune.library.logic import Logic, read_library
from tiletune.library.manifest import read_manifest
from tiletune.library.merge.diff import diff
from tiletune.library.versions import Versions
from tiletune.report.outliers import mean_in_words
from tiletune.store.store import Store
from tiletune.system.paths import library_link, local_or_packaged

LibraryOption = Annotated[
    Path | None, typer.Option(help="By default the only one under library/, or else that of the config's target.")
]

_FIGURES = ("time_us", "vendor_us", "own_us", "solution_us")


def default_library() -> Path:
    """A run's target may have come from the command line, so a folder's only library counts too."""
    link = library_link(Config().targets()[0].name)
    others = list(link.parent.glob("[!.]*"))
    return others[0] if len(others) == 1 else link


def compare(
    shapes: Annotated[Path, typer.Argument(help="A shape file or a log.")],
    library: LibraryOption = None,
) -> None:
    """Verify a library and time it against the vendor's.

    Example: tiletune compare layers.csv --library library/sm_90
    """
    config, library = Config(), library or default_library()
    logic = read_library(library)  # first, since the shapes may name an op that it carries
    target, ops = logic.target, logic.ops
    problems = read_workload([local_or_packaged(str(shapes))], config.assumed(), ops).samples()
    columns = shape_columns(problems)
    figures = _FIGURES if any(row.solutions for row in logic.rows.values()) else _FIGURES[:2]
    with quiet_compilers():
        harness = build_harness(ops, config.toolchain(target), Store(config.settings.store, target.name))

    with Supervisor(harness, config.policy(target), ops) as supervisor:
        say_device(supervisor.device, target)
        say(f"Vendor library: {supervisor.open_vendor()}.")
        write_row((*columns, "kernel", *figures))
        rows = [_write_comparison(row, columns, figures) for row in comparing.compare(supervisor, library, problems)]
    timed = [(row.problem, row.vendor_us, row.ours.time_us) for row in rows]
    if speedups := [(problem, vendor_us / time_us) for problem, vendor_us, time_us in timed if vendor_us and time_us]:
        say(mean_in_words(speedups))
    if not all(row.ours.status.is_sound for row in rows):
        raise typer.Exit(1)


def _write_comparison(
    row: comparing.Comparison, columns: tuple[str, ...], figures: tuple[str, ...]
) -> comparing.Comparison:
    kernel = row.ours.kernel if row.ours.status is Status.OK else ""
    times = (row.ours.time_us, row.vendor_us, row.own_us, row.solution_us)[: len(figures)]
    write_row((*shape_row(row.problem, columns), kernel, *(time and f"{time:.3f}" for time in times)))
    if not kernel:
        say(f"{row.problem}: {row.ours.status}. {row.ours.detail}")
    if row.vendor and row.vendor.detail:
        say(f"{row.problem}, the vendor's kernel: {row.vendor.detail}")
    return row


def overrides(
    library: LibraryOption = None,
    strided: Annotated[bool, typer.Option("--strided", help="Write 18 columns, not 15.")] = False,
    kernels: Annotated[bool, typer.Option("--kernels", help="List each kernel's solution index instead.")] = False,
    check: Annotated[Path | None, typer.Option(help="Read this file instead, as the library would.")] = None,
) -> None:
    """Write a library's rows as a file to edit and name in TILETUNE_OVERRIDES.

    Example: tiletune overrides > pins.csv
    """
    library = library or default_library()
    manifest = read_manifest(library)
    indices = {name: entry.solution_index for name, entry in manifest.kernels.items()}
    if check:
        with warnings.catch_warnings(record=True) as notices:
            warnings.simplefilter("always")
            Library.load(library).set_overrides(check)
        say("\n".join([*(str(notice.message) for notice in notices), f"{check}: no row is faulty for {library}."]))
    elif kernels:
        for cells in [("kernel", "solution_index"), *indices.items()]:
            write_row(cells)
    else:
        logic = read_library(library)
        if any(kernel.name not in indices for kernel in logic.kernels()):
            raise InputError(f"{library}: its logic names kernels that it was not built with. Was the file edited?")
        ours = {problem: row.kernel for problem, row in logic.rows.items() if not row.serving_solution}
        rows = {problem: indices[kernel.name] for problem, kernel in ours.items() if can_be_overridden(problem)}
        print(*override_lines(manifest.build, logic.target, rows, strided), sep="\n")


def rollback(
    run: Annotated[
        str | None, typer.Argument(help="A run, or a name from a report or --list. By default the library before.")
    ] = None,
    library: LibraryOption = None,
    show: Annotated[bool, typer.Option("--list", help="List the merges instead.")] = False,
) -> None:
    """Go back to the library that an earlier run left.

    Example: tiletune rollback 2026-03-01
    """
    versions = Versions(library or default_library())
    history = versions.history()
    if not history.entries:
        raise InputError(f"{versions.link}: no run has merged here, so there is nothing to go back to.")
    if show:
        write_row(("run", "folder", "current", "name"))
        for place, (entry, name) in enumerate(zip(history.entries, history.names, strict=True)):
            write_row((entry.run, entry.folder, "yes" if place == history.current else "", name))
        return
    with versions.locked():
        place, before = versions.earlier(run), _logic_if_whole(versions.link)
        versions.roll_back(place)
        after, history = read_library(versions.link), versions.history()
    print(diff(before or Logic(after.target), after, {}), end="")
    say(f"{versions.link} is now {history.names[place]}, the library of the run {history.entries[place].run}.")


def _logic_if_whole(library: Path) -> Logic | None:
    """A rollback is the way out of a library that is damaged."""
    try:
        return read_library(library) if library.exists() else None
    except DamagedFileError as damage:
        say(f"{damage.finding} The diff therefore shows every row as added.")
        return None

"""The command that hands a run's times, or what a library has found, to other tools."""

from pathlib import Path
from typing import Annotated

import typer

from tiletune.cli.export_configs import export_configs
from tiletune.cli.export_solutions import Format, export_solutions
from tiletune.cli.library import LibraryOption, default_library
from tiletune.cli.output import say, write_row
from tiletune.core.errors import InputError
from tiletune.formats.tile_engine_results import COLUMNS, SINGLE_PRODUCTS, ck_rows
from tiletune.store.run import Run
from tiletune.system.job_records import damaged_outputs

_MEASUREMENTS = "measurements.csv"


def export(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            help="results/<run>/<target>, by default the latest. With --format, the logs that give the leading "
            "dimensions, by default the config's shapes."
        ),
    ] = None,
    file_format: Annotated[
        Format | None,
        typer.Option("--format", help="Export a library's vendor solutions or Triton configs for this tool."),
    ] = None,
    library: LibraryOption = None,
    validators: Annotated[
        Path | None, typer.Option(help="For tunableop: a results file of the PyTorch that will read the export.")
    ] = None,
    compute_units: Annotated[
        int | None, typer.Option(min=1, help="For aiter: the GPU's compute units. By default the target's.")
    ] = None,
    op: Annotated[str | None, typer.Option(help="For triton and vllm-moe: the op, if the library has several.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="For vllm-moe: the folder to write to.")] = None,
) -> None:
    """Print the best vendor solutions or Triton configs for another tool, or a run's times in CK's columns.

    Example: tiletune export --format rocblas calls.log > overrides.csv
    """
    if validators and file_format is not Format.TUNABLEOP:
        raise InputError("--validators is only for --format tunableop.")
    if compute_units and file_format is not Format.AITER:
        raise InputError("--compute-units is only for --format aiter.")
    if op and file_format not in (Format.TRITON, Format.VLLM_MOE):
        raise InputError("--op is only for --format triton and vllm-moe.")
    if bool(output) != (file_format is Format.VLLM_MOE):
        raise InputError("--format vllm-moe needs --output, and no other format takes it.")
    if file_format in (Format.TRITON, Format.VLLM_MOE):
        if paths:
            raise InputError(f"--format {file_format} reads only a library. Name that with --library.")
        export_configs(library or default_library(), op, output)
    elif file_format:
        export_solutions(file_format, library or default_library(), paths or [], validators, compute_units)
    elif library or len(paths or ()) > 1:
        raise InputError(f"without --format, export takes one run's results. The formats are {', '.join(Format)}.")
    else:
        _export_times(paths[0] if paths else None)


def _export_times(results: Path | None) -> None:
    found = [results / _MEASUREMENTS] if results else Path("results").glob(f"*/*/{_MEASUREMENTS}")
    latest = max(filter(Path.is_file, found), key=lambda path: path.stat().st_mtime, default=None)
    if latest is None:
        folder = results or "results/<run>/<target>"
        raise InputError(f"{folder}: no {_MEASUREMENTS} is there. `tiletune run benchmark` or `daily` writes it.")
    for damage in damaged_outputs(latest.parent):
        if damage.path == latest:
            raise damage
    run = Run.load(latest.with_name("run.json"))
    for row in (COLUMNS, *ck_rows(latest, run.target, run.toolchain.version)):
        write_row(row)
    kinds = {problem.op if problem.types.is_basic else "quantised GEMMs" for problem in run.problems}
    if others := sorted(kinds - set(SINGLE_PRODUCTS)):
        say(f"CK's columns cannot describe {', '.join(others)}. Those times are in {latest}.")
    if run.target.emulated:
        say("These times are the emulator's, and say nothing about a GPU.")

"""The `tiletune` command. Data goes to standard output, and messages to standard error."""

import contextlib
import csv
import io
import os
import signal
import statistics
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from tiletune import targets
from tiletune.bench.compare import Comparison
from tiletune.bench.compare import compare as compare_library
from tiletune.bench.harness import build_harness
from tiletune.bench.supervisor import Supervisor
from tiletune.build.toolchain import find_toolchain, missing_compiler
from tiletune.config import CONFIG_FILE, Config
from tiletune.errors import InputError, nearest_name
from tiletune.files import write_text
from tiletune.formats.shapes import parse_dtype, read_shapes
from tiletune.jobs import errors_as_messages
from tiletune.library.logic import read_library
from tiletune.ops import OPS
from tiletune.paths import WORKFLOW, library_link, local_or_packaged
from tiletune.problem import Problem, Variant
from tiletune.space import enumerate_variant, read_space
from tiletune.store import OK, Store, is_failure

app = typer.Typer(
    help="Tunes GPU kernels into a verified library.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_SHAPE_COLUMNS = ("m", "n", "k", "batch", "dtype", "layout")


def main() -> None:
    with errors_as_messages():
        app()


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def _write_row(cells: Iterable[object]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(cells)


def _shape(problem: Problem) -> tuple[object, ...]:
    return tuple(getattr(problem, column) for column in _SHAPE_COLUMNS)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context) -> None:
    """Run the pipeline here, with Snakemake's arguments: tiletune run daily --cores 8 --config target=gfx942"""
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.execv(
        sys.executable, [sys.executable, "-m", "snakemake", "--snakefile", str(WORKFLOW / "Snakefile"), *context.args]
    )


@app.command()
def init() -> None:
    """Write a starter config into this folder: tiletune init"""
    if Path(CONFIG_FILE).exists():
        raise InputError(f"{CONFIG_FILE} exists already, and was left as it is.")
    write_text(CONFIG_FILE, (WORKFLOW / CONFIG_FILE).read_text(encoding="utf-8"))
    _say(f"Wrote {CONFIG_FILE}. Edit it, then: tiletune run daily")


@app.command()
def doctor() -> None:
    """Show the compilers and GPUs that were found, and what is missing: tiletune doctor"""
    config = Config()
    _write_row(("item", "status", "detail"))
    for target in {target.platform: target for target in targets.TARGETS.values()}.values():
        toolchain = find_toolchain(target, config.compiler(target))
        found = (
            ("found", f"{toolchain.compiler}: {toolchain.version}")
            if toolchain.compiler
            else ("missing", missing_compiler(target))
        )
        _write_row((target.platform.program, *found))
    for architecture in targets.installed_architectures():
        _write_row(("gpu", "found" if architecture in targets.TARGETS else "unsupported", architecture))
    _write_row(("default target", "found", targets.default_target()))


@app.command()
def shapes(
    files: list[Path], dtype: Annotated[str | None, typer.Option(help="The type of rows that state none.")] = None
) -> None:
    """List the distinct problems in shape files: tiletune shapes layers.csv --dtype bf16"""
    calls: Counter[tuple[object, ...]] = Counter()
    for problem, count in read_shapes(files, dtype and parse_dtype(dtype)).items():
        calls[_shape(problem)] += count
    _write_row((*_SHAPE_COLUMNS, "calls"))
    for shape, count in calls.items():
        _write_row((*shape, count))


@app.command("enumerate")
def enumerate_instances(
    space: Path,
    op: Annotated[str, typer.Option()],
    target: Annotated[str, typer.Option()],
    dtype: Annotated[str, typer.Option()],
    layout: Annotated[str, typer.Option()],
    explain: Annotated[bool, typer.Option("--explain", help="Also count what each rule rejects.")] = False,
) -> None:
    """List a space's feasible instances.

    tiletune enumerate space.yaml --op gemm_universal --target gfx942 --dtype fp16 --layout rcr
    """
    if op not in OPS:
        raise InputError(f"--op: unknown op {op!r}. {nearest_name(op, OPS)}")
    for flag, value, valid in (("--dtype", dtype, OPS[op].dtypes), ("--layout", layout, OPS[op].layouts)):
        if value not in valid:
            raise InputError(f"{flag}: {op} has no kernels for {value!r}. {nearest_name(value, valid)}")
    families = read_space(local_or_packaged(str(space)), OPS[op])
    pools, account = enumerate_variant(families, Variant(op, dtype, layout), targets.find_target(target))
    if explain:
        _say("\n".join(account))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # the list is long, and often piped into head
    sys.stdout.writelines(f"{pool.instance(row).name}\n" for pool in pools for row in range(len(pool)))


@app.command()
def compare(
    shapes: Path,
    library: Annotated[Path | None, typer.Option(help="By default library/<the config's target>.")] = None,
) -> None:
    """Verify a library and time it against the vendor's: tiletune compare layers.csv --library library/sm_90"""
    config, problems = Config(), read_shapes([local_or_packaged(str(shapes))])
    library = library or library_link(config.targets()[0].name)
    target, settings = read_library(library).target, config.values["benchmark"]
    with contextlib.redirect_stdout(io.StringIO()):  # the compiler's command lines
        toolchain = find_toolchain(target, config.compiler(target))
        harness = build_harness(toolchain, Store(config.values["store"], target.name))

    with Supervisor(harness, settings["timeout_s"]) as supervisor:
        _say(f"Device: {supervisor.device}{', whose times say nothing about a GPU' if target.emulated else ''}.")
        _say(f"Vendor library: {supervisor.open_vendor()}.")
        _write_row((*_SHAPE_COLUMNS, "kernel", "time_us", "vendor_us"))
        rows = [
            _write_comparison(row) for row in compare_library(supervisor, library, problems, settings["final_samples"])
        ]
    if speedups := [row.vendor_us / row.ours.time_us for row in rows if row.vendor_us and row.ours.time_us]:
        mean = statistics.geometric_mean(speedups)
        _say(f"{mean:.3f} times the vendor's speed, in geometric mean of {len(speedups)} problems.")
    if any(is_failure(row.ours.status) for row in rows):
        raise typer.Exit(1)


def _write_comparison(row: Comparison) -> Comparison:
    kernel = row.ours.detail if row.ours.status == OK else ""
    _write_row((*_shape(row.problem), kernel, *(time and f"{time:.3f}" for time in (row.ours.time_us, row.vendor_us))))
    if not kernel:
        _say(f"{row.problem}: {row.ours.status}. {row.ours.detail}")
    if row.vendor and row.vendor.detail:
        _say(f"{row.problem}, the vendor's kernel: {row.vendor.detail}")
    return row

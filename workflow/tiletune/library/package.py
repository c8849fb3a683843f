"""Writes a library's folder: its logic, sources, C headers and shared object."""

import shutil
from pathlib import Path

from tiletune.build.binaries import shippable
from tiletune.build.codegen import included_headers, instance_source, source_digest, templates
from tiletune.build.toolchain import CompileError
from tiletune.errors import InputError
from tiletune.files import digest, scratch_name, write_text
from tiletune.library.logic import LOGIC_FILE, SHARED_OBJECT, Logic, general_kernels
from tiletune.ops import OPS
from tiletune.paths import KERNELS
from tiletune.problem import Instance
from tiletune.run import Run

_C_HEADERS = ("tiletune.h", "tiletune_launcher.h")


def dispatch_source(logic: Logic, kernels: list[Instance]) -> str:
    names = {op: templates(OPS[op].templates).get_template("variant.j2").module for op in OPS}
    tables = [
        {
            "variant": general.variant,
            "general": general.name,
            "problem_type": names[general.op].problem(general.variant),  # type: ignore[attr-defined]
            "rows": [row for problem, row in sorted(logic.rows.items()) if problem.variant == general.variant],
        }
        for general in general_kernels(logic.target)
    ]
    template = templates(Path(__file__).parent / "templates").get_template("dispatch.hip.j2")
    return template.render(target=logic.target, ops=names.values(), kernels=kernels, tables=tables)


def write_library(run: Run, logic: Logic, versions: Path) -> Path:
    """The folder is named by its content and never changed, so an unchanged library is not written again."""
    kernels = sorted({*logic.kernels(), *general_kernels(run.target)})
    dispatch = dispatch_source(logic, kernels)
    folder = versions / digest(logic.to_yaml(), run.builds, source_digest(dispatch, run.toolchain))
    if (folder / SHARED_OBJECT).exists():
        return folder

    for kernel in kernels:
        if not shippable(run, kernel).exists():
            raise InputError(
                f"{run.store.root} lacks the verified binary of {kernel.name}. Run again with -R validate."
            )
    draft = scratch_name(folder)
    try:
        write_text(draft / LOGIC_FILE, logic.to_yaml())
        _write_sources(
            run,
            draft,
            {"dispatch": dispatch, **{kernel.name: instance_source(kernel, run.target) for kernel in kernels}},
        )
        run.toolchain.compile(draft / "src/dispatch.hip", draft / "dispatch.o")
        run.toolchain.link_library(
            [draft / "dispatch.o", *(shippable(run, kernel).object_file for kernel in kernels)], draft / SHARED_OBJECT
        )
        (draft / "dispatch.o").unlink()
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    except CompileError as error:
        raise InputError(f"the library for {run.target.name} does not build:\n{error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder


def _write_sources(run: Run, folder: Path, sources: dict[str, str]) -> None:
    for name, source in sources.items():
        write_text(folder / "src" / f"{name}.hip", source)
    for header in included_headers("\n".join(sources.values()), run.toolchain):
        write_text(folder / "src/kernels" / header.relative_to(KERNELS), header.read_text(encoding="utf-8"))
    for name in _C_HEADERS:
        write_text(folder / "include" / name, (KERNELS / name).read_text(encoding="utf-8"))

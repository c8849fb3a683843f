"""Merges a run's winners into the target's library."""

import os
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from tiletune.errors import InputError
from tiletune.files import Json, scratch_name
from tiletune.library.logic import Logic, Row
from tiletune.library.package import write_library
from tiletune.paths import library_link
from tiletune.problem import Instance, Problem
from tiletune.run import Run
from tiletune.store import OK


def merge(run: Run, incumbents: Logic, final: Json) -> Json:
    """Starts from the library as it is now, under a lock, so that two runs at once lose none of each other's rows."""
    link = library_link(run.target.name)
    versions = link.parent / ".versions" / run.target.name
    versions.mkdir(parents=True, exist_ok=True)
    with FileLock(versions / "lock"):
        before = Logic.read_or_empty(link, run.target)
        refuse_if_outdated(run, incumbents, before)
        after = merged_logic(run, before, final)
        folder = write_library(run, after, versions)
        _point(link, folder)
    changes = [
        {"problem": asdict(problem), "from": old and old.kernel.name, "to": new and new.kernel.name}
        for problem in sorted(before.rows.keys() | after.rows.keys())
        for old, new in [(before.rows.get(problem), after.rows.get(problem))]
        if (old and old.kernel) != (new and new.kernel)
    ]
    return {"library": str(folder), "changes": changes}


def refuse_if_outdated(run: Run, incumbents: Logic, current: Logic) -> None:
    """A row of another build must be verified again, which this run has only done for the rows that it saw."""
    for problem, row in current.rows.items():
        if row.build != run.build_of(row.kernel) and row != incumbents.rows.get(problem):
            raise InputError(
                f"{library_link(run.target.name)}: the run {row.run} has since merged kernels from other sources, "
                "flags or compilers, so the library was left as it is. Run again with -R validate to take them in."
            )


def merged_logic(run: Run, before: Logic, final: Json) -> Logic:
    failed = set(final["barred"])
    # A row survives only while the binary that was verified for it is the one that ships.
    rows = {
        problem: row
        for problem, row in before.rows.items()
        if row.kernel.name not in failed and row.build == run.build_of(row.kernel)
    }
    for race in final["races"]:
        verified = [_row(run, race, entry) for entry in race["entries"] if entry["result"]["status"] == OK]
        field = [row for row in verified if row.kernel.name not in failed]
        if field:
            problem = field[0].problem
            rows[problem] = _winner(
                field, before.rows.get(problem), rows.get(problem), run.settings["merge"]["min_gain"]
            )
    return Logic(before.target, rows)


def _winner(field: list[Row], previous: Row | None, still_valid: Row | None, min_gain: float) -> Row:
    challenger = min(field, key=lambda row: (row.time_us, row.kernel))
    defender = next((row for row in field if previous and row.kernel == previous.kernel), None)
    if defender is None:  # it has failed, or another run has just put it there and the two were never timed together
        return still_valid or challenger
    if challenger.time_us < defender.time_us * (1 - max(min_gain, 2 * (challenger.noise + defender.noise))):
        return challenger
    return still_valid if still_valid and still_valid.device == defender.device else defender


def _row(run: Run, race: Json, entry: Json) -> Row:
    kernel, result = Instance(**entry["kernel"]), entry["result"]
    return Row(
        problem=Problem(**race["problem"]),
        kernel=kernel,
        time_us=round(result["time_us"], 3),
        noise=round(result["noise"], 4),
        vendor_us=race["vendor_us"] and round(race["vendor_us"], 3),
        run=run.name,
        device=result["device"],
        compiler=run.toolchain.version,
        build=run.build_of(kernel),
    )


def _point(link: Path, folder: Path) -> None:
    if link.exists() and not link.is_symlink():  # a library that was copied here: keep it, and start from it
        if not (link / "logic.yaml").exists():
            raise InputError(f"{link} is in the way, and is not a tiletune library. Move it elsewhere.")
        link.rename(folder.with_name(f"copied{scratch_name(link).name}"))
    scratch = scratch_name(link)
    scratch.symlink_to(os.path.relpath(folder, link.parent))
    scratch.replace(link)

"""The daily merge: a run's winners go into the target's library."""

from dataclasses import asdict, replace
from pathlib import Path

from tiletune.errors import InputError
from tiletune.files import Json, write_text
from tiletune.library import prune
from tiletune.library.contest import has_regressed, verified_rows, why_stale, winner
from tiletune.library.diff import diff, title
from tiletune.library.logic import Logic, Row, general_kernels
from tiletune.library.package import write_version
from tiletune.library.parts import parts_from_store
from tiletune.library.versions import Versions
from tiletune.paths import library_link
from tiletune.problem import Instance, Problem
from tiletune.run import Run


def merge(run: Run, incumbents: Logic, final: Json, diff_file: Path) -> Json:
    """Starts from the library as it is now, under a lock, so that two runs at once lose none of each other's rows."""
    versions, settings = Versions(library_link(run.target.name)), run.settings["merge"]
    with versions.locked():
        before = Logic.read_or_empty(versions.link, run.target)
        refuse_if_outdated(run, incumbents, before)
        winners = merged_logic(run, before, final)
        after = pruned(run, before, winners, final) if "prune_loss" in settings else winners
        stale, slowdowns = stale_rows(run, before, winners, final)
        write_text(diff_file, diff(before, after, _reasons(before, winners, after, final, stale, slowdowns)))
        if slowdowns and settings["fail_on_regression"]:
            problem = max(slowdowns, key=slowdowns.__getitem__)
            raise InputError(
                f"{len(slowdowns)} rows have regressed, {title(problem)} by {slowdowns[problem]:.0%} with a new "
                f"{stale[problem]}. {versions.link} was left as it is, and {diff_file} lists them. To accept them, "
                "turn merge.fail_on_regression off."
            )
        parts = parts_from_store(run, after.kernels())
        folder = write_version(run.toolchain, after, parts, run.settings["library"]["formats"], versions.folder)
        versions.publish(folder, run.name)
    changes = [
        {"problem": asdict(problem), "from": old and old.kernel.name, "to": new and new.kernel.name}
        for problem in sorted(before.rows.keys() | after.rows.keys())
        for old, new in [(before.rows.get(problem), after.rows.get(problem))]
        if (old and old.kernel) != (new and new.kernel)
    ]
    return {
        "library": str(folder),
        "changes": changes,
        "stale": [{"problem": asdict(problem), "cause": cause} for problem, cause in stale.items()],
        "regressions": [
            {"problem": asdict(problem), "cause": stale[problem], "slowdown": slowdown}
            for problem, slowdown in slowdowns.items()
        ],
    }


def refuse_if_outdated(run: Run, incumbents: Logic, current: Logic) -> None:
    """A row of another build must be verified again, which this run has only done for the rows that it saw."""
    for problem, row in current.rows.items():
        if row.build != run.build_of(row.kernel) and row != incumbents.rows.get(problem):
            raise InputError(
                f"{library_link(run.target.name)}: the run {row.run} has since merged kernels from other sources, "
                "flags or compilers, so the library was left as it is. Run again with -R validate to take them in."
            )


def merged_logic(run: Run, before: Logic, final: Json) -> Logic:
    barred = set(final["barred"])
    # A row survives only while the binary that was verified for it is the one that ships.
    rows = {
        problem: row
        for problem, row in before.rows.items()
        if row.kernel.name not in barred and row.build == run.build_of(row.kernel)
    }
    for race in final["races"]:
        problem = Problem(**race["problem"])
        incumbent = before.rows.get(problem)
        if incumbent and incumbent.kernel.name not in race["field"] and problem in rows:
            continue  # another run has just put it there, and the two were never timed together
        if field := verified_rows(run, race, barred):
            waiting = incumbent.challengers if incumbent else ()
            rows[problem] = replace(
                _unless_unchanged(run, winner(field, incumbent, run.settings["merge"]["min_gain"]), incumbent),
                challengers=tuple(kernel for kernel in waiting if kernel.name not in {*race["field"], *barred}),
            )
    return Logic(before.target, rows, run.settings["library"]["distance"])


def _unless_unchanged(run: Run, row: Row, incumbent: Row | None) -> Row:
    """A row that keeps its kernel keeps its time too, so that the file changes only when the library does."""
    return (
        incumbent if incumbent and incumbent.kernel == row.kernel and not why_stale(incumbent, run, row.device) else row
    )


def pruned(run: Run, before: Logic, winners: Logic, final: Json) -> Logic:
    loss, min_gain = (run.settings["merge"][key] for key in ("prune_loss", "min_gain"))
    timed = {Problem(**race["problem"]): verified_rows(run, race, set(final["barred"])) for race in final["survey"]}
    fields = {key: field for key, field in timed.items() if key in winners.rows and winners.rows[key].kernel in field}
    if not fields:
        return winners
    costs = {
        problem: {kernel: run.calls[problem] * row.time_us for kernel, row in field.items()}
        for problem, field in fields.items()
    }
    free = {*general_kernels(run.target), *(row.kernel for key, row in winners.rows.items() if key not in fields)}
    held = {row.kernel for problem, row in before.rows.items() if row.kernel in fields.get(problem, ())}
    kept = prune.kernels_to_keep(costs, free, held, loss, min_gain)

    def preferred(problem: Problem) -> Instance:
        if winners.rows[problem].kernel in kept:
            return winners.rows[problem].kernel
        field = {kernel: row for kernel, row in fields[problem].items() if kernel in kept}
        return winner(field, before.rows.get(problem), min_gain).kernel

    rows = dict(winners.rows)
    for problem, kernel in prune.assign(costs, kept, {key: preferred(key) for key in fields}, loss).items():
        if kernel != rows[problem].kernel:
            row = _unless_unchanged(run, fields[problem][kernel], before.rows.get(problem))
            rows[problem] = replace(row, challengers=rows[problem].challengers)
    return replace(winners, rows=rows)


def stale_rows(run: Run, before: Logic, after: Logic, final: Json) -> tuple[dict[Problem, str], dict[Problem, float]]:
    """Why each stale row was stale, and by what fraction those that have regressed are slower."""
    stale = {key: cause for key, row in sorted(before.rows.items()) if (cause := why_stale(row, run, final["device"]))}
    slowdowns = {
        problem: new.time_us / before.rows[problem].time_us - 1
        for problem in stale
        if (new := after.rows.get(problem))
        and has_regressed(before.rows[problem], new, run.settings["merge"]["regression_loss"])
    }
    return stale, slowdowns


def _reasons(
    before: Logic, winners: Logic, after: Logic, final: Json, stale: dict[Problem, str], slowdowns: dict[Problem, float]
) -> dict[Problem, str]:
    reasons = {}
    for problem, old in before.rows.items():
        new = after.rows.get(problem)
        if problem in slowdowns:
            reasons[problem] = f"REGRESSION, {slowdowns[problem]:.0%} slower with a new {stale[problem]}"
        elif old.kernel.name in final["barred"]:
            reasons[problem] = "its kernel has failed"
        elif new is None or new == old:
            continue
        elif problem in stale:
            reasons[problem] = f"timed again for a new {stale[problem]}"
        elif new.kernel == old.kernel:
            reasons[problem] = "its challengers lost"
        else:
            reasons[problem] = "a faster kernel" if new == winners.rows[problem] else "pruned"
    return reasons

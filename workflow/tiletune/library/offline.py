"""Merges two of our libraries without timing anything."""

from dataclasses import dataclass, replace

from tiletune.library.logic import Logic, Row
from tiletune.problem import Problem


@dataclass(frozen=True)
class Merged:
    logic: Logic
    reasons: dict[Problem, str]
    conflicts: list[Problem]


def merge_offline(base: Logic, new: Logic, min_gain: float, force: bool) -> Merged:
    rows, reasons, conflicts = {**new.rows, **base.rows}, {}, []
    for problem in sorted(base.rows.keys() & new.rows.keys()):
        held, offered = base.rows[problem], new.rows[problem]
        row, challengers = held, {*held.challengers, *offered.challengers}
        if offered.kernel == held.kernel:
            row = offered if force else held
        elif force or (not _why_incomparable(held, offered) and offered.clearly_beats(held, min_gain)):
            row, reasons[problem] = offered, "forced" if force else "a faster kernel"
        elif cause := _why_incomparable(held, offered) or (not held.clearly_beats(offered, min_gain) and "a tie"):
            reasons[problem] = f"CONFLICT, {cause}; the next run times both"
            conflicts.append(problem)
            challengers.add(offered.kernel)
        rows[problem] = replace(row, challengers=tuple(sorted(challengers - {row.kernel})))
    return Merged(replace(base, rows=rows), reasons, conflicts)


def _why_incomparable(held: Row, offered: Row) -> str | None:
    if held.device != offered.device:
        return f"NEW was timed on {offered.device}"
    return f"NEW was timed by the protocol {offered.protocol}" if held.protocol != offered.protocol else None

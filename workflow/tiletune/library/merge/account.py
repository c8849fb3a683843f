"""What a daily merge changes, and why."""

import datetime
from dataclasses import replace
from pathlib import Path

from tiletune.core.problem import Problem
from tiletune.library.logic import Logic
from tiletune.library.merge.contest import has_regressed, why_stale
from tiletune.library.merge.costs import with_costs
from tiletune.library.merge.decide import merged_logic, pruned, with_breakpoints
from tiletune.library.merge.diff import diff
from tiletune.store.manifests import Change, Final, Merged, StaleRow
from tiletune.store.run import Run


class Account:
    def __init__(self, run: Run, before: Logic, final: Final) -> None:
        self._before = replace(before, rows=before.rows | before.outdated)
        self._winners = merged_logic(run, before, final)
        loss = run.settings.merge.prune_loss
        kept = self._winners if loss is None else pruned(run, before, self._winners, final, loss)
        self.after = with_costs(before, with_breakpoints(run, before, kept, final), final.fits, final.device)
        before = before.without_breakpoints()  # they are timed too briefly to show a regression
        rows = [(problem, row) for problem, row in sorted(before.rows.items()) if not final.has_failed(problem.op)]
        self.stale = {problem: cause for problem, row in rows if (cause := why_stale(row, run, final.device))}
        self._failed = {problem for problem, row in rows if row.kernel.name in final.barred}
        self.slowdowns = {
            problem: new.time_us / old.time_us - 1
            for problem, old in rows
            if (problem in self.stale or problem in self._failed)
            and (new := self.after.rows.get(problem))
            and has_regressed(old, new, run.settings.merge.regression_loss)
        }

    def regressions(self) -> list[str]:
        """The worst first."""
        problems = sorted(self.slowdowns, key=lambda problem: -self.slowdowns[problem])
        return [f"{problem.title} is {self._regression(problem)}" for problem in problems]

    def diff(self) -> str:
        reasons = {problem: reason for problem in self._before.rows if (reason := self._reason(problem))}
        return diff(self._before, self.after, reasons)

    def merged(self, library: Path, version_name: str, is_preview: bool) -> Merged:
        old, new = ({key: row.serving_name for key, row in logic.rows.items()} for logic in (self._before, self.after))
        changed = [problem for problem in sorted(old.keys() | new.keys()) if old.get(problem) != new.get(problem)]
        return Merged(
            library=str(library),
            changes=[Change(problem, old.get(problem), new.get(problem)) for problem in changed],
            stale=[StaleRow(problem, cause) for problem, cause in self.stale.items()],
            regressions=self.regressions(),
            version_name=version_name,
            finished=datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
            is_preview=is_preview,
        )

    def _regression(self, problem: Problem) -> str:
        cause = "since its kernel has failed" if problem in self._failed else f"with a new {self.stale[problem]}"
        return f"{self.slowdowns[problem]:.0%} slower {cause}"

    def _reason(self, problem: Problem) -> str | None:
        old, new = self._before.rows[problem], self.after.rows.get(problem)
        if problem in self.slowdowns:
            return f"REGRESSION, {self._regression(problem)}"
        if problem in self._failed:
            return "its kernel has failed"
        if problem in self._before.outdated and not old.is_breakpoint:
            return "its op has changed"
        if new is None or new == old or old.is_breakpoint or new.is_breakpoint:
            return None
        if problem in self.stale:
            return f"timed again for a new {self.stale[problem]}"
        if new.kernel == old.kernel and new.solutions != old.solutions:
            return "the vendor's solutions were compared" if new.solutions else "the vendor's solutions were removed"
        if new.kernel == old.kernel:
            return "its challengers lost" if new.vendor == old.vendor else "timed against another vendor library"
        return "a faster kernel" if new == self._winners.rows[problem] else "pruned"

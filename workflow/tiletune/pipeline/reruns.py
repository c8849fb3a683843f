"""Decides what must be done again in a run's folder, beyond what is missing, and says why."""

from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from msgspec.structs import asdict

from tiletune.build.shippable import shippable
from tiletune.compilers.toolchain import find_toolchain
from tiletune.core.errors import DamagedFileError, InputError
from tiletune.library.logic import read_library
from tiletune.library.versions import Versions
from tiletune.pipeline.engine import Job
from tiletune.pipeline.plan import Plan
from tiletune.pipeline.request import REPORT, stage_of
from tiletune.pipeline.run_folder import RunFolder
from tiletune.pipeline.validate import has_todays_sources, origin_of
from tiletune.store.manifests import COMPILED, FINAL, FINALISTS, HARNESS, MERGED
from tiletune.store.run import Run
from tiletune.store.validity import usable_binary
from tiletune.system.checksums import has_whole_binary
from tiletune.system.job_records import damaged_outputs, record_file
from tiletune.system.notices import notify
from tiletune.system.paths import library_link

_NOT_FOR_A_REPORT = "The run has finished, so a report does not make it again. Restore it from a copy"


class Rerun:
    """Of one target."""

    def __init__(self, plan: Plan, target: str) -> None:
        self._plan, self._request, self._settings = plan, plan.request, plan.settings[target]
        self._folder, self._is_frozen = RunFolder(plan.graph.run, target), target in plan.frozen
        self._only_reports = self._is_frozen and self._request.is_only_a_report and not self._folder.awaits_a_merge

    @property
    def is_up_to_date(self) -> bool:
        """Whatever the files' times say, which a copy of the folder changes."""
        return self._only_reports or (self._is_frozen and not self._folder.is_reopened)

    @cached_property
    def files_to_redo(self) -> list[Path]:
        if self._only_reports:
            return list(self._damaged_parts_of_the_report())
        merges = [self._folder / "merge.json"] if self._needs_a_merge() else []
        if not (self._folder / "run.json").exists():
            return []
        damaged = []
        for damage in damaged_outputs(self._folder.path):
            _notify_of_rerun(damage)
            damaged.append(damage.path)
        try:
            run = Run.load(self._folder / "run.json")
        except DamagedFileError as damage:
            _notify_of_rerun(damage)
            return [damage.path]
        if self._must_start_afresh(run):
            return [self._folder / "run.json"]
        return [*merges, *damaged, *([] if damaged else self._files_with_lost_binaries(run))]

    def before_jobs(self, jobs: Collection[Job]) -> None:
        """Keeps a finished run's results before any job changes them."""
        own = [job for job in jobs if job.target == self._folder.target and stage_of(job.rule) != REPORT]
        if own and self._folder.is_finished:
            self._reopen(own)
        for job in own:  # what they took before no longer counts against a time budget
            record_file(job.log).unlink(missing_ok=True)

    def _reopen(self, own: Collection[Job]) -> None:
        if self._only_reports:
            lacking = next(path for job in own for path in job.outputs if not path.exists())
            raise InputError(f"{lacking} is missing. {_NOT_FOR_A_REPORT}, or ask for `benchmark merge report`.")
        notify(f"the earlier results of the run {self._folder.run} are kept in {self._folder.keep()}.")
        if any(job.rule == "validate_target" for job in own):
            self._folder.clear()

    def _damaged_parts_of_the_report(self) -> Iterator[Path]:
        """Snakemake deletes a report before it is written again, so all that the new one needs is checked first."""
        for damage in damaged_outputs(self._folder.path):
            if stage_of(str(damage.path)) != REPORT:
                raise InputError(f"{damage.finding} {_NOT_FOR_A_REPORT}, or ask for `benchmark merge report`.")
            _notify_of_rerun(damage)
            yield damage.path
        if (self._folder / "merge.json").exists():
            read_library(Path(MERGED.read(self._folder / "merge.json").library))

    def _needs_a_merge(self) -> bool:
        if self._is_frozen and not self._request.may_change_library:
            return False
        versions = Versions(library_link(self._folder.target))
        cause = versions.why_to_rebuild()
        if not self._request.may_change_library:
            return False
        if cause:
            notify(cause)
        is_redone = "merge" in self._settings.redo and not self._is_frozen
        return bool(cause) or versions.current() is None or is_redone or self._has_only_a_preview()

    def _has_only_a_preview(self) -> bool:
        try:
            return MERGED.read(self._folder / "merge.json").is_preview
        except (FileNotFoundError, DamagedFileError):
            return False

    def _must_start_afresh(self, run: Run) -> bool:
        name = f"the run {run.name} on {run.target.name}"
        if self._is_frozen:
            if not (is_current := has_todays_sources(run)):
                notify(f"the kernels or their compiler have changed since {name}, so it starts from its first stage.")
            return not is_current
        toolchain = find_toolchain(run.target, self._settings.compiler)
        has_changed = self._request.notices_changes and origin_of(self._settings, toolchain) != run.origin
        if has_changed and self._folder.is_finished:
            cause = self._changed_settings(run) or (
                "its compiler" if toolchain.version != run.toolchain.version else "tiletune"
            )
            notify(f"{name} has finished, and is tuned again because of a change to {cause}.")
        return has_changed or "benchmark" in self._settings.redo

    def _changed_settings(self, run: Run) -> str:
        """A run also declares the ops that only its library defines."""
        then, today = asdict(run.settings), asdict(self._settings)
        then["declared"] = {name: then["declared"].get(name) for name in today["declared"]}
        keys = [key for key in today if today[key] != then[key] and key != "has_release_1_jobs"]
        return f"its settings ({', '.join(keys)})" if keys else ""

    def _files_with_lost_binaries(self, run: Run) -> Iterator[Path]:
        """The jobs that have built what an interrupted run still needs, if that was damaged or trimmed since."""
        folder = self._folder
        if folder.is_finished:
            return
        if (folder / "harness.json").exists():
            harness = HARNESS.read(folder / "harness.json")
            if not all(has_whole_binary(Path(module)) for module in (harness.module, *harness.vendors.values())):
                yield folder / "harness.json"
        shards = self._plan.graph.shards(folder.target)
        for round_folder in folder.path.glob("round*"):
            if len(list(round_folder.glob("screen/[!.]*.json"))) < shards.benchmark_jobs:
                for path in round_folder.glob("compile/[!.]*.json"):
                    picks = (pick for pick in COMPILED.read(path).picks if pick.deferred is None)
                    if not all(usable_binary(run, pick.instance) for pick in picks):
                        yield path
        if (folder / "finalists.json").exists():
            built = FINALISTS.read(folder / "finalists.json").built
            if (folder / "final.json").exists():
                timed = (it for each in FINAL.read(folder / "final.json").comparisons for it in each.entries)
                built = [*built, *(entry.kernel for entry in timed if entry.result.time_us)]
            if not all(shippable(run, kernel).is_whole() for kernel in built):
                yield folder / "finalists.json"


def _notify_of_rerun(damage: DamagedFileError) -> None:
    notify(f"{damage.finding} Its stage is run again.")

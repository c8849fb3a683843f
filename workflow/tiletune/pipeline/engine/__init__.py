"""The one adapter to Snakemake's internals. pyproject.toml pins the minor version that it was written for."""

import contextlib
import io
import sys
import threading
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tiletune.pipeline.engine.command_line import parse_overrides
from tiletune.pipeline.request import DAILY, REPORT, VALIDATE, Request, stage_of

_GRAPH_KEY = "graph"


class Job(NamedTuple):
    rule: str
    target: str
    outputs: tuple[Path, ...] = ()
    log: str = ""


class Engine:
    """Snakemake's `workflow`, while it reads and runs the Snakefile."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    @property
    def is_main_process(self) -> bool:
        """False inside a cluster's job, which holds a Snakemake of its own."""
        return bool(self._workflow.is_main_process)

    @property
    def is_dry_run(self) -> bool:
        return bool(self._workflow.output_settings.dryrun)

    @property
    def is_starting_jobs(self) -> bool:
        return self.is_main_process and bool(self._workflow.execution_settings) and not self.is_dry_run

    @property
    def has_usual_output(self) -> bool:
        """Whether the user has asked Snakemake for neither more nor less than it prints by default."""
        settings = self._workflow.output_settings
        return not (settings.verbose or settings.printshellcmds or settings.debug_dag or settings.quiet)

    @property
    def config_files(self) -> list[Path]:
        return list(self._workflow.config_settings.configfiles)

    @property
    def overrides(self) -> dict[str, object]:
        """Ask before `pass_to_jobs`, which replaces the user's words."""
        settings = self._workflow.config_settings
        return parse_overrides(settings.config_args) if self._arguments else dict(settings.config)

    @property
    def start_time(self) -> float:
        return float(self._workflow.start_time.timestamp())

    def cores(self, on_cluster: bool) -> int:
        return int((self._workflow.nodes if on_cluster else self._workflow.resource_settings.cores) or 1)

    def is_on_cluster(self) -> bool:
        from snakemake.cli import ExecutorPluginRegistry

        if self._workflow.nodes is None or self._arguments is None:
            return self._workflow.nodes is not None
        executor = self._arguments.executor or "local"
        return bool(ExecutorPluginRegistry().get_plugin(executor).common_settings.non_local_exec)

    def request(self) -> Request:
        from snakemake.settings.enums import RerunTrigger

        if (arguments := self._arguments) is None:
            return Request()
        goals = frozenset(arguments.targets or [DAILY])
        forced = {*arguments.forcerun, *(goals if arguments.force else ()), *([VALIDATE] if arguments.forceall else ())}
        return Request(goals, frozenset(forced), RerunTrigger.PARAMS in arguments.rerun_triggers)

    @cached_property
    def _arguments(self) -> Any:
        """Snakemake takes in its executor and targets only after it has read the Snakefile. Its API has none."""
        from snakemake.cli import parse_args

        if "snakemake" not in sys.argv[0]:
            return None
        with contextlib.chdir(self._workflow.rundir), contextlib.redirect_stderr(io.StringIO()):
            return parse_args(None)[1]

    def pass_to_jobs(self, word: str) -> None:
        """Jobs get this in place of the user's config, which the executor would paste into a shell command."""
        self._workflow.config_settings.config_args = [f"{_GRAPH_KEY}={word}"]
        self._workflow.config_settings.configfiles = []

    def passed_to_job(self) -> str:
        return str(self._workflow.config[_GRAPH_KEY])

    def limit(self, limits: Mapping[str, int]) -> None:
        """Limits that are set here survive `--resources`, which replaces a profile's whole list."""
        for resource, limit in limits.items():
            if resource not in self._workflow.global_resources:
                self._workflow.register_resource(resource, limit)

    def apply_stage_flags(self) -> None:
        """A rule with wildcards cannot be a target, so this hands `-R x` and `--omit-from x` on to `x_...`."""
        dag = self._workflow.dag
        forced = {rule.name for rule in dag.forcerules}
        for rule in self._workflow.rules:
            if stage_of(rule.name) in forced:
                dag.forcerules.add(rule)
            if stage_of(rule.name) in dag.omitrules:
                dag.omitrules.add(rule.name)

    def redo(self, files: Collection[Path]) -> None:
        self._workflow.dag.forcefiles.update(map(str, files))

    def disregard_changes(self, to_code: bool) -> None:
        """pipeline/reruns.py compares the settings with run.json. Snakemake's record of them may be lost."""
        from snakemake.settings.enums import RerunTrigger

        disregarded = {RerunTrigger.PARAMS, *((RerunTrigger.CODE, RerunTrigger.INPUT) if to_code else ())}
        self._workflow.dag_settings.rerun_triggers = set(self._workflow.rerun_triggers) - disregarded

    def disregard_times(self) -> None:
        """Apart from the report, a job then only runs if it is forced, or if its files are needed and missing."""
        dag = self._workflow.dag
        asked_for, files = {*dag.forcerules, *dag.targetrules}, {*dag.forcefiles, *dag.targetfiles}
        dag.rules_allowed_for_needrun = {
            rule.name
            for rule in self._workflow.rules
            if rule in asked_for or stage_of(rule.name) == REPORT or any(map(rule.is_producer, files))
        }

    def cancel_timers(self) -> None:
        """After the last job. The scheduler's wake-up calls would keep the process alive for another second."""
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()

    def jobs(self) -> list[Job]:
        return list(map(_job, self._workflow.dag.jobs))

    def jobs_to_run(self) -> dict[int, Job]:
        dag = self._workflow.dag
        return {dag.jobid(job): _job(job) for job in dag.needrun_jobs()}


def _job(job: Any) -> Job:
    outputs = tuple(Path(str(output)) for output in job.output)
    return Job(job.rule.name, job.wildcards.get("target"), outputs, str(job.log[0]) if job.log else "")

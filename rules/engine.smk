# Checks the config, and fits Snakemake to it: on this host, on a cluster, or inside a cluster's job.

import os
import sys
import time
from pathlib import Path

# A checkout needs no installing: this process and its jobs use the package beside the Snakefile.
package_parent = Path(workflow.current_basedir.get_path_or_uri(secret_free=True)).resolve().parent / "workflow"
if package_parent.is_dir():
    sys.path.insert(0, str(package_parent))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(package_parent), os.environ.get("PYTHONPATH")]))

from tiletune.cli.terminal import Terminal
from tiletune.pipeline.claims import claim
from tiletune.pipeline.engine import Engine
from tiletune.pipeline.engine.events import Events
from tiletune.pipeline.graph import Graph
from tiletune.pipeline.plan import Plan
from tiletune.pipeline.reruns import Rerun
from tiletune.pipeline.validate import SETTINGS
from tiletune.system.job import ENGINE_VARIABLE, errors_as_messages
from tiletune.system.job_records import RUNNING_SINCE_VARIABLE

os.environ[ENGINE_VARIABLE] = str(os.getpid())
engine = Engine(workflow)
if engine.is_main_process:
    with errors_as_messages():
        plan = Plan.make(engine.config_files, engine.overrides, engine.is_on_cluster(), engine.request())
        reruns = {target: Rerun(plan, target) for target in plan.graph.targets}
    graph = plan.graph
    engine.pass_to_jobs(graph.to_word())
    engine.limit(graph.needs.limits(graph.targets))
    events = Events(workflow)
    events.retry_only_the_machine()
    os.environ[RUNNING_SINCE_VARIABLE] = "" if graph.needs.on_cluster else str(time.time())
    terminal = Terminal(plan, engine)
    terminal.open(events)
else:
    graph = Graph.from_word(engine.passed_to_job())

# Python answers Ctrl-C with a traceback until a job's imports are done. In the background it gets a quiet signal.
shell.prefix("trap 'kill $! 2>/dev/null; exit 130' INT;")
shell.suffix("& wait $!")

RETRIES = graph.needs.retries if engine.is_main_process else 0


def compile_resources(compilers=lambda threads, attempt: attempt):
    """Each further try of a job with one compiler reserves the memory of one more."""
    return {
        name: lambda wildcards, threads, attempt, name=name: graph.needs.to_compile(compilers(threads, attempt))[name]
        for name in graph.needs.to_compile(1)
    }


def cores_beside_the_screen(wildcards):
    cores = engine.cores(graph.needs.on_cluster)
    compilers, gpus = graph.needs.at_once(wildcards.target, cores)
    return max(1, min(compilers, graph.needs.most_compilers, cores - max(1, gpus)))


def cores_for_the_finalists(wildcards):
    """The search of the vendor's solutions may still need a core to keep the GPU busy."""
    has_vendor_jobs = graph.shards(wildcards.target).vendor_jobs > 0
    return cores_beside_the_screen(wildcards) if has_vendor_jobs else graph.needs.most_compilers


def cores_for_the_final(wildcards):
    return 1 + cores_beside_the_screen(wildcards) if graph.builds_late(wildcards.target) else 1


def tries_left(wildcards, attempt):
    return graph.needs.retries + 1 - attempt


def benchmark_resources():
    needs = {target: graph.needs.to_benchmark(target) for target in graph.targets}
    return {
        name: lambda wildcards, name=name: needs[wildcards.target].get(name) for name in set().union(*needs.values())
    }


def final_resources():
    """On this host, all of its threads but one may be compilers."""
    compiling = {} if graph.needs.on_cluster else compile_resources(lambda threads, attempt: threads - 1)
    return benchmark_resources() | compiling


# These are input functions because they need the jobs, which do not exist while files are parsed.


def compiler_is_installed(wildcards):
    if engine.is_starting_jobs:
        with errors_as_messages():
            plan.require_compiler(wildcards.target)
    return []


def run_is_ours(wildcards):
    if engine.is_starting_jobs:
        with errors_as_messages():
            claim(Path(RUN.format(**wildcards)), plan.settings[wildcards.target].store, wildcards.target)
    return []


def choose_what_to_redo(wildcards):
    if engine.is_main_process:
        with errors_as_messages():
            engine.apply_stage_flags()
            engine.redo(reruns[wildcards.target].files_to_redo)
            engine.disregard_changes(to_code=bool(plan.frozen))
            if all(rerun.is_up_to_date for rerun in reruns.values()):
                engine.disregard_times()
    return []


def keep_finished_runs():
    with errors_as_messages():
        for rerun in reruns.values():
            rerun.before_jobs(engine.jobs_to_run().values())

# Checks the config, and names the files that the stages exchange.

import os
import re
import sys
import time
from pathlib import Path

# A checkout needs no installing: this process and its jobs use the package beside the Snakefile.
package_parent = Path(workflow.current_basedir.get_path_or_uri(secret_free=True)).resolve().parent / "workflow"
if package_parent.is_dir():
    sys.path.insert(0, str(package_parent))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(package_parent), os.environ.get("PYTHONPATH")]))

from tiletune.files import read_json
from tiletune.jobs import errors_as_messages
from tiletune.paths import library_link
from tiletune.plan import Plan, package_digest
from tiletune.report.summary import as_text

with errors_as_messages():
    plan = Plan(workflow.config_settings.configfiles, workflow.config_settings.config)

STARTED = time.time()
RUN = "results/{run}/{target}"
ROUND = RUN + "/round{round}"
LOGS = RUN + "/logs"

VALIDATED = RUN + "/run.json"
HISTORY = RUN + "/history.json"
INCUMBENTS = RUN + "/incumbents.yaml"
POOLS = RUN + "/instances.json"
ALLOCATION = RUN + "/allocation.json"
SAMPLE = ROUND + "/sample.json"
SOURCES = ROUND + "/sources.json"
HARNESS = RUN + "/harness.json"
COMPILED = ROUND + "/compile/{shard}.json"
SCREENED = ROUND + "/screen/{shard}.json"
FINALISTS = RUN + "/finalists.json"
FINAL = RUN + "/final.json"
MERGED = RUN + "/merge.json"
SUMMARY = RUN + "/summary.json"

# Without a cap Snakemake would start every GPU job at once. One set here survives `--resources`.
if "gpu" not in workflow.global_resources:
    workflow.register_resource("gpu", 1)


wildcard_constraints:
    run="[^/]+",
    target="|".join(map(re.escape, plan.targets)),
    round=r"\d+",
    shard=r"\d+",


def for_run(*patterns):
    return expand(patterns, run=plan.run, target=plan.targets, round=range(plan.rounds))


def compile_jobs(target, rounds=range(plan.rounds), run=plan.run):
    return expand(COMPILED, run=run, target=target, round=rounds, shard=range(plan.shards(target).compile_jobs))


def screen_jobs(target, rounds=range(plan.rounds), run=plan.run):
    return expand(SCREENED, run=run, target=target, round=rounds, shard=range(plan.shards(target).benchmark_jobs))


def all_screens(wildcards):
    return screen_jobs(wildcards.target, run=wildcards.run)


def screens_to_learn_from(wildcards):
    return screen_jobs(wildcards.target, range(int(wildcards.round)), wildcards.run) if plan.learns else []


def gpus(wildcards):
    return plan.gpus(wildcards.target)


def compiler_is_installed(wildcards):
    """An input function, so that only a graph that compiles needs the compiler."""
    if not workflow.output_settings.dryrun:
        with errors_as_messages():
            plan.require_compiler(wildcards.target)
    return []


def apply_stage_flags(wildcards):
    """A rule with wildcards cannot be a target, so the jobs of the stage `x` belong to rules named `x_...`.

    This hands `-R x` and `--omit-from x` on to them, and forces the merge if a library has been deleted. It is an input
    function because the graph does not exist while files are parsed.
    """
    dag = workflow.dag
    forced = {rule.name for rule in dag.forcerules} | (set() if library_link(wildcards.target).exists() else {"merge"})
    for rule in workflow.rules:
        stage = rule.name.partition("_")[0]
        if stage in forced:
            dag.forcerules.add(rule)
        if stage in dag.omitrules:
            dag.omitrules.add(rule.name)
    return []


def print_summaries():
    for path in map(Path, dict.fromkeys(for_run(SUMMARY))):
        if path.exists() and path.stat().st_mtime >= STARTED:
            print(as_text(read_json(path)), file=sys.stderr)

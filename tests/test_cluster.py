"""The Slurm profile: in dry runs, and on a real Slurm with stand-in GPUs."""

import json
import os
import re
import shutil
import sys
from collections import Counter

import pytest

from pipeline import ROOT, Project, thorough, tiled_space
from support import lacking
from tiletune.library.logic import read_library

THREE = "gfx942,gfx950,sm_90"
CLUSTER = {
    "compile": {"partition": "cpu", "account": 1234},
    "benchmark": {
        "gfx942": {"partition": "mi300", "gpu_model": "mi300x"},
        "sm_90": {"partition": "h100", "minutes": 30},
    },
}


def planned(log):
    """Each job's rule, target and resources."""
    found = re.findall(
        r"^(?:local)?rule (\w+):\n(?:    .*\n)*?    wildcards: .*target=([\w-]+).*\n(?:    .*\n)*?    resources: (.*)",
        log,
        re.M,
    )
    return [
        (rule, target, dict(pair.split("=") for pair in resources.split(", "))) for rule, target, resources in found
    ]


@pytest.mark.parametrize(
    "flags",
    [["--workflow-profile", "slurm"], *thorough(["--profile", "slurm"], ["--profile=profiles/slurm"])],
    ids=" ".join,
)
def test_each_job_asks_for_its_own_nodes_and_their_number_follows_the_shards(project, flags):
    project.write("config/config.yaml", json.dumps({"cluster": CLUSTER}))
    jobs = planned(project.call("run", "daily", "-n", *flags, "--config", f"target={THREE}", "budget=8000").stdout)
    counts = Counter(rule for rule, _, _ in jobs)
    assert [counts[rule] for rule in ("sample_round", "compile_shard", "benchmark_shard")] == [36, 504, 72]
    assert len(jobs) < 700
    keys = ("slurm_partition", "slurm_account", "gpu", "gpu_model", "runtime")
    asked = {(rule, target): tuple(map(resources.get, keys)) for rule, target, resources in jobs}
    for rule in ("compile_harness", "compile_shard", "benchmark_finalists", "merge_target"):
        assert asked[rule, "sm_90"] == ("cpu", "1234", None, None, "120")
    for rule in ("benchmark_shard", "benchmark_final"):
        assert asked[rule, "gfx942"] == ("mi300", None, "1", "mi300x", "120")
        assert asked[rule, "gfx950"] == (None, None, "1", None, "120")
        assert asked[rule, "sm_90"] == ("h100", None, "1", None, "30")


def test_the_finalists_leave_a_core_to_the_search_of_the_vendor_s_solutions(project):
    settings = ("target=sm_90", "ops=gemm_universal", "kernels=[tiletune,vendor]", "budget=8")
    log = project.call("run", "daily", "-n", "--cores", "4", "--config", *settings).stdout
    assert re.search(r"^rule benchmark_finalists:\n(?:    .*\n)*?    threads: (\d+)", log, re.M)[1] == "3"


def test_a_cluster_needs_a_target_but_a_local_run_with_jobs_does_not(project):
    assert "needs 'target'" in project.call("run", "-n", "--profile", "slurm", status=2).stderr
    assert "emu-gfx942" in project.call("run", "-n", "--jobs", "4").stdout


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("flags", "targets"),
    [(["--profile", "slurm"], ["emu-gfx942"]), (["--workflow-profile", "slurm"], ["emu-gfx942", "emu-gfx1201"])],
    ids=["one target", "two targets"],
)
def test_on_a_real_slurm(project, leases, flags, targets):
    if os.geteuid() or not shutil.which("slurmctld"):
        lacking("a private Slurm needs root and slurmctld")
    cluster = Project(project.folder, (ROOT / ".ci/with-slurm", sys.executable, "-m", "tiletune"))
    shapes = cluster.write('it\'s $(touch injected) `touch injected` "shapes".csv', "m,n,k,dtype\n48,64,96,fp16\n").name
    cluster.write("config/spaces/gemm_universal.yaml", tiled_space(group_m={"min": 1, "max": 9}))
    nodes = {"compile": {"partition": "cpu"}, "benchmark": {target: {"partition": "gpu"} for target in targets}}
    cluster.write(
        "my cluster.json", json.dumps({"cluster": nodes, "run": "first", "ops": "gemm_universal", "target": targets})
    )
    # The first job is cancelled, as one that is pre-empted would be. Its compiler ignores the signal.
    cancel = 'trap "" TERM; scancel "$SLURM_JOB_ID"; sleep 600'
    cluster.write("cxx", f'#!/bin/sh\n[ -z "$SLURM_JOB_ID" ] || ! mkdir once || {{ {cancel}; }}\nexec g++ "$@"').chmod(
        0o755
    )
    cluster.call(
        *("run", "daily", *flags, "--configfile", "my cluster.json"),
        *("--slurm-status-command", "squeue", "--slurm-no-account"),
        *("--slurm-init-seconds-before-status-checks", 1, "--seconds-between-status-checks", 1),
        *("--config", f"shapes={shapes}", "compilers={cxx: {path: ./cxx}}"),
    )

    assert cluster.processes() == []
    jobs = [line.split() for line in (cluster.folder / "slurm-jobs.txt").read_text().splitlines()]
    completed = Counter(comment for comment, *_, state in jobs if state == "COMPLETED")
    assert set(completed.values()) == {1}
    assert (len(completed), len(jobs)) == (8 * len(targets), 8 * len(targets) + 1)
    for comment, partition, gpus, *_ in jobs:
        on_gpu = re.match("rule_benchmark_(shard|final)_", comment)
        assert (partition, gpus.endswith("gpu:1")) == (("gpu", True) if on_gpu else ("cpu", False))
    assert not (cluster.folder / "injected").exists()
    assert [len(read_library(cluster.folder / "library" / target).rows) for target in targets] == [1] * len(targets)
    assert len(cluster.stored()) == 9 * len(targets)
    assert {record["bus"] for record in cluster.stored()} <= {"emulator:0", "emulator:1"}

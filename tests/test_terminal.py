"""A user's first minutes: help, the doctor, the self-test, progress, and what a mistake looks like."""

import contextlib
import csv
import importlib.util
import json
import os
import pty
import re
import subprocess
import sys

import pytest
import typer

from pipeline import Checkout, command, tiled_space
from tiletune.cli import progress
from tiletune.cli.app import app
from tiletune.cli.progress import Progress
from tiletune.core.errors import InputError
from tiletune.ops import BUILT_IN
from tiletune.pipeline.engine import Job
from tiletune.pipeline.forecast import forecast
from tiletune.pipeline.pace import pace_of
from tiletune.pipeline.plan import Plan
from tiletune.targets import find_target

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_help_with_an_example_whose_flags_exist(name):
    example = re.search(rf"Example: tiletune {name}\b(.*)", command(name, "--help", COLUMNS="200").stdout)[1]
    flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
    assert name == "run" or set(re.findall(r" (--?[a-z][a-z-]*)", example)) <= flags


@pytest.mark.parametrize("path", ["absent.csv", "folder", "noise.csv", "noise.yaml", "empty.csv"])
@pytest.mark.parametrize(
    "words",
    [
        "shapes {}",
        "plan --configfile {} --config budget=-1",
        "plan --config shapes={}",
        "plan {}",
        "enumerate {} --op reduce --target gfx942 --dtype fp16 --layout r",
        "sample {} --budget 1",
        "replay {} --budget 1",
        "compare {0} --library {0}",
        "overrides --library {}",
        "rollback --library {}",
        "merge {0} {0} -o {0}",
        "select {0} {0}",
        "export {}",
        "repro {0} --run {0}",
        "trim --store {}",
        "self-test --target {}",
    ],
)
def test_a_wrong_file_gets_a_message_and_no_traceback(project, words, path):
    (project.folder / "folder").mkdir()
    project.write("empty.csv", "")
    for name in ("noise.csv", "noise.yaml"):
        (project.folder / name).write_bytes(bytes(range(128, 256)) * 3)
    with pytest.raises(InputError):
        command(*words.format(path).split())


def test_the_doctor_says_what_to_install_and_notices_a_compiler_that_does_not_work(project):
    broken = project.write("old/hipcc", "#!/bin/sh\necho 'error: unknown target'; exit 1")
    broken.chmod(0o755)
    compilers = {name: {"path": str(broken)} for name in ("hipcc", "nvcc")}
    project.write("config/config.yaml", json.dumps({"target": ["gfx950", "emu-gfx950"], "compilers": compilers}))
    done = command("doctor")
    statuses = {row["item"]: row["status"] for row in csv.DictReader(done.stdout.splitlines())}
    assert statuses.items() >= {"hipcc": "broken", "g++": "found", "objcopy": "found"}.items()
    assert re.search(r"gfx950 is not ready.*unknown target.*Install AMD's ROCm", done.stderr)
    assert "emu-gfx950 is ready" in done.stderr


def test_a_self_test_that_cannot_start_still_leaves_its_file(project):
    project.write("config/config.yaml", "compilers: {cxx: {flags: --no-such-flag}}")
    with pytest.raises(InputError, match="no-such-flag"):
        command("self-test", "--target", "emu-gfx1100", "-o", "bug.json")
    written = json.loads((project.folder / "bug.json").read_text())
    assert "no-such-flag" in written["error"]
    assert "ok" not in {kernel["status"] for kernel in written["kernels"]}


@pytest.mark.thorough
def test_the_self_test_runs_every_family_and_instruction_and_finds_a_broken_one(tmp_path):
    checkout, target = Checkout(tmp_path), find_target("emu-gfx942")
    checkout.edit("gemm/tiled/kernel.hpp", "void run() const {", "void run() const { if (Config::dies > 1) return;")
    done = checkout.tiletune("self-test", status=1)
    written = json.loads((tmp_path / "tiletune-self-test.json").read_text())
    statuses = {BUILT_IN.named_instance(each["kernel"], target): each["status"] for each in written["kernels"]}
    assert statuses == {kernel: "wrong" if kernel.parameters.get("by_die") else "ok" for kernel in statuses}
    assert "wrong" in statuses.values()
    families = {(op, name) for op in BUILT_IN for name, it in BUILT_IN[op].families.items() if it.runs_on(target)}
    assert {(row["op"], row["family"]) for row in csv.DictReader(done.stdout.splitlines())} == families
    tiled = [kernel for kernel in statuses if kernel.family == "tiled"]
    assert {each.types for each in tiled} == {each.types for each in BUILT_IN["gemm_universal"].variants_on(target)}
    assert {(each.dtype, tuple(each.parameters[f"warp_tile_{side}"] for side in "mnk")) for each in tiled} == {
        (dtype, shape) for dtype, unit in target.matrix_units.items() for shape in unit.shapes
    } - {("fp32", (32, 32, 2))}  # the default space has this instruction only four in a row, as 32x32x8
    assert {check["name"]: check["status"] for check in written["checks"]} == {
        "Stream-K on several streams": "ok",
        "a small run": "ok",
        "the library in PyTorch": "ok" if importlib.util.find_spec("torch") else "not_run",
    }
    assert [(timing["status"], timing["time_us"] > 0) for timing in written["timings"]] == [("ok", True)] * 3


def test_a_terminal_gets_a_bar_and_its_cursor_back(project):
    project.write("config/spaces/gemm_universal.yaml", tiled_space(group_m=[1, 2]))
    ours, theirs = pty.openpty()
    words = project.pipeline("codegen", shapes=project.write("s.csv", "m,n,k,dtype\n8,8,8,fp16\n"))
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-m", "tiletune", *map(str, words)], stderr=theirs, env=environment) as run:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # as a terminal says that it has closed
            while True:
                shown += os.read(ours, 4096)
    assert run.returncode == 0
    assert "━" in shown.decode()
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")
    assert b"rule " not in shown
    assert "localrule codegen_round" in project.log()


def test_a_dry_run_states_the_count_the_time_and_the_memory(project):
    told = project.run("daily", "-n", target="gfx942", budget=8000).stderr
    assert re.search(r"gfx942: up to 8,000 instances on \d+ problems in about .* min, .* 2 compilers in 3.0 GB", told)


def test_the_time_left_follows_the_pace_that_is_seen(project, monkeypatch):
    now, plan = [0], Plan.make([], {"run": "first", "target": "gfx942", "budget": 3200, "rounds": 1, "ops": "reduce"})
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    shards = plan.graph.shards("gfx942")
    rules = ["compile_shard"] * shards.compile_jobs + ["benchmark_shard"] * shards.benchmark_jobs
    watched = Progress(plan, {place: Job(rule, "gfx942") for place, rule in enumerate(rules)}, cores=16)
    for place in range(0, len(rules), 2):
        watched.finish(place)
    now[0] = 3600
    assert watched.doing() == "1,600 of 3,200 instances screened, 1,600 compiled"
    assert 50 <= int(re.fullmatch(r"about (\d+) min left", watched.time_left())[1]) <= 60


def test_a_forecast_goes_by_the_last_run_that_was_large_enough(project):
    stages = {"compile": {"job_seconds": 400}, "screen": {"job_seconds": 50}, "final": {"seconds": 30}}
    stages["merge"] = {"seconds": 9}
    for name, count in (("large", 100), ("small", 2)):
        counts = dict.fromkeys(("sampled", "compiled", "timed"), count)
        summary = {"version": 2, "run": name, "card": "MI300X", "protocol": "any", "provenance": {"finished": ""}}
        summary |= {"problems": [{"key": "any", "time_us": 1}] * 10, "workload": {"speedup": None}}
        project.write(
            f"results/{name}/gfx942/summary.json", json.dumps(summary | counts | {"time": {"stages": stages}})
        )
    assert pace_of(find_target("gfx942")).origin == "the run large"
    shapes = project.write("s.csv", "m,n,k,dtype\n" + "".join(f"{64 * m},64,64,fp16\n" for m in range(1, 21)))
    config = {"target": "gfx942", "shapes": str(shapes), "budget": 1000, "rounds": 1, "gpus": 2}
    plan = Plan.make([], config, on_cluster=True)
    assert forecast(plan, "gfx942", 1000, cores=4) == (0, 1000, 69)
    assert forecast(plan, "gfx942", 1000, cores=64) == (0, 250, 69)


def test_the_pace_leaves_out_the_time_that_jobs_take_to_start(project):
    stages = {"codegen": {"jobs": 2, "job_seconds": 3}, "compile": {"jobs": 28, "job_seconds": 142}}
    summary = {"version": 2, "run": "short", "card": "MI300X", "protocol": "any", "provenance": {"finished": ""}}
    summary |= {"problems": [], "workload": {"speedup": None}, "time": {"stages": stages}}
    counts = dict.fromkeys(("sampled", "compiled", "timed"), 100)
    project.write("results/short/gfx942/summary.json", json.dumps(summary | counts))
    assert pace_of(find_target("gfx942")).compile == 1


def test_cores_that_a_small_run_has_no_jobs_for_do_not_shorten_its_forecast(project):
    plan = Plan.make([], {"target": "gfx942", "budget": 8, "ops": "reduce"})
    assert forecast(plan, "gfx942", 8, cores=16) == forecast(plan, "gfx942", 8, cores=1)

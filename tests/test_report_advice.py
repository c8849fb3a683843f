"""Each loss to the vendor gets advice, with a command that works as it is printed."""

import dataclasses
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from pipeline import ROOT
from report_days import Days, shapes_of, with_comparison
from tiletune.build.backends import find_checkouts
from tiletune.config.config import Config
from tiletune.formats.op_folder import read_op_folder
from tiletune.formats.workloads import read_shapes
from tiletune.library.logic import read_library
from tiletune.pipeline.plan import Plan
from tiletune.report.follow_up import FollowUp
from tiletune.store.manifests import Entry
from tiletune.targets import find_target

EMULATOR = "emu-gfx942"
SHAPES = "m,n,k,dtype,calls\n16,32,64,fp16,7\n32,32,64,fp16,1\n"


def with_fallback(final):
    loser = final.comparisons[0]
    fallback = Config().ops.fallback(loser.problem.variant, find_target(EMULATOR))
    return with_comparison(final, 16, entries=[Entry(fallback, replace(loser.entries[0].result, kernel=fallback.name))])


def with_survey(final):
    """The winner on m = 32 is slow on m = 16, but has few calls there to lose."""
    (loser,), (winner,) = (comparison.entries for comparison in final.comparisons)
    slow = Entry(winner.kernel, replace(loser.result, kernel=winner.kernel.name, time_us=1.25 * loser.result.time_us))
    return replace(final, survey=[replace(final.comparisons[0], entries=[loser, slow]), final.comparisons[1]])


def each_its_own_winner(kernel, problem):
    return problem.sizes["m"] / 10 * (1 + (kernel.parameters["stages"] != problem.sizes["m"] // 16))


# What makes the problem with m = 16 lose for each cause.
CAUSES = {
    "untried": {"budget": 1},
    "exhausted": {},
    "estimates": {"benchmark": {}},
    "alignment": {"shapes": "ragged.csv"},
    "fallback": {"edit": with_fallback},
    "tolerance": {"edit": lambda final: with_comparison(final, 16, vendor_missed_tolerance=True)},
    "noise": {"edit": lambda final: with_comparison(final, 16, vendor_noise=0.2)},
    "pruned": {"edit": with_survey, "clock": each_its_own_winner, "merge": {"prune_loss": 0.5}},
}


def lose(folder, cause, **config):
    ratios = {} if cause == "pruned" else {16: 0.77}
    days = Days(folder, SHAPES, ratios, EMULATOR, tile_n=32, split_k=1, group_m=1, vector=1)
    days.project.write("ragged.csv", SHAPES.replace("16,32,64", "16,33,61"))
    clock = {"clock": lambda _, problem: problem.sizes["m"] / 10}
    (advice,) = days.tune("day1", stages=[1, 2], **clock | CAUSES[cause] | config)["advice"]
    return days, advice


def plan_of(advice):
    *start, file = shlex.split(advice["command"])
    assert start == ["tiletune", "run", "daily", "--configfile"]
    return Plan.make([Path(file)], {})


@pytest.mark.parametrize("cause", CAUSES)
def test_a_loss_gets_the_advice_for_its_cause_and_never_a_no(project, cause):
    days, advice = lose(project.folder, cause)
    assert (advice["cause"], advice["problems"]) == (cause, [days.findings["day1"].run.problems[0].key])
    assert days.lines("day1")["advice"].endswith(advice["command"])
    assert "**Is more tuning worth it?** Yes" in days.text("day1", "summary.md")
    assert all(advice["command"] in days.text("day1", page) for page in ("report.html", "summary.md"))
    assert ("config/spaces/gemm_universal.yaml" in advice["text"]) == (cause in ("exhausted", "fallback"))


@pytest.mark.parametrize("cause", sorted(CAUSES.keys() - {"noise"}))
def test_the_command_tunes_the_losing_problem_alone(project, cause):
    _, advice = lose(project.folder, cause)
    plan = plan_of(advice)
    ((demand,), settings) = plan.settings[EMULATOR].problems, plan.settings[EMULATOR]
    sizes = (16, 33, 64) if cause == "alignment" else (16, 32, 64)
    assert (tuple(demand.problem.sizes.values()), demand.problem.alignment, demand.calls) == (sizes, 16, 7)
    assert (plan.graph.run, settings.benchmark.skip_ratio, settings.merge.prune_loss or 0) == (f"day1-{cause}", 0, 0)


def test_the_command_keeps_the_settings_that_the_run_got_on_its_command_line(project):
    project.write("config/config.yaml", "ops: [gemm_universal, reduce]\n")
    unusual = {"compilers": {"cxx": {"flags": "-O1 -DA='b c'"}}, "benchmark": {"spacing": "apart"}, "store": "other"}
    days, advice = lose(project.folder, "untried", **unusual)
    old, new = days.findings["day1"].run.settings, plan_of(advice).settings[EMULATOR]
    assert (new.compiler, new.benchmark, new.store, new.spaces) == (old.compiler, old.benchmark, "other", old.spaces)


def test_the_command_works_after_a_run_that_also_tuned_a_triton_op(project):
    days, _ = lose(project.folder, "untried")
    run, triton = days.findings["day1"].run, read_op_folder(ROOT / "examples/triton_matmul")
    settings = replace(run.settings, spaces=run.settings.spaces | {triton.op.name: triton.space})
    run = dataclasses.replace(run, settings=settings, ops=run.ops.with_ops([triton.op]))
    command = FollowUp(run, "any", run.calls, project.folder).tune(with_estimates=True, with_pruning=True)
    assert Config([Path(shlex.split(command)[-1])]).settings.kernels == ["tiletune"]


def test_the_command_keeps_the_checkout_that_the_run_got_on_its_command_line(project):
    days, _ = lose(project.folder, "untried")
    project.write("ck/include/ck_tile/ops/gemm.hpp", "")
    run, checkouts = days.findings["day1"].run, find_checkouts(Config([], {"ck": {"path": "ck", "flags": "-DA='b c'"}}))
    run = dataclasses.replace(run, settings=replace(run.settings, checkouts=checkouts))
    command = FollowUp(run, "any", run.calls, project.folder).tune(with_estimates=True, with_pruning=True)
    assert find_checkouts(Config([Path(shlex.split(command)[-1])])) == checkouts != {}


def test_the_shape_file_states_any_problem_exactly(project):
    days, _ = lose(project.folder, "untried")
    rows = ["fp8,bf16,rrr,,1,4,", "fp16,,ccr,bias+gelu,0,16,", "bf16,fp32,rcr,,0,2,3"]
    text = "m,n,k,dtype,out_dtype,layout,epilogue,beta,alignment,batch\n" + "".join(f"8,16,32,{row}\n" for row in rows)
    calls = read_shapes([project.write("s.csv", text)])
    command = FollowUp(days.findings["day1"].run, "any", calls, project.folder).compare()
    assert read_shapes([Path(shlex.split(command)[2])]) == calls


def test_every_loss_is_in_one_advice_and_the_worst_comes_first(tmp_path):
    ratios = {16 * place: 0.98 - place / 100 for place in range(1, 10)}
    days = Days(tmp_path, shapes_of([*ratios, 512]), ratios)
    summary = days.tune("day1", edit=lambda final: with_comparison(final, 48, vendor_missed_tolerance=True))
    heights = {problem["key"]: problem["m"] for problem in summary["problems"]}
    assert [(each["cause"], [heights[key] for key in each["problems"]]) for each in summary["advice"]] == [
        ("exhausted", [144, 128, 112, 96, 80, 64, 32, 16]),
        ("tolerance", [48]),
    ]


@pytest.mark.thorough
@pytest.mark.parametrize("cause", sorted(CAUSES))
def test_the_command_works_when_pasted(project, cause):
    _, advice = lose(project.folder, cause)
    if cause == "noise":
        project.run("daily", run="real", shapes="shapes.csv", budget=1)
    done = project.call(*shlex.split(advice["command"])[1:])
    if cause == "noise":
        assert done.stdout.splitlines()[1].startswith("16,32,64,1,fp16,rcr,gemm_universal")
    else:
        assert "1 of 1 verified" in done.stderr
        assert [problem.sizes["m"] for problem in read_library(project.library).rows] == [16]

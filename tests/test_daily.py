"""The whole pipeline in the emulator. The tests share one folder and its store."""

import csv
import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from pipeline import SHAPES, Project, tiled_space
from tiletune.core.status import Status
from tiletune.library.logic import read_library
from tiletune.store.manifests import FINAL
from tiletune.store.store import Store


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("daily run"))
    project.write("my {shapes}.csv", SHAPES + "8,8,8,fp64,rcr\n4096,4096,4096,fp16,rcr\n")
    project.write("config/spaces/gemm_universal.yaml", tiled_space(vector=[1, 8], stages=[1, 2], split_k=[1, 2]))
    project.write("config/config.yaml", "shapes: my {shapes}.csv\nbudget: 5\nrounds: 2\n")
    project.first_output = project.run("daily").stderr
    project.first_summary = project.json("summary")
    return project


def stored_binaries(project):
    return {path: path.stat().st_mtime_ns for path in (project.folder / "store").rglob("*.so")}


def screened_results(project):
    lines = [line for path in (project.folder / "store").rglob("*.jsonl") for line in path.read_text().splitlines()]
    return sorted(line for line in lines if json.loads(line)["stage"] == "screen")


def test_the_budget_is_spent_and_every_file_is_written(tuned):
    assert (tuned.first_summary["compiled"], tuned.first_summary["timed"]) == (5, 5)
    assert len(set(tuned.chosen())) == 5
    assert {path.stem for path in tuned.results().glob("round*/sources/*.hip")} == set(tuned.chosen())
    rows = tuned.measurements()
    assert {"op", "kernel", "m", "n", "k", "batch", "dtype", "layout", "status", "time_us"} <= rows[0].keys()
    assert {row["status"] for row in rows} == {"ok"}
    assert all(float(row["time_us"]) > 0 for row in rows)
    assert "say nothing about a GPU" in (tuned.results() / "report.html").read_text()
    for name in ("logic.yaml", "libtiletune.so", "include/tiletune.h", "src/dispatcher/catalog.hip", "manifest.json"):
        assert (tuned.library / name).is_file()


def test_the_run_ends_with_a_table_that_names_what_it_skipped(tuned):
    assert "5 tried, 5 compiled, 5 screened" in tuned.first_output
    assert "absent" in tuned.first_output
    wrong_type, too_large = tuned.first_summary["skipped"]
    assert wrong_type.startswith("8x8x8 fp64 rcr")
    assert too_large.startswith("4096x4096x4096 fp16 rcr")


def test_progress_comes_in_instances_and_in_plain_lines(tuned):
    lines = re.findall(r"^tiletune: (.*), (?:about \d+ (?:s|min) left|nearly done)$", tuned.first_output, re.MULTILINE)
    assert lines[0] == "0 of 5 instances screened, 0 compiled"
    assert lines[-3:] == ["timing the finalists", "building the library", "writing the report"]
    assert "\x1b" not in tuned.first_output


def test_the_summary_says_where_the_time_went(tuned):
    spent = tuned.first_summary["time"]
    jobs = {stage: each["jobs"] for stage, each in spent["stages"].items()}
    once = ("harness", "leaders", "finalists", "final", "merge")
    assert jobs.items() >= {"compile": 2, "screen": 2, **dict.fromkeys(once, 1)}.items()
    assert 0 < max(each["seconds"] for each in spent["stages"].values()) < spent["seconds"] <= spent["job_seconds"]


def test_the_plan_counts_what_is_stored_and_writes_nothing(tuned):
    before = set(tuned.folder.rglob("*"))
    done = tuned.call("plan", "--cores", 2, "--config", "run=next", "ops=gemm_universal")
    assert done.stdout == "target,op,feasible,stored,new,planned\nemu-gfx942,gemm_universal,8,5,3,3\n"
    assert re.search(r"3 instances on 2 problems in about \d+ s, .* with 2 compilers in 3.0 GB", done.stderr)
    assert "it skips 2 of the shapes" in done.stderr
    assert set(tuned.folder.rglob("*")) == before


def test_snakemake_s_own_report_has_the_figures(tuned, tmp_path):
    tuned.run("daily", "--report", tmp_path / "all.zip")
    names = {Path(name).name for name in zipfile.ZipFile(tmp_path / "all.zip").namelist()}
    assert names >= {"report.html", "roofline.svg", "returns.svg", "trend.svg"}


@pytest.mark.thorough
def test_the_manifest_says_why_and_repeats_the_selection_elsewhere(tuned, project):
    manifest = tuned.json("chosen_instances")
    assert {"op", "dtype", "layout", "arch", "seed", "tier", "sampler_method", "git_sha"} <= manifest.keys()
    for instance in manifest["instances"]:
        assert {"instance_hash", "tile_m", "arch", "seed", "git_sha"} <= instance.keys()
        assert instance["why"].partition(",")[0] in ("guess", "model", "sobol", "lhs", "maximin")
    project.target = "gfx942"
    project.run(
        "sample",
        run="other",
        shapes=project.write("s.csv", SHAPES),
        instances=tuned.results() / "chosen_instances.json",
    )
    assert project.chosen("other") == tuned.chosen()
    for config, message in [
        ({"shapes": project.write("b.csv", "m,n,k,dtype\n8,8,8,bf16\n")}, "no shape needs them"),
        ({"max_instances": "{gemm_universal: 4}"}, "it lists 5 for gemm_universal"),
    ]:
        assert (
            message
            in project.run("sample", status=2, instances=tuned.results() / "chosen_instances.json", **config).stderr
        )


def test_a_second_daily_does_nothing(tuned):
    tuned.run("daily")
    assert "Nothing to be done" in tuned.run("daily").stderr


@pytest.mark.thorough
@pytest.mark.parametrize("stage", ["validate", "compile"])
def test_forcing_a_stage_repeats_its_jobs_but_no_stored_work(tuned, stage):
    before = tuned.chosen(), stored_binaries(tuned), screened_results(tuned)
    assert "rule " not in tuned.run("daily", "-R", stage).stderr
    assert "rule compile_shard" in tuned.log()
    assert "rule benchmark_final" in tuned.log()
    assert tuned.work_done() == (0, 0)
    assert (tuned.chosen(), stored_binaries(tuned), screened_results(tuned)) == before


def test_compare_goes_through_the_dispatcher(tuned):
    shapes = tuned.write("compare.csv", SHAPES + "5,7,9,bf16,ccr\n5,7,9,int8,ccr\n")
    done = tuned.call("compare", shapes, "--library", tuned.library)
    exact, _, fallback, untunable = csv.DictReader(done.stdout.splitlines())
    rows = read_library(tuned.library).rows
    assert exact["kernel"] == next(row.kernel.name for problem, row in rows.items() if problem.sizes["m"] == 48)
    assert fallback["kernel"].startswith("gemm_universal_bf16_ccr")
    assert float(fallback["time_us"]) > 0
    assert fallback["vendor_us"] == untunable["time_us"] == ""
    assert "5x7x9 int8 ccr: unsupported" in done.stderr


def test_a_deleted_library_is_made_again(tuned):
    tuned.library.unlink()
    tuned.run("daily")
    assert len(read_library(tuned.library).rows) == 2


@pytest.mark.thorough
def test_later_runs_try_only_what_is_new_and_keep_earlier_rows(tuned, tmp_path):
    project = Project(shutil.copytree(tuned.folder, tmp_path / "moved", symlinks=True))
    shapes = project.write("two.csv", SHAPES)
    project.run("daily", run="second", shapes=shapes, budget="weekly")
    assert project.work_done("second") == (3, 3)
    assert len({*project.chosen(), *project.chosen("second")}) == 8

    before = stored_binaries(project), screened_results(project)
    project.run("daily", run="third", shapes=shapes)
    assert (project.chosen("third"), project.work_done("third")) == ([], (0, 0))
    assert (stored_binaries(project), screened_results(project)) == before
    assert project.json("summary", "third")["verified_problems"] == 2

    project.run("daily", run="fourth", shapes=project.write("new.csv", "m,n,k,dtype\n16,24,64,fp16\n"), budget=2)
    assert project.work_done("fourth") == (0, 2)
    assert sorted(problem.sizes["m"] for problem in read_library(project.library).rows) == [16, 33, 48]


@pytest.mark.thorough
def test_a_failure_in_the_final_comparison_outlasts_a_rerun(tuned, tmp_path):
    project = Project(shutil.copytree(tuned.folder, tmp_path / "copy", symlinks=True))
    project.run("daily")
    entry = FINAL.read(project.results() / "final.json").comparisons[0].entries[0]
    flaky = replace(entry.result, status=Status.WRONG, time_us=None)
    build = project.json("run")["builds"]["gemm_universal/tiled"]
    Store(project.folder / "store", project.target).add_result(build, flaky)
    project.run("daily", "-R", "validate")
    assert project.json("summary")["failures"] == {"wrong": 1}
    assert flaky.kernel not in [kernel.name for kernel in read_library(project.library).kernels()]


@pytest.mark.thorough
def test_a_library_is_built_from_its_logic_alone(tuned, project):
    project.write(f"library/{project.target}/logic.yaml", (tuned.library / "logic.yaml").read_text())
    project.run("daily", budget=0, shapes=project.write("new.csv", "m,n,k,dtype\n8,8,8,bf16\n"))
    assert sorted(each["problem"]["sizes"]["m"] for each in project.json("final")["comparisons"]) == [8, 33, 48]
    assert len(read_library(project.library).rows) == 3

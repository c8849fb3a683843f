"""Sums a run up: as data, as a few lines, and as a page."""

import statistics
from collections import Counter, defaultdict
from dataclasses import asdict, replace
from pathlib import Path

import jinja2

from tiletune.build.binaries import shippable
from tiletune.failures import repro_command
from tiletune.files import Json
from tiletune.library.contest import verified_rows
from tiletune.library.efficiency import by_distance
from tiletune.library.logic import Logic, read_library
from tiletune.ops import OPS, named_instance
from tiletune.paths import library_link
from tiletune.problem import Problem
from tiletune.run import Run
from tiletune.store import INCONCLUSIVE, OK, is_failure
from tiletune.workload import coverage_line


def summarise(run: Run, compiles: list[Json], screens: list[Json], final: Json, merged: Json, time_spent: Json) -> Json:
    results = [result for screened in screens for result in screened["results"]]
    results += final["failures"]
    deferred = {result["kernel"]: result for result in results if result["status"] in INCONCLUSIVE}
    failed = {result["kernel"]: result for result in reversed(results) if is_failure(result["status"])}
    logic = read_library(Path(merged["library"]))
    surveys = {Problem(**race["problem"]): race for race in final["survey"]}
    problems = [_problem_summary(run, logic, race, surveys) for race in final["races"]]
    speedups = [entry["speedup"] for entry in problems if entry["speedup"]]
    raced = (Problem(**race["problem"]) for race in final["races"])
    unserved = [f"{problem}: no kernel supports it and verifies" for problem in raced if problem not in logic.rows]
    return {
        "run": run.name,
        "target": run.target.name,
        "emulated": run.target.emulated,
        "device": final["device"],
        "protocol": run.policy.protocol,
        "compiler": run.toolchain.version,
        "library": str(library_link(run.target.name)),
        "sampled": sum(len(shard["picks"]) for shard in compiles),
        "compiled": sum(shard["compiled"] for shard in compiles),
        "timed": sum(screened["timed"] for screened in screens),
        "spilling": sum(screened["spilling"] for screened in screens),
        "time": time_spent,
        "failures": dict(Counter(result["status"] for result in failed.values())),
        "stop_on_failure": run.policy.stop_on_failure,
        "deferred": [_fault(run, result) for _, result in sorted(deferred.items())],
        "verified_problems": sum(entry["kernel"] is not None for entry in problems),
        "rows_changed": len(merged["changes"]),
        "kernels": len(logic.kernels()),
        "stale": dict(Counter(entry["cause"] for entry in merged["stale"])),
        "regressions": merged["regressions"],
        "distance": logic.distance,
        "leave_one_out": _leave_one_out(run, logic, final),
        "vendor": final["vendor"],
        "speedup": statistics.geometric_mean(speedups) if speedups else None,
        "workload": {**run.settings["coverage"], **_by_calls(problems)},
        "ops": _by_op(problems),
        "skipped": [*run.settings["skipped"], *final["skipped"], *unserved],
        "problems": problems,
        "failed": [_fault(run, result) for _, result in sorted(failed.items())],
    }


def _fault(run: Run, result: Json) -> Json:
    return {
        **{key: result[key] for key in ("kernel", "status", "detail")},
        "parameters": named_instance(result["kernel"], run.target).parameters,
        "problem": result["trial"] and result["trial"]["case"]["problem"],
        "repro": repro_command(run, result["kernel"]),
    }


def _leave_one_out(run: Run, logic: Logic, final: Json) -> Json:
    times = {
        Problem(**race["problem"]): {
            kernel: row.time_us for kernel, row in verified_rows(run, race, set(final["barred"])).items()
        }
        for race in final["survey"][: run.policy.survey]
    }
    return by_distance(replace(logic, rows={key: row for key, row in logic.rows.items() if key in times}), times)


def _problem_summary(run: Run, logic: Logic, race: Json, surveys: dict[Problem, Json]) -> Json:
    """The library's kernel with its time in this run, which is the one that the vendor's was interleaved with."""
    problem = Problem(**race["problem"])
    kernel = logic.rows[problem].kernel.name if problem in logic.rows else None
    times_by_op: dict[str, list[float]] = defaultdict(list)
    for entry in race["entries"]:
        if entry["result"]["status"] == OK:
            times_by_op[entry["kernel"]["op"]].append(entry["result"]["time_us"])
    if all(entry["kernel"]["name"] != kernel for entry in race["entries"]):  # pruning has chosen it
        race = surveys.get(problem, race)
    time = next((entry["result"]["time_us"] for entry in race["entries"] if entry["kernel"]["name"] == kernel), None)
    return {
        **asdict(problem),
        "sizes": [getattr(problem, size) for size in OPS[problem.op].sizes],
        "calls": run.calls.get(problem, 0),
        "kernel": kernel,
        "resources": shippable(run, logic.rows[problem].kernel).resources() if kernel else {},
        "time_us": time,
        "tflops": time and OPS[problem.op].flops(problem) / time / 1e6,
        "gbps": time and OPS[problem.op].least_bytes(problem) / time / 1e3,
        "best_us_by_op": {kernel_op: min(times) for kernel_op, times in times_by_op.items()},
        "vendor_us": race["vendor_us"],
        "vendor_note": race["vendor_note"],
        "speedup": time and race["vendor_us"] and race["vendor_us"] / time,
    }


def _by_calls(problems: list[Json]) -> Json:
    """The time of all calls, and the vendor's over ours on those that it was timed on."""
    timed = [entry for entry in problems if entry["time_us"]]
    paired = [entry for entry in timed if entry["vendor_us"] and entry["calls"]]

    def total(entries: list[Json], time: str) -> float:
        return float(sum(entry["calls"] * entry[time] for entry in entries))

    speedup = total(paired, "vendor_us") / total(paired, "time_us") if paired else None
    return {"calls": sum(entry["calls"] for entry in timed), "time_us": total(timed, "time_us"), "speedup": speedup}


def _by_op(problems: list[Json]) -> Json:
    """For each op, its problems, and its kernels' speed over the usual alternative's where that was timed."""
    ops = {}
    for op in OPS:
        raced = [entry for entry in problems if op in entry["best_us_by_op"]]
        times = [(entry["vendor_us"], entry["best_us_by_op"][op]) for entry in raced]
        ratios = [theirs / ours for theirs, ours in times if theirs]
        if raced:
            ops[op] = {"problems": len(raced), "speedup": statistics.geometric_mean(ratios) if ratios else None}
    return ops


def headline(summary: Json) -> dict[str, str]:
    speedups = [entry["speedup"] for entry in summary["problems"] if entry["speedup"]]
    speed = summary["vendor"]
    if speedups:
        spread = f"from {min(speedups):.2f}x to {max(speedups):.2f}x"
        speed = f"{summary['speedup']:.2f}x {speed} in geometric mean of {len(speedups)}, {spread}"
    elif not speed.startswith("absent"):
        tried = any(entry["vendor_note"] for entry in summary["problems"])
        speed += " gave no verified result" if tried else " has none of these ops"
    lines = {
        "device": summary["device"] + (": its times say nothing about a GPU" if summary["emulated"] else ""),
        "instances": "{sampled} tried, {compiled} compiled, {timed} screened".format(**summary),
        "failures": ", ".join(f"{count} {status}" for status, count in sorted(summary["failures"].items())) or "none",
        "problems": f"{summary['verified_problems']} of {len(summary['problems'])} verified",
        "vendor": speed,
        "library": "{library}, {rows_changed} rows changed, {kernels} tuned kernels".format(**summary),
    }
    if summary["spilling"]:
        lines["instances"] += f", {summary['spilling']} passed over for spilling registers"
    spent = summary["time"]
    stages = sorted(spent["stages"].items(), key=lambda item: -item[1]["seconds"])[:3]
    lines["time"] = f"{spent['seconds']:.0f} s, of which " + ", ".join(
        f"{stage} {each['seconds']:.0f} s" for stage, each in stages
    )
    workload = summary["workload"]
    if workload["calls"] > len(summary["problems"]):
        lines["calls"] = f"{workload['calls']:,} take {workload['time_us'] / 1e3:,.3f} ms"
        lines["calls"] += f", at {workload['speedup']:.2f}x {summary['vendor']}" if workload["speedup"] else ""
    if workload["tuned"] < workload["of"]:
        lines["coverage"] = coverage_line(workload)
    if len(ops := summary["ops"]) > 1:
        lines["ops"] = ", ".join(op + (f" {it['speedup']:.2f}x" if it["speedup"] else "") for op, it in ops.items())
    if failed := summary["failed"]:
        lines["replay"] = failed[0]["repro"]
    if deferred := summary["deferred"]:
        lines["deferred"] = f"{len(deferred)} instances, through no fault of theirs: {deferred[0]['detail']}"
    if stale := summary["stale"]:
        lines["stale"] = ", ".join(f"{count} rows for a new {cause}" for cause, count in sorted(stale.items()))
    if regressions := summary["regressions"]:
        lines["REGRESSED"] = f"{len(regressions)} rows; {regressions[0]}"
    if unseen := summary["leave_one_out"].get(summary["distance"]):
        figures = "{mean:.2f} in the mean, {p10:.2f} at the 10th percentile, {worst:.2f} at worst".format(**unseen)
        lines["unseen"] = f"a shape without its row reaches {figures}"
    if skipped := summary["skipped"]:
        lines["skipped"] = f"{len(skipped)}, such as {skipped[0]}"
    return lines


def as_html(summary: Json) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("tiletune.report"), autoescape=True, trim_blocks=True)
    return environment.get_template("report.html.j2").render(summary, headline=headline(summary))

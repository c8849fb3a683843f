"""The careful second pass: each problem's best kernels, its incumbent and the vendor library, timed in turns."""

import heapq
from dataclasses import asdict

from tiletune.bench.device import TooLargeError
from tiletune.bench.harness import Harness
from tiletune.bench.methods import probe, race, record
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.build.binaries import build_alone, shippable
from tiletune.errors import InputError
from tiletune.files import Json
from tiletune.history import History, Record
from tiletune.library.logic import Logic, general_kernels
from tiletune.ops import OPS
from tiletune.problem import Instance, Problem
from tiletune.run import Run
from tiletune.store import Result, is_failure


def choose_finalists(run: Run, history: History, screens: list[Json], incumbents: Logic, threads: int) -> Json:
    """Also builds each finalist as it would ship."""
    records = dict(history)
    for screened in screens:
        for entry in screened["instances"]:
            records.setdefault(entry["name"], Record(Instance(**entry)))
        for entry in screened["results"]:
            records[entry["kernel"]].add([Result(**entry)])
    failed = {name for name, record in records.items() if record.failed}

    # A row whose kernel has changed or failed since it was verified must earn its place again.
    doubtful = [
        row.problem
        for row in incumbents.rows.values()
        if row.build != run.build_of(row.kernel) or row.kernel.name in failed
    ]
    finalists = {}
    for problem in dict.fromkeys([*run.problems, *doubtful]):
        timed = [
            (time, record.instance)
            for record in records.values()
            if not record.failed and (time := record.times_us.get(problem.key))
        ]
        best = [instance for _, instance in heapq.nsmallest(run.settings["benchmark"]["finalists"], timed)]
        incumbent = [incumbents.rows[problem].kernel] if problem in incumbents.rows else []
        finalists[problem] = list(dict.fromkeys([*incumbent, *best]))

    general = general_kernels(run.target)
    errors = build_alone(run, [*general, *(instance for field in finalists.values() for instance in field)], threads)
    for instance in general:
        if instance.name in errors:
            raise InputError(f"the general kernel {instance.name} does not compile:\n{errors[instance.name]}")
    failed |= errors.keys()
    return {
        "failed": sorted(failed),
        "problems": [
            {
                "problem": asdict(problem),
                "kernels": [asdict(instance) for instance in field if instance.name not in failed],
            }
            for problem, field in finalists.items()
        ],
    }


def compare_finalists(run: Run, harness: Harness, finalists: Json) -> Json:
    fields = {
        Problem(**entry["problem"]): [Instance(**kernel) for kernel in entry["kernels"]]
        for entry in finalists["problems"]
    }
    failed, races, skipped = set(finalists["failed"]), [], []
    with Supervisor(harness, run.settings["benchmark"]["timeout_s"]) as supervisor:
        vendor = supervisor.open_vendor()
        probe_failures = _probe_all(run, supervisor, fields)
        failed |= {result.kernel for result in probe_failures}
        for problem, field in fields.items():
            standing = [instance for instance in field if instance.name not in failed]
            try:
                races.append(
                    _race(run, supervisor, problem, standing or [OPS[problem.op].general(problem.variant, run.target)])
                )
            except TooLargeError as error:
                skipped.append(f"{problem}: {error}")
            else:
                failed |= {
                    entry["result"]["kernel"] for entry in races[-1]["entries"] if is_failure(entry["result"]["status"])
                }
    for instance in general_kernels(run.target):
        if instance.name in failed:
            where = run.store.folder(run.build_of(instance), instance.name)
            raise InputError(
                f"the general kernel fails on {supervisor.device}, so no library is made. Its results are in {where}."
            )
    return {
        "device": supervisor.device,
        "vendor": vendor,
        "failed": sorted(failed),
        "probe_failures": [asdict(result) for result in probe_failures],
        "skipped": skipped,
        "races": races,
    }


def _candidate(run: Run, instance: Instance) -> Candidate:
    return Candidate(instance.name, str(shippable(run, instance).module), instance.name)


def _probe_all(run: Run, supervisor: Supervisor, fields: dict[Problem, list[Instance]]) -> list[Result]:
    """Every kernel that may ship gets the probes again, as the binary that would ship."""
    everyone = sorted({*general_kernels(run.target), *(instance for field in fields.values() for instance in field)})
    results = []
    for variant in sorted({instance.variant for instance in everyone}):
        members = {instance.name: instance for instance in everyone if instance.variant == variant}
        failures = probe(supervisor, variant, [_candidate(run, instance) for instance in members.values()])
        results += [
            record(run, supervisor.device, "final", members[name], "probe", outcome)
            for name, outcome in failures.items()
        ]
    return results


def _race(run: Run, supervisor: Supervisor, problem: Problem, field: list[Instance]) -> Json:
    candidates = [_candidate(run, instance) for instance in field]
    outcomes, vendor = race(supervisor, problem, candidates, run.settings["benchmark"]["final_samples"])
    return {
        "problem": asdict(problem),
        "vendor_us": vendor and vendor.time_us,
        "vendor_note": vendor and vendor.detail,
        "entries": [
            {
                "kernel": asdict(instance),
                "result": asdict(record(run, supervisor.device, "final", instance, problem.key, outcome)),
            }
            for instance, outcome in zip(field, outcomes, strict=True)
        ],
    }

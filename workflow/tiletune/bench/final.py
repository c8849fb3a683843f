"""The careful second pass: each problem's finalists and the vendor library, timed in turns."""

import itertools
from dataclasses import asdict

from tiletune.bench.device import TooLargeError
from tiletune.bench.harness import Harness
from tiletune.bench.methods import probe, race, record, results_on
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.build.binaries import shippable
from tiletune.errors import InputError
from tiletune.files import Json
from tiletune.library.logic import general_kernels
from tiletune.ops import OPS
from tiletune.problem import Instance, Problem
from tiletune.run import Run
from tiletune.store import Result, is_failure


def compare_finalists(run: Run, harness: Harness, finalists: Json) -> Json:
    fields = {
        Problem(**entry["problem"]): [Instance(**kernel) for kernel in entry["kernels"]]
        for entry in finalists["problems"]
    }
    general = general_kernels(run.target)
    races, skipped = [], []
    with Supervisor(harness, run.settings["benchmark"]["timeout_s"]) as supervisor:
        vendor = supervisor.open_vendor()
        everyone = sorted(set(itertools.chain(general, *fields.values())))
        failures = [*finalists["failures"], *map(asdict, _failures_so_far(run, supervisor, everyone))]
        for problem, field in fields.items():
            failed = {failure["kernel"] for failure in failures}
            standing = [instance for instance in field if instance.name not in failed]
            standing = standing or [OPS[problem.op].general(problem.variant, run.target)]
            try:
                races.append(_race(run, supervisor, problem, standing))
            except TooLargeError as error:
                skipped.append(f"{problem}: {error}")
            else:
                failures += [entry["result"] for entry in races[-1]["entries"] if is_failure(entry["result"]["status"])]

    barred = {*finalists["barred"], *(failure["kernel"] for failure in failures)}
    for instance in general:
        if instance.name in barred:
            folder = run.store.folder(run.build_of(instance), instance.name)
            causes = [f"{item['status']}: {item['detail']}" for item in failures if item["kernel"] == instance.name]
            raise InputError(
                f"a general kernel fails on {supervisor.device} ({causes[0] if causes else 'as it did before'}), so no "
                f"library is made. Its results are in {folder}; delete that folder to try it again."
            )
    outcome = {"barred": sorted(barred), "failures": failures, "skipped": skipped, "races": races}
    return {"device": supervisor.device, "vendor": vendor, **outcome}


def _candidate(run: Run, instance: Instance) -> Candidate:
    return Candidate(instance.name, str(shippable(run, instance).module), instance.name)


def _failures_so_far(run: Run, supervisor: Supervisor, instances: list[Instance]) -> list[Result]:
    """Probes the binaries that would ship. A stored failure stands, or a rerun could let a flaky kernel through."""
    failures = [
        result
        for instance in instances
        for result in results_on(run, supervisor.device, instance)
        if is_failure(result.status)
    ]
    for variant in sorted({instance.variant for instance in instances}):
        members = {instance.name: instance for instance in instances if instance.variant == variant}
        candidates = [_candidate(run, instance) for instance in members.values()]
        for name, outcome in probe(supervisor, variant, candidates).items():
            failures.append(record(run, supervisor.device, "final", members[name], "probe", outcome))
    return failures


def _race(run: Run, supervisor: Supervisor, problem: Problem, field: list[Instance]) -> Json:
    candidates = [_candidate(run, instance) for instance in field]
    outcomes, vendor = race(supervisor, problem, candidates, run.settings["benchmark"]["final_samples"])
    entries = []
    for instance, outcome in zip(field, outcomes, strict=True):
        result = record(run, supervisor.device, "final", instance, problem.key, outcome)
        entries.append({"kernel": asdict(instance), "result": asdict(result)})
    return {
        "problem": asdict(problem),
        "vendor_us": vendor and vendor.time_us,
        "vendor_note": vendor and vendor.detail,
        "entries": entries,
    }

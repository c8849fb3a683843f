"""Sums a run's findings up."""

import socket
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from tiletune.bench.failures import repro_command
from tiletune.library.efficiency import Efficiency, by_distance
from tiletune.library.logic import Purpose
from tiletune.library.manifest import read_manifest
from tiletune.library.merge.contest import verified_rows
from tiletune.report.advice import advise
from tiletune.report.axes import telling_axes
from tiletune.report.failure_groups import group_failures
from tiletune.report.findings import Findings
from tiletune.report.outliers import in_geometric_mean
from tiletune.report.problems import by_calls, by_op, changed_rows, problem_summaries
from tiletune.report.ranges import range_summaries
from tiletune.report.returns import returns, space_coverage
from tiletune.report.speeds import Shape
from tiletune.report.summary import Failure, FitSummary, OpFailure, Provenance, Summary
from tiletune.report.time_spent import time_spent
from tiletune.report.trend import trend
from tiletune.report.vendor_tuning import vendor_tuning
from tiletune.report.verdicts import concerns
from tiletune.store.manifests import CostFit
from tiletune.store.results import Result
from tiletune.store.summaries import stated_or_modified
from tiletune.system.paths import library_link
from tiletune.version import __version__


def summarise(findings: Findings, folder: Path) -> Summary:
    """`folder` is results/<run>/<target>. It gets the files that the advice names."""
    run, final, merged, logic = findings.run, findings.final, findings.merged, findings.logic
    problems = problem_summaries(findings)
    mean = in_geometric_mean([(problem, problem.speedup) for problem in problems if problem.speedup])
    unserved = [f"{problem.title}: no kernel supports it and verifies" for problem in problems if not problem.kernel]
    failed = [(findings.instance(name), result) for name, result in sorted(findings.failed.items())]
    summary = Summary(
        run=run.name,
        target=run.target.name,
        emulated=run.target.emulated,
        device=str(final.device),
        card=final.device.card,
        protocol=run.policy.protocol,
        compiler=run.toolchain.version,
        vendor=str(final.vendor),
        vendor_library=final.vendor.library,
        vendor_version=final.vendor.version,
        provenance=_provenance(findings, folder),
        time=time_spent(folder / "logs"),
        sampled=sum(len(shard.picks) for shard in findings.compiles),
        compiled=sum(shard.compiled for shard in findings.compiles),
        timed=sum(screen.timed for screen in findings.screens),
        spilling=sum(screen.spilling for screen in findings.screens),
        stopped_early=findings.stopped_early,
        spaces=space_coverage(findings),
        returns=returns(findings),
        axes=telling_axes(findings),
        library=str(library_link(run.target.name)),
        version_name=merged.version_name,
        publish_command=f"tiletune run merge --config run={run.name}" if merged.is_preview else "",
        kernels=len(logic.kernels()),
        verified_problems=len(problems) - len(unserved),
        rows_changed=len(merged.changes),
        changes=changed_rows(merged.changes, problems),
        stale=dict(Counter(row.cause for row in merged.stale)),
        regressions=merged.regressions,
        distance=logic.distance,
        leave_one_out=_leave_one_out(findings),
        cost_fits=list(map(_fit_summary, final.fits)),
        covering_rows=sum(row.purpose is Purpose.COVERING for row in logic.rows.values()),
        speedup=mean.speedup,
        outlier=mean.outlier,
        vendor_tuning=vendor_tuning(findings, problems),
        workload=by_calls(findings, problems),
        ops=by_op(problems, run.ops),
        skipped=[*run.settings.skipped, *final.skipped, *unserved],
        problems=problems,
        ranges=range_summaries(logic),
        advice=advise(findings, problems, folder),
        stop_on_failure=run.policy.stop_on_failure,
        failures=dict(Counter(result.status for _, result in failed)),
        failed=_failures(findings, findings.failed),
        failure_groups=group_failures(failed, list(map(findings.instance, findings.times))),
        deferred=_failures(findings, findings.deferred),
        failed_ops=[
            OpFailure(**msgspec.structs.asdict(each), repro=repro_command(run, each.kernel))
            for each in final.failed_ops
        ],
        trend=[],
    )
    points, basis = trend(summary, folder)
    return msgspec.structs.replace(summary, safe_to_ship=not concerns(summary), trend=points, trend_basis=basis)


def _provenance(findings: Findings, folder: Path) -> Provenance:
    # A run ends with its merge, however much later its report is written.
    finished = stated_or_modified(findings.merged.finished, folder / "merge.json")
    return Provenance(
        tiletune=__version__,
        finished=finished.isoformat(timespec="milliseconds"),
        host=socket.gethostname(),
        git_sha=findings.sampling.git_sha,
        seed=findings.sampling.seed,
        budget=len(findings.sampled) if findings.run.settings.seconds else findings.run.settings.budget,
        budget_s=findings.run.settings.seconds,
        rounds=findings.run.settings.rounds,
        sampler_method=findings.sampling.sampler_method,
        flags=findings.run.toolchain.extra_flags,
        library_build=read_manifest(Path(findings.merged.library)).build,
    )


def _leave_one_out(findings: Findings) -> dict[str, Efficiency]:
    run, logic, barred = findings.run, findings.logic, set(findings.final.barred)
    times = {
        comparison.problem: {row.kernel: row.time_us for row in verified_rows(run, comparison, barred)}
        for comparison in findings.final.survey[: run.policy.survey]
    }
    surveyed = {problem: row for problem, row in logic.rows.items() if problem in times}
    return by_distance(replace(logic, rows=surveyed), times)


def _fit_summary(fit: CostFit) -> FitSummary:
    return FitSummary(
        title=fit.variant.title,
        problems=fit.problems,
        times=fit.times,
        efficiency=fit.efficiency,
        unfitted_efficiency=fit.unfitted_efficiency,
        is_used=fit.is_trusted,
    )


def _failures(findings: Findings, results: Mapping[str, Result]) -> list[Failure]:
    return [
        Failure(
            kernel=name,
            status=result.status,
            detail=result.detail,
            parameters=findings.instance(name).parameters,
            problem=Shape.of(result.trial.case.problem) if result.trial else None,
            repro=repro_command(findings.run, name),
        )
        for name, result in sorted(results.items())
    ]

"""The end of a run, as the terminal sees it."""

import sys
from collections.abc import Iterable
from pathlib import Path

from tiletune.files import Json, read_json
from tiletune.report.summary import headline


def as_text(summary: Json) -> str:
    rows = (f"  {label:<10} {text}\n" for label, text in headline(summary).items())
    return f"Run {summary['run']} on {summary['target']}\n{''.join(rows)}"


def conclude(summary_files: Iterable[Path], since: float) -> None:
    summaries = [read_json(path) for path in summary_files if path.exists() and path.stat().st_mtime >= since]
    for summary in summaries:
        print(as_text(summary), file=sys.stderr)
    if any(summary["failed"] and summary["stop_on_failure"] == "at_end" for summary in summaries):
        sys.exit("tiletune: kernels have failed, and benchmark.stop_on_failure is at_end.")

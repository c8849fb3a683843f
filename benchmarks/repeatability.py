"""Whether times and winners repeat: python benchmarks/repeatability.py config/shapes/gemm-suite.csv

Run it in a folder that holds a library tuned on these shapes. Each timing has its own process, inputs and buffers.
"""

import csv
import io
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path


def tiletune(*arguments: str) -> str:
    return subprocess.run(
        [sys.executable, "-m", "tiletune", *arguments], capture_output=True, text=True, check=True
    ).stdout


def times_us(shapes: str) -> list[float]:
    return [float(row["time_us"]) for row in csv.DictReader(io.StringIO(tiletune("compare", shapes)))]


def main(shapes: str) -> None:
    gaps = [abs(a - b) / min(a, b) for a, b in zip(times_us(shapes), times_us(shapes), strict=True)]
    median = statistics.median(gaps)
    print(f"Two timings of {len(gaps)} winners differ by {median:.2%} at the median, and {max(gaps):.2%} at most.")
    run = f"repeat-{time.time_ns()}"
    tiletune("run", "daily", "--config", f"run={run}", "budget=0", f"shapes={shapes}")
    for path in Path("results", run).glob("*/summary.json"):
        summary = json.loads(path.read_text())
        print("A run with no new instances changed {rows_changed} rows on {device}.".format(**summary))


if __name__ == "__main__":
    main(sys.argv[1])

"""Times two libraries and the vendor's first choice in turns. The libraries run through their dispatchers."""

import argparse
import contextlib
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from tiletune.bench.harness import build_harness
from tiletune.bench.methods import Effort, time_interleaved
from tiletune.bench.supervisor import Supervisor
from tiletune.bench.worker import Candidate
from tiletune.config.config import Config
from tiletune.config.policy import Spacing
from tiletune.core.problem import Problem
from tiletune.formats.workloads import read_shapes
from tiletune.library.logic import read_library
from tiletune.library.manifest import SHARED_OBJECT
from tiletune.ops import BUILT_IN
from tiletune.store.store import Store


class Times(NamedTuple):
    """In microseconds."""

    library: float
    other: float
    vendor: float | None


def times_of(shapes: Path, libraries: list[Path], store: Path, spacing: str | None = None) -> dict[Problem, Times]:
    config = Config(overrides={"benchmark": {"spacing": spacing}} if spacing else {})
    target, times = read_library(libraries[0]).target, {}
    with contextlib.redirect_stdout(sys.stderr):
        harness = build_harness(BUILT_IN, config.toolchain(target), Store(store, target.name))
    dispatchers = [Candidate(str(each), str(each.resolve() / SHARED_OBJECT), None) for each in libraries]
    with Supervisor(harness, config.policy(target), BUILT_IN) as supervisor:
        print(f"{supervisor.device}, against {supervisor.open_vendor()}, {supervisor.policy.protocol}", file=sys.stderr)
        for problem in read_shapes([shapes]):
            (ours, other), vendor = time_interleaved(supervisor, problem, dispatchers, Effort.full(supervisor.policy))
            assert ours.status == other.status == "ok", (problem, ours, other)
            times[problem] = Times(ours.time_us, other.time_us, vendor and vendor.time_us)
    return times


def print_speed(title: str, ratios: dict[Problem, float]) -> None:
    if ratios:
        mean, lowest = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
        print(f"{title}: {mean:.3f} in geometric mean, lowest {ratios[lowest]:.3f} on {lowest}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("shapes", "library", "other"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--spacing", choices=[each.value for each in Spacing], help="default: the target's")
    given = parser.parse_args()
    times = times_of(given.shapes, [given.library, given.other], Config().settings.store, given.spacing)
    for problem, each in times.items():
        print(f"{problem}:", ", ".join(f"{name} {time:.2f}" for name, time in each._asdict().items() if time))
    with_vendor = {problem: each for problem, each in times.items() if each.vendor}
    print_speed("The library against the other", {key: each.other / each.library for key, each in times.items()})
    print_speed("The library against the vendor", {key: it.vendor / it.library for key, it in with_vendor.items()})
    print_speed("The other against the vendor", {key: it.vendor / it.other for key, it in with_vendor.items()})


if __name__ == "__main__":
    main()

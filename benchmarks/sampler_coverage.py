"""How well `tiletune sample` covers a table: python benchmarks/sampler_coverage.py LARGE.csv.gz SMALL.csv.gz

The tables are feasible sets of CK Tile Engine. Distance is Manhattan, with each axis scaled to [0, 1].
"""

import io
import itertools
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SEEDS = range(10)


def sample(table: str, budget: int, seed: int, *options: object) -> str:
    command = [sys.executable, "-m", "tiletune", "sample", table, "--budget", budget, "--seed", seed, *options]
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def scaled(table: pd.DataFrame) -> pd.DataFrame:
    varying = table.loc[:, table.nunique() > 1]
    numbers = varying.apply(lambda axis: axis if axis.dtype.kind == "i" else axis.astype(str).rank(method="dense"))
    return (numbers - numbers.min()) / (numbers.max() - numbers.min())


def items(points: pd.DataFrame, axes: int) -> int:
    return sum(len(points[list(group)].drop_duplicates()) for group in itertools.combinations(points, axes))


def figures(points: pd.DataFrame, chosen: pd.DataFrame) -> list[float]:
    every, gaps = points.to_numpy(), np.full(len(points), np.inf)
    for point in chosen.to_numpy():
        gaps = np.minimum(gaps, np.abs(every - point).sum(axis=1))
    return [*(100 * items(chosen, axes) / items(points, axes) for axes in (1, 2)), gaps.max()]


def main(large: str, small: str) -> None:
    points = scaled(pd.read_csv(large, index_col="name"))
    print("budget,values,pairs,radius,worst_values,worst_pairs,worst_radius")
    for budget in (50, 250, 1000):
        names = (pd.read_csv(io.StringIO(sample(large, budget, seed)))["name"] for seed in SEEDS)
        found = np.array([figures(points, points.loc[chosen]) for chosen in names])
        print(budget, *np.round([*found.mean(axis=0), *found.min(axis=0)[:2], found[:, 2].max()], 2), sep=",")

    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    sample(large, 8000, 0)
    print(
        f"Choosing 8,000 takes {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start:.1f} CPU s.",
        file=sys.stderr,
    )

    with tempfile.TemporaryDirectory() as folder:
        days: list[Path] = []
        for day in range(7):
            chosen = sample(small, 350, day, *(f"--tried={path}" for path in days))
            days.append(Path(folder) / f"{day}.csv")
            days[-1].write_text(chosen)
        reached = pd.concat(map(pd.read_csv, days))["name"].nunique()
    print(f"Seven runs of 350 reach {reached} of {len(pd.read_csv(small))}.", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])

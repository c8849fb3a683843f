"""measurements.csv: what the screen found for each sampled instance and problem."""

from dataclasses import asdict

import pandas as pd

from tiletune.files import Json
from tiletune.run import Run

COLUMNS = "op kernel m n k batch dtype layout status time_us noise alignment beta_zero device detail".split()  # noqa: SIM905


def measurements(run: Run, screens: list[Json]) -> pd.DataFrame:
    problems = {problem.key: asdict(problem) for problem in run.problems}
    rows = [{**result, **problems[result["problem"]]} for screened in screens for result in screened["results"]]
    return pd.DataFrame(rows, columns=COLUMNS)

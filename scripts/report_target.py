from pathlib import Path

from tiletune.files import read_json, write_json, write_text
from tiletune.job import job
from tiletune.report.summary import as_html, summarise
from tiletune.report.time_spent import time_spent
from tiletune.run import Run

with job(snakemake.log[0]):
    run = Run.load(snakemake.input.run)
    compiles, screens = (
        [read_json(path) for path in paths] for paths in (snakemake.input.compiles, snakemake.input.screens)
    )
    final, merged = read_json(snakemake.input.final), read_json(snakemake.input.merged)
    summary = summarise(run, compiles, screens, final, merged, time_spent(Path(snakemake.log[0]).parent))
    write_json(snakemake.output.summary, summary)
    write_text(snakemake.output.page, as_html(summary))

from tiletune.files import read_json
from tiletune.jobs import logging_to
from tiletune.report.measurements import measurements
from tiletune.run import Run

with logging_to(snakemake.log[0]):
    run = Run.load(snakemake.input.run)
    table = measurements(run, [read_json(path) for path in snakemake.input.screens])
    table.to_csv(snakemake.output[0], index=False, float_format="%.7g")

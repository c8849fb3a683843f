from tiletune.files import read_json
from tiletune.job import job
from tiletune.report.measurements import measurements
from tiletune.run import Run

with job(snakemake.log[0]):
    run = Run.load(snakemake.input.run)
    table = measurements(run, [read_json(path) for path in snakemake.input.screens])
    table.to_csv(snakemake.output[0], index=False, float_format="%.7g")

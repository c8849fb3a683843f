from tiletune.bench.harness import build_harness
from tiletune.files import write_json
from tiletune.job import job
from tiletune.run import Run

with job(snakemake.log[0]):
    run = Run.load(snakemake.input.run)
    write_json(snakemake.output[0], build_harness(run.toolchain, run.store).to_json())

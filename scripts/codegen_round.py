from pathlib import Path

from tiletune.build.codegen import write_sources
from tiletune.files import read_json, write_json
from tiletune.job import job
from tiletune.run import Run

with job(snakemake.log[0]):
    run = Run.load(snakemake.input.run)
    sources = write_sources(run.target, read_json(snakemake.input.sample), Path(snakemake.output.folder))
    write_json(snakemake.output.manifest, sources)

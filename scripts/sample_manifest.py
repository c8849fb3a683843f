from tiletune.files import read_json, write_json
from tiletune.job import job
from tiletune.run import Run
from tiletune.search.manifest import chosen_instances

with job(snakemake.log[0]):
    run = Run.load(snakemake.input.run)
    write_json(snakemake.output[0], chosen_instances(run, [read_json(path) for path in snakemake.input.samples]))

from tiletune.files import read_json, write_json
from tiletune.history import load_history
from tiletune.job import job
from tiletune.run import Run
from tiletune.search.allocate import allocate
from tiletune.space.pool import Pool

with job(snakemake.log[0]):
    run = Run.load(snakemake.input.run)
    pools = [Pool.from_json(entry) for entry in read_json(snakemake.input.pools)["pools"]]
    write_json(snakemake.output[0], allocate(run, pools, load_history(snakemake.input.history)[0]))

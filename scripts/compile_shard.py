from tiletune.build.binaries import compile_shard
from tiletune.files import read_json, write_json
from tiletune.jobs import logging_to, part
from tiletune.run import Run

with logging_to(snakemake.log[0]):
    run = Run.load(snakemake.input.run)
    picks = part(read_json(snakemake.input.sample)["picks"], int(snakemake.wildcards.shard), snakemake.params.shards)
    write_json(snakemake.output[0], compile_shard(run, picks, read_json(snakemake.input.sources)["sources"]))

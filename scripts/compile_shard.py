from tiletune.build.backends import Backends
from tiletune.build.binaries import compile_shard, shard_of
from tiletune.core.status import Stage
from tiletune.store.manifests import COMPILED, SAMPLE, SOURCES
from tiletune.store.run import Run
from tiletune.system.job import job

with job(snakemake.log[0], snakemake.output, Stage.COMPILE):
    run, sources = Run.load(snakemake.input.run), SOURCES.read(snakemake.input.sources)
    backends, sample = Backends.for_run(run), SAMPLE.read(snakemake.input.sample)
    picks = shard_of(run, backends, sample.picks, int(snakemake.wildcards.shard), snakemake.params.shards)
    last_try, clock = snakemake.resources.tries_left == 0, run.clock(snakemake.log[0])
    compiled = compile_shard(run, backends, picks, sources, last_try, clock)
    COMPILED.write(snakemake.output[0], compiled)

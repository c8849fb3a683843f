from pathlib import Path

from tiletune.bench.final import compare_finalists
from tiletune.core.status import Stage
from tiletune.library.logic import Logic
from tiletune.store.manifests import FINAL, FINALISTS, HARNESS, VENDOR_SEARCH
from tiletune.store.run import Run
from tiletune.system.job import job

with job(snakemake.log[0], snakemake.output, Stage.FINAL):
    files = snakemake.input
    run, harness, finalists = Run.load(files.run), HARNESS.read(files.harness), FINALISTS.read(files.finalists)
    incumbents, clock = Logic.read(Path(files.incumbents)), run.clock(snakemake.log[0])
    nominations = [each for path in files.vendor_searches for each in VENDOR_SEARCH.read(path).nominations]
    # Each further try runs fewer compilers in the same memory.
    compilers = max(1, (snakemake.threads - 1) // snakemake.resources.attempt**2)
    journal, last_try = Path(files.journal), snakemake.resources.tries_left == 0
    final = compare_finalists(run, harness, finalists, incumbents, journal, clock, nominations, compilers, last_try)
    FINAL.write(snakemake.output[0], final)

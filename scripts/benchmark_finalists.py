from pathlib import Path

from tiletune.bench.finalists import choose_finalists
from tiletune.core.status import Stage
from tiletune.library.logic import Logic
from tiletune.store.history import HISTORIES
from tiletune.store.manifests import FINALISTS, SCREENED
from tiletune.store.run import Run
from tiletune.system.job import job

with job(snakemake.log[0], snakemake.output, Stage.FINALISTS):
    run, incumbents = Run.load(snakemake.input.run), Logic.read(Path(snakemake.input.incumbents))
    history = HISTORIES.read(snakemake.input.history).own.with_screens(map(SCREENED.read, snakemake.input.screens))
    # Each further try runs fewer compilers in the same memory.
    room = min(snakemake.threads, snakemake.resources.mem_mb // snakemake.params.compiler_mb)
    compilers = max(1, room // snakemake.resources.attempt**2)
    last_try, clock = snakemake.resources.tries_left == 0, run.clock(snakemake.log[0])
    finalists = choose_finalists(run, history, incumbents, compilers, last_try, clock, snakemake.params.builds_late)
    Path(snakemake.output.journal).mkdir()
    FINALISTS.write(snakemake.output.finalists, finalists)

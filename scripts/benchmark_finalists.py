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
    screens = list(map(SCREENED.read, snakemake.input.screens))
    history = HISTORIES.read(snakemake.input.history).own.with_screens(screens)
    # Each further try runs fewer compilers in the same memory.
    room = min(snakemake.threads, snakemake.resources.mem_mb // snakemake.params.compiler_mb)
    compilers = max(1, room // snakemake.resources.attempt**2)
    last_try, clock = snakemake.resources.tries_left == 0, run.clock(snakemake.log[0])
    builds_late, has_screened = snakemake.params.builds_late, any(each.results for each in screens)
    finalists = choose_finalists(run, history, incumbents, compilers, last_try, clock, builds_late, has_screened)
    Path(snakemake.output.journal).mkdir()
    FINALISTS.write(snakemake.output.finalists, finalists)

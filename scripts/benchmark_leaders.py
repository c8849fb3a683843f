from pathlib import Path

from tiletune.bench.finalists import build_leaders
from tiletune.core.status import Stage
from tiletune.library.logic import Logic
from tiletune.store.history import HISTORIES
from tiletune.store.run import Run
from tiletune.system.job import job

with job(snakemake.log[0], snakemake.output, Stage.LEADERS):
    run, incumbents = Run.load(snakemake.input.run), Logic.read(Path(snakemake.input.incumbents))
    history, screens = HISTORIES.read(snakemake.input.history).own, list(map(Path, snakemake.params.screens))
    compilers = max(1, min(snakemake.threads, snakemake.resources.mem_mb // snakemake.params.compiler_mb))
    build_leaders(run, history, incumbents, compilers, screens)

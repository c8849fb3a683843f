from pathlib import Path

from tiletune.bench.finalists import choose_finalists
from tiletune.files import read_json, write_json
from tiletune.history import load_history
from tiletune.jobs import logging_to
from tiletune.library.logic import Logic
from tiletune.run import Run

with logging_to(snakemake.log[0]):
    run = Run.load(snakemake.input.run)
    history, incumbents = load_history(snakemake.input.history)[0], Logic.read(Path(snakemake.input.incumbents))
    screens = [read_json(path) for path in snakemake.input.screens]
    write_json(snakemake.output[0], choose_finalists(run, history, screens, incumbents, snakemake.threads))

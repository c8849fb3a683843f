from pathlib import Path

from tiletune.bench.final import compare_finalists
from tiletune.bench.harness import Harness
from tiletune.files import read_json, write_json
from tiletune.job import job
from tiletune.library.logic import Logic
from tiletune.run import Run

with job(snakemake.log[0]):
    run, harness = Run.load(snakemake.input.run), Harness(**read_json(snakemake.input.harness))
    finalists, incumbents = read_json(snakemake.input.finalists), Logic.read(Path(snakemake.input.incumbents))
    write_json(snakemake.output[0], compare_finalists(run, harness, finalists, incumbents, Path(snakemake.input.heats)))

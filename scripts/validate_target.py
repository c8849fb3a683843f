from dataclasses import replace

from tiletune.core.status import Stage
from tiletune.pipeline.pace import schedule_of
from tiletune.pipeline.validate import SETTINGS, read_incumbents, start_run
from tiletune.store.history import HISTORIES
from tiletune.store.past import Past
from tiletune.system.files import write_bytes
from tiletune.system.job import job
from tiletune.targets import find_target

with job(snakemake.log[0], snakemake.output, Stage.VALIDATE):
    settings = SETTINGS.from_text(snakemake.params.settings, "the settings")
    run = start_run(snakemake.wildcards.run, find_target(snakemake.wildcards.target), settings)
    incumbents = read_incumbents(run.target, run.settings)
    replace(run, schedule=schedule_of(run, incumbents, *snakemake.params.at_once)).save(snakemake.output.run)
    write_bytes(snakemake.output.incumbents, incumbents.encoded())
    past = Past(run, other_ops={kernel.op for kernel in incumbents.kernels()})
    HISTORIES.write(snakemake.output.history, past.freeze())

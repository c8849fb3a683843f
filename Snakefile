# tiletune's pipeline. Each stage is a target, and `-R <stage>` forces it. See docs/architecture.md.

from snakemake.utils import min_version

min_version("9.27")


include: "rules/engine.smk"
include: "rules/common.smk"
include: "rules/validate.smk"
include: "rules/enumerate.smk"
include: "rules/allocate.smk"
include: "rules/sample.smk"
include: "rules/codegen.smk"
include: "rules/compile.smk"
include: "rules/benchmark.smk"
include: "rules/merge.smk"
include: "rules/report.smk"


rule daily:
    default_target: True
    input:
        rules.sample.input,
        rules.codegen.input if graph.sources_only else [*rules.benchmark.input, *rules.merge.input, *rules.report.input],


onstart:
    keep_finished_runs()
    terminal.begin()


onsuccess:
    engine.cancel_timers()
    terminal.conclude()


onerror:
    engine.cancel_timers()
    terminal.close()

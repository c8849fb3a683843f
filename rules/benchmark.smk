# Screens every instance, then compares each problem's finalists with care.


rule benchmark:
    input:
        for_run(FINAL, RUN + "/measurements.csv"),


rule benchmark_shard:
    input:
        run=VALIDATED,
        harness=HARNESS,
        compiled=lambda wildcards: expand(
            COMPILED,
            run=wildcards.run,
            target=wildcards.target,
            round=wildcards.round,
            shard=plan.shards(wildcards.target).feeding(int(wildcards.shard)),
        ),
    output:
        SCREENED,
    log:
        LOGS + "/benchmark-{round}-{shard}.log",
    priority: 1
    resources:
        gpu=gpus,
    script:
        "../scripts/benchmark_shard.py"


rule benchmark_table:
    input:
        run=VALIDATED,
        screens=all_screens,
    output:
        RUN + "/measurements.csv",
    log:
        LOGS + "/benchmark-table.log",
    script:
        "../scripts/benchmark_table.py"


rule benchmark_finalists:
    input:
        run=VALIDATED,
        history=HISTORY,
        incumbents=INCUMBENTS,
        screens=all_screens,
    output:
        FINALISTS,
    log:
        LOGS + "/benchmark-finalists.log",
    threads: 16
    script:
        "../scripts/benchmark_finalists.py"


rule benchmark_final:
    input:
        run=VALIDATED,
        harness=HARNESS,
        finalists=FINALISTS,
        incumbents=INCUMBENTS,
    output:
        FINAL,
    log:
        LOGS + "/benchmark-final.log",
    resources:
        gpu=gpus,
    script:
        "../scripts/benchmark_final.py"

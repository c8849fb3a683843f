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
            shard=graph.shards(wildcards.target).feeding(int(wildcards.shard)),
        ),
    output:
        SCREENED,
    log:
        LOGS + "/benchmark-{round}-{shard}.log",
    priority: 1
    retries: RETRIES
    resources:
        **benchmark_resources(),
    script:
        "../scripts/benchmark_shard.py"


rule benchmark_vendor:
    input:
        run=VALIDATED,
        harness=HARNESS,
    output:
        VENDOR_SEARCH,
    log:
        LOGS + "/benchmark-vendor-{shard}.log",
    retries: RETRIES
    resources:
        **benchmark_resources(),
    params:
        shards=lambda wildcards: graph.shards(wildcards.target).vendor_jobs,
    script:
        "../scripts/benchmark_vendor.py"


rule benchmark_table:
    input:
        run=VALIDATED,
        screens=all_screens,
    output:
        RUN + "/measurements.csv",
    log:
        LOGS + "/benchmark-table.log",
    localrule: True
    script:
        "../scripts/benchmark_table.py"


rule benchmark_leaders:
    input:
        run=VALIDATED,
        history=HISTORY,
        incumbents=INCUMBENTS,
        compiles=lambda wildcards: compile_jobs(wildcards.target, run=wildcards.run),
    output:
        touch(LEADERS),
    log:
        LOGS + "/benchmark-leaders.log",
    retries: RETRIES
    threads: cores_beside_the_screen
    resources:
        **compile_resources(lambda threads, attempt: threads),
    params:
        compiler_mb=graph.needs.compiler_mb,
        screens=all_screens,  # no input, since it reads each as it comes
    script:
        "../scripts/benchmark_leaders.py"


rule benchmark_finalists:
    input:
        run=VALIDATED,
        history=HISTORY,
        incumbents=INCUMBENTS,
        screens=all_screens,
        leaders=lambda wildcards: [LEADERS] if graph.builds_leaders(wildcards.target) else [],
    output:
        finalists=FINALISTS,
        # The next job fills it. As an output of its own, it would be deleted when that job is tried again.
        journal=directory(JOURNAL),
    log:
        LOGS + "/benchmark-finalists.log",
    retries: RETRIES
    threads: cores_for_the_finalists
    resources:
        **compile_resources(lambda threads, attempt: threads),
        attempt=lambda wildcards, attempt: attempt,
        tries_left=tries_left,
    params:
        compiler_mb=graph.needs.compiler_mb,
        builds_late=lambda wildcards: graph.builds_late(wildcards.target),
    script:
        "../scripts/benchmark_finalists.py"


rule benchmark_final:
    input:
        run=VALIDATED,
        harness=HARNESS,
        finalists=FINALISTS,
        journal=JOURNAL,
        incumbents=INCUMBENTS,
        vendor_searches=vendor_searches,
    output:
        FINAL,
    log:
        LOGS + "/benchmark-final.log",
    retries: RETRIES
    threads: cores_for_the_final
    resources:
        **final_resources(),
        attempt=lambda wildcards, attempt: attempt,
        tries_left=tries_left,
    script:
        "../scripts/benchmark_final.py"

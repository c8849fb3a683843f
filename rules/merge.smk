# Merges the winners into library/<target>. That is no output, since Snakemake deletes outputs before a job.


rule merge:
    input:
        for_run(MERGED),


rule merge_target:
    input:
        run=VALIDATED,
        incumbents=INCUMBENTS,
        final=FINAL,
    output:
        MERGED,
    log:
        LOGS + "/merge.log",
        # A log, so that it outlasts a merge that fails on a regression.
        diff=RUN + "/library.diff",
    script:
        "../scripts/merge_target.py"

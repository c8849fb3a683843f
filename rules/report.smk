# Sums the run up.

from tiletune.report.terminal import conclude


rule report:
    input:
        for_run(SUMMARY, RUN + "/report.html"),


rule report_target:
    input:
        run=VALIDATED,
        compiles=lambda wildcards: compile_jobs(wildcards.target, run=wildcards.run),
        screens=all_screens,
        final=FINAL,
        merged=MERGED,
    output:
        summary=SUMMARY,
        page=RUN + "/report.html",
    log:
        LOGS + "/report.log",
    localrule: True
    script:
        "../scripts/report_target.py"

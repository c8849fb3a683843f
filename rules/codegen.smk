# Writes a HIP source for each sampled instance.


rule codegen:
    input:
        for_run(SOURCES),


rule codegen_round:
    input:
        run=VALIDATED,
        sample=SAMPLE,
    output:
        manifest=SOURCES,
        folder=directory(ROUND + "/sources"),
    log:
        LOGS + "/codegen-{round}.log",
    priority: 2
    localrule: True
    script:
        "../scripts/codegen_round.py"

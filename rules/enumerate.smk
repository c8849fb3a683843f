# Lists the feasible instances for each type and layout that the shapes need.


rule enumerate:
    input:
        for_run(POOLS),


rule enumerate_target:
    input:
        run=VALIDATED,
    output:
        POOLS,
    log:
        LOGS + "/enumerate.log",
    localrule: True
    script:
        "../scripts/enumerate_target.py"

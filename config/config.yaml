# Every key is optional, and `--config key=value` overrides it. docs/config-reference.md lists them all.
# `tiletune plan` shows what a run with this config would cost.

# target: gfx942            # or a list; by default the GPU that is found, else the emulator
# shapes: my-shapes.csv     # m,n,k,dtype,layout, or a BLAS log; by default the suite
# budget: daily             # new instances for each target, or a tier: daily (8,000) or weekly (all)
# ops: [gemm_universal]     # by default all that the shapes need

# merge:
#   fail_on_regression: true  # keep the library as it is if a new compiler or driver slows a row

# compilers:
#   hipcc:
#     path: /opt/rocm/bin/hipcc  # `tiletune doctor` shows the ones that are found without this

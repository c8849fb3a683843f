# Every key is optional, and `--config key=value` overrides it. docs/configuration.md lists them all.

# target: gfx942            # or a list; by default the GPU that is found, else the emulator
# shapes: my-shapes.csv     # columns m, n, k, dtype and layout; by default the suite
# budget: daily             # new instances for each target, or a tier: daily (8,000) or weekly (all)

# compilers:
#   hipcc:
#     path: /opt/rocm/bin/hipcc
#     flags: [-gline-tables-only]

# Partitions and accounts go under `cluster` in config/config.yaml. See docs/clusters.md.
executor: slurm
jobs: 100
scheduler: greedy
rerun-incomplete: true
nolock: true # tiletune takes a lock of its own, which ends with the process
keep-going: true # one target's lost node does not cost the others their day
latency-wait: 60
slurm-pass-command-as-script: true

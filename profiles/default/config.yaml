# Snakemake lays this over any --profile, so it holds nothing that would hinder a cluster.
cores: all
scheduler: greedy
rerun-incomplete: true
nolock: true # tiletune takes a lock of its own, which ends with the process

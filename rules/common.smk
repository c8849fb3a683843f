# Names the files that the stages exchange.

import re

RUN = "results/{run}/{target}"
ROUND = RUN + "/round{round}"
LOGS = RUN + "/logs"

VALIDATED = RUN + "/run.json"
HISTORY = RUN + "/history.json"
INCUMBENTS = RUN + "/incumbents.yaml"
POOLS = RUN + "/instances.json"
CANDIDATES = RUN + "/candidates.json"
ALLOCATION = RUN + "/allocation.json"
SAMPLE = ROUND + "/sample.json"
CHOSEN = RUN + "/chosen_instances.json"
SOURCES = ROUND + "/sources.json"
HARNESS = RUN + "/harness.json"
COMPILED = ROUND + "/compile/{shard}.json"
SCREENED = ROUND + "/screen/{shard}.json"
VENDOR_SEARCH = RUN + "/vendor/{shard}.json"
LEADERS = RUN + "/leaders.built"
FINALISTS = RUN + "/finalists.json"
JOURNAL = RUN + "/journal"
FINAL = RUN + "/final.json"
MERGED = RUN + "/merge.json"
SUMMARY = RUN + "/summary.json"


wildcard_constraints:
    run="[^/]+",
    target="|".join(map(re.escape, graph.targets)),
    round=r"\d+",
    shard=r"\d+",


def rounds_of(target):
    return range(graph.shards(target).rounds)


def for_run(*patterns):
    return [expand(patterns, run=graph.run, target=target, round=rounds_of(target)) for target in graph.targets]


def compile_jobs(target, run=graph.run):
    shards = range(graph.shards(target).compile_jobs)
    return expand(COMPILED, run=run, target=target, round=rounds_of(target), shard=shards)


def screen_jobs(target, rounds, run):
    return expand(SCREENED, run=run, target=target, round=rounds, shard=range(graph.shards(target).benchmark_jobs))


def all_screens(wildcards):
    return screen_jobs(wildcards.target, rounds_of(wildcards.target), wildcards.run)


def vendor_searches(wildcards):
    shards = range(graph.shards(wildcards.target).vendor_jobs)
    return expand(VENDOR_SEARCH, run=wildcards.run, target=wildcards.target, shard=shards)


def screens_to_learn_from(wildcards):
    rounds = graph.shards(wildcards.target).learned_from(int(wildcards.round))
    return screen_jobs(wildcards.target, rounds, wildcards.run)

#!/usr/bin/env bash
# Tunes the suite twice from an empty store, at one budget, and times each library beside the vendor's.
# Usage: benchmarks/guided_against_coverage.sh [BUDGET [SHAPES]]
set -euo pipefail
budget=${1:-400} shapes=${2:-config/shapes/gemm-suite.csv}
[ ! -e "$shapes" ] || shapes=$(realpath "$shapes")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for search in "guided rounds=5" "coverage rounds=1"; do
  read -r method rounds <<<"$search"
  mkdir "$work/$method" && cd "$work/$method"
  tiletune run daily --cores all --quiet all \
    --config ops=gemm_universal "budget=$budget" "shapes=$shapes" "$rounds" "search={method: $method}" 'benchmark={survey: 0}'
  echo "$method"
  tiletune compare "$shapes"
done

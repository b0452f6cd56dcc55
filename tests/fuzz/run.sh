#!/bin/bash
# Fuzzes every parser with libFuzzer, in the build of `make sanitize`, which it runs if need be.
#   tests/fuzz/run.sh [RUNS | SECONDSs]    3000 runs by default; `120s` runs for two minutes
# SEED changes the seed. An input that fails is left in build/sanitize/fuzz, and
# `build/sanitize/ringbench-fuzz FILE` repeats it.
set -euo pipefail
cd "$(dirname "$0")/../.."

amount=${1:-3000}
if [[ ! $amount =~ ^[0-9]+s?$ ]]; then
  echo "run.sh takes a count of runs, or seconds as in 120s, not '$amount'" >&2
  exit 2
fi
[[ $amount == *s ]] && limit=-max_total_time=${amount%s} || limit=-runs=$amount
[[ ${RINGBENCH_BUILD:-} || -x build/sanitize/ringbench-fuzz ]] || exec make sanitize FUZZ="$amount"
RINGBENCH_BUILD=$(realpath "${RINGBENCH_BUILD:-build/sanitize}")
export RINGBENCH_BUILD
folder=$RINGBENCH_BUILD/fuzz
rm -rf "$folder/corpus"
mkdir -p "$folder/corpus"

"$RINGBENCH_BUILD/deps/pytest/bin/python" -B tests/fuzz/seeds.py "$folder/corpus"
# Deflate expands 1,032 times at most, so no honest input of this length needs 32 MB at once.
"$RINGBENCH_BUILD/ringbench-fuzz" "$limit" -seed="${SEED:-1}" -max_len=8192 -malloc_limit_mb=32 \
  -timeout=120 -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="$folder/" \
  "$folder/corpus" 2>&1 | grep -avE '^######|# Uses: [0-9]+$'

#!/bin/bash
# Fuzzes the tensor-file readers with libFuzzer, under ASan and UBSan.
#   tests/fuzz/run.sh [RUNS | SECONDSs]    10000 runs by default; `120s` runs for two minutes
# SEED changes the seed. FUZZ_CXX names a clang++, and CXXFLAGS finds headers that are not installed.
# An input that fails is left in build/fuzz, and `build/fuzz/readers FILE` repeats it.
set -euo pipefail
cd "$(dirname "$0")/../.."

amount=${1:-10000}
if [[ ! $amount =~ ^[0-9]+s?$ ]]; then
  echo "run.sh takes a count of runs, or seconds as in 120s, not '$amount'" >&2
  exit 2
fi
[[ $amount == *s ]] && limit=-max_total_time=${amount%s} || limit=-runs=$amount
compiler=${FUZZ_CXX:-$(command -v clang++-14 || echo clang++)}
folder=build/fuzz
rm -rf $folder/corpus
mkdir -p $folder/corpus

# shellcheck disable=SC2086  # CXXFLAGS is a list of words
"$compiler" -std=c++20 -gline-tables-only -I. -D_GLIBCXX_ASSERTIONS ${CXXFLAGS:-} \
  -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
  tests/fuzz/readers.cpp tool/problem/text.cpp \
  tool/formats/{files,json,npy,safetensors,tensor_file,zip}.cpp -lz -o $folder/readers

python3 -B tests/fuzz/seeds.py $folder/corpus
# Deflate expands 1,032 times at most, so no honest input of 2 kB needs 16 MB.
$folder/readers "$limit" -seed="${SEED:-1}" -max_len=2048 -malloc_limit_mb=16 -timeout=60 \
  -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=$folder/ $folder/corpus

#!/usr/bin/env bash
# lint.sh lint|format BUILD JOBS
# Checks every source file, tests included, with warnings as errors; or formats them in place.
set -euo pipefail
job=$1 build=$2 jobs=$3
cd "$(dirname "$0")/.."
PATH=$(realpath "$build")/deps/bin:$PATH

sources() { find kernels reference tool tests -type f -regextype egrep -regex ".*\.($1)" | sort; }

if [[ $job == format ]]; then
  sources 'cpp|hpp|cu|cuh' | xargs clang-format -i
  exec ruff format --quiet tool/python tests scripts
fi

sources 'cpp|hpp|cu|cuh' | xargs clang-format --dry-run --Werror
ruff format --check --quiet tool/python tests scripts
ruff check --quiet tool/python tests scripts
mypy --strict --ignore-missing-imports --no-error-summary \
  tool/python tests/peers tests/benchmarks/*.py scripts

# A file that this build leaves out (another processor's, say) borrows a neighbour's flags, unless
# it needs a toolkit that is not here.
nvcc=$(sed -n 's/^CMAKE_CUDA_COMPILER:[A-Z]*=//p' "$build/CMakeCache.txt")
unlintable='sets/neon'
if [[ $(uname -m) == aarch64 ]]; then unlintable='sets/avx'; fi
if [[ -z $nvcc ]]; then unlintable+='|cuda|gpusim|tool/nccl/'; fi
if ! grep -q nccl/header_test "$build/compile_commands.json"; then unlintable+='|nccl/header_test'; fi
if [[ ! -d $build/deps/cutlass/include ]]; then unlintable+='|calibration'; fi
tidy=(clang-tidy --quiet --config-file=.clang-tidy --extra-arg=-Wno-error
  --extra-arg=-fno-caret-diagnostics)

# Files that the build compiles in batches (cmake/unity.cmake) are linted in those batches, which
# takes a third of the time. A batch includes .cpp files on purpose.
mapfile -t batches < <(sed -n 's/^ *"file": "\(.*\/Unity\/.*\)",\?$/\1/p' "$build/compile_commands.json")
printf '%s\0' "${batches[@]}" |
  xargs -0 -P "$jobs" -n 1 "${tidy[@]}" --checks=-bugprone-suspicious-include -p "$build"
batched() { sed -n 's/^#include "\(.*\)"$/\1/p' "${batches[@]}" | xargs -d '\n' realpath --relative-to=.; }
sources cpp | grep -vE "$unlintable" | grep -vxFf <(batched) |
  xargs -P "$jobs" -n 1 "${tidy[@]}" -p "$build"

if [[ -n $nvcc ]]; then
  toolkit=$(dirname "$(dirname "$(command -v "$nvcc")")")
  sources cu | grep -vE "$unlintable" | xargs -P "$jobs" -I{} "${tidy[@]}" {} -- \
    -x cuda --cuda-host-only -nocudalib --cuda-path="$toolkit" -Wno-unknown-cuda-version \
    -std=c++17 -I. -isystem "$toolkit/include/cccl" -isystem "$build/deps/cutlass/include"
fi
echo "Lint is clean."

#!/bin/sh
# check_spills.sh PTXAS LIBRARY
# Fails if a plain forward or backward kernel of dim 64 or 128 has a stack frame, where spills go.
# The library holds its PTX as text, so only the assembler runs again.
set -eu
export LC_ALL=C
ptxas=$1
library=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for family in forward backward; do
  # Tiles<64 or 128, ..., false>, mangled
  name="_ZN[[:alnum:]_]*${family}_kernel[[:alnum:]_]*TilesILi(64|128)E[[:alnum:]]*Lb0E[[:alnum:]_]*"
  grep -azE "\.entry $name" "$library" | tr -d '\0' | sed -n '/^\.version/,$p' >"$work/module.ptx"
  entries=$(grep -oE "\.entry $name" "$work/module.ptx" | cut -d ' ' -f 2 | paste -sd ,)
  for arch in sm_80 sm_90; do
    "$ptxas" -v -arch "$arch" --entry "$entries" -o "$work/cubin" "$work/module.ptx" 2>>"$work/log"
  done
done

grep -E 'Compiling|stack frame|Used' "$work/log"
kernels=$(grep -c 'stack frame' "$work/log")
clean=$(grep -c ' 0 bytes stack frame, 0 bytes spill stores' "$work/log")
echo "$clean of $kernels kernels have no stack frame"
[ "$clean" -eq "$kernels" ] && [ "$kernels" -ge 16 ]

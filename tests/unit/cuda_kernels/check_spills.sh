#!/bin/sh
# check_spills.sh PTXAS OBJECT...
# Fails if one of these has a stack frame, where spills go: a plain forward or backward kernel of
# dim 64 or 128, a merge kernel, or in bf16 a kernel for large dims, fp8 or latent values.
# An object holds its PTX as text, so only the assembler runs again.
set -eu
export LC_ALL=C
ptxas=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# forward_kernel or backward_kernel of Tiles<64 or 128, ..., false>, mangled
plain='ward_kernel\w*TilesILi(64|128)E\w*Lb0E'
inference='DTypeE0E\w*(Large|CompactDecode|Fp8Forward)'
entry="\\.entry \\w*($plain|$inference|merge_kernel)\\w*"
for object in "$@"; do
  grep -qaE "$entry" "$object" || continue
  grep -azE "$entry" "$object" | tr -d '\0' | sed -n '/^\.version/,$p' >"$work/module.ptx"
  names=$(grep -oE "$entry" "$work/module.ptx" | cut -d ' ' -f 2 | paste -sd ,)
  for arch in sm_80 sm_90; do
    "$ptxas" -v -arch "$arch" --entry "$names" -o "$work/cubin" "$work/module.ptx" 2>>"$work/log"
  done
done

grep -E 'Compiling|stack frame|Used' "$work/log"
kernels=$(grep -c 'stack frame' "$work/log")
clean=$(grep -c ' 0 bytes stack frame, 0 bytes spill stores' "$work/log")
echo "$clean of $kernels kernels have no stack frame"
[ "$clean" -eq "$kernels" ] && [ "$kernels" -ge 36 ]

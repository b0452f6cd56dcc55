#!/bin/sh
# check_wgmma.sh PTXAS OBJECT...
# Fails if a wgmma kernel spills, if the assembler serialises or repairs it (notices C75xx), or if
# it starts with fewer registers than setmaxnreg shares out, which would hang.
#
# One thing is left to check by eye after a change to an inner loop. In the output of
# `cuobjdump -sass`, the MUFU.EX2 instructions must come before the second WARPGROUP.DEPBAR.
# Otherwise the exponentials do not overlap the matrix product.
set -eu
export LC_ALL=C
ptxas=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# is_clean KERNELS PTXAS_ARGUMENTS...
is_clean() {
  kernels=$1
  shift
  "$ptxas" -v -arch sm_90a -o "$work/cubin" "$@" 2>"$work/log" || exit 1
  grep -E 'C75|stack frame|Used' "$work/log"
  ! grep -q 'C75[0-9][0-9]' "$work/log" &&
    [ "$(grep -c ' 0 bytes stack frame, 0 bytes spill stores' "$work/log")" -eq "$kernels" ] &&
    [ "$(grep -c 'Used 168 registers' "$work/log")" -eq "$kernels" ]
}

for pass in forward backward; do
  entry="\\.entry \\w*hopper_${pass}_kernel\\w*"
  grep -hazE "$entry" "$@" | tr -d '\0' | sed -n '/^\.version/,$p' >"$work/module.ptx"
  is_clean 4 "$work/module.ptx"
done

echo "Without its waits, one of them must draw a notice:"
sed '/wgmma.wait_group/d' "$work/module.ptx" >"$work/broken.ptx"
name=$(grep -oE -m 1 "$entry" "$work/module.ptx" | cut -d ' ' -f 2)
! is_clean 1 --entry "$name" "$work/broken.ptx" && grep -q C75 "$work/log"

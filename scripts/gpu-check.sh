#!/usr/bin/env bash
# gpu-check.sh BINARY [FOLDER]
# Everything that a GPU can show and a simulator cannot, in under eight minutes and with no network.
# Logs, JSON and summary.txt are left in FOLDER. SUITE_FLAGS and SWEEP_FLAGS can thin the cases.
set -uo pipefail
binary=$(realpath "${1:?usage: gpu-check.sh BINARY [FOLDER]}")
folder=${2:-gpu-check-$(date -u +%Y%m%dT%H%M%SZ)}
root=$(dirname "$0")/..
read -ra suite_flags <<<"${SUITE_FLAGS:-}"
read -ra sweep_flags <<<"${SWEEP_FLAGS:---seq-len 4k:64k --heads 16 --max-time 0.3}"
mkdir -p "$folder" && : >"$folder/summary.txt" || exit 3
readonly deadline=465
failures=0
trap 'exit 130' INT TERM

say() { printf '%-16s %s\n' "$1" "$2" | tee -a "$folder/summary.txt"; }

# stage NAME SECONDS COMMAND...
stage() {
  local name=$1 limit=$2 began=$SECONDS status
  shift 2
  ((limit > deadline - SECONDS)) && limit=$((deadline - SECONDS))
  if ((limit < 5)); then
    say "$name" "not run: no time was left"
    return
  fi
  timeout --foreground --kill-after 5 "$limit" "$@" >"$folder/$name.log" 2>&1
  status=$?
  ((status == 0)) || ((++failures))
  case $status in
    0) say "$name" "passed in $((SECONDS - began)) s" ;;
    124 | 137) say "$name" "FAILED: out of time; see $name.log" ;;
    *) say "$name" "FAILED with exit code $status; see $name.log" ;;
  esac
}

# on_gpu NAME SECONDS COMMAND FLAGS...
on_gpu() { stage "$1" "$2" "$binary" "${@:3}" --use-cuda --timeout 40 --json "$folder/$1.json"; }

# With one GPU the doctor says "not ready", which is no failure; a trial that fails is one.
stage doctor 90 bash -c '"$1" doctor --timeout 40 --json "$2"; (($? <= 1)) && ! grep -q FAILED "$3"' \
  - "$binary" "$folder/doctor.json" "$folder/doctor.log"
gpus=$(grep -cE '^  GPU [0-9]+:' "$folder/doctor.log")
if ((gpus == 0)); then
  cat "$folder/doctor.log"
  say total "stopped: the doctor reported no usable GPU"
  exit 1
fi
say GPUs "$gpus x $(grep -m1 -E '^  GPU [0-9]+:' "$folder/doctor.log" | cut -d: -f2- | cut -c2-)"
nvidia-smi >"$folder/nvidia-smi.log" 2>&1

kernel_check=$binary-kernel-check
if [[ -x $kernel_check ]]; then stage kernels 45 "$kernel_check"; else say kernels "skipped: no $kernel_check"; fi

on_gpu smoke 45 validate --config smoke "${suite_flags[@]}"

# NCCL refuses two ranks on one GPU, unless it takes them for two machines.
on_gpu nccl 45 validate --config smoke --pattern random --transport nccl --nccl-share-gpus \
  --ranks $((gpus > 1 ? gpus : 2))

on_gpu sweep 100 sweep --algorithm ring,striped,tree "${sweep_flags[@]}"

# On sm_90 there are two kernels, and "auto" would hide a failure of either.
kernels=(mma)
if grep -q '"wgmma_trial"' "$folder/doctor.json"; then
  stage wgmma-trial 10 grep -E '"wgmma_trial": *"passed"' "$folder/doctor.json"
  kernels+=(wgmma)
  for kernel in "${kernels[@]}"; do
    on_gpu "$kernel-smoke" 30 validate --kernel "$kernel" --config smoke "${suite_flags[@]}"
    on_gpu "$kernel-sweep" 30 sweep --kernel "$kernel" --algorithm ring --ranks 1 "${sweep_flags[@]}"
  done
  on_gpu wgmma-masks 45 validate --kernel wgmma --config masks "${suite_flags[@]}"
  on_gpu wgmma-long 45 validate --kernel wgmma --algorithm striped --ranks 2 --lengths 9001,777 \
    --mask padding,padding-causal --head-dim 64,128 --dtype bf16,fp16 --pattern needle \
    "${suite_flags[@]}"
fi

on_gpu sweep-backward 45 sweep --algorithm striped --ranks 1 --backward "${sweep_flags[@]}"
if python3 -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
  stage pytorch 45 python3 "$root/tests/peers/torch_speed.py" "$folder"/sweep{,-backward}.json
else
  say pytorch "skipped: python3 has no PyTorch with CUDA"
fi

if command -v compute-sanitizer >/dev/null; then
  for kernel in "${kernels[@]}"; do
    for tool in memcheck racecheck synccheck; do
      stage "$kernel-$tool" 45 compute-sanitizer --tool "$tool" --target-processes all \
        --error-exitcode 1 "$binary" validate --kernel "$kernel" --algorithm striped --backward \
        --ranks 1 --heads 2 --head-dim 64,128,200 --pattern random
    done
  done
  stage memcheck-smoke 45 compute-sanitizer --target-processes all --error-exitcode 1 \
    "$binary" validate --kernel mma --config smoke --pattern random --ranks 1
else
  say sanitizer "skipped: compute-sanitizer is not on PATH"
fi

for suite in masks awkward paged-prefill; do
  on_gpu "$suite" 90 validate --config "$suite" "${suite_flags[@]}"
done

cat "$folder"/{sweep,sweep-backward,mma-sweep,wgmma-sweep}.log "$folder/pytorch.log" 2>/dev/null
say total "$failures failed in $SECONDS s; results are in $folder"
((failures == 0))

#!/usr/bin/env bash
# gpu-check.sh BINARY [FOLDER]
# Everything that a GPU can show and a simulator cannot, in eight minutes and with no network
# (docs/gpu.md). It fails unless every stage that this machine can run has run and passed.
set -uo pipefail
binary=$(realpath -e "${1:?usage: gpu-check.sh BINARY [FOLDER]}") || exit 2
folder=${2:-gpu-check-$(date -u +%Y%m%dT%H%M%SZ)}
root=$(dirname "$0")/..
read -ra suite_flags <<<"${SUITE_FLAGS:-}"
read -ra sweep_flags <<<"${SWEEP_FLAGS:-}"
# The default leaves a quarter of a minute of the eight to end a stage that is cut off.
deadline=${GPU_CHECK_SECONDS:-465}
if [[ ! $deadline =~ ^[1-9][0-9]*$ ]]; then
  echo "error: GPU_CHECK_SECONDS is '$deadline'; give a whole number of seconds" >&2
  exit 2
fi
mkdir -p "$folder/suites" && : >"$folder/summary.txt" || exit 3
passed=() failed=() impossible=()
trap 'say total "interrupted; results so far are in $folder"; exit 130' INT TERM

say() { printf '%-16s %s\n' "$1" "$2" | tee -a "$folder/summary.txt"; }
pass() { passed+=("$1") && say "$1" "passed$2"; }
fail() { failed+=("$1") && say "$1" "FAILED: $2"; }
cannot_run() { impossible+=("$1") && say "$1" "cannot run here: $2"; }

# values STAGE KEY: the key's values in the stage's JSON, where each field has a line to itself.
values() { sed -nE "s/^ *\"$2\": \"?(.*[^\",])\"?,?\$/\\1/p" "$folder/$1.json" 2>/dev/null; }

# run STAGE COMMAND...: sets $status and $took, or fails the stage and returns 1 if time ran out.
# A stage gets at most half of the time, so that one that hangs leaves some for the others.
run() {
  local name=$1 began=$SECONDS limit=$((deadline - SECONDS))
  rm -f "$folder/$name".{log,json}
  if ((limit <= 0)); then
    fail "$name" "not run, because no time was left"
    return 1
  fi
  ((limit > (deadline + 1) / 2)) && limit=$(((deadline + 1) / 2))
  timeout --foreground --kill-after 5 "$limit" "${@:2}" >"$folder/$name.log" 2>&1 </dev/null
  status=$? took=$((SECONDS - began))
  if ((status == 124 || (status == 137 && took >= limit))); then
    fail "$name" "out of time after $took s; see $name.log"
    return 1
  fi
}

# judge STAGE [PROBLEM]: the verdict on the last run.
judge() {
  if ((status != 0)); then
    fail "$1" "exit code $status; see $1.log"
  elif [[ -n ${2:-} ]]; then
    fail "$1" "$2; see $1.log"
  else
    pass "$1" " in $took s"
  fi
}

# problem_with STAGE KEY=VALUE...: why the results are not what the stage was for, if they are not.
problem_with() {
  local name=$1 wanted found cases skipped
  cases=$(values "$name" status | wc -l)
  skipped=$(values "$name" status | grep -c skipped)
  ((cases == 0)) && echo "no case ran" && return
  ((skipped > 0)) && echo "$skipped of its $cases cases did not run" && return
  for wanted in device=cuda "${@:2}"; do
    found=$(values "$name" "${wanted%=*}" | grep -vx null | sort -u | paste -sd,)
    [[ $found =~ ^(${wanted#*=})$ ]] && continue
    echo "${wanted%=*} is ${found:-missing}, not ${wanted#*=}"
    return
  done
}

# suite NAME JSON: keeps a stage's cases in the folder, so that it can be repeated. Prints the path.
suite() { echo "$2" >"$folder/suites/$1.json" && echo "$folder/suites/$1.json"; }

# stage NAME validate|sweep SUITE [FLAGS...]
# $expect holds what the results must say, as KEY=PATTERN. $under is a command to run it under.
stage() {
  local name=$1 flags=("${@:4}" "${suite_flags[@]}") prefix wanted
  [[ $2 == sweep ]] && flags=("${@:4}" "${sweep_flags[@]}")
  read -ra prefix <<<"${under:-}"
  read -ra wanted <<<"${expect:-}"
  run "$name" "${prefix[@]}" "$binary" "$2" --config "$3" "${flags[@]}" --device cuda --timeout 40 \
    --json "$folder/$name.json" || return
  judge "$name" "$(problem_with "$name" "${wanted[@]}")"
}

# CUDA starts faster when it sees only one GPU.
on_one_gpu() { CUDA_VISIBLE_DEVICES=$first_gpu "$@"; }

# With one GPU or no NCCL the doctor says "not ready", which does not fail its stage.
examine_machine() {
  local visible sentence
  run doctor "$binary" doctor --timeout 40 --json "$folder/doctor.json" || return
  gpus=$(values doctor architecture | wc -l)
  if ((gpus == 0)); then
    cat "$folder/doctor.log"
    fail doctor "it reported no usable GPU (exit code $status), so no other stage can run; see doctor.log"
    return 1
  fi
  if ((status == 1)) && ! grep -q FAILED "$folder/doctor.log"; then status=0; fi
  judge doctor
  say GPUs "$gpus x $(values doctor name | head -1), $(values doctor architecture | head -1)"
  while read -r sentence; do say outlier "$sentence"; done < <(
    sed -nE '/^ *"outliers": \[$/,/^ *\]/s/^ *"(.*\.)",?$/\1/p' "$folder/doctor.json"
  )
  ranks=$((gpus > 1 ? gpus : 2))
  first_gpu=$(values doctor index | head -1)
  IFS=, read -ra visible <<<"${CUDA_VISIBLE_DEVICES:-}"
  first_gpu=${visible[first_gpu]:-$first_gpu}
  # Plain nvidia-smi would list other people's processes.
  {
    timeout 5 nvidia-smi --format=csv --query-gpu=name,driver_version,memory.used,power.limit,clocks.max.sm
    timeout 5 nvidia-smi topo -m
  } >"$folder/nvidia-smi.log" 2>&1
  return 0
}

# "--kernel auto" would hide a failure of wgmma, so each kernel is named.
choose_kernels() {
  local trial
  kernels=(mma)
  if [[ $(values doctor architecture | sort -u) != sm_90 ]]; then
    cannot_run wgmma "it needs every GPU to be sm_90 (H100, H200)"
    return
  fi
  kernels=(wgmma mma)
  trial=$(values doctor wgmma_trial)
  if [[ $trial == passed ]]; then pass wgmma-trial ""; else fail wgmma-trial "${trial:-it was not made}"; fi
}

check_both_passes() {
  expect="kernel=$1 backward_kernel=$1" on_one_gpu stage "$1" validate "$(suite both-passes '{
 "algorithm": "zigzag", "ranks": 2, "heads": 4, "kv-heads": 2, "head-dim": [64, 128], "backward": true,
 "cases": [{"seq-len": 700, "dtype": ["bf16", "fp16"]},
           {"lengths": [9001, 777], "mask": ["padding", "padding-causal"], "pattern": "needle"}]}')" \
    --kernel "$1"
}

# The backward pass alone is the difference between the two cases, and has 2.5 times the FLOPs.
measure_rates() {
  local name=$1-rates times
  expect="kernel=$1 backward_kernel=$1" on_one_gpu stage "$name" sweep "$(suite rates '{
 "algorithm": "ring", "ranks": 1, "seq-len": "16k", "heads": 16, "max-time": 1,
 "cases": [{"backward": false}, {"backward": true}]}')" --kernel "$1"
  [[ ${passed[*]: -1} == "$name" ]] || return
  mapfile -t times < <(values "$name" median_ms)
  say "" "$(LC_ALL=C awk -v tokens="$(values "$name" seq_len | head -1)" -v forward_ms="${times[0]}" \
    -v both_ms="${times[1]}" -v rate="$(values "$name" tflops | head -1)" 'BEGIN {
      printf "%d tokens: %.0f TFLOP/s forward", tokens, rate
      if (both_ms > forward_ms) printf ", %.0f backward alone", 2.5 * rate * forward_ms / (both_ms - forward_ms)
    }')"
  # These are about the published rates of FlashAttention-3 and FlashAttention-2 on this case.
  case $1 in
    wgmma) say "" "aims at 16384 tokens: 620 forward, 520 backward alone on H100" ;;
    mma) say "" "aims at 16384 tokens: 205 forward on A100, and 335 on H100" ;;
  esac
}

# Only a single GPU may go without NCCL. One that is there and is not accepted fails the stage.
lacks_nccl() {
  ((gpus == 1)) && [[ -z ${RINGBENCH_NCCL:-} ]] && grep -q 'NCCL cannot be loaded' "$folder/doctor.log"
}

# NCCL refuses two ranks on one GPU, unless it takes them for two machines. The last case has more
# tasks than the GPU has multiprocessors, so that blocks start on those that NCCL gives back.
check_nccl() {
  local flags=(--transport nccl)
  if lacks_nccl; then
    cannot_run nccl "NCCL cannot be loaded (see doctor.log); install it, or set RINGBENCH_NCCL"
    return
  fi
  ((gpus == 1)) && flags+=(--nccl-share-gpus)
  expect="transport=nccl" stage nccl validate "$(suite nccl '{
 "ranks": '"$ranks"', "heads": '"$ranks"', "seq-len": 1000, "pattern": "random",
 "cases": [{"algorithm": ["ring", "striped", "zigzag", "allgather", "ulysses"], "backward": true},
           {"algorithm": "tree"},
           {"algorithm": "ring", "backward": true, "heads": 16, "seq-len": "'"$((2 * ranks))"'k"}]}')" "${flags[@]}"
}

# check_inference TRANSPORT: large dims, latent attention, fp8 and dcp, which run on mma everywhere.
check_inference() {
  local latent='"latent": true, "head-dim": 576, "value-dim": 512, "kv-heads": 1'
  on_one_gpu stage large-dims validate "$(suite large-dims '{
 "algorithm": ["zigzag", "tree"], "ranks": 2, "seq-len": 3000, "heads": 8, "kv-heads": 2,
 "cases": [{"head-dim": [320, 512], "dtype": ["bf16", "fp16"]},
           {"head-dim": 576, "softcap": 30, "sinks": true, "page-size": 16}]}')" --kernel mma
  expect="latent=true" on_one_gpu stage latent validate "$(suite latent '{
 "algorithm": "tree", "ranks": 2, "seq-len": 3000,
 "cases": [{'"$latent"', "heads": 16, "page-size": 64, "dtype": ["bf16", "fp16"]},
           {'"$latent"', "heads": 128},
           {'"$latent"', "algorithm": "zigzag", "heads": 4}]}')" --kernel mma
  expect="kv_dtype=fp8" on_one_gpu stage fp8 validate "$(suite fp8 '{
 "algorithm": ["zigzag", "tree"], "ranks": 2, "seq-len": 3000, "heads": 8, "kv-heads": 2, "kv-dtype": "fp8",
 "cases": [{"head-dim": [64, 128, 256], "dtype": ["bf16", "fp16"]},
           {'"$latent"', "page-size": 64}]}')" --kernel mma
  expect="algorithm=dcp transport=$1" stage dcp validate "$(suite dcp '{
 "algorithm": "dcp", "ranks": '"$ranks"', "seq-len": 3000, "heads": '"$((4 * ranks))"', "kv-heads": 1,
 "cases": [{"query-len": 4}, {'"$latent"', "kv-dtype": "fp8", "page-size": 64}]}')" --kernel mma
  stage inference-rates sweep "$(suite inference-rates '{
 "algorithm": "tree", "ranks": 1, "seq-len": "128k", "heads": 16, "max-time": 0.3,
 "cases": [{"kv-heads": 2}, {"kv-heads": 2, "kv-dtype": "fp8"},
           {'"$latent"'}, {'"$latent"', "kv-dtype": "fp8"},
           {'"$latent"', "algorithm": ["tree", "dcp"], "ranks": '"$ranks"'},
           {"algorithm": "ring", "seq-len": "8k", "head-dim": 512},
           {"algorithm": "ring", "seq-len": "8k", "kv-dtype": "fp8"}]}')" --kernel mma
}

check_kernels_alone() {
  if [[ ! -x $binary-kernel-check ]]; then
    cannot_run kernels "$(basename "$binary")-kernel-check is not beside the binary; \`make gpu-check\` builds it with GoogleTest"
    return
  fi
  on_one_gpu run kernels "$binary-kernel-check" && judge kernels
}

compare_with_pytorch() {
  local absent=77
  run pytorch bash -c 'python3 -c "import torch; assert torch.cuda.is_available()" || exit "$0"
    exec python3 -B "$@"' "$absent" "$root/tests/peers/torch_speed.py" \
    "$folder/${kernels[0]}-rates.json" "$folder/sweep.json" || return
  if ((status == absent)); then cannot_run pytorch "python3 has no PyTorch with CUDA"; else judge pytorch; fi
}

# A head dim of 200 runs on mma whichever kernel is named, and tree has a kernel of its own.
sanitize() {
  local tool cases PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
  if ! command -v compute-sanitizer >/dev/null; then
    cannot_run sanitizers "compute-sanitizer is not on PATH or in the CUDA toolkit"
    return
  fi
  cases=$(suite sanitizers '{
 "ranks": 1, "heads": 2, "pattern": "random",
 "cases": [{"algorithm": "striped", "head-dim": [64, 128, 200], "backward": true},
           {"algorithm": "tree", "page-size": 16}]}')
  for tool in memcheck racecheck synccheck; do
    under="compute-sanitizer --tool $tool --target-processes all --error-exitcode 1" \
      on_one_gpu stage "$tool" validate "$cases" --kernel "${kernels[0]}"
  done
}

# Those that tell most come first, in case the time runs out.
run_stages() {
  local kernel transport=shm
  ((gpus > 1)) && transport=nccl
  choose_kernels
  check_both_passes "${kernels[0]}"
  measure_rates "${kernels[0]}"
  check_nccl
  expect="bound=[a-z,]+ transport=$transport" stage breakdown sweep "$(suite breakdown '{
 "algorithm": ["ring", "striped", "zigzag"], "ranks": '"$ranks"', "seq-len": "'"$((4 * ranks))"'k",
 "heads": 16, "backward": true, "breakdown": true, "max-time": 0.3}')"
  expect="rehearsed=true" on_one_gpu stage rehearsal sweep "$(suite rehearsal '{
 "algorithm": "zigzag", "ranks": [1, 8], "seq-len": "32k", "heads": 16, "backward": true,
 "rehearse": true, "max-time": 1}')"
  stage smoke validate smoke
  for kernel in "${kernels[@]:1}"; do
    check_both_passes "$kernel"
    measure_rates "$kernel"
  done
  check_kernels_alone
  stage sweep sweep "$(suite sweep '{
 "algorithm": ["ring", "striped", "tree"], "ranks": [1, '"$gpus"'], "seq-len": ["4k", "16k", "64k"],
 "heads": 16, "max-time": 0.3}')"
  check_inference "$transport"
  on_one_gpu stage masks validate masks --kernel "${kernels[0]}"
  sanitize
  compare_with_pytorch
  on_one_gpu stage awkward validate awkward
  on_one_gpu stage paged-prefill validate paged-prefill --kv-heads 8
}

"$binary" --version >"$folder/version.log" 2>&1
examine_machine && run_stages
((${#impossible[@]} == 0)) || say "not possible" "${impossible[*]}"
((${#failed[@]} == 0)) || say failed "${failed[*]}"
say total "${#passed[@]} passed and ${#failed[@]} failed in $SECONDS s; results are in $folder"
((${#failed[@]} == 0))

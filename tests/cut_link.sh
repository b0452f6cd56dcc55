#!/bin/bash
# Runs a sweep over MPI between two network namespaces, and cuts the link once a case has finished.
# The run must end with exit 3 when its time-out is over, and with the finished cases saved.
# Needs root, Open MPI and iproute2. The namespaces reach nothing but each other.
#
#   tests/cut_link.sh [build/ringbench]
set -euo pipefail

binary=$(realpath "${1:-build/ringbench}")
timeout=5
slack=3 # seconds for rank 0 to report, and for mpirun to end the job
near=ringbench-$$-near
far=ringbench-$$-far
network=10.213.0
folder=$(mktemp -d)

clean_up() {
  for host in "$near" "$far"; do
    ip netns pids "$host" 2>/dev/null | xargs -r kill -KILL 2>/dev/null || true
    ip netns delete "$host" 2>/dev/null || true
  done
  rm -rf "$folder"
}
trap clean_up EXIT

fail() {
  cat "$folder/log" >&2
  echo "FAILED: $1" >&2
  exit 1
}

ip netns add "$near"
ip netns add "$far"
ip -n "$near" link add wire type veth peer name wire netns "$far"
ip -n "$near" address add $network.1/24 dev wire
ip -n "$far" address add $network.2/24 dev wire
for host in "$near" "$far"; do
  ip -n "$host" link set lo up
  ip -n "$host" link set wire up
done

# In place of ssh. A name of its own makes the far side another host to MPI and to ringbench.
cat >"$folder/enter" <<END
#!/bin/sh
shift
exec ip netns exec $far unshare --uts sh -c "hostname far; \$*"
END
chmod +x "$folder/enter"

timeout --kill-after 5 90 ip netns exec "$near" \
  mpirun --allow-run-as-root --host $network.1,$network.2 -n 2 --bind-to none \
  --mca plm_rsh_agent "$folder/enter" --mca pml ob1 --mca btl self,tcp \
  --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire \
  "$binary" sweep --device cpu --threads 1 --ranks 2 --algorithm ring,striped --heads 2 \
  --seq-len 256:4k:256 --samples 200 --timeout $timeout --json "$folder/r.json" \
  </dev/null >"$folder/log" 2>&1 &
run=$!

until grep -qs '"pass"' "$folder/r.json"; do
  kill -0 $run 2>/dev/null || fail "the run ended before any case passed"
  sleep 0.05
done
ip -n "$far" link set wire down
cut=$EPOCHREALTIME
code=0
wait $run || code=$?
ended=$EPOCHREALTIME

[[ $code == 3 ]] || fail "the exit code is $code, not 3"
grep 'error: rank 1 on far' "$folder/log" || fail "rank 1 was not named"
python3 - "$folder/r.json" "$cut" "$ended" $((timeout + slack)) <<'END' || fail "see above"
import json, sys

report = json.load(open(sys.argv[1]))
cut, ended, limit = map(float, sys.argv[2:])
statuses = [result["status"] for result in report["results"]]
print(f"ended {ended - cut:.1f} s after the cut; saved: {', '.join(statuses)}")
assert ended - cut < limit, "it ended too late"
assert "pass" in statuses and statuses.count("error") == 1 and not report["complete"]
assert {result["case"]["hosts"] for result in report["results"]} == {2}
END

# Cut off from mpirun too, the far rank has to end itself.
for _ in $(seq 100); do
  ip netns pids "$far" | xargs -r ps -o comm= -p | grep -qx ringbench || { echo passed && exit 0; }
  sleep 0.1
done
fail "the far rank is still running"

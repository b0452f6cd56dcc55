#!/bin/bash
# Runs a sweep over MPI between two network namespaces, and cuts the link once a case has finished.
# Rank 0 must exit 3 when its time-out is over, with the finished cases saved, and no rank may stay.
# Needs root, Open MPI and iproute2. The namespaces reach nothing but each other.
#
#   tests/cut_link.sh [build/ringbench]
#
# As on many clusters, mpirun reaches its daemon over a second link. The first run leaves that one
# up, and mpirun must end the job. The second cuts both: mpirun then waits for its daemon, and the
# far rank must end itself.
set -euo pipefail

binary=$(realpath "${1:-build/ringbench}")
timeout=5
near=ringbench-$$-near
far=ringbench-$$-far
folder=$(mktemp -d)

remove_hosts() {
  for host in "$near" "$far"; do
    ip netns pids "$host" 2>/dev/null | xargs -r kill -KILL 2>/dev/null || true
    ip netns delete "$host" 2>/dev/null || true
  done
}
trap 'remove_hosts; rm -rf "$folder"' EXIT

fail() {
  cat "$folder/log" >&2
  echo "FAILED: $1" >&2
  exit 1
}

add_link() { # name, network
  ip -n "$near" link add "$1" type veth peer name "$1" netns "$far"
  ip -n "$near" address add "$2.1/24" dev "$1"
  ip -n "$far" address add "$2.2/24" dev "$1"
  for host in "$near" "$far"; do ip -n "$host" link set "$1" up; done
}

make_hosts() {
  for host in "$near" "$far"; do
    ip netns add "$host"
    ip -n "$host" link set lo up
  done
  add_link admin 10.213.0
  add_link data 10.213.1
}

# In place of ssh. A name of its own makes the far side another host to MPI and to ringbench.
cat >"$folder/enter" <<END
#!/bin/sh
shift
exec ip netns exec $far unshare --uts sh -c "hostname far; \$*"
END
cat >"$folder/rank" <<END
#!/bin/sh
"\$@"
code=\$?
echo \$code >"$folder/exit.\$OMPI_COMM_WORLD_RANK"
exit \$code
END
chmod +x "$folder/enter" "$folder/rank"

sweep() {
  timeout --kill-after 5 90 ip netns exec "$near" \
    mpirun --allow-run-as-root --host 10.213.0.1,10.213.0.2 -n 2 --bind-to none \
    --mca plm_rsh_agent "$folder/enter" --mca pml ob1 --mca btl self,tcp \
    --mca btl_tcp_if_include data --mca oob_tcp_if_include admin \
    "$folder/rank" "$binary" sweep --device cpu --threads 1 --ranks 2 --algorithm ring,striped \
    --heads 2 --seq-len 256:4k:256 --samples 200 --timeout $timeout --json "$folder/r.json" \
    </dev/null >"$folder/log" 2>&1
}

now() { date +%s%3N; }

await() { # what, seconds since $start, command
  until "${@:3}"; do
    (($(now) - start < $2 * 1000)) || fail "$1 took more than $2 s"
    sleep 0.05
  done
  echo "  $1 after $(($(now) - start)) ms"
}

exited_3() { grep -qsx 3 "$folder/exit.$1"; }
far_is_empty() { [[ -z $(ip netns pids "$far") ]]; }

cut_links() {
  echo "Cutting: $*"
  rm -f "$folder"/exit.* "$folder/r.json"
  make_hosts
  sweep &
  start=$(now)
  await "a first pass" 60 grep -qs '"pass"' "$folder/r.json"
  for link; do ip -n "$far" link set "$link" down; done
  start=$(now)
  await "rank 0's exit 3" $((timeout + 2)) exited_3 0
  grep 'error: rank 1 on far' "$folder/log" || fail "rank 1 was not named"
  python3 - "$folder/r.json" <<'END' || fail "the finished cases were not saved"
import json, sys

report = json.load(open(sys.argv[1]))
statuses = [result["status"] for result in report["results"]]
print("  saved:", ", ".join(statuses))
assert "pass" in statuses and statuses.count("error") == 1 and not report["complete"]
assert {result["case"]["hosts"] for result in report["results"]} == {2}
END
}

cut_links data
code=0
wait $! || code=$?
[[ $code == 3 ]] || fail "mpirun's exit code is $code, not 3"
await "the job's end" $((timeout + 6)) far_is_empty
remove_hosts

cut_links data admin
disown
await "rank 1's exit 3" $((timeout + 6)) exited_3 1
echo passed

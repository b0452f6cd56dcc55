#!/usr/bin/env bash
# run.sh BUILD [PYTEST'S ARGUMENTS...]
# Starts munge and a Slurm cluster of two nodes, and runs the tests in this folder. It needs root, and
# what `scripts/setup.sh launchers` unpacks.
#
# Jobs that use MPI run on the CPU. Jobs that meet in a folder run on the GPU simulator, so they are
# skipped if there is no CUDA toolkit.
#
# All of it runs in namespaces of its own. The network has only a loopback interface, so even the
# launchers that listen on every address cannot be reached. /run is BUILD/launchers/run, which holds
# the key, the configuration, the state and the logs. When this script ends, however it does, the
# kernel kills every process in them.
set -euo pipefail
if [[ $$ != 1 ]]; then
  [[ $(id -u) == 0 ]] || { echo "error: Slurm's daemons need root; run this as root" >&2 && exit 1; }
  exec unshare --net --uts --ipc --pid --mount-proc --fork --kill-child "$0" "$@"
fi
trap 'exit 130' INT TERM
build=$(realpath "$1")
shift
cd "$(dirname "$0")/../.."
private=$build/launchers
unpacked=$build/deps/launchers/usr
architecture=$(gcc -print-multiarch)
libraries=$unpacked/lib/$architecture

enter_private_machine() {
  rm -rf "$private"
  mkdir -m 700 "$private"
  mkdir -m 755 "$private/run"
  mount --bind "$private/run" /run
  mount -t tmpfs tmpfs /dev/shm
  mkdir -m 755 /run/{munge,slurm,tmp} /run/{slurm,tmp}/{a,b}
  hostname localhost
  ip link set lo up
  # To getaddrinfo, a host with only 127.0.0.1 has no IPv4, and Slurm cannot look up any address.
  ip address add 127.0.0.2/8 dev lo
  export TMPDIR=/run/tmp SLURM_CONF=/run/slurm/slurm.conf RINGBENCH_BUILD=$build
  export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_tcp_if_include=lo
  export PATH=$unpacked/bin:$unpacked/sbin:$PATH LD_LIBRARY_PATH=$libraries:$libraries/slurm-wlm
}

# The build's own module is for Open MPI. MPICH gets a copy of the program with its own beside it.
build_mpich_module() {
  mkdir "$private/mpich"
  cp "$build/ringbench" "$private/mpich"
  "${CXX:-c++}" -std=c++20 -O2 -shared -fPIC -DMPICH_SKIP_MPICXX -I. \
    -isystem "$unpacked/include/$architecture/mpich" tool/transport/mpi/module.cpp \
    -L"$libraries" -lmpich -o "$private/mpich/libringbench-mpi.so"
}

start_slurm() {
  mungekey --create --keyfile /run/munge/key
  munged --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
  { cat tests/launchers/slurm.conf && echo "PluginDir=$libraries/slurm-wlm"; } >"$SLURM_CONF"
  cp tests/launchers/task_prolog.sh /run/slurm
  slurmctld-wlm
  for node in a b; do slurmd-wlm -N $node -d "$unpacked/sbin/slurmstepd-wlm"; done
  until [[ $(sinfo --noheader --states idle --format %D) == 2 ]]; do
    ((SECONDS < 120)) || { echo "error: Slurm did not start; see $private/run/slurm" >&2 && exit 1; }
    sleep 0.2
  done
}

enter_private_machine
build_mpich_module
start_slurm
"$build/deps/pytest/bin/python" -B -m pytest tests/launchers --basetemp "$private/jobs" "$@"
scontrol shutdown

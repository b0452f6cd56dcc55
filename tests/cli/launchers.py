"""Starts ranks with the real mpirun, or with the variables that srun and torchrun would set."""

import os
import shutil
import subprocess
import sys

import pytest
from broken_runs import state_of
from harness import BUILD, strict_json

TINY = "--seq-len 24 --heads 1 --head-dim 16 --algorithm striped --pattern random"

# Within this machine, and without the seconds that Open MPI spends on probing.
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --host localhost --mca pml ob1 "
    "--mca btl self,vader --mca oob_tcp_if_include lo"
)

# Forks abort, and failed lookups are remembered as on NFS. AddressSanitizer would ask to be first.
QUIRKS = {
    "LD_PRELOAD": BUILD / "libcluster_quirks.so",
    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
}


def srun(hosts):
    """Each task's variables, for tasks on these hosts. The simulated NCCL reads NCCL_HOSTID."""
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": len(hosts)}
    return [
        {**step, "SLURM_PROCID": task, "SLURMD_NODENAME": host, "NCCL_HOSTID": host}
        for task, host in enumerate(hosts)
    ]


def in_container(task):
    """A Slurm task's variables in a PyTorch image, where enroot copies them to PyTorch's names."""
    rank, ranks = task["SLURM_PROCID"], task["SLURM_STEP_NUM_TASKS"]
    return {**task, "SLURM_NTASKS": ranks, "RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks}


def mpiexec(ranks):
    """Each process's variables under MPICH. None of them names the job."""
    return [{"MPI_LOCALRANKID": r, "PMI_RANK": r, "PMI_SIZE": ranks} for r in range(ranks)]


# As MPICH's proxy does, this starts a rank with a socket to itself. Its arguments are
# --control-port, the address of mpiexec, and the rank's command.
HYDRA_PROXY = """
import os, socket, subprocess, sys
ours, theirs = socket.socketpair()
os.environ["PMI_FD"] = str(theirs.fileno())
sys.exit(subprocess.call(sys.argv[3:], pass_fds=[theirs.fileno()]))
"""


def torchrun(ranks, nodes=1, run_id="none", restarts=0):
    """Each worker's variables. A node has the master's address as it was given it."""
    on_node = ranks // nodes
    job = {
        "TORCHELASTIC_RUN_ID": run_id,
        "TORCHELASTIC_RESTART_COUNT": restarts,
        "MASTER_PORT": 29500,
        "WORLD_SIZE": ranks,
        "LOCAL_WORLD_SIZE": on_node,
    }
    return [
        {
            **job,
            "RANK": rank,
            "LOCAL_RANK": rank % on_node,
            "MASTER_ADDR": "localhost" if rank < on_node else "first-node",
        }
        for rank in range(ranks)
    ]


def placements(report, *keys):
    return [tuple(result["case"][key] for key in keys) for result in report["results"]]


class Launchers:
    """For a CliTest."""

    def start_all(self, command, ranks):
        """`command` is one for all, or a list of each rank's."""
        commands = [command] * len(ranks) if isinstance(command, str) else command
        return [self.start(words, **variables) for words, variables in zip(commands, ranks)]

    def start_under_hydra(self, command, port, **variables):
        binary, self.binary = self.binary, sys.executable
        proxy = ["-c", HYDRA_PROXY, "--control-port", f"localhost:{port}"]
        process = self.start([*proxy, BUILD / binary, *command.split()], **variables)
        self.binary = binary
        return process

    def meeting_folders(self):
        return sorted(path for path in self.folder.glob(".ringbench-*") if path.is_dir())

    def finish_all(self, processes, code=0):
        """Returns rank 0's output and errors; the others must end alike, and in silence."""
        outputs = [process.communicate(timeout=120) for process in processes]
        assert [p.returncode for p in processes] == [code] * len(processes), outputs
        assert outputs[1:] == [("", "")] * (len(processes) - 1)
        assert list(self.folder.glob(".ringbench*")) == []
        return outputs[0]

    def launch(self, command, ranks, code=0):
        return self.finish_all(self.start_all(command, ranks), code)

    def launched_report(self, command, ranks, code=0):
        return strict_json(self.launch(f"{command} --json -", ranks, code)[0])

    def start_mpirun(self, words, **variables):
        """`words` follow mpirun's own flags, with {} for the binary."""
        if not shutil.which("mpirun") or not (BUILD / "libringbench-mpi.so").exists():
            reason = "needs Open MPI (openmpi-bin and libopenmpi-dev) when CMake configures"
            if os.environ.get("CI") == "true":
                pytest.fail(reason)
            pytest.skip(reason)
        environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
        # Unless a test says otherwise, Open MPI does not pause before each of its signals.
        environment["OMPI_MCA_odls_base_sigkill_timeout"] = "0"
        process = subprocess.Popen(
            [word.format(BUILD / self.binary) for word in f"{MPIRUN} {words}".split()],
            cwd=self.folder,
            env={**environment, **dict(self.environment), **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.cleanups.enter_context(process)
        self.cleanups.callback(process.terminate)
        return process

    def mpirun(self, words, code=0, **variables):
        process = self.start_mpirun(words, **variables)
        out, err = process.communicate(timeout=120)
        assert process.returncode == code, out + err
        return out, err

    def saved_statuses(self):
        path = self.folder / "r.json"
        results = strict_json(path.read_text())["results"] if path.exists() else []
        return [result["status"] for result in results]


def mpi_rank(mpirun, rank):
    """The process id of one of its ranks."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if (state_of(pid) or "--")[1] == mpirun.pid:
            with open(f"/proc/{pid}/environ", "rb") as file:
                if b"OMPI_COMM_WORLD_RANK=%d" % rank in file.read().split(b"\0"):
                    return int(pid)
    raise LookupError(f"mpirun has no rank {rank}")

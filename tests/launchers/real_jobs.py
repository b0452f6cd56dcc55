"""What must hold under every launcher. A subclass says how its launcher starts four ranks."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, strict_json, wait_for

RANKS = 4
SHAPE = "--heads 4 --head-dim 16 --pattern random"
SHORT = f"validate {SHAPE} --algorithm striped --seq-len 24 --ranks {RANKS}"
# The second case never ends within a test.
ENDLESS = f"validate {SHAPE} --algorithm striped --seq-len 8,512k --ranks {RANKS} --json r.json"

# A rank's number under any of the launchers, as a shell spells it.
OWN_RANK = "${RANK:-${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$SLURM_PROCID}}}"


class Job:
    """The launcher's processes: one, or one agent for each node."""

    def __init__(self, commands, folder, log):
        self.log = log
        with log.open("a") as output:
            self.processes = [
                subprocess.Popen(
                    command,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
                for command in commands
            ]

    def signal(self, number):
        for process in self.processes:
            process.send_signal(number)

    def finish(self, succeeds):
        """Returns all that was printed. Launchers have exit codes of their own for a failure."""
        codes = [process.wait(timeout=90) for process in self.processes]
        output = self.log.read_text()
        assert [code == 0 for code in codes] == [succeeds] * len(codes), f"{codes}\n{output}"
        return output


class Jobs:
    """Starts jobs in one way, and watches their ranks. conftest.py sets `folder` and `cleanups`."""

    program = BUILD / "ringbench"
    flags = "--device cpu"
    transport = "mpi"
    hosts = 1

    def launcher(self, job):
        """The words that go before the program, for each process that the user starts."""
        raise NotImplementedError

    @pytest.fixture(autouse=True)
    def no_rank_is_left(self, scratch_folder):
        if not self.program.exists():
            pytest.skip(f"needs {self.program.name}, which is built if there is a CUDA toolkit")
        self.jobs = 0
        self.cleanups.callback(self.kill_ranks)
        yield
        wait_for(lambda: not self.ranks(), 30)

    def start(self, command, before="", launcher_flags=""):
        """`before` is shell code that each rank runs first, with its number in $rank."""
        self.jobs += 1
        script = self.folder / f"rank{self.jobs}.sh"
        script.write_text(f'rank={OWN_RANK}\n{before}\necho $$ >"pid.$rank"\nexec "$@"\n')
        words = command.split()
        if words[0] in ("validate", "sweep", "doctor"):
            words += self.flags.split()
        commands = [
            [*launcher, *launcher_flags.split(), "/bin/sh", script, self.program, *words]
            for launcher in self.launcher(self.jobs)
        ]
        job = Job(commands, self.folder, self.folder / f"job{self.jobs}.log")
        self.cleanups.callback(job.signal, signal.SIGTERM)
        return job

    def start_endless(self, flags="", **options):
        job = self.start(f"{ENDLESS} {flags}", **options)
        wait_for(lambda: "pass" in self.statuses(), 120)
        return job

    def ranks(self):
        """The processes of the program that run in this test's folder."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "exe").samefile(self.program) and (process / "cwd").samefile(
                    self.folder
                ):
                    found.append(int(process.name))
        return found

    def kill_ranks(self):
        for pid in self.ranks():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def signal_rank(self, rank, number):
        os.kill(int((self.folder / f"pid.{rank}").read_text()), number)

    def saved(self):
        return strict_json((self.folder / "r.json").read_text())

    def statuses(self):
        exists = (self.folder / "r.json").exists()
        return [result["status"] for result in self.saved()["results"]] if exists else []

    def meeting_folders(self):
        return [path for path in self.folder.glob(".ringbench*") if path.is_dir()]

    def assert_stopped_with_its_table(self, output):
        assert output.count("Results: r.json") == 1, output
        assert "1 passed" in output
        assert (self.statuses(), self.saved()["complete"]) == (["pass"], False)
        assert self.meeting_folders() == []


class RealJobs(Jobs):
    """The tests of every way to launch."""

    def test_validate(self):
        command = f"validate {SHAPE} --algorithm all --seq-len 40 --backward --json r.json"
        output = self.start(command).finish(succeeds=True)
        assert output.count("Results: r.json") == 1
        cases = [result["case"] for result in self.saved()["results"] if result["status"] == "pass"]
        spread = [case for case in cases if case["ranks"] == RANKS]
        assert {case["algorithm"] for case in spread} >= {"ring", "striped", "zigzag", "ulysses"}
        assert {(c["transport"], c["hosts"]) for c in spread} == {(self.transport, self.hosts)}
        assert self.meeting_folders() == []

    def test_sweep(self):
        command = f"sweep {SHAPE} --algorithm ring --seq-len 32 --samples 2 --json r.json"
        self.start(command).finish(succeeds=True)
        timed = [r["case"]["ranks"] for r in self.saved()["results"] if r["timing"]["samples_ms"]]
        assert sorted(set(timed)) == [1, 2, RANKS]

    def test_doctor(self):
        # Only a machine with GPUs is ready.
        self.start("doctor --json r.json").finish(succeeds=self.transport == "nccl")
        report = self.saved()
        assert {trial["ok"] for trial in report["doctor"]["trials"]} == {True}
        assert (report["profile"]["ranks"], report["profile"]["hosts"]) == (RANKS, self.hosts)

    def test_a_wrong_result_fails_the_job(self):
        self.start(f"{SHORT} --inject drop-block --json r.json").finish(succeeds=False)
        assert "fail" in self.statuses()

    def test_a_command_that_starts_no_ranks_runs_in_every_process(self):
        assert self.start("--version").finish(succeeds=True).count("(commit ") == RANKS

    def test_ctrl_c_prints_the_finished_cases(self):
        job = self.start_endless()
        job.signal(signal.SIGINT)
        self.assert_stopped_with_its_table(job.finish(succeeds=False))

    @pytest.mark.parametrize("rank", [0, RANKS - 1])
    def test_a_killed_rank_fails_the_job_and_the_next_job_runs(self, rank):
        job = self.start_endless("--timeout 5")
        self.signal_rank(rank, signal.SIGKILL)
        job.finish(succeeds=False)
        assert self.statuses()[0] == "pass"
        wait_for(lambda: not self.ranks(), 30)
        self.start(SHORT).finish(succeeds=True)
        assert self.meeting_folders() == []


class JobsInAFolder(RealJobs):
    """Ranks that meet in a folder need NCCL for their tensors, so these run on the simulator."""

    program = BUILD / "ringbench-sim"
    flags = ""
    transport = "nccl"

    def test_two_jobs_at_once_keep_their_own_ranks(self):
        # At first there are only the first job's rank 0 and the second job's other ranks.
        hold = 'if [ "$rank" {} 0 ]; then until [ -e go ]; do sleep 0.05; done; fi'
        jobs = [self.start(SHORT, before=hold.format(test)) for test in ("!=", "=")]
        wait_for(lambda: len(self.ranks()) == RANKS and self.meeting_folders(), 120)
        time.sleep(2)
        (folder,) = self.meeting_folders()
        assert [path.name for path in folder.iterdir()] == ["0-lives"]
        (self.folder / "go").touch()
        for job in jobs:
            assert "1 passed" in job.finish(succeeds=True)
        assert self.meeting_folders() == []

    def test_a_job_leaves_a_stopped_jobs_folder_alone(self):
        first = self.start_endless("--timeout 600")
        stopped = self.ranks()
        for pid in stopped:
            os.kill(pid, signal.SIGSTOP)
        folders = self.meeting_folders()
        self.start(SHORT).finish(succeeds=True)
        assert self.meeting_folders() == folders
        for pid in stopped:
            os.kill(pid, signal.SIGCONT)
        first.signal(signal.SIGINT)
        self.assert_stopped_with_its_table(first.finish(succeeds=False))

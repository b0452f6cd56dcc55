"""srun, sbatch and scancel, on the two nodes that run.sh starts."""

import shlex
import signal
import subprocess
import time

from harness import BUILD, ROOT, wait_for
from real_jobs import ENDLESS, RANKS, SHORT, JobsInAFolder, RealJobs

TWO_NODES = f"--nodes 2 --ntasks-per-node {RANKS // 2}"


def slurm(command, **options):
    return subprocess.check_output(shlex.split(command), text=True, **options).strip()


class Slurm:
    hosts = 2
    mpi = "none"

    def launcher(self, job):
        # With --disable-status, srun passes Ctrl-C on. Otherwise it only lists its tasks.
        return [f"srun {TWO_NODES} --mpi {self.mpi} --job-name job{job} --disable-status".split()]

    def test_scancel_prints_the_finished_cases(self):
        job = self.start_endless()
        slurm("scancel --name job1")
        self.assert_stopped_with_its_table(job.finish(succeeds=False))


class SrunWithOpenMpi(Slurm, RealJobs):
    __test__ = True
    mpi = "pmix"


class SrunWithMpich(Slurm, RealJobs):
    __test__ = True
    mpi = "pmi2"
    program = BUILD / "launchers/mpich/ringbench"


class SrunInAFolder(Slurm, JobsInAFolder):
    __test__ = True

    def submit(self, script, flags=""):
        (self.folder / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
        command = f"sbatch --parsable {TWO_NODES} --output job.log {flags} job.sh"
        job = slurm(command, cwd=self.folder)
        self.cleanups.callback(slurm, f"scancel --quiet {job}")
        return job

    def end_of(self, job):
        """Waits for a batch job. Returns its state and its output."""

        def final_state():
            state = slurm(f"squeue --noheader --states all --jobs {job} --format %T")
            time.sleep(0.2)
            return state in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT") and state

        return wait_for(final_state, 180), (self.folder / "job.log").read_text()

    def srun(self, command):
        return f"srun {shlex.quote(str(self.program))} {command}"

    def test_a_second_ctrl_c_kills_the_ranks_and_leaves_the_finished_cases_in_the_file(self):
        self.launcher = lambda job: [f"srun {TWO_NODES}".split()]
        job = self.start_endless()
        job.signal(signal.SIGINT)
        wait_for(lambda: "one more within 1 sec" in job.log.read_text())
        job.signal(signal.SIGINT)
        job.finish(succeeds=False)
        assert self.statuses() == ["pass"]

    def test_a_time_limit_prints_the_finished_cases(self):
        state, output = self.end_of(self.submit(self.srun(ENDLESS), "--time 1"))
        assert state == "TIMEOUT"
        self.assert_stopped_with_its_table(output)

    def test_a_requeued_job_runs_again_in_the_folder_that_it_left(self):
        script = f'if [ "$SLURM_RESTART_COUNT" ]; then {self.srun(SHORT)}; exit; fi\n'
        job = self.submit(f"{script}{self.srun(ENDLESS)}\nsleep 600", "--requeue")
        wait_for(self.statuses, 120)
        self.kill_ranks()
        assert len(self.meeting_folders()) == 1
        slurm(f"scontrol requeue {job}")
        state, output = self.end_of(job)
        assert (state, self.meeting_folders()) == ("COMPLETED", []), output
        assert "1 passed" in output

    def test_two_steps_of_one_job_run_at_once(self):
        step = self.srun(SHORT).replace("srun", "srun --overlap", 1)
        state, output = self.end_of(self.submit(f"{step} &\n{step} && wait $!"))
        assert (state, output.count("1 passed")) == ("COMPLETED", 2), output

    def test_the_manuals_batch_script(self):
        """These nodes have no GPUs to allocate, and the simulator needs small cases."""
        script = (ROOT / "docs/ringbench.sbatch").read_text()
        for large, small in (
            ("#SBATCH --gpus-per-node=8\n", ""),
            ("all --backward", "all --backward --seq-len 24 --heads 4 --head-dim 16"),
            ("--ranks 1,8,16", f"--ranks 1,{RANKS} --samples 2"),
            ("32k:256k --heads 32 --kv-heads 8", "32 --heads 4 --head-dim 16"),
        ):
            assert large in script
            script = script.replace(large, small)
        program = shlex.quote(f"--export=ALL,RINGBENCH={self.program}")
        (self.folder / "job.sh").write_text(script)
        job = slurm(f"sbatch --parsable {TWO_NODES} -o job.log {program} job.sh", cwd=self.folder)
        state, output = self.end_of(job)
        assert state == "COMPLETED", output
        assert (self.folder / f"sweep-{job}.json").exists()

"""PyTorch's torchrun, with one agent for each of two nodes."""

import itertools
import shutil
import signal

from broken_runs import is_alive
from harness import BUILD, ROOT, wait_for
from real_jobs import RANKS, SHAPE, SHORT, Jobs, JobsInAFolder

TORCHRUN = [BUILD / "deps/torchrun/bin/torchrun", "--no-python"]
TWO_NODES = f"--nnodes 2 --nproc-per-node {RANKS // 2}"
PORTS = itertools.count(29400)


class TwoAgents:
    def launcher(self, job):
        rendezvous = f"--rdzv-backend c10d --rdzv-endpoint localhost:{next(PORTS)} --rdzv-id {job}"
        return [[*TORCHRUN, *f"{TWO_NODES} {rendezvous}".split()]] * 2


class FunctionsUnderTorchrun(TwoAgents, Jobs):
    """The functions' own torch.distributed must not meet the agents' store."""

    __test__ = True
    flags = f"--device cpu --python {BUILD}/deps/torchrun/bin/python"

    def test_the_job_goes_on_after_a_crash_and_a_hang(self):
        shutil.copy(ROOT / "tests/impl/small_functions.py", self.folder / "f.py")
        functions = "f.py:dies_on_the_last_rank,f.py:waits_for_ever,f.py"
        command = f"validate --impl {functions} {SHAPE} --backward --no-shrink --json r.json"
        output = self.start(command).finish(succeeds=False)
        assert output.count("Results: r.json") == 1
        found = [(r["outcome"], r["case"]["ranks"]) for r in self.saved()["results"]]
        assert found == [("crashed", RANKS), ("hung", RANKS), ("right", RANKS)]
        pids = [path.stem for path in self.folder.glob("*.pid")]
        assert len(pids) >= RANKS
        wait_for(lambda: not any(map(is_alive, pids)))


class Torchrun(TwoAgents, JobsInAFolder):
    __test__ = True

    def test_ctrl_c_on_the_node_without_rank_0_prints_the_finished_cases(self):
        job = self.start_endless("--timeout 600", before='echo $PPID >"agent.$rank"')
        agent = int((self.folder / f"agent.{RANKS - 1}").read_text())
        next(p for p in job.processes if p.pid == agent).send_signal(signal.SIGINT)
        self.assert_stopped_with_its_table(job.finish(succeeds=False))

    def test_a_restart_after_a_killed_rank_0_runs_to_the_end(self):
        # Once the file exists, a rank runs the short job in place of the endless one.
        again = f'if [ -e again ]; then exec "$1" {SHORT}; fi'
        job = self.start_endless(before=again, launcher_flags="--max-restarts 3")
        (self.folder / "again").touch()
        self.signal_rank(0, signal.SIGKILL)
        assert "1 passed" in job.finish(succeeds=True)
        wait_for(lambda: not self.ranks())
        assert self.meeting_folders() == []

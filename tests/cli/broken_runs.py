"""Runs that are killed, stopped or interrupted while their second case is under way."""

import os
import re
import signal
from pathlib import Path

from harness import strict_json, wait_for


def state_of(pid):
    """The process's state letter, its parent and its CPU ticks, or None if it is gone."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    except OSError:
        return None
    return fields[0], int(fields[1]), int(fields[11])


def is_alive(pid):
    return (state_of(pid) or "Z")[0] != "Z"


def workers_of(process):
    children = [
        int(p.name)
        for p in Path("/proc").glob("[0-9]*")
        if (state_of(p.name) or "--")[1] == process.pid
    ]
    return sorted(children, key=lambda pid: Path(f"/proc/{pid}/cmdline").read_text().split("\0")[2])


class BrokenRuns:
    long_length = None  # so long that the second case never ends within a test
    stoppable_length = None  # so short that the other ranks soon run out of work
    ticks_to_reach_a_step = None

    def results(self):
        path = self.folder / "r.json"
        return strict_json(path.read_text())["results"] if path.exists() else []

    def start_long_run(self, flags="", length=None):
        lengths = f"8,{length or self.long_length}"
        shape = f"--algorithm striped --ranks 3 --heads 1 --head-dim 16 --seq-len {lengths}"
        process = self.start(f"validate {shape} --pattern random --json r.json {flags}")
        wait_for(self.results)
        workers = workers_of(process)
        assert len(workers) == 3
        ticks = state_of(workers[1])[2]
        wait_for(lambda: state_of(workers[1])[2] > ticks + self.ticks_to_reach_a_step)
        return process, workers

    def assert_ends(self, process, workers, code, statuses):
        _, err = process.communicate(timeout=60)
        assert process.returncode == code, err
        wait_for(lambda: not any(map(is_alive, workers)))
        assert [result["status"] for result in self.results()] == statuses
        assert not strict_json((self.folder / "r.json").read_text())["complete"]
        assert os.listdir(self.folder) == ["r.json"]
        return err

    def test_a_killed_rank_is_named_with_its_step(self):
        process, workers = self.start_long_run()
        os.kill(workers[1], signal.SIGKILL)
        err = self.assert_ends(process, workers, 3, ["pass", "error"])
        assert re.search(r"rank 1 was killed by signal 9 .* at step \d", err)

    def test_ctrl_c_exits_130(self):
        process, workers = self.start_long_run()
        for pid in (process.pid, *workers):
            os.kill(pid, signal.SIGINT)
        self.assert_ends(process, workers, 130, ["pass"])

    def test_workers_die_with_a_killed_coordinator(self):
        process, workers = self.start_long_run()
        os.kill(workers[2], signal.SIGSTOP)
        process.kill()
        self.assert_ends(process, workers, -signal.SIGKILL, ["pass"])

    def test_a_stopped_rank_is_named_after_the_timeout(self):
        process, workers = self.start_long_run("--timeout 2", self.stoppable_length)
        os.kill(workers[1], signal.SIGSTOP)
        err = self.assert_ends(process, workers, 3, ["pass", "error"])
        assert re.search(r"rank 1 was stopped .*no rank made progress for 2 s", err)

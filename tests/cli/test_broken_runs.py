import os
import signal
import time

from broken_runs import BrokenRuns
from harness import CliTest
from stress import stress


class OnTheCpu(BrokenRuns, CliTest):
    long_length = "1m"
    stoppable_length = "160k"
    ticks_to_reach_a_step = 40

    def test_a_long_step_and_a_suspension_are_no_timeout(self):
        process, workers = self.start_long_run("--timeout 1")
        for signal_number in (signal.SIGSTOP, signal.SIGCONT):
            for pid in (process.pid, *workers):
                os.kill(pid, signal_number)
            time.sleep(1.5)
        process.terminate()
        self.assert_ends(process, workers, 130, ["pass"])

    def test_signals_at_random_moments(self):
        endings = stress(rounds=12, seed=1)
        assert {ending for _, ending in endings} != {"exit 0"}

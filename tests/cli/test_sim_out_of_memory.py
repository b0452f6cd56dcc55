"""Cases that pass the estimate of their memory, and then do not fit in the GPU."""

import re

from harness import SimulatedTest, strict_json
from launchers import Launchers, srun, torchrun

SHAPE = "--algorithm striped --ranks 2 --heads 1 --head-dim 16 --pattern random"
SWEEP = f"sweep {SHAPE} --samples 1 --seq-len 256,32,255,33"


class OutOfGpuMemory(Launchers, SimulatedTest):
    def room_for_buffers_alone(self):
        """The long cases' buffers fit, so they fail midway, while they hold all the memory."""
        return self.passes(f"{SHAPE} --seq-len 256")[0]["peak_bytes_per_rank"] + 1024

    def assert_long_cases_are_skipped(self, report, rank):
        assert report["complete"]
        results = report["results"]
        assert [r["status"] for r in results] == ["skipped", "pass", "skipped", "pass"]
        assert re.search(rf"rank {rank}( on \S+)?: out of GPU memory", results[0]["reason"])
        assert results[-1]["timing"] is not None

    def test_the_sweep_goes_on(self):
        report = self.report(SWEEP, RINGBENCH_SIM_MEMORY=self.room_for_buffers_alone())
        self.assert_long_cases_are_skipped(report, 0)

    def test_under_a_launcher_the_rank_frees_its_buffers_and_keeps_no_peer_waiting(self):
        ranks = torchrun(2)
        ranks[1]["RINGBENCH_SIM_MEMORY"] = self.room_for_buffers_alone()
        self.assert_long_cases_are_skipped(self.launched_report(SWEEP, ranks), 1)

    def test_on_several_hosts_the_ranks_host_is_named(self):
        ranks = srun("ab")
        ranks[1]["RINGBENCH_SIM_MEMORY"] = self.room_for_buffers_alone()
        report = self.launched_report(SWEEP, ranks)
        self.assert_long_cases_are_skipped(report, "1 on b")

    def test_under_mpirun(self):
        memory = str(self.room_for_buffers_alone())
        out, _ = self.mpirun(f"-n 2 {{}} {SWEEP} --json -", RINGBENCH_SIM_MEMORY=memory)
        self.assert_long_cases_are_skipped(strict_json(out), 0)

    def test_memory_may_run_out_only_when_timing_begins(self):
        # Decode is timed with a buffer that flushes the GPU's cache.
        ranks = torchrun(2)
        ranks[1]["RINGBENCH_SIM_MEMORY"] = 100_000
        sweep = f"sweep {SHAPE.replace('striped', 'tree,ring')} --samples 1 --seq-len 32"
        decode, prefill = self.launched_report(sweep, ranks)["results"]
        assert (decode["status"], prefill["status"]) == ("skipped", "pass")
        assert decode["checks"]

    def test_a_rehearsal_goes_on(self):
        sweep = f"sweep --rehearse {SHAPE.replace('striped', 'tree,ring')} --samples 1 --seq-len 32"
        results = self.report(sweep, RINGBENCH_SIM_MEMORY=100_000)["results"]
        assert [r["status"] for r in results] == ["skipped", "rehearsed"]

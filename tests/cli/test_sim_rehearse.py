from harness import SimulatedTest
from test_rehearse import Rehearsing

TINY = "--heads 2 --pattern random --samples 1"


class OnOneSimulatedGpu(Rehearsing, SimulatedTest):
    environment = (("RINGBENCH_SIM_GPUS", "1"),)

    def test_each_kind_of_arrival_is_filled_and_no_nccl_is_needed(self):
        flags = f"--algorithm zigzag,allgather,ulysses --ranks 2 --backward --lengths 22,7 {TINY}"
        results = self.rehearse(f"{flags} --head-dim 16", RINGBENCH_NCCL="absent")
        self.assert_rehearsed(results)
        assert {entry["case"]["device"] for entry in results} == {"cuda"}

    def test_the_gpu_holds_one_rank_at_a_time(self):
        flags = f"--algorithm ring --ranks 16 --seq-len 256 --window 2 --head-dim 16 {TINY}"
        one_rank = self.rehearse(f"{flags} --dry-run")[0]["peak_bytes_per_rank"]
        self.assert_rehearsed(self.rehearse(flags, RINGBENCH_SIM_MEMORY=2 * one_rank))

    def test_a_wrong_kernel_is_not_timed(self):
        sweep = f"sweep --rehearse --kernel wgmma --algorithm ring --ranks 2 --seq-len 32 {TINY}"
        hopper = {"RINGBENCH_SIM_ARCH": 90, "RINGBENCH_SIM_SMS": 4}
        self.assert_rehearsed(self.report(sweep, **hopper)["results"])
        (entry,) = self.report(sweep, 1, **hopper, RINGBENCH_SIM_WGMMA="wrong")["results"]
        assert (entry["status"], entry["timing"]) == ("fail", None)

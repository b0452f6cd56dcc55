from harness import SimulatedTest
from planted_faults import missed, self_test


class SelfTestOnSimulatedGpus(SimulatedTest):
    def test_every_fault_is_caught_over_nccl(self):
        planted = self_test(self, "--use-cuda --ranks 4 --seq-len 100")
        assert missed(planted) == set()
        assert {r["case"]["transport"] for r in planted.values()} == {"nccl"}

    def test_the_baseline_is_given_room_for_scores_and_probabilities(self):
        flags = "--use-cuda --algorithm naive --seq-len 1000 --heads 1 --head-dim 8"
        (listed,) = self.report(f"validate {flags} --dry-run")["results"]
        assert listed["peak_bytes_per_rank"] >= 6 * 1000 * 1024

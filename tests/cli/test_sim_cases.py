import pytest
from harness import SimulatedTest
from known_cases import KnownCases
from random_cases import random_suite


class OnSimulatedGpus(KnownCases, SimulatedTest):
    def test_a_gpu_a_rank_over_nccl(self):
        report = self.report("validate --use-cuda --causal --striped-ring-attn")
        case = report["results"][0]["case"]
        assert (case["device"], case["transport"], case["ranks"]) == ("cuda", "nccl", 4)
        assert len(report["context"]["devices"]) == 4
        assert {"cuda_driver", "cuda_runtime", "nccl"} <= set(report["context"]["libraries"])

    def test_tree_decode(self):
        self.passes("--use-cuda --algorithm tree --seq-len 8192 --kv-heads 1")

    def test_three_ranks_share_a_gpu_with_little_shared_memory(self):
        flags = "--use-cuda --ranks 3 --seq-len 301 --head-dim 256 --pattern needle"
        case = self.passes(flags, RINGBENCH_SIM_GPUS=1, RINGBENCH_SIM_ARCH=86)[0]["case"]
        assert (case["transport"], case["oversubscribed"]) == ("shm", True)

    def test_the_suites_pass_under_several_schedules(self):
        for seed, architecture in enumerate((86, 89, 90), start=1):
            self.passes(
                "--config smoke --pattern random",
                RINGBENCH_SIM_SEED=seed,
                RINGBENCH_SIM_ARCH=architecture,
            )
        self.passes("--config masks --pattern needle --algorithm striped --heads 2 --kv-heads 1")
        self.passes("--config paged-prefill --heads 2 --kv-heads 1 --documents random:7:100")

    @pytest.mark.parametrize("seed", [2, 3])
    def test_random_combinations_of_all_features_pass(self, seed):
        suite = random_suite(seed, count=30, dtypes=["bf16", "fp16"], longest=100, most_ranks=5)
        self.passes(f"--config {self.write('suite.json', suite)}", RINGBENCH_SIM_SEED=seed)

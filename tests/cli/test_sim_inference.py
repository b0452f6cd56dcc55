"""Large dims, latent attention, an fp8 cache and the masks of today's models, on simulated GPUs."""

from harness import SimulatedTest, strict_json
from launchers import Launchers, placements

LATENT = {"latent": True, "head-dim": 576, "value-dim": 512, "kv-heads": 1}
FP8 = {"kv-dtype": "fp8"}

# A rank's keys are 3 x 7 bytes, so no message is a multiple of a word.
ODD_BYTES = (
    "--use-cuda --algorithm ring,allgather --kv-dtype fp8 --ranks 3 --seq-len 9 --heads 1 "
    "--head-dim 7 --pattern random"
)


class Inference(Launchers, SimulatedTest):
    def test_the_options_combine_over_nccl_with_little_shared_memory(self):
        cases = [
            {"algorithm": ["tree", "dcp"], **LATENT, "heads": 16, "page-size": 16},
            {"algorithm": ["tree", "dcp"], **LATENT, **FP8, "query-len": 2, "sinks": True},
            {"algorithm": "dcp", **FP8, "lengths": [100, 31], "page-size": 7, "chunk": 40},
            {"algorithm": "ring", **LATENT, "heads": 2, "block-causal": 24, "dtype": "fp16"},
            {"algorithm": "zigzag", "head-dim": 512, "heads": 2, "window-size": [20, 3]},
            {"algorithm": "striped", **FP8, "documents": [70, 30], "query-documents": [50, 5]},
            {"algorithm": "ulysses", **FP8, "query-len": 80, "causal-align": "top-left"},
            {"algorithm": "allgather", **FP8, "packing": "kvpacked", "softcap": 5},
            {"algorithm": "naive", **LATENT, **FP8, "ranks": 1},
        ]
        shared = {"ranks": 3, "seq-len": 100, "heads": 6, "kv-heads": 2, "head-dim": 64}
        suite = self.write("suite.json", {**shared, "pattern": "random", "cases": cases})
        results = self.passes(f"--use-cuda --config {suite}", RINGBENCH_SIM_ARCH=86)
        assert {r["case"]["transport"] for r in results if r["case"]["ranks"] > 1} == {"nccl"}

    def test_nccl_and_shared_memory_carry_any_number_of_bytes(self):
        for transport in ("nccl", "shm"):
            results = self.passes(f"{ODD_BYTES} --transport {transport}")
            assert {r["case"]["transport"] for r in results} == {transport}

    def test_mpi_carries_any_number_of_bytes(self):
        out, _ = self.mpirun(f"-n 3 {{}} validate {ODD_BYTES} --transport mpi --json -")
        report = strict_json(out)
        assert set(placements(report, "device", "transport")) == {("cuda", "mpi")}
        assert {r["status"] for r in report["results"]} == {"pass"}

    def test_a_backward_pass_of_large_dims_is_refused(self):
        command = "validate --use-cuda --backward --algorithm ring"
        self.refused(f"{command} --head-dim 264", "--head-dim is 264", "at most 256")
        self.refused(f"{command} --value-dim 512", "--value-dim is 512", "--device cpu")

    def test_wgmma_refuses_what_auto_gives_to_mma(self):
        hopper = {"RINGBENCH_SIM_ARCH": 90, "RINGBENCH_SIM_SMS": 4}
        command = "validate --algorithm ring --ranks 1 --seq-len 4k --heads 8"
        self.refused(f"{command} --kernel wgmma --kv-dtype fp8", "wgmma does not take", **hopper)
        self.refused(f"{command} --kernel wgmma --head-dim 512", "at most 128", **hopper)
        suite = self.write("suite.json", {"cases": [FP8, {"head-dim": 512}, {"latent": True}]})
        report = self.report(f"{command} --config {suite} --dry-run", **hopper)
        assert placements(report, "kernel") == [("mma",), ("mma",), ("wgmma",)]

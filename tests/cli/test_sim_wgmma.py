import re

import pytest
from harness import SimulatedTest, strict_json
from known_cases import KnownCases
from random_cases import random_suite

SMALL = "--algorithm ring --ranks 1 --seq-len 300 --heads 1 --head-dim 64 --pattern random"


def kernels(results, field="kernel"):
    return [result["case"][field] for result in results]


class OnHopper(SimulatedTest):
    environment = (
        *SimulatedTest.environment,
        ("RINGBENCH_SIM_ARCH", "90"),
        ("RINGBENCH_SIM_SMS", "4"),
    )


class SharedCases(KnownCases, OnHopper):
    def start(self, command, **variables):
        return super().start(f"{command} --kernel wgmma", **variables)

    def test_long_shards_under_every_mask_and_several_schedules(self):
        cases = [
            {"algorithm": "striped", "seq-len": 900, "head-dim": 128},
            {"algorithm": "ring", "seq-len": 700, "mask": "none", "dtype": "fp16"},
            {"algorithm": "zigzag", "lengths": [800, 131], "layout": "bhsd"},
            {"algorithm": "allgather", "documents": [300, 1, 599], "window": 200, "sinks": True},
            {"algorithm": "ulysses", "lengths": [400], "mask": "padding", "heads": 2},
        ]
        shared = {"ranks": 2, "heads": 1, "head-dim": 64, "pattern": "needle", "backward": True}
        suite = self.write("suite.json", {**shared, "cases": cases})
        for seed in (1, 2):
            results = self.passes(f"--config {suite}", RINGBENCH_SIM_SEED=seed)
            for field in ("kernel", "backward_kernel"):
                assert kernels(results, field) == ["wgmma"] * len(cases)

    def test_random_combinations_of_all_features(self):
        suite = random_suite(4, count=20, dtypes=["bf16", "fp16"], longest=100, most_ranks=4)
        results = self.passes(f"--config {self.write('suite.json', suite)}", RINGBENCH_SIM_SEED=4)
        assert set(kernels(results)) == {"wgmma", "mma"}


# Cases that only mma takes, in either pass.
BEYOND_WGMMA = [
    ("mma", {"value-dim": 136}),
    ("mma", {"softcap": 5}),
    ("mma", {"alibi": True}),
    ("mma", {"dropout": 0.1}),
    ("mma", {"scale": -0.1}),
]


class Choice(OnHopper):
    def assert_named_where_it_ran(self, expected, field, defect, flags=""):
        """The defect breaks only wgmma, so the cases that fail are those that it ran."""
        shared = {"algorithm": "ring", "ranks": 1, "seq-len": 128, "heads": 1, "head-dim": 64}
        suite = self.write("suite.json", {**shared, "cases": [case for _, case in expected]})
        command = f"validate --config {suite} --kernel wgmma --pattern random {flags}"
        results = self.report(command, 1, RINGBENCH_SIM_WGMMA=defect)["results"]
        assert kernels(results, field) == [kernel for kernel, _ in expected]
        for result, (kernel, _) in zip(results, expected):
            assert (result["status"] == "fail") == (kernel == "wgmma")

    def test_the_json_names_the_forward_kernel_that_ran(self):
        expected = [
            ("wgmma", {}),
            ("wgmma", {"head-dim": 72, "sinks": True}),
            ("wgmma", {"algorithm": "tree", "query-len": 2}),
            ("mma", {"algorithm": "tree"}),
            ("mma", {"algorithm": "tree", "query-len": 2, "page-size": 16}),
            ("mma", {"algorithm": "naive"}),
            *BEYOND_WGMMA,
        ]
        self.assert_named_where_it_ran(expected, "kernel", "wrong")

    def test_the_json_names_the_backward_kernel_that_ran(self):
        expected = [
            ("wgmma", {}),
            ("wgmma", {"head-dim": 70, "sinks": True}),
            ("wgmma", {"query-len": 1}),
            *BEYOND_WGMMA,
        ]
        self.assert_named_where_it_ran(expected, "backward_kernel", "additions", "--backward")

    def test_auto_takes_wgmma_after_its_trial_but_not_for_a_few_queries(self):
        suite = self.write("suite.json", {"cases": [{}, {"query-len": 4}]})
        out, err = self.run_command(f"validate {SMALL} --config {suite} --json -")
        report = strict_json(out)
        assert kernels(report["results"]) == ["wgmma", "mma"]
        assert report["context"]["libraries"]["wgmma_trial"] == "passed"
        assert "warning" not in err

    @pytest.mark.parametrize(
        ("defect", "cause", "flags"),
        [
            ("wrong", "out", ""),
            ("additions", "dq", "--backward"),
            ("fault", "cudaErrorIllegalInstruction", ""),
            ("hang", "did not finish within 3 s", "--timeout 3"),
        ],
    )
    def test_auto_survives_wrong_results_a_sticky_error_and_a_hang(self, defect, cause, flags):
        command = f"validate {SMALL} {flags} --json -"
        out, err = self.run_command(command, RINGBENCH_SIM_WGMMA=defect)
        report = strict_json(out)
        assert kernels(report["results"]) == ["mma"]
        assert re.search(f"^failed: .*{cause}", report["context"]["libraries"]["wgmma_trial"])
        assert re.search(f"warning: THE WGMMA KERNEL FAILED.*{cause}", err)
        assert "WGMMA KERNEL FAILED" in report["context"]["warnings"][0]

    def test_a_lack_of_memory_is_not_blamed_on_the_kernel(self):
        tiny = SMALL.replace("--seq-len 300", "--seq-len 16")
        report = self.report(f"validate {tiny}", RINGBENCH_SIM_MEMORY=300000)
        assert kernels(report["results"]) == ["mma"]
        assert re.search("^not made: .*memory", report["context"]["libraries"]["wgmma_trial"])
        assert "no room to try the wgmma kernel" in report["context"]["warnings"][0]

    def test_a_gpu_with_no_room_for_a_context_is_not_blamed_on_the_kernel(self):
        out, err = self.run_command("doctor --ranks 1", 1, RINGBENCH_SIM_MEMORY=0)
        assert "no room to try the wgmma kernel" in err
        assert re.search(r"is\s+full\s+or\s+held", out)

    def test_the_doctor_warns_once(self):
        _, err = self.run_command("doctor --ranks 1", RINGBENCH_SIM_WGMMA="wrong")
        assert err.count("WGMMA KERNEL FAILED") == 1

    def test_a_kernel_that_is_named_is_neither_tried_nor_replaced(self):
        _, err = self.run_command(
            f"validate {SMALL} --kernel wgmma", 3, RINGBENCH_SIM_WGMMA="fault"
        )
        assert "warning" not in err
        report = self.report(f"validate {SMALL} --kernel mma", RINGBENCH_SIM_WGMMA="fault")
        assert kernels(report["results"]) == ["mma"]
        assert "wgmma_trial" not in report["context"]["libraries"]

    def test_older_and_newer_chips_have_only_mma(self):
        for chip in (80, 100):
            assert kernels(self.passes(SMALL, RINGBENCH_SIM_ARCH=chip)) == ["mma"]
            self.refused(
                "validate --kernel wgmma", "needs sm_90", f"sm_{chip}", RINGBENCH_SIM_ARCH=chip
            )
        self.refused("validate --kernel wgmma --device cpu", "--kernel wgmma needs --device cuda")
        self.refused("validate --kernel wgmma", "finds no GPU", code=3, RINGBENCH_SIM_GPUS=0)

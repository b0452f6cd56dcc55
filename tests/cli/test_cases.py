import re

import pytest
from harness import ROOT, CliTest
from known_cases import DECODE, PREFILL, KnownCases
from random_cases import random_suite


class OnTheCpu(KnownCases, CliTest):
    def test_the_default_run_checks_three_algorithms_under_four_patterns(self):
        results = self.passes("")
        assert [r["case"]["algorithm"] for r in results] == ["ring", "striped", "tree"]
        patterns = {check["pattern"] for check in results[0]["checks"]}
        assert patterns == {"random", "peaked", "needle", "uniform"}
        assert all(c["rows_checked"] == c["rows"] for c in results[0]["checks"])

    def test_the_known_cases_and_the_manual_have_every_algorithm(self):
        results = self.report("validate --algorithm all --dry-run")["results"]
        algorithms = [r["case"]["algorithm"] for r in results if r["case"]["algorithm"] != "naive"]
        assert sorted(algorithms) == sorted((*PREFILL, *DECODE))
        manual = (ROOT / "docs/algorithms.md").read_text()
        assert [name for name in algorithms if f"\n| `{name}` |" not in manual] == []

    def test_long_sequences_are_checked_on_sampled_rows(self):
        flags = "--seq-len 6001 --heads 2 --head-dim 32 --pattern needle --backward"
        for check in self.passes(f"{flags} --algorithm striped")[0]["checks"]:
            assert check["rows_checked"] > 0
            assert check["rows_checked"] < check["rows"]

    def test_inputs_do_not_depend_on_the_ranks_or_the_algorithm(self):
        shape = "--seq-len 40 --query-len 40 --dtype fp32 --dropout 0.5 --heads 2 --head-dim 4"
        first = self.saved(f"{shape} --algorithm ring --ranks 1")
        for flags in ("--algorithm striped --ranks 3", "--algorithm tree --ranks 5"):
            other = self.saved(f"{shape} {flags}")
            assert other["k"].tolist() == first["k"].tolist()
            assert other["out"] == pytest.approx(first["out"], abs=1e-5)

    def test_every_instruction_set_of_this_machine_passes(self):
        _, complaint = self.run_command("validate --kernel unheard-of", code=2)
        kernels = complaint.split("(here: ")[1].split(")")[0].split(", ")
        assert "portable" in kernels
        for kernel in kernels:
            results = self.passes(f"--config smoke --kernel {kernel} --threads 2 --pattern random")
            assert {result["case"]["kernel"] for result in results} == {kernel}

    def test_the_built_in_suites_pass(self):
        for suite in ("smoke", "masks --pattern needle", "awkward --pattern needle"):
            self.passes(f"--config {suite}")
        self.passes("--config paged-prefill --heads 2 --kv-heads 1 --documents random:7:200")

    def test_random_combinations_of_all_features_pass(self):
        suite = random_suite(seed=1, count=250, dtypes=["bf16", "fp16", "fp32"], any_heads=True)
        assert len(self.passes(f"--config {self.write('suite.json', suite)}")) == 250

    def test_a_failure_shows_the_worst_place_with_both_values(self):
        out, _ = self.run_command("validate --seq-len 20 --atol 0 --rtol 0", code=1)
        assert re.search(
            r"out \(random\): not allclose .* token \d+, head \d, element \d+, on rank \d: "
            r"\S+ against the reference's \S+",
            " ".join(out.split()),
        )

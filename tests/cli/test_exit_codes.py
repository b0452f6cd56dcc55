"""A run exits 0 only if something that was asked for was judged."""

import pytest
from harness import CliTest

TINY = "--heads 2 --head-dim 8 --seq-len 16 --pattern random"


class NothingAskedForRan(CliTest):
    def test_the_added_rank_count_does_not_make_a_success(self):
        flags = f"{TINY} --algorithm ulysses --ranks 4,8"
        self.refused(f"validate {flags}", "every case is skipped", "2 heads")
        self.refused(f"validate {flags} --dry-run", "every case is skipped")

    def test_nor_does_the_added_naive_algorithm(self):
        self.refused(f"sweep {TINY} --ranks 300", "every case is skipped")
        self.refused(f"sweep {TINY} --ranks 300 --algorithm all", "every case is skipped")

    def test_nor_does_a_suite_of_such_cases(self):
        self.write("s.json", {"algorithm": "ulysses", "cases": [{"ranks": "4,8"}, {"ranks": 3}]})
        self.refused(f"validate {TINY} --config s.json", "every case is skipped")

    @pytest.mark.parametrize(
        "command",
        [
            "validate --algorithm ulysses --ranks 1,4",
            "sweep --algorithm Naive,ulysses --ranks 4 --samples 1",
        ],
    )
    def test_a_baseline_that_was_asked_for_counts(self, command):
        results = self.report(f"{command} {TINY}")["results"]
        assert [result["status"] for result in results] == ["pass", "skipped"]


@pytest.mark.parametrize("command", ["validate", "sweep --samples 1", "validate --dry-run"])
class NoSkip(CliTest):
    def test_a_skipped_case_is_a_failure(self, command):
        flags = f"{command} {TINY} --algorithm ulysses --ranks 2,4"
        self.run_command(flags)
        _, err = self.run_command(f"{flags} --no-skip", 1)
        assert "--no-skip is given, and the run skipped 1 case" in err

    def test_it_succeeds_if_every_case_runs(self, command):
        self.run_command(f"{command} {TINY} --algorithm ulysses --ranks 1,2 --no-skip")

"""case.backward_kernel, in new results and in those from before it was written."""

import csv
import io

from harness import CliTest
from saved_results import document, result, steady


class BackwardKernel(CliTest):
    def test_it_is_named_only_with_a_backward_pass(self):
        flags = "--algorithm ring --ranks 1 --seq-len 8 --heads 1"
        assert self.passes(flags)[0]["case"]["backward_kernel"] is None
        case = self.passes(f"{flags} --backward")[0]["case"]
        assert case["backward_kernel"] == case["kernel"]

    def test_results_without_it_match_new_ones_and_ran_mma(self):
        def saved(name, **more):
            case = {"device": "cuda", "kernel": "wgmma", "backward": True, **more}
            return self.write(name, document([result(steady(10), **case)]))

        old = saved("old.json")
        (row,) = csv.DictReader(io.StringIO(self.run_command(f"report {old} --csv -")[0]))
        assert row["backward_kernel"] == "mma"
        same = self.report(f"compare {old} {saved('same.json', backward_kernel='mma')}")
        assert (len(same["comparisons"]), same["warnings"]) == (1, [])
        new = self.report(f"compare {old} {saved('new.json', backward_kernel='wgmma')}")
        assert len(new["comparisons"]) == 1
        assert "wgmma with mma backward" in new["warnings"][0]

"""All-gather attention on equal shards, which travel by collectives."""

from harness import CliTest, strict_json
from launchers import Launchers, placements
from planted_faults import FAULTS

SHAPE = "--algorithm allgather --backward --heads 4 --kv-heads 2 --head-dim 16"


class Collectives(Launchers, CliTest):
    def test_they_run_over_mpi(self):
        out, _ = self.mpirun(f"-n 3 {{}} validate {SHAPE} --seq-len 99 --batch 2 --json -")
        report = strict_json(out)
        assert placements(report, "ranks", "transport") == [(3, "mpi")]
        assert report["results"][0]["status"] == "pass"

    def test_the_faults_that_are_caught_with_sends_are_caught_with_them(self):
        suite = self.write("suite.json", {"cases": [{"inject": fault} for fault in FAULTS]})
        caught = {}
        for length in (43, 44):
            flags = f"--config {suite} {SHAPE} --ranks 4 --seq-len {length}"
            results = self.report(f"validate {flags}", 1)["results"]
            assert {r["status"] for r in results} == {"fail", "skipped"}
            caught[length] = {r["case"]["inject"] for r in results if r["status"] == "fail"}
        assert caught[44] == caught[43] - {"drop-tail"}  # 44 tokens leave no tail
        assert {"dkv-not-returned", "gradient-times-ranks"} <= caught[44]

"""`doctor`'s ranks, pairs and --expect. The expected rates are far from any machine's own."""

import json
import os
from itertools import permutations

import pytest
from harness import ROOT, CliTest, strict_json
from launchers import Launchers

RELEASED = sorted((ROOT / "tests/cli/released").glob("*/doctor.json"))
ON_CPU = "doctor --device cpu --threads 1"


def earlier_run(tflops, gb_per_s=1e-6):
    """A run of two ranks on the CPU, in which rank 1 and the link to it had these rates."""
    report = json.loads(RELEASED[0].read_text())
    report["profile"]["attention"]["forward"]["tflops"] = 1e-8
    report["doctor"]["ranks"] = [
        {"host": "old", "device": "cpu", "tflops": rate} for rate in (1e-8, tflops)
    ]
    report["doctor"]["pairs"] = [
        {"from": 0, "to": 1, "gb_per_s": gb_per_s, "latency_us": 3},
        {"from": 1, "to": 0, "gb_per_s": 1e-6, "latency_us": 3},
    ]
    return report


def assert_all_measured(doctor, ranks):
    assert [rank["rank"] for rank in doctor["ranks"]] == list(range(ranks))
    for rank in doctor["ranks"]:
        assert (rank["host"], rank["device"]) == (os.uname().nodename, "cpu")
        assert rank["tflops"] > 0
    pairs = [(pair["from"], pair["to"]) for pair in doctor["pairs"]]
    assert pairs == list(permutations(range(ranks), 2))
    assert all(min(pair["gb_per_s"], pair["latency_us"]) > 0 for pair in doctor["pairs"])


class Measuring(Launchers, CliTest):
    def test_every_rank_and_pair_is_measured_and_shown(self):
        out, _ = self.run_command("doctor --ranks 3 --json d.json", 1)
        doctor = strict_json((self.folder / "d.json").read_text())["doctor"]
        assert_all_measured(doctor, 3)
        assert doctor["expect"] is None
        assert ["from", "to", "0", "to", "1", "to", "2"] in map(str.split, out.splitlines())

    def test_under_mpirun(self):
        self.mpirun("-n 2 {} doctor --device cpu --json d.json", 1)
        report = strict_json((self.folder / "d.json").read_text())
        assert report["profile"]["transport"] == "mpi"
        assert_all_measured(report["doctor"], 2)

    def test_a_report_shows_the_figures_and_the_doubts(self):
        report = earlier_run(0.123, 45.6)
        verdict = {"profile": "good.json", "shortfalls": ["rank 0 is behind."]}
        report["doctor"] |= {"ready": True, "outliers": ["rank 0 is slow."], "expect": verdict}
        for form in ("markdown", "html"):
            page, _ = self.run_command(f"report {self.write('d.json', report)} --{form} -")
            for words in ("0.123", "45.6", "rank 0 is slow", "rank 0 is behind", "with doubts"):
                assert words in page


class Expecting(CliTest):
    def test_a_slow_rank_and_a_slow_link_are_named_and_fail(self):
        name = self.write("earlier.json", earlier_run(1e6))
        out, _ = self.run_command(f"{ON_CPU} --expect {name} --json d.json", 1)
        report = strict_json((self.folder / "d.json").read_text())
        (sentence,) = report["doctor"]["expect"]["shortfalls"]
        assert sentence.startswith("rank 1 ")
        assert "Well below earlier.json" in out
        assert out.endswith("it is slower than expected.\n")
        if report["profile"]["oversubscribed"]:
            pytest.skip("links are compared only if each rank has a core")
        name = self.write("earlier.json", earlier_run(1e-8, 1e6))
        verdict = self.report(f"{ON_CPU} --expect {name}", 1)["doctor"]["expect"]
        (sentence,) = verdict["shortfalls"]
        assert sentence.startswith("the link from rank 0 ")
        assert "of the 1e+06 that is expected" in sentence

    def test_a_cpus_profile_decides_the_exit_code_unless_a_gpu_was_asked_for(self):
        flags = f"--threads 1 --ranks 1 --expect {self.write('earlier.json', earlier_run(1e-8))}"
        assert self.report(f"doctor {flags}")["doctor"]["expect"]["met"]
        assert self.report(f"doctor {flags} --device cuda", 1)["doctor"]["expect"]["met"]

    @pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.parent.name)
    def test_a_released_file_is_compared_by_its_profile(self, path):
        report = json.loads(path.read_text())
        report["profile"]["attention"]["forward"]["tflops"] = 1e6
        command = f"{ON_CPU} --ranks 1 --expect {self.write('old.json', report)}"
        verdict = self.report(command, 1)["doctor"]["expect"]
        assert [sentence[:7] for sentence in verdict["shortfalls"]] == ["rank 0 "]
        assert verdict["not_compared"] == []

    def test_a_gpu_s_profile_is_not_met_by_a_cpu(self):
        verdict = self.report(f"{ON_CPU} --ranks 1 --expect h100-sxm", 1)["doctor"]["expect"]
        assert not verdict["met"]
        assert "device is cuda, and this run's is cpu" in verdict["not_compared"][0]

    def test_what_is_no_profile_is_refused(self):
        self.refused("doctor --expect h100-smx", "--expect", "did you mean h100-sxm")
        stray = earlier_run(1)
        stray["doctor"]["pairs"][0]["to"] = 2
        for content, phrase in (
            ({"schema": 1, "command": "sweep"}, "holds no profile"),
            ({"hidden_size": 8}, "unknown key"),
            ({}, "attention is missing"),
            (earlier_run(0), "doctor.ranks[1].tflops is 0"),
            (earlier_run(1, None), "doctor.pairs[0].gb_per_s is missing"),
            (stray, "one of the 2 ranks"),
        ):
            self.refused(f"doctor --expect {self.write('bad.json', content)}", phrase)

    def test_a_large_cluster_s_file_is_still_a_profile(self):
        report = earlier_run(1)
        report["doctor"]["pairs"] *= 20_000
        self.run_command(f"advise 2 8k --hardware {self.write('large.json', report)}")

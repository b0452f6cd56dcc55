"""sweep --rehearse, and what the other commands make of its results."""

import csv
import io
import re

import numpy as np
from harness import CliTest
from launchers import Launchers
from saved_results import document, result, steady

SMALL = "--heads 4 --head-dim 16 --pattern random --samples 3 --threads 1"


class Rehearsing:
    """For a CliTest."""

    def rehearse(self, flags, **variables):
        return self.report(f"sweep --rehearse {flags}", **variables)["results"]

    def assert_rehearsed(self, results):
        """Memory starts as NaN and outputs are scanned, so every arrival must have been filled."""
        assert results
        for entry in results:
            wanted = "pass" if entry["case"]["ranks"] == 1 else "rehearsed"
            assert (entry["status"], entry["reason"]) == (wanted, None), entry["case"]
            assert entry["timing"]["rehearsed"]


class Rehearsal(Rehearsing, Launchers, CliTest):
    def test_every_algorithm_and_feature(self):
        self.assert_rehearsed(
            self.rehearse("--config smoke --samples 1 --pattern random --threads 1")
        )
        prefill = "--algorithm ring,striped,zigzag,allgather,ulysses,hybrid --ranks 4 --backward"
        # Padding holds NaN. Large scores overflow if the two passes see different keys.
        for flags in ("--lengths 70,5,33", "--seq-len 64 --dtype fp16 --input-std 8"):
            self.assert_rehearsed(self.rehearse(f"{prefill} {SMALL} {flags}"))

    def test_only_what_was_judged_passes_and_nothing_is_the_best(self):
        sweep = f"sweep --rehearse --algorithm zigzag --ranks 1,4 --seq-len 64 {SMALL}"
        out, _ = self.run_command(f"{sweep} --json r.json")
        assert "Transfers are left out" in out
        assert "1 passed, 0 failed, 1 rehearsed and not validated." in out
        report = self.report(sweep)
        one, four = report["results"]
        assert one["checks"]
        assert four["checks"] == []
        assert len(four["timing"]["samples_ms"]) == 3
        (advice,) = report["recommendations"]
        assert (advice["best"], advice["gpu_count"]) == (None, 4)
        advised = self.report("advise 4 64 --phase prefill --results r.json")
        sources = {c["source"] for c in advised["recommendations"][0]["candidates"]}
        assert "measured" not in sources

    def test_a_share_that_fails_validation_is_not_timed(self):
        sweep = (
            f"sweep --rehearse --algorithm ring --ranks 4 --seq-len 64 {SMALL} --atol 0 --rtol 0"
        )
        out, _ = self.run_command(f"{sweep} --json r.json", 1)
        assert "16 tokens on one rank fail validation" in out
        (entry,) = self.report(sweep, 1)["results"]
        assert (entry["status"], entry["timing"]) == ("fail", None)

    def test_the_link_speed_is_of_the_bytes_that_the_plan_moves(self):
        # One step, in which each rank computes its own block and sends 32 tokens' K and V.
        flags = f"--ranks 2 --seq-len 64 --mask none {SMALL}"
        ring, ulysses = self.rehearse(f"--algorithm ring,ulysses {flags}")
        found = ring["timing"]["rehearsal"]
        assert found["exposed_bytes"] == 0
        step_ms = 32 * 2 * 4 * 16 * 2 / found["link_gb_per_s"] / 1e6
        assert step_ms < ring["timing"]["median_ms"]
        assert ring["timing"]["median_ms"] >= max(found["compute_ms"])
        # Half of the heads of q, k, v and out in bf16, and of the LSE in fp32.
        found = ulysses["timing"]["rehearsal"]
        assert found["exposed_bytes"] == 32 * 2 * (4 * 16 * 2 + 4)
        assert found["link_gb_per_s"] is None
        out, _ = self.run_command(f"sweep --rehearse --algorithm ulysses {flags}")
        assert re.search(r"ulysses .* none +8.2 KiB", out)

    def test_it_takes_more_ranks_than_a_machine_runs_and_one_ranks_memory(self):
        flags = "--algorithm ring --heads 1 --head-dim 16 --samples 1 --window 4 --pattern random"
        (entry,) = self.rehearse(f"{flags} --ranks 257 --seq-len 257 --threads 1")
        assert len(entry["timing"]["rehearsal"]["compute_ms"]) == 257
        # Each of q, k and v is 16 GiB as a whole.
        huge = "--algorithm ring --ranks 128 --seq-len 8m --window 4 --dry-run"
        (entry,) = self.rehearse(huge)
        assert entry["peak_bytes_per_rank"] < 2 << 30
        self.refused(f"sweep --rehearse {flags} --ranks 1025 --seq-len 2k", "at most 1,024")

    def test_its_memory_is_that_of_the_rank_that_needs_most(self):
        # The first, middle and last ranks need less here, as each starts or ends a document.
        flags = (
            "--algorithm ring --ranks 8 --seq-len 256k --documents 128k,128k --backward --dry-run"
        )
        (rehearsed,) = self.rehearse(flags)
        (real,) = self.report(f"sweep {flags}")["results"]
        assert rehearsed["peak_bytes_per_rank"] >= real["peak_bytes_per_rank"]

    def test_a_turn_that_overflows_fails_the_case(self):
        # One token validates, but its gradients overflow fp16 when all ranks' keys are added.
        flags = "--algorithm ring --ranks 32 --seq-len 32 --heads 64 --head-dim 128 --mask none"
        flags += " --pattern random --backward --dtype fp16 --input-std 100 --samples 1 --threads 1"
        (entry,) = self.report(f"sweep --rehearse {flags}", 1)["results"]
        assert (entry["status"], entry["timing"]) == ("fail", None)
        assert re.search(r"in rank \d+'s turn, d\w held values that cannot", entry["reason"])

    def test_the_default_ranks_are_not_the_machines(self):
        cases = [entry["case"] for entry in self.rehearse("--dry-run")]
        assert {case["ranks"] for case in cases} == {1, 2, 4, 8}
        assert not any(case["oversubscribed"] for case in cases)

    def test_flags_that_conflict_are_refused(self):
        inputs = {name: np.array([1, 2], np.float32).reshape(1, 2, 1, 1) for name in "qkv"}
        for flag in (
            "--breakdown",
            "--trace t.json",
            "--transport shm",
            "--nccl-share-gpus",
            "--inject zero-output",
            f"--inputs {self.write('in.safetensors', inputs)}",
        ):
            self.refused(f"sweep --rehearse {flag}", "--rehearse", flag.split()[0])
        suite = self.write("s.json", {"rehearse": True, "cases": [{"inject": "zero-output"}]})
        self.refused(f"sweep --config {suite}", "--rehearse", "--inject")
        self.refused("validate --rehearse", "--rehearse")
        _, err = self.mpirun("-n 2 {} sweep --rehearse", 2)
        assert "--rehearse runs every rank on one device" in err

    def test_a_report_keeps_rehearsals_apart(self):
        sweep = f"sweep --algorithm zigzag --ranks 1,2 --seq-len 64 {SMALL}"
        self.run_command(f"{sweep} --rehearse --json r.json")
        page, _ = self.run_command("report r.json --markdown -")
        for words in ("Rehearsals", "Transfers are left out", "link to hide", "not validated"):
            assert words in page
        page, _ = self.run_command("report r.json --html -")
        for words in ("Throughput against length", "Fastest measured", "shm"):
            assert words not in page
        rows = list(csv.DictReader(io.StringIO(self.run_command("report r.json --csv -")[0])))
        assert [row["rehearsed"] for row in rows] == ["true", "true"]
        assert rows[1]["status"] == "rehearsed"
        assert float(rows[1]["link_gb_per_s"]) > 0

    def test_a_rehearsal_is_compared_only_with_a_rehearsal(self):
        def saved(name, *results):
            return self.write(name, document(list(results)))

        def rehearsed(ms):
            return result(steady(ms), "rehearsed", timing={"rehearsed": True}, ranks=2)

        real = saved("real.json", result(steady(100), ranks=2))
        quick, slow = saved("quick.json", rehearsed(100)), saved("slow.json", rehearsed(300))
        broken = saved("broken.json", result(status="fail", ranks=2, rehearsed=True))
        assert "no case in common" in self.run_command(f"compare {real} {slow}", 2)[1]
        for old, new, code, verdict in (
            (quick, slow, 1, "slower"),
            (quick, broken, 1, "no longer rehearsed"),
            (broken, quick, 0, "now rehearsed"),
        ):
            (change,) = self.report(f"compare {old} {new}", code)["comparisons"]
            assert (change["verdict"], change["case"]["rehearsed"]) == (verdict, True)

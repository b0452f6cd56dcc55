import os
import re
import statistics

import pytest
from harness import CliTest, strict_json

SMALL = "sweep --heads 2 --head-dim 16 --samples 3 --threads 1"


class Sweep(CliTest):
    def test_figures_follow_from_the_samples(self):
        report = self.report(f"{SMALL} --seq-len 64,128 --ranks 1,2")
        assert (report["schema"], report["command"], report["complete"]) == (1, "sweep", True)
        results = {
            (r["case"]["algorithm"], r["case"]["ranks"], r["case"]["seq_len"]): r
            for r in report["results"]
        }
        assert len(results) == 14
        assert ("naive", 1, 128) in results
        timing = results["ring", 2, 128]["timing"]
        median = timing["median_ms"]
        assert median == statistics.median(timing["samples_ms"])
        flops = timing["tflops"] * median * 1e9
        assert flops == pytest.approx(2 * 32 * 2 * 128 * 129 / 2, abs=5e-4)
        one_rank_ms = results["ring", 1, 128]["timing"]["median_ms"]
        assert timing["speedup"] * median == pytest.approx(one_rank_ms, abs=5e-8)
        assert timing["efficiency"] == pytest.approx(timing["speedup"] / 2, abs=5e-8)
        assert timing["efficiency_ceiling"] == pytest.approx(8256 / (2 * 6176), abs=5e-8)
        decode = results["tree", 2, 128]["timing"]
        kv_bytes = decode["kv_gb_per_s"] * decode["median_ms"] * 1e6
        assert kv_bytes == pytest.approx(128 * 2 * 32 * 2, abs=5e-8)

    def test_rates_count_a_byte_for_fp8_and_no_values_of_a_latent_case(self):
        case = "--algorithm tree --seq-len 128 --heads 4 --kv-heads 1 --head-dim 48 --value-dim 32"
        for flags, width in (("", 48 + 32), ("--latent", 48)):
            report = self.report(f"sweep {case} --ranks 1 --samples 1 --kv-dtype bf16,fp8 {flags}")
            bf16, fp8 = (result["timing"] for result in report["results"])
            for timing, size in ((bf16, 2), (fp8, 1)):
                seconds = timing["median_ms"] / 1e3
                assert timing["kv_gb_per_s"] * 1e9 * seconds == pytest.approx(128 * width * size)
                assert timing["tflops"] * 1e12 * seconds == pytest.approx(128 * 4 * 2 * (48 + 32))
                # Bandwidth is not measured for so small a case, but the multiply-add rate is.
                assert (timing["share_of_limit"] is not None) == bool(flags)

    def test_decode_and_shared_cores_never_compete_for_the_best(self):
        crowded = f"--ranks 2 --threads {os.cpu_count()} --algorithm ring,tree"
        report = self.report(f"sweep --seq-len 64 --heads 1 --samples 1 {crowded}")
        assert [r["best"] for r in report["recommendations"]] == [None, None]

        report = self.report(f"{SMALL} --seq-len 64 --ranks 1")
        prefill, decode = report["recommendations"]
        times = [
            r["timing"]["median_ms"] for r in report["results"] if r["case"]["algorithm"] != "tree"
        ]
        assert (prefill["best"]["median_ms"], prefill["best"]["device"]) == (min(times), "cpu")
        assert (decode["phase"], decode["best"]["algorithm"]) == ("decode", "tree")

    def test_the_table_and_the_default_file(self):
        out, _ = self.run_command(f"{SMALL} --seq-len 100 --ranks 1,2")
        for heading in ("a rank", "spread", "TFLOP/s", "GB/s", "speed-up", "efficiency", "ceiling"):
            assert heading in out
        assert "\x1b" not in out
        (path,) = (self.folder / "results").iterdir()
        assert f"results/{path.name}" in out
        assert strict_json(path.read_text())["complete"]

    def test_a_failed_case_is_not_timed(self):
        for result in self.report(f"{SMALL} --seq-len 64 --atol 0 --rtol 0", code=1)["results"]:
            assert (result["status"], result["timing"]) == ("fail", None)

    def test_a_dry_run_writes_nothing_and_says_why_the_baseline_is_skipped(self):
        out, _ = self.run_command("sweep --seq-len 1m --heads 1 --head-dim 16 --dry-run")
        assert re.search(r"naive .* skipped: it needs 4\.0 TiB", out)
        assert re.search(r"striped .* MiB", out)
        assert list(self.folder.iterdir()) == []

    def test_only_listed_variables_are_recorded(self):
        report = self.report(f"{SMALL} --seq-len 8", NCCL_ALGO="Ring", SECRET_TOKEN="x")
        assert report["context"]["environment"]["NCCL_ALGO"] == "Ring"
        assert "SECRET_TOKEN" not in str(report)

    def test_openmp_binding_does_not_hide_cores(self):
        cores = [
            self.report("advise 1 1", **v)["context"]["cores"]
            for v in ({}, {"OMP_PROC_BIND": "true"})
        ]
        assert cores[0] == cores[1]


class Advise(CliTest):
    def advice(self, words):
        return self.report(f"advise {words}")["recommendations"][0]

    @pytest.mark.parametrize(
        ("gpus", "length", "size"),
        [
            (1, 1048576, 1),
            (8, 32768, 1),
            (8, 32769, 4),
            (8, 32775, 4),
            (8, 32776, 8),
            (6, 131072, 4),
            (64, 131072, 16),
        ],
    )
    def test_the_heuristic(self, gpus, length, size):
        assert self.advice(f"{gpus} {length}")["sequence_parallel_size"] == size

    def test_three_ways_to_ask(self):
        answer = self.advice("--gpu-count 8 --max-length 128k")
        assert (answer["gpu_count"], answer["max_length"], answer["warnings"]) == (8, 131072, [])
        assert self.advice("8 128k") == answer
        assert self.advice("8/128k") == answer

    def test_warnings_go_to_standard_error(self):
        out, err = self.run_command("advise 1 8191")
        assert "Sequence-parallel size 1" in out
        assert "at least 2 GPUs" in err
        assert "at least 8,192" in err
        assert self.advice("2 8192")["warnings"] == []

    def test_bad_questions(self):
        self.refused("advise 8", "needs a GPU count and a length")
        self.refused("advise 0 8k", "--gpu-count")
        self.refused("advise 8 -5", "--max-length")
        self.refused("advise 8 8k 3", "one too many")


class Doctor(CliTest):
    def test_without_a_gpu_it_says_what_is_unmet_and_what_works(self):
        report = self.report("doctor --max-length 4k --nccl /nowhere", code=1)
        doctor = report["doctor"]
        assert [condition["ok"] for condition in doctor["conditions"]] == [False] * 4
        assert [trial["ok"] for trial in doctor["trials"]] == [True] * 4

        # Its profile gives back the rate that it measured.
        forward = report["profile"]["attention"]["forward"]
        length = forward["seq_len"]
        words = f"advise 1 {length} --phase prefill --hardware {self.write('here.json', report)}"
        best = self.report(words)["recommendations"][0]["best"]
        kernel_ms = best["predicted_ms"] - report["profile"]["attention"]["launch_us"] / 1e3
        flops = 2 * 256 * 8 * length * (length + 1) / 2
        assert flops / kernel_ms / 1e9 / forward["tflops"] == pytest.approx(1, abs=5e-8)
        assert best["device"] == "cpu"

    def test_asking_for_cuda_never_falls_back(self):
        self.refused("validate --use-cuda", "cannot use CUDA", code=3)

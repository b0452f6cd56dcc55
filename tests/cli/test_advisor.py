import json
import re
import shlex
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, CliTest

GIB = 1 << 30
# Round figures and no overheads, so that times can be worked out by hand.
LINK = {"latency_us": 0, "gb_per_s": 100}
PLAIN = {
    "memory_gib": 16,
    "memory_gb_per_s": 1000,
    "ranks": 4,
    "attention": {
        "kernel": "toy",
        "forward": {"tflops": 100},
        "forward_backward": {"tflops": 50},
    },
    "links": {name: LINK for name in ("ring", "all_gather", "all_to_all", "all_reduce")},
    "network": {"hop_us": 0, "gb_per_s": 1},
}


def forward_ms(length, heads=8, tflops=100):
    return 2 * 256 * heads * length * (length + 1) / 2 / tflops / 1e9


class AdvisorTest(CliTest):
    def advice(self, words):
        return self.report(f"advise {words}")["recommendations"][0]

    def plain(self, words):
        return self.advice(f"{words} --hardware {self.write('plain.json', PLAIN)}")

    def one(self, advice, algorithm, ranks, group=None):
        (found,) = (
            c
            for c in advice["candidates"]
            if (c["algorithm"], c["ranks"], c["ulysses_size"]) == (algorithm, ranks, group)
        )
        return found

    def assert_near(self, actual, expected, share=1e-3):
        assert actual / expected == pytest.approx(1, abs=share)


class Times(AdvisorTest):
    def test_compute_follows_the_pairs(self):
        advice = self.plain("4 128k --phase prefill")
        alone = forward_ms(131072)
        self.assert_near(self.one(advice, "ring", 1)["predicted_ms"], alone)
        self.assert_near(self.one(advice, "zigzag", 4)["predicted_ms"], alone / 4)
        ring = self.one(advice, "ring", 4)
        self.assert_near(ring["efficiency"], 4 / 7)
        assert (ring["bound"], ring["source"], ring["kernel"]) == ("imbalance", "modelled", "toy")
        self.assert_near(self.one(self.plain("1 128k"), "ring", 1)["predicted_ms"], 7 * alone)

    def test_a_ring_runs_at_its_slowest_link(self):
        block_ms = 8192 * 8 * 256 * 2 / 1e6
        zigzag = self.one(self.plain("8 64k --phase prefill"), "zigzag", 8)
        self.assert_near(zigzag["predicted_ms"], 7 * block_ms + forward_ms(65536) / 64)
        assert zigzag["bound"] == "link"
        within = self.one(self.plain("8 64k --phase prefill --gpus-per-node 8"), "zigzag", 8)
        assert within["efficiency"] > 0.99

    def test_decode_reads_the_cache_once(self):
        advice = self.plain("8 1m --phase decode --heads 32 --kv-heads 8")
        self.assert_near(self.one(advice, "tree", 1)["predicted_ms"], 4 * GIB / 1e9)
        assert {c["algorithm"] for c in advice["candidates"]} == {"tree", "ring-decode", "dcp"}
        assert (advice["best"]["algorithm"], advice["best"]["ranks"]) == ("tree", 8)
        assert self.advice("32 8k --phase decode")["best"]["ranks"] == 1

    def test_sliding_and_full_layers_are_costed_apart(self):
        advice = self.plain("1 64k --phase prefill --layers 4 --sliding-layers 3 --window 1k")
        best = advice["best"]
        sliding = 2 * 256 * 8 * (65536 * 1024 - 1024 * 1023 / 2) / 1e11
        self.assert_near(best["full_layer_ms"], forward_ms(65536))
        self.assert_near(best["sliding_layer_ms"], sliding)
        self.assert_near(best["predicted_ms"], (forward_ms(65536) + 3 * sliding) / 4)
        assert best["memory"]["other_layers"] == (65536 + 2 * 1024) * 8 * 256 * 2

    @pytest.mark.parametrize(("phase", "passes"), [("prefill", 1), ("train", 3.5)])
    def test_a_rate_of_ones_own_rescales_compute(self, phase, passes):
        best = self.plain(f"1 16k --phase {phase} --attention-tflops 25")["best"]
        self.assert_near(best["predicted_ms"], passes * forward_ms(16384, tflops=25))
        assert "25 TFLOP/s" in best["kernel"]

    def test_the_published_tables(self):
        script = ROOT / "tests/benchmarks/advisor_accuracy.py"
        command = [sys.executable, "-B", script, BUILD / self.binary, "--published"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr


class Choice(AdvisorTest):
    def test_every_algorithm_size_and_split_is_listed_in_order(self):
        candidates = self.advice("12 1m --heads 4")["candidates"]
        assert {c["ranks"] for c in candidates} == {1, 2, 3, 4, 6, 8, 12}
        largest = {(c["algorithm"], c["ulysses_size"]): c for c in candidates if c["ranks"] == 12}
        assert len(largest) == 11
        ruled_out = {key for key, c in largest.items() if not c["feasible"]}
        assert ruled_out == {("ulysses", None), ("hybrid", 6), ("hybrid", 12)}
        assert "4 heads" in largest["ulysses", None]["reason"]
        times = [c["predicted_ms"] for c in candidates if c["feasible"]]
        assert times == sorted(times)

    def test_the_best_keeps_the_threshold(self):
        advice = self.plain("16 128k --min-efficiency 90%")
        assert (advice["sequence_parallel_size"], advice["best"]["ranks"]) == (16, 4)
        assert re.search(r"heuristic's 16 only reaches .* link", advice["against_heuristic"])
        for threshold in ("1%", "0.01"):
            lax = self.plain(f"16 128k --min-efficiency {threshold}")
            assert (lax["best"]["ranks"], lax["against_heuristic"]) == (16, None)

    def test_the_best_is_at_least_the_smallest_that_fits(self):
        words = "16 128k --layers 64 --phase prefill"  # a cache of 32 GiB
        assert self.plain(words)["best"]["ranks"] == 4
        advice = self.plain(f"{words} --reserved-memory 10GB")
        assert advice["best"]["ranks"] == 8
        assert "smallest size that fits" in advice["why_best"]
        assert "6.0 GiB is left" in self.one(advice, "ring", 4)["reason"]
        nothing = self.plain(f"{words} --memory 1.5")
        assert (nothing["sequence_parallel_size"], nothing["best"]) == (16, None)

    def test_memory_is_itemised(self):
        tensor = 32768 * 8 * 128 * 2
        lse = 32768 * 8 * 4
        ring = self.one(self.plain("4 128k --layers 10"), "zigzag", 4)
        memory = ring["memory"]
        assert memory["tensors"] == 8 * tensor + lse
        assert memory["other_layers"] == 9 * (4 * tensor + lse)
        total = memory["tensors"] + memory["buffers"] + memory["other_layers"]
        assert ring["bytes_per_rank"] == total
        recomputed = self.one(self.plain("4 128k --layers 10 --recompute"), "zigzag", 4)
        assert recomputed["memory"]["other_layers"] == 0

    def test_latent_attention_caches_one_vector(self):
        advice = self.advice("8 128k --model deepseek-v3 --phase decode --tensor-parallel 8")
        assert self.one(advice, "tree", 1)["memory"]["other_layers"] == 60 * 131072 * 576 * 2

    def test_tensor_parallelism_divides_heads_ranks_and_nodes(self):
        split = self.plain("16 256k --heads 32 --kv-heads 2 --tensor-parallel 4 --gpus-per-node 8")
        same = self.plain("4 256k --heads 8 --kv-heads 1 --gpus-per-node 2")
        assert split["candidates"] == [{**c, "tensor_parallel": 4} for c in same["candidates"]]
        assert (split["sequence_parallel_size"], split["model"]["heads"]) == (4, 32)
        assert "leave the sequence 4 of the 16 GPUs" in split["why"]

    def test_the_answer_fits_a_screen_and_says_what_was_assumed(self):
        out, _ = self.run_command("advise 1024 16m")
        lines = out.splitlines()
        assert "Sequence-parallel size 1024" in lines[0]
        assert "ringbench sweep" in "\n".join(lines[:10])
        assert len(lines) <= 36
        for phrase in ("Assumed: 8 heads", "h100-sxm", "attention's only", "modelled for Flash"):
            assert phrase in " ".join(out.split())

    def test_the_confirming_sweep_runs_the_best(self):
        advice = self.advice("4 1k --heads 4 --kv-heads 2 --window 100 --min-efficiency 0")
        command = shlex.split(advice["confirm"])[1:]
        case = self.report(f"{' '.join(command)} --dry-run")["results"][-1]["case"]
        keys = ("algorithm", "ranks", "kv_heads", "window", "backward")
        assert [case[key] for key in keys] == [advice["best"]["algorithm"], 4, 2, 100, True]

    def test_beyond_the_plans_limits_only_the_heuristic_answers(self):
        advice = self.advice("8 1024m")
        assert (advice["sequence_parallel_size"], advice["best"]) == (8, None)
        assert advice["heuristic_feasible"] is None
        assert "at most 256m" in advice["why_best"]

    @pytest.mark.parametrize(
        ("words", "phrase"),
        [
            ("--tensor-parallel 8 --model qwen2.5-7b", "use 1, 2, 4 or 28"),
            ("--tensor-parallel 16 --heads 16", "more than the 8 GPUs"),
            ("--hardware h100", "did you mean h100-sxm"),
            ("--phase trian", "did you mean train"),
            ("--framework nemo", "Megatron-LM"),
            ("--framework deepspeed --phase decode", "does not decode"),
            ("--memory 81920", "needs a unit"),
            ("--memory lots", "such as 80GB"),
            ("--reserved-memory 80GiB", "leaves nothing"),
            ("--min-efficiency 150%", "from 0 to 100"),
            ("--attention-tflops 0", "--attention-tflops"),
            ("--heads 8 --kv-heads 3", "does not divide"),
            ("--sliding-layers 1", "needs a --window"),
        ],
    )
    def test_bad_flags(self, words, phrase):
        self.refused(f"advise 8 128k {words}", phrase)


class Profiles(AdvisorTest):
    def test_every_built_in_one_answers(self):
        for path in (ROOT / "configs/hardware").iterdir():
            advice = self.advice(f"16 128k --hardware {path.stem}")
            assert advice["hardware"]["name"] == path.stem
            assert advice["best"]["predicted_ms"] > 0
            assert "sources" in json.loads(path.read_text())

    def test_one_may_change_another(self):
        self.write("mine.json", {"base": "H100_SXM", "Memory-GiB": 40, "ranks": 4})
        mine = self.advice("8 128k --hardware mine.json")
        flags = self.advice("8 128k --memory 40GB --gpus-per-node 4")
        assert mine["hardware"] == {**flags["hardware"], "name": "mine.json"}

    def test_a_ring_rate_that_is_all_reduces_is_called_an_assumption(self):
        def assumes(words):
            return "as fast as an all-reduce" in str(self.advice(words)["assumptions"])

        for path in (ROOT / "configs/hardware").iterdir():
            assert assumes(f"8 128k --hardware {path.stem}"), path.stem
        assert not assumes("1 128k")
        for ring, assumed in (({"latency_us": 9}, True), ({"gb_per_s": 90}, False)):
            self.write("mine.json", {"base": "h200", "links": {"ring": ring}})
            assert assumes("8 128k --hardware mine.json") == assumed

    def test_ranks_on_two_hosts_are_two_nodes(self):
        one_node = self.plain("8 128k")
        for measured in ({"ranks": 8}, {"ranks": 5, "link_ranks": 4}):
            self.write("two.json", {"schema": 1, "profile": {**PLAIN, "hosts": 2, **measured}})
            advice = self.advice("8 128k --hardware two.json")
            assert advice["hardware"]["gpus_per_node"] == 4
            assert advice["candidates"] == one_node["candidates"]

    def test_links_that_were_measured_only_across_hosts_stand_for_both_kinds(self):
        links = {name: {"latency_us": 30, "gb_per_s": 1} for name in PLAIN["links"]}
        for ranks in (2, 8):
            across = {key: value for key, value in PLAIN.items() if key != "network"}
            across |= {"ranks": ranks, "links": links}
            self.write("flat.json", across)
            self.write("two.json", {"schema": 1, "profile": {**across, "hosts": 2}})
            flat, two = (self.advice(f"{ranks} 8k --hardware {n}.json") for n in ("flat", "two"))
            assert two["hardware"]["gpus_per_node"] == ranks // 2
            assert ("within a node" in str(two["assumptions"])) == (ranks > 2)
            # An all-to-all among all the ranks takes as long as the one that was measured.
            self.assert_near(*(self.one(a, "ulysses", ranks)["predicted_ms"] for a in (two, flat)))

    def test_bad_ones(self):
        for profile, phrase in (
            ({"base": "h200", "memory_gb": 1}, "did you mean memory_gib"),
            ({"base": "h100-sxm", "memory_gb_per_s": "n/a"}, "must be a number"),
            ({"base": "h300"}, "h200"),
            ({**PLAIN, "hosts": 5}, "hosts is 5"),
            ({**PLAIN, "attention": {}}, "attention.forward.tflops is missing"),
            ({**PLAIN, "links": {"ring": LINK}}, "links.all_gather is missing"),
            ({**PLAIN, "memory_gb_per_s": 0}, "memory_gb_per_s is 0"),
            ({**PLAIN, "memory_gb_per_s": float("nan")}, "NaN"),
            ({"schema": 1, "command": "sweep"}, "holds no profile"),
            ({"schema": 2, "profile": PLAIN}, "schema 2"),
            (" " * (1 << 20) + "{}", "limit of 1.0 MiB"),
        ):
            self.refused(f"advise 8 8k --hardware {self.write('bad.json', profile)}", phrase)


class Measurements(AdvisorTest):
    @pytest.fixture(autouse=True)
    def measured_sweep(self):
        flags = "--algorithm ring,striped --ranks 1,2 --seq-len 64 --heads 2 --head-dim 16"
        self.sweep = self.report(f"sweep {flags} --samples 1 --threads 1")
        times = {("ring", 1): 8, ("striped", 1): 9, ("ring", 2): 6, ("striped", 2): 4.5}
        for result in self.sweep["results"]:
            case = result["case"]
            case["oversubscribed"] = False
            result["timing"]["median_ms"] = times[case["algorithm"], case["ranks"]]
        self.write("sweep.json", self.sweep)

    def test_alone_they_are_set_among_no_predictions(self):
        advice = self.advice("2 64 --phase prefill --results sweep.json")
        best = advice["best"]
        keys = ("algorithm", "ranks", "predicted_ms", "source", "device")
        assert [best[key] for key in keys] == ["striped", 2, 4.5, "measured", "cpu"]
        self.assert_near(best["efficiency"], 8 / 9)
        assert "not measured" in self.one(advice, "zigzag", 2)["reason"]

    def test_they_replace_only_their_own_cases(self):
        profile = self.write("cpu.json", {**PLAIN, "device": "cpu"})
        words = f"2 64 --results sweep.json --hardware {profile}"
        advice = self.advice(f"{words} --phase prefill")
        assert self.one(advice, "ring", 2)["predicted_ms"] == 6
        assert self.one(advice, "zigzag", 2)["source"] == "modelled"
        for other in ("--phase train", "--phase prefill --batch 2"):
            advice = self.advice(f"{words} {other}")
            assert {c["source"] for c in advice["candidates"]} == {"modelled"}
            assert "--phase prefill with --seq-len 64" in advice["warnings"][-1]

    def test_a_cpu_says_nothing_about_gpus(self):
        advice = self.advice("2 64 --phase prefill --results sweep.json --hardware h200")
        assert {c["source"] for c in advice["candidates"]} == {"modelled"}
        assert "measured on a CPU" in advice["warnings"][-1]

    def test_a_gpus_name_chooses_the_profile(self):
        self.sweep["context"]["devices"] = [{"name": "NVIDIA H800"}]
        for result in self.sweep["results"]:
            result["case"].update(device="cuda", transport="nccl")
        advice = self.advice(f"2 64 --phase prefill --results {self.write('g.json', self.sweep)}")
        assert advice["hardware"]["name"] == "h800"
        assert self.one(advice, "ring", 2)["source"] == "measured"

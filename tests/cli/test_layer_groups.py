"""Tests how the advisor costs attention that is not dense, or whose cache is not plain."""

import pytest
from harness import CliTest

MIB = 1 << 20
ONE_STAGE = "--tensor-parallel 1 --pipeline-parallel 1 --memory 100000GiB"
# Every row costs only its pairs, and a kernel is as fast at any head dim.
IDEAL = {
    "ranks": 8,
    "memory_gib": 80,
    "memory_gb_per_s": 1000,
    "attention": {
        "launch_us": 0.001,
        "forward": {"tflops": 100, "seq_len": 8192, "overhead_keys": 0},
        "forward_backward": {"tflops": 100, "seq_len": 8192, "overhead_keys": 0},
        "decode": {"tflops": 100000},
    },
}


def pairs(length, most=None):
    """Counts a causal sequence's pairs, if a query attends to at most so many keys."""
    most = min(most or length, length)
    return most * (most + 1) / 2 + (length - most) * most


class LayerGroups(CliTest):
    def hardware(self, gb_per_s):
        link = {"latency_us": 0.001, "gb_per_s": gb_per_s}
        links = dict.fromkeys(("ring", "all_gather", "all_to_all", "all_reduce"), link)
        return f"--hardware {self.write('ideal.json', {**IDEAL, 'links': links})}"

    def advice(self, words, gb_per_s=100000):
        command = f"advise {words} {ONE_STAGE} {self.hardware(gb_per_s)}"
        return self.report(command)["recommendations"][0]

    def candidate(self, words, algorithm=None, gb_per_s=100000):
        """Returns one that uses all the GPUs."""
        return next(
            c
            for c in self.advice(words, gb_per_s)["candidates"]
            if c["ranks"] == int(words.split()[0]) and algorithm in (None, c["algorithm"])
        )

    def test_a_sparse_layer_costs_its_selected_keys_and_an_indexer_that_scores_all(self):
        dense = 2 * 256 * 64 * pairs(MIB)
        sparse = 2 * 256 * 64 * pairs(MIB, 2048) + 2 * 128 * 4 * pairs(MIB)
        expected = (57 * sparse + 3 * dense) / 60 / 100e9
        found = self.candidate("1 1m --model minimax-m3 --phase prefill")
        assert found["predicted_ms"] == pytest.approx(expected, rel=0.002)
        assert found["full_layer_ms"] == found["predicted_ms"]

    def test_a_compressed_layer_costs_its_window_and_its_entries(self):
        per_pair = 2 * 1024 * 64
        picked = per_pair * pairs(MIB, 512 * 4) / 4 + 2 * 128 * 64 * pairs(MIB) / 4
        flops = per_pair * pairs(MIB, 128) + (21 * picked + 20 * per_pair * pairs(MIB) / 128) / 43
        found = self.candidate("1 1m --model deepseek-v4-flash --phase prefill")
        assert found["sliding_layer_ms"] == pytest.approx(flops / 100e9, rel=0.002)

    def test_entries_and_index_keys_go_round_the_whole_ring(self):
        found = self.candidate("8 1m --model deepseek-v4-flash --phase prefill", "ring", 0.0001)
        # The window's keys make one hop, and one vector is both key and value.
        values = 512 + 7 * (21 * (512 + 128) / 4 + 20 * 512 / 128) / 43
        assert found["predicted_ms"] == pytest.approx(MIB / 8 * values * 2 / 100, rel=0.005)

    @pytest.mark.parametrize(
        ("model", "values"),
        [
            ("llama-3.1-8b", MIB * 8 * 256),
            ("deepseek-v3", MIB * 576),
            ("deepseek-v3.2", 2048 * 576 + MIB * 128),
            ("gemma-4-26b-a4b", (25 * 1024 * 8 * 512 + 5 * MIB * 2 * 1024) / 30),
            ("deepseek-v4-flash", 128 * 512 + (21 * (512 * 512 + MIB * 32) + 20 * MIB * 4) / 43),
        ],
    )
    @pytest.mark.parametrize(("kv_dtype", "size"), [("bf16", 2), ("fp8", 1)])
    def test_decode_reads_what_it_attends_to(self, model, values, kv_dtype, size):
        words = f"1 1m --model {model} --phase decode --kv-dtype {kv_dtype}"
        assert self.candidate(words)["predicted_ms"] == pytest.approx(values * size / 1e9, rel=0.01)

    @pytest.mark.parametrize("algorithm", ["zigzag", "allgather"])
    def test_an_fp8_cache_halves_the_keys_that_prefill_sends(self, algorithm):
        words = "8 128k --model llama-3.1-8b --phase prefill"
        wide, narrow = (
            self.candidate(f"{words} --kv-dtype {kv_dtype}", algorithm, 0.0001)
            for kv_dtype in ("bf16", "fp8")
        )
        assert narrow["predicted_ms"] == pytest.approx(wide["predicted_ms"] / 2, rel=0.001)
        assert narrow["memory"]["other_layers"] == wide["memory"]["other_layers"] / 2

    @pytest.mark.parametrize("model", ["deepseek-v4-flash", "gemma-4-26b-a4b", "minimax-m3"])
    def test_one_gpu_holds_the_whole_cache(self, model):
        advice = self.advice(f"1 128k --model {model} --phase decode")
        cache = advice["model"]["kv_cache_bytes"]
        memory = advice["best"]["memory"]
        assert memory["other_layers"] < cache
        assert memory["other_layers"] + memory["tensors"] == pytest.approx(cache, rel=0.001)

    def test_a_model_that_is_not_causal_has_every_pair_and_no_cache(self):
        found = self.candidate("1 64k --model wan-2.1-14b --phase prefill")
        assert found["predicted_ms"] == pytest.approx(2 * 256 * 40 * 65536**2 / 100e9, rel=0.001)
        assert found["memory"]["other_layers"] == 0

    def test_documents_have_their_own_pairs_and_unbalance_only_the_plain_ring(self):
        words = "4 1m --phase prefill --heads 8 --head-dim 128 --documents 512k,256k,128k,128k"
        ms_per_pair = 2 * 256 * 8 / 100e9
        even = (pairs(MIB / 2) + pairs(MIB / 4) + 2 * pairs(MIB / 8)) / 4
        for algorithm in ("zigzag", "striped", "allgather", "ulysses", "ring"):
            busiest = pairs(MIB / 2) - pairs(MIB / 4) if algorithm == "ring" else even
            found = self.candidate(words, algorithm)["predicted_ms"]
            assert found == pytest.approx(busiest * ms_per_pair, rel=0.01), algorithm

    @pytest.mark.parametrize(
        ("words", "phrase"),
        [
            ("--model minimax-m3", "in 57 sparse layers"),
            ("--model deepseek-v4-flash", "in 41 compressed layers"),
            ("--model qwen3-next-80b-a3b", "leaves out 36 linear-attention layers"),
            ("--model deepseek-v3", "expanded keys"),
            ("--documents 64k,64k", "documents' work"),
        ],
    )
    def test_each_approximation_is_stated(self, words, phrase):
        assert phrase in " ".join(self.advice(f"8 128k {words}")["assumptions"])
        assert phrase not in " ".join(self.advice("8 128k --model llama-3.1-8b")["assumptions"])

    @pytest.mark.parametrize(
        ("words", "has_sweep"),
        [
            ("--model llama-3.1-8b --phase decode", True),
            ("--model llama-3.1-8b --phase decode --kv-dtype fp8", True),
            ("--model deepseek-v3 --phase prefill", True),
            ("--model deepseek-v3 --phase prefill --kv-dtype fp8", True),
            ("--model deepseek-v3 --phase decode", True),
            ("--model minimax-m3", False),
        ],
    )
    def test_only_what_a_sweep_measures_has_one(self, words, has_sweep):
        advice = self.advice(f"8 128k {words}")
        assert advice["best"]
        assert bool(advice["confirm"]) == has_sweep

    def test_a_measurement_replaces_only_its_own_case(self):
        case = "--heads 2 --head-dim 16 --dtype bf16"
        sweep = self.report(
            f"sweep --algorithm tree --ranks 1 --seq-len 512 {case} --max-time 0.01"
        )
        words = f"advise 1 512 --phase decode {case} --results {self.write('sweep.json', sweep)}"

        def sources(flags):
            candidates = self.report(f"{words} {flags}")["recommendations"][0]["candidates"]
            return {c["source"] for c in candidates}

        assert "measured" in sources("")
        assert "measured" not in sources("--kv-dtype fp8")

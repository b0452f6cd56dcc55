"""What `advise` makes of masks, latent attention, an fp8 cache and dcp."""

import json
import shlex

import pytest
from advice_runs import one_line
from harness import ROOT
from test_advisor import GIB, PLAIN, AdvisorTest

LATENT = "--latent --heads 16 --kv-heads 1 --head-dim 576"
PREFILL = "--phase prefill"
DECODE = "--phase decode"
LENGTH = 65536


def triangle(n):
    return n * (n + 1) / 2


def reasons(advice, **fields):
    return {c["reason"] for c in advice["candidates"] if fields.items() <= c.items()}


class Costs(AdvisorTest):
    @pytest.mark.parametrize(
        ("flags", "pairs"),
        [
            ("--chunk 8k", 8 * triangle(8192)),
            ("--chunk 8k --mask none", 8 * 8192**2),
            ("--chunk 8k --documents 60k,4k", 7 * triangle(8192) + 2 * triangle(4096)),
            ("--block-causal 16k", 10 * 16384**2),
            ("--block-causal 4k --chunk 8k", 8 * 3 * 4096**2),
            ("--window-size 999,50", LENGTH * 1000 - triangle(999)),
            ("--window-size 999,50 --mask none", LENGTH * 1050 - triangle(999) - triangle(50)),
            ("--window-size -1,0 --mask none", triangle(LENGTH)),
            ("--documents 64k --query-documents 1k", triangle(LENGTH) - triangle(LENGTH - 1024)),
            ("--documents 64k --query-documents 1k --causal-align top-left", triangle(1024)),
            ("--documents 48k,16k --query-documents 1,16k", 49152 + triangle(16384)),
        ],
    )
    def test_the_time_follows_the_visible_pairs(self, flags, pairs):
        best = self.plain(f"1 {LENGTH} {PREFILL} {flags}")["best"]
        self.assert_near(best["predicted_ms"], 2 * 256 * 8 * pairs / 1e11, share=1e-6)

    def test_a_ring_of_whole_chunks_sends_nothing(self):
        chunked = self.one(self.plain(f"8 64k {PREFILL} --chunk 8k"), "ring", 8)
        self.assert_near(chunked["efficiency"], 1)
        sliding = self.one(self.plain(f"8 64k {PREFILL} --window 8k"), "ring", 8)
        assert sliding["bound"] == "link"

    def test_the_slowest_rank_is_at_the_end_of_a_chunk(self):
        # Rank 2 holds the last third of the first chunk, and the last rank begins the second.
        ring = self.one(self.plain(f"4 64k {PREFILL} --chunk 48k"), "ring", 4)
        pairs = triangle(49152) - triangle(32768)
        self.assert_near(ring["predicted_ms"], 2 * 256 * 8 * pairs / 1e11)

    @pytest.mark.parametrize(
        ("flags", "cached_bytes"),
        [
            ("--heads 1 --head-dim 576", (1 << 20) * (576 + 512) * 2),
            (LATENT, (1 << 20) * 576 * 2),
            (f"{LATENT} --kv-dtype fp8", (1 << 20) * 576),
            ("--kv-dtype fp8", 2 * GIB),
            ("--chunk 8k", 8192 * 8 * 256 * 2),
            ("--window-size 99,0", 100 * 8 * 256 * 2),
        ],
    )
    def test_decode_reads_what_is_cached(self, flags, cached_bytes):
        advice = self.plain(f"1 1m {DECODE} {flags}")
        assert advice["model"]["kv_cache_bytes"] == cached_bytes
        self.assert_near(advice["best"]["predicted_ms"], cached_bytes / 1e9)

    @pytest.mark.parametrize(
        ("flags", "share"), [("--latent", 1 / 2), ("--latent --kv-dtype fp8", 1 / 4)]
    )
    def test_a_ring_sends_what_is_stored(self, flags, share):
        whole, less = (
            self.one(self.plain(f"8 8k {PREFILL} {more}"), "zigzag", 8) for more in ("", flags)
        )
        self.assert_near(less["predicted_ms"], share * whole["predicted_ms"], share=0.02)

    def test_llama_4_attends_in_chunks(self):
        words = f"1 128k {PREFILL} --model llama-4-scout --memory 1000"
        best = self.plain(words)["best"]
        share = 16 * triangle(8192) / triangle(131072)
        self.assert_near(best["sliding_layer_ms"], share * best["full_layer_ms"])
        halved = self.plain(f"{words} --chunk 4k")
        assert (halved["model"]["chunk"], halved["model"]["chunked_layers"]) == (4096, 36)
        assert "changed by --chunk 4096" in str(halved["assumptions"])

    @pytest.mark.parametrize(
        ("model", "flag", "token_bytes"),
        [
            ("llama-4-scout", "--chunk none", 48 * 8 * 256 * 2),
            ("gemma-4-31b", "--window none", (50 * 16 * 512 + 10 * 4 * 1024) * 2),
            ("gemma-4-31b", "--window-size -1,-1", (50 * 16 * 512 + 10 * 4 * 1024) * 2),
        ],
    )
    def test_none_turns_a_models_mask_off(self, model, flag, token_bytes):
        advice = self.advice(f"8 64k {DECODE} --model {model} {flag} --block-causal none")
        assert advice["model"]["kv_cache_bytes"] == LENGTH * token_bytes
        assert f"changed by {flag}, which" in str(advice["assumptions"])
        assert "changed by" not in str(self.advice(f"8 64k --model qwen3-8b {flag}")["assumptions"])

    def test_only_new_tokens_pass_through_the_model(self):
        words = f"{PREFILL} --model llama-3.1-8b"
        short = self.advice(f"1 4k {words}")["best"]
        cached = self.advice(f"1 128k {words} --documents 128k --query-documents 4k")
        best = cached["best"]
        rest = [c["step_ms"] - 32 * c["predicted_ms"] for c in (short, best)]
        self.assert_near(*rest)
        self.assert_near(best["tokens_per_s_per_gpu"], 4096 / best["step_ms"] * 1e3)
        assert best["job_memory"]["kv_cache"] == 32 * short["job_memory"]["kv_cache"]
        assert cached["longest_length"] > 131072

    @pytest.mark.parametrize(
        ("words", "phrase"),
        [
            ("--dtype fp8", "use --kv-dtype fp8"),
            ("--kv-dtype fp8", "no gradients"),
            (f"{DECODE} --kv-dtype fp32", "use --kv-dtype bf16 or fp8"),
            ("--latent", "expanded heads"),
            (f"{DECODE} --latent --value-dim 256", "cannot exceed --head-dim 128"),
            (f"{DECODE} --block-causal 4", "one new token"),
            (f"{DECODE} --causal-align top-left", "before its cache"),
            (f"{DECODE} --query-documents 1", "decode has one query"),
            ("--window 8 --window-size 7,0", "keep one"),
            ("--chunk 4k,8k", "--chunk"),
            ("--window none --sliding-layers 1", "keep one"),
            (f"{DECODE} --model deepseek-v3 --latent=false", "only with V inside K"),
            (f"{PREFILL} --query-documents 1", "each of --documents"),
            (f"{PREFILL} --documents 4k,4k --query-documents 1", "give one for each"),
            (f"{PREFILL} --documents 4k,4k --query-documents 1,5k", "1 to 4096"),
            ("--documents 8k --query-documents 1 --model qwen3-8b", "--phase prefill"),
            ("--model deepseek-v3.2 --chunk 1k", "select or compress"),
            (f"{PREFILL} --latent --framework megatron", "leave out --latent"),
            (f"{PREFILL} --latent --framework vllm", "expands latent attention"),
            (f"{PREFILL} --documents 8k --query-documents 1 --framework trl", "no cached prefix"),
        ],
    )
    def test_what_means_nothing_is_refused(self, words, phrase):
        self.refused(f"advise 8 8k {words}", phrase)

    def test_the_question_is_repeated_and_read_back(self):
        masks = "--window-size 99,7 --chunk 512 --block-causal 4 --causal-align top-left"
        flags = f"{masks} --documents 1k,1k --query-documents 3,1 --latent --kv-dtype fp8"
        out, _ = self.run_command(f"advise 2 2k {PREFILL} {flags} --json advice.json")
        saved, _ = self.run_command("report advice.json --markdown -")
        for text in (out, saved):
            for phrase in (
                "1 with a window size of (99, 7), 1 in chunks of 512, 1 causal by blocks of 4",
                "latent, fp8 keys and values",
                "queries for 4 tokens of 2 documents, aligned top-left",
            ):
                assert phrase in one_line(text)


class Sweeps(AdvisorTest):
    @pytest.mark.parametrize(
        ("flags", "fields"),
        [
            (f"{DECODE} {LATENT} --kv-dtype fp8", {"latent": True, "kv_dtype": "fp8"}),
            (f"{DECODE} --model deepseek-v3 --layers 1 --tensor-parallel 2", {"value_dim": 512}),
            (
                f"{DECODE} {LATENT} --framework vllm --tensor-parallel 2 --sequence-parallel 2",
                {"algorithm": "dcp", "ranks": 2, "heads": 16},
            ),
            ("--heads 2 --chunk 16 --block-causal 4", {"chunk": 16, "block_causal": 4}),
            (f"{PREFILL} --heads 2 --mask none --window-size -1,3", {"window_size": [-1, 3]}),
            (
                f"{PREFILL} --documents 40,24 --query-documents 5,1 --causal-align top-left",
                {"query_documents": [5, 1], "causal_align": "top-left"},
            ),
        ],
    )
    def test_the_confirming_sweep_measures_what_was_costed(self, flags, fields):
        words = f"2 64 {flags} --hardware {self.write('cpu.json', {**PLAIN, 'device': 'cpu'})}"
        advice = self.advice(words)
        command = " ".join(shlex.split(advice["confirm"])[1:])
        sweep = self.report(f"{command} --samples 1 --threads 1")
        for result in sweep["results"]:
            assert result["status"] == "pass"
            assert fields.items() <= result["case"].items()
            result["case"]["oversubscribed"] = False
        again = self.advice(f"{words} --results {self.write('sweep.json', sweep)}")
        keys = ("algorithm", "ranks", "tensor_parallel")
        measured = [c for c in again["candidates"] if c["source"] == "measured"]
        assert [advice["best"][k] for k in keys] in [[c[k] for k in keys] for c in measured]

    def test_a_time_stands_only_for_its_own_mask_and_cache(self):
        shape = "--heads 1 --head-dim 16"
        sweep = self.report(f"sweep --algorithm ring --ranks 1 --seq-len 64 {shape} --samples 1")
        sweep["results"][0]["case"]["oversubscribed"] = False
        words = f"1 64 {PREFILL} {shape} --results {self.write('sweep.json', sweep)}"
        assert self.advice(words)["best"]["source"] == "measured"
        for other in (
            "--kv-dtype fp8",
            "--latent",
            "--chunk 16",
            "--block-causal 4",
            "--window-size 7,0",
            "--documents 64 --query-documents 8",
        ):
            advice = self.advice(f"{words} {other}")
            assert advice["best"] is None
            assert "no case in --results matches" in advice["warnings"][-1]

    def test_wide_heads_are_confirmed_unless_a_gpu_would_need_their_backward_pass(self):
        assert "--head-dim 512" in self.advice(f"2 8k --head-dim 512 {PREFILL}")["confirm"]
        assert self.advice("2 8k --head-dim 512")["confirm"] is None


class Frameworks(AdvisorTest):
    @pytest.mark.parametrize("mask", ["--chunk 1k", "--block-causal 4"])
    @pytest.mark.parametrize(
        "framework", ["megatron", "deepspeed", "accelerate", "axolotl", "trl", f"sglang {PREFILL}"]
    )
    def test_most_split_neither_chunks_nor_blocks(self, framework, mask):
        words = f"2 8k --model qwen3-0.6b --sequence-parallel 2 --framework {framework}"
        assert self.advice(words)["best"] is not None
        advice = self.advice(f"{words} {mask}")
        assert advice["best"] is None
        assert any(p in advice["why_best"] for p in ("chunked", "block-causal", "this mask"))

    def test_torchtitan_splits_them_with_flex_attention(self):
        advice = self.advice("2 64k --sequence-parallel 2 --chunk 1k --framework torchtitan")
        assert {c["algorithm"] for c in advice["candidates"] if c["feasible"]} >= {"ulysses"}
        assert "FlexInnerAttention" in str(advice["settings"])
        assert "Varlen" not in str(advice["settings"])

    @pytest.mark.parametrize("server", ["vllm", "sglang"])
    def test_a_server_does_not_split_the_decode_of_chunks(self, server):
        words = f"8 64k --heads 8 --kv-heads 1 --tensor-parallel 8 --chunk 8k --framework {server}"
        (reason,) = reasons(self.advice(words), algorithm="dcp", ranks=2)
        assert reason.endswith("does not split chunked attention")

    def test_a_checkpoints_fp8_cache_is_the_default(self):
        config = json.loads((ROOT / "configs/models/qwen3-8b.json").read_text())
        config["quantization_config"] = {
            "quant_method": "fp8",
            "kv_cache_scheme": {"num_bits": 8, "type": "float"},
        }
        words = f"1 8k --model {self.write('config.json', config)}"
        assert self.advice(words)["job"]["kv_dtype"] == "bf16"
        assert "--kv-cache-dtype fp8" in self.advice(f"{words} --framework vllm")["settings"]
        wide = self.advice(f"{words} --framework vllm --kv-dtype bf16")
        assert "--kv-cache-dtype bfloat16" in wide["settings"]


class Dcp(AdvisorTest):
    def link_ms(self, words, algorithm="dcp"):
        """The time of four ranks' exchanges, on links of 1 GB/s between instant GPUs."""
        link = {"latency_us": 0, "gb_per_s": 1}
        profile = {**PLAIN, "memory_gb_per_s": 1e6, "links": dict.fromkeys(PLAIN["links"], link)}
        hardware = self.write("links.json", profile)
        advice = self.advice(f"4 4 {DECODE} --batch 64 {words} --hardware {hardware}")
        return self.one(advice, algorithm, 4)["predicted_ms"]

    # A head has this many bytes in all of a server's collectives. An all-reduce's count twice.
    @pytest.mark.parametrize(
        ("words", "head_bytes"),
        [
            ("--framework vllm --heads 16 --kv-heads 1", 128 * 2 + 4 * 4 + 128 * 2),
            (f"--framework vllm {LATENT}", 576 * 2 + 4 * 4 + 512 * 2),
            ("--framework sglang --heads 16 --kv-heads 1", 128 * 2 + 4 * 4 + 2 * 128 * 4),
            (f"--framework sglang {LATENT}", 576 * 2 + 512 * 2 + 4),
        ],
    )
    def test_a_server_pays_for_its_own_collectives(self, words, head_bytes):
        expected = 64 * 16 * head_bytes * 3 / 4 / 1e6
        self.assert_near(self.link_ms(f"{words} --tensor-parallel 4"), expected)

    def test_beside_tree_it_also_gathers_the_outputs(self):
        head_bytes = 128 * 2 + 4 * 4 + 129 * 4 + 128 * 2
        self.assert_near(self.link_ms("--heads 16"), 64 * 16 * head_bytes * 3 / 4 / 1e6)
        (reason,) = reasons(self.plain(f"4 1m {DECODE} --heads 6"), algorithm="dcp", ranks=4)
        assert "divides a GPU's 6 heads" in reason

    @pytest.mark.parametrize("server", ["vllm", "sglang"])
    def test_a_server_has_no_tree(self, server):
        advice = self.advice(f"8 128k --model deepseek-v3 --hardware h200 --framework {server}")
        assert {c["algorithm"] for c in advice["candidates"] if c["feasible"]} == {"dcp"}

    def test_queries_that_are_not_gathered_cost_weights(self):
        advice = self.advice("8 128k --model glm-5 --framework vllm --tensor-parallel 8")
        one, eight = (self.one(advice, "dcp", n)["job_memory"]["weights"] for n in (1, 8))
        # A layer projects 2,048 values to 64 queries of 256, and absorbs the keys' 192 by 512.
        self.assert_near(eight - one, 78 * 64 * (2048 * 256 + 192 * 512) * 2 * 7 / 8, share=0.05)

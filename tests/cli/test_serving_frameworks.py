"""The rules and settings of vLLM and SGLang. `make frameworks` holds them to the real servers."""

import json

import pytest
from harness import ROOT, CliTest

SERVERS = pytest.mark.parametrize("server", ["vllm", "sglang"])
FP8_BLOCKS = {"quant_method": "fp8", "weight_block_size": [128, 128]}
QWEN = "--model qwen3-235b-a22b --weights fp8"
ONE_STAGE = "--pipeline-parallel 1"


class ServingTest(CliTest):
    def advice(self, server, words):
        if "--hardware" not in words:
            words += " --hardware h200"
        return self.report(f"advise {words} --framework {server}")["recommendations"][0]

    def flags(self, advice):
        return {name: value for name, _, value in (s.partition(" ") for s in advice["settings"])}

    def candidate(self, advice, **sizes):
        (found,) = (
            c
            for c in advice["candidates"]
            if c["algorithm"] in ("dcp", "allgather") and sizes.items() <= c.items()
        )
        return found

    def titles(self, advice):
        return [block["title"] for block in advice["setting_blocks"]]

    def changed(self, preset, **keys):
        config = json.loads((ROOT / "configs/models" / f"{preset}.json").read_text())
        return f"--model {self.write('config.json', {**config, **keys})}"


class Requests(ServingTest):
    @SERVERS
    @pytest.mark.parametrize(
        ("words", "phrase"),
        [
            ("--mask none --phase prefill", "use --mask causal"),
            ("--kv-dtype fp16", "use --kv-dtype bf16 or fp8"),
            ("--model gpt-oss-20b --dtype fp16", "MXFP4"),
            ("--model llama-3.1-8b --weights fp8 --dtype fp32", "use --dtype bf16"),
            ("--model deepseek-v3.2 --hardware l40s", "before Hopper"),
            ("--model deepseek-v4-flash", "add --kv-dtype fp8"),
            ("--model gpt-oss-20b --kv-dtype fp8 --hardware a100-sxm", "before Ada"),
        ],
    )
    def test_refused(self, server, words, phrase):
        self.refused(f"advise 8 32k --framework {server} {words}", phrase)

    @SERVERS
    def test_ampere_has_an_fp8_cache_for_plain_attention(self, server):
        advice = self.advice(
            server, "1 32k --model llama-3.1-8b --kv-dtype fp8 --hardware a100-sxm"
        )
        assert self.flags(advice)["--kv-cache-dtype"].startswith("fp8")

    @pytest.mark.parametrize(
        ("words", "able", "unable"),
        [
            (f"{QWEN} --hardware a100-sxm", "vllm", "sglang"),
            ("--model llama-3.1-8b --dtype fp32", "vllm", "sglang"),
            ("--model falcon-7b", "vllm", "sglang"),
            ("--model gemma-3-4b --dtype fp16", "sglang", "vllm"),
        ],
    )
    def test_only_one_can(self, words, able, unable):
        assert self.advice(able, f"8 2k {words}")["best"]
        self.refused(f"advise 8 2k {words} --framework {unable}", "; use --")


class Decode(ServingTest):
    def test_vllm_decodes_within_the_tensor_parallel_gpus(self):
        advice = self.advice("vllm", f"8 1m {QWEN} --tensor-parallel 8 --expert-parallel 8")
        assert advice["settings"] == [
            "--tensor-parallel-size 8",
            "--decode-context-parallel-size 2",
            "--enable-expert-parallel",
            "--max-model-len 1048576",
            "--max-num-seqs 1024",
            "--max-num-batched-tokens 8192",
            "--gpu-memory-utilization 0.9",
            "--dtype bfloat16",
            "--quantization fp8",
        ]

    @SERVERS
    def test_the_published_job_is_allowed(self, server):
        model = self.changed("qwen3-235b-a22b", quantization_config=FP8_BLOCKS)
        advice = self.advice(server, f"8 32k {model} --tensor-parallel 8 --memory-utilization 45%")
        assert self.candidate(advice, ranks=1)["feasible"]
        assert self.candidate(advice, ranks=2)["feasible"]
        assert "divided by the 4 KV heads" in self.candidate(advice, ranks=4)["reason"]
        assert "--quantization" not in self.flags(advice)

    @SERVERS
    def test_a_latent_cache_is_split_over_the_whole_group(self, server):
        advice = self.advice(server, "8 128k --model deepseek-v3.1 --tensor-parallel 8")
        assert self.candidate(advice, ranks=8)["feasible"]

    @SERVERS
    def test_a_window_is_not_split(self, server):
        advice = self.advice(server, "4 32k --model gemma-3-1b --tensor-parallel 4")
        assert "sliding window" in self.candidate(advice, ranks=2)["reason"]

    def test_sglang_splits_plain_attention_on_triton(self):
        flags = self.flags(self.advice("sglang", f"8 1m {QWEN} --tensor-parallel 8"))
        assert (flags["--dcp-size"], flags["--attention-backend"]) == ("2", "triton")


class Prefill(ServingTest):
    def split(self, server, model, tensor, more=""):
        words = f"8 128k --phase prefill {model} --tensor-parallel {tensor} {ONE_STAGE} {more}"
        return self.candidate(self.advice(server, words), ranks=8 // tensor)

    def test_vllm_splits_only_latent_attention(self):
        assert "only for latent" in self.split("vllm", QWEN, 4)["reason"]
        assert self.split("vllm", "--model deepseek-v3.1", 4)["feasible"]

    def test_sglang_splits_only_some_families(self):
        assert "families" in self.split("sglang", "--model llama-3.1-8b", 4)["reason"]
        assert self.split("sglang", QWEN, 4)["feasible"]

    def test_sglang_splits_latent_attention_in_one_way(self):
        model = "--model deepseek-v3.1"
        assert "tensor size of 1" in self.split("sglang", model, 4)["reason"]
        assert "only on Hopper" in self.split("sglang", model, 1, "--hardware b200")["reason"]
        whole = self.split("sglang", model, 1)
        assert (whole["feasible"], whole["expert_parallel"]) == (True, 8)

    def test_sglangs_split_divides_all_but_attentions_weights(self):
        attention = 36 * 4096 * (32 + 8 + 8 + 32) * 128
        others = 36 * 3 * 4096 * 12288 + 2 * 151936 * 4096
        weights = self.split("sglang", "--model qwen3-8b", 1)["job_memory"]["weights"]
        assert weights == pytest.approx(2 * (attention + others / 8), rel=1e-3)

    def test_sglangs_tp_size_includes_the_split(self):
        words = f"8 128k --phase prefill {QWEN} --tensor-parallel 2 {ONE_STAGE} --min-efficiency 1%"
        assert self.advice("sglang", words)["settings"][:4] == [
            "--tp-size 8",
            "--attn-cp-size 4",
            "--enable-prefill-cp",
            "--cp-strategy zigzag",
        ]


class Weights(ServingTest):
    def test_vllms_experts_take_all_of_a_stage_or_none(self):
        words = f"8 32k {QWEN} --tensor-parallel 8 --expert-parallel 4"
        assert "over all" in self.candidate(self.advice("vllm", words), ranks=1)["reason"]
        assert self.flags(self.advice("sglang", words))["--ep-size"] == "4"

    def test_ampere_needs_expert_parallelism_for_narrow_blocks(self):
        model = self.changed("qwen3-235b-a22b", quantization_config=FP8_BLOCKS)
        words = f"8 32k {model} --tensor-parallel 8 --expert-parallel 1"
        assert self.advice("vllm", words)["best"]
        ampere = self.advice("vllm", f"{words} --hardware a100-sxm")
        assert "quantisation blocks" in self.candidate(ampere, ranks=1)["reason"]

    @SERVERS
    @pytest.mark.parametrize(
        ("words", "phrase"),
        [
            ("32 32k --model deepseek-v3.1 --tensor-parallel 32", "whole blocks of 128"),
            ("16 32k --model deepseek-v4-flash --kv-dtype fp8 --tensor-parallel 16", "8 heads"),
            ("5 1k --model gpt2-large --tensor-parallel 5", "vocabulary"),
            ("24 32k --model llama-3.1-8b --tensor-parallel 1 --pipeline-parallel 3", "nodes of 8"),
        ],
    )
    def test_uneven_sizes(self, server, words, phrase):
        if "--pipeline-parallel" not in words:
            words += f" {ONE_STAGE}"
        assert phrase in self.candidate(self.advice(server, words), ranks=1)["reason"]

    @SERVERS
    def test_another_format_needs_another_checkpoint(self, server):
        advice = self.advice(server, "1 32k --model llama-3.1-8b --weights int4")
        assert "checkpoint in int4" in self.titles(advice)[0]
        assert "--quantization" not in self.flags(advice)


class Servers(ServingTest):
    @pytest.mark.parametrize(
        ("server", "flag"), [("vllm", "--data-parallel-size"), ("sglang", "--dp-size")]
    )
    def test_each_node_is_one_server(self, server, flag):
        advice = self.advice(server, f"24 32k --model llama-3.1-8b --tensor-parallel 2 {ONE_STAGE}")
        assert self.flags(advice)[flag] == "4"
        assert "each of 3 separate servers" in self.titles(advice)[0]

    @pytest.mark.parametrize("model", ["gemma-3-4b", "gpt2-large"])
    def test_some_families_have_pipelines_only_in_vllm(self, model):
        words = f"2 1k --model {model} --pipeline-parallel 2"
        assert "--pipeline-parallel-size 2" in self.advice("vllm", words)["settings"]
        assert "pipelines" in self.candidate(self.advice("sglang", words), ranks=1)["reason"]

    def test_vllms_replicas_of_experts_are_separate_servers(self):
        advice = self.advice("vllm", f"8 32k {QWEN} --tensor-parallel 4 {ONE_STAGE}")
        assert "--data-parallel-size" not in self.flags(advice)
        assert "each of 2 separate servers" in self.titles(advice)[0]

    @pytest.mark.parametrize(("server", "more"), [("vllm", ["--headless"]), ("sglang", [])])
    def test_a_replica_of_two_nodes(self, server, more):
        advice = self.advice(server, f"16 32k {QWEN} --tensor-parallel 8 --pipeline-parallel 2")
        assert self.flags(advice)["--nnodes"] == "2"
        assert advice["setting_blocks"][1]["lines"] == ["--node-rank $NODE_RANK", *more]


class Memory(ServingTest):
    @pytest.mark.parametrize(
        ("server", "words", "longest"),
        [
            ("vllm", "1000 --phase decode", "--max-model-len 1000"),
            ("vllm", "1000 --phase prefill", "--max-model-len 1001"),
            ("vllm", "128k --phase prefill", "--max-model-len 131072"),
            ("sglang", "1000 --phase prefill", "--context-length 1006"),
        ],
    )
    def test_a_prompt_leaves_room_within_the_configs_length(self, server, words, longest):
        advice = self.advice(server, f"1 {words} --model llama-3.1-8b")
        assert longest in advice["settings"]
        assert len(advice["setting_blocks"]) == 1

    @SERVERS
    def test_a_length_beyond_the_configs_is_named(self, server):
        advice = self.advice(server, "1 256k --model llama-3.1-8b")
        assert "config's 131,072 tokens" in self.titles(advice)[1]
        assert "config's 131,072 tokens" in str(advice["assumptions"])

    def test_sglangs_static_share_leaves_out_the_other_items(self):
        words = "1 32k --model llama-3.1-8b --memory 80 --memory-utilization 70%"
        advice = self.advice("sglang", words)
        memory = advice["best"]["job_memory"]
        others = sum(memory.values()) - memory["weights"] - memory["kv_cache"]
        share = float(self.flags(advice)["--mem-fraction-static"])
        assert others > 1 << 30
        assert share == pytest.approx(0.7 - others / (80 << 30), abs=0.001)
        uncounted = self.advice("sglang", f"{words} --reserved-memory 20")
        assert "--mem-fraction-static" not in self.flags(uncounted)

    def test_sglang_does_not_divide_gemmas_embedding(self):
        vllm, sglang = (
            self.advice(server, "4 8k --model gemma-3-1b --tensor-parallel 4")["best"]["job_memory"]
            for server in ("vllm", "sglang")
        )
        assert sglang["weights"] - vllm["weights"] == pytest.approx(262144 * 1152 * 2 * 3 / 4)

    def test_sglangs_sliding_pool_holds_a_window_and_a_chunk(self):
        flags = self.flags(self.advice("sglang", "1 128k --model gpt-oss-20b"))
        tokens = float(flags["--swa-full-tokens-ratio"]) * 131072
        assert 128 + 8192 <= tokens < 128 + 8192 + 14

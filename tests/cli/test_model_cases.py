"""What --model brings to the cases of validate, sweep, plan and check."""

import math

import numpy as np
import pytest
from captures import metadata_of
from dense_attention import (
    CAUSAL,
    DIM,
    HEADS,
    KV_HEADS,
    TOKENS,
    FilesTest,
    attend,
    only,
    random_inputs,
    reading,
)
from harness import CliTest, strict_json
from tensors import safetensors_bytes

SMALL = {
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": DIM,
    "num_hidden_layers": 6,
}
MIXED = SMALL | {"sliding_window": 5, "sliding_window_pattern": 3}
LATENT = SMALL | {"kv_lora_rank": 6, "qk_rope_head_dim": 2, "qk_nope_head_dim": 2, "v_head_dim": 3}
FP8 = {"quantization_config": {"kv_cache_scheme": {"type": "float", "num_bits": 8}}}
SHAPE = ("heads", "kv_heads", "head_dim", "value_dim")
DECODE = "--algorithm tree"


class ModelTest(CliTest):
    def model(self, model):
        return f"--model {model if isinstance(model, str) else self.write('config.json', model)}"

    def planned(self, model, keys, flags=""):
        """Returns those fields of each case that validate would run, and its notes."""
        if "--algorithm" not in flags:
            flags += " --algorithm ring"
        out, err = self.run_command(f"validate {self.model(model)} {flags} --dry-run --json -")
        cases = [result["case"] for result in strict_json(out)["results"]]
        return [tuple(case[key] for key in keys) for case in cases], err

    def fields(self, model, keys, flags=""):
        return self.planned(model, keys, flags)[0]


class Masks(ModelTest):
    def test_each_kind_of_layer_is_a_case(self):
        encoder = SMALL | {"model_type": "modernbert", "global_attn_every_n_layers": 3}
        for model, flags, expected in (
            ("llama-4-scout", "", [("causal", None, 8192), ("causal", None, None)]),
            ("mistral-7b-v0.1", "", [("causal", 4096, None)]),
            ("qwen2.5-7b", "", [("causal", None, None)]),
            ("wan-2.1-14b", "", [("none", None, None)]),
            ("wan-2.1-14b", "--lengths 9k", [("padding", None, None)]),
            (encoder, "", [("none", 65, None), ("none", None, None)]),
        ):
            found = self.fields(model, ("mask", "window", "chunk"), f"--seq-len 9k {flags}")
            assert found == expected, model
        assert self.fields(SMALL | {"model_type": "sdar"}, ["block_causal"]) == [(4,)]
        assert self.fields(SMALL | {"block_size": 1024}, ["block_causal"]) == [(None,)]

    def test_kinds_with_other_heads(self):
        cases, notes = self.planned("gemma-4-26b-a4b", (*SHAPE, "window"), "--seq-len 2k")
        assert cases == [(16, 8, 256, 256, 1024), (16, 2, 512, 512, None)]
        assert "head dim 512 and full attention stands for 5 layers (5, 11, 17, 23, 29)" in notes

    def test_every_length_has_every_kind(self):
        cases, notes = self.planned(MIXED, ("seq_len", "window"), "--seq-len 5,6")
        assert cases == [(5, 5), (6, 5), (5, None), (6, None)]
        assert "window 5 stands for 4 layers (0-1, 3-4)" in notes
        assert "hides nothing in up to 5 tokens" in notes

    def test_flags_hold_in_every_case(self):
        for flags, expected in (
            ("--window 7", [7]),
            ("--window none", [None]),
            ("--window-size 3,0", [None]),
            ("--model-layer sliding", [5]),
            ("--model-layer 2", [None]),
            ("--model-layer 3", [5]),
            ("--save out.safetensors", [5]),
        ):
            assert self.fields(MIXED, ["window"], flags) == [(w,) for w in expected], flags
        assert self.fields("llama-4-scout", ["chunk"], "--seq-len 9k --chunk none") == [(None,)]
        assert self.fields("wan-2.1-14b", ["mask"], "--causal") == [("causal",)]

    def test_a_layer_that_the_model_lacks(self):
        plan = f"plan {self.model(MIXED)} --model-layer"
        self.refused(f"{plan} 6", "sliding in 4 layers (0-1, 3-4) and full in 2 layers (2, 5)")
        self.refused(f"{plan} chunked", "but the model's attention is sliding")
        self.refused(f"{plan} slidng", "did you mean sliding")
        self.refused("plan --model-layer 1", "add that flag")

    def test_what_no_case_can_say_is_noted(self):
        for model, phrase in (
            ("deepseek-v3.2", "sparse top-k choice of keys in 61 layers"),
            ("deepseek-v4-flash", "compressed keys beside the window in 41 layers"),
            ("qwen3-next-80b-a3b", "36 layers with linear attention"),
            (MIXED | {"layer_types": ["odd"]}, "brings no window or chunk, since 'layer_types'"),
        ):
            assert phrase in self.planned(model, [])[1]


class Scores(ModelTest):
    def test_the_scale(self):
        def yarn(factor, weight=1):
            return (1 + 0.1 * weight * math.log(factor)) ** 2

        rope = {"rope_parameters": {"rope_type": "yarn", "factor": 8, "mscale_all_dim": 0.707}}
        for model, flags, expected in (
            ("deepseek-v3", DECODE, yarn(40) / math.sqrt(192)),
            ("deepseek-v3", "", yarn(40) / math.sqrt(192)),
            ("kimi-k2", DECODE, yarn(32) / math.sqrt(192)),
            ("glm-5", DECODE, 1 / 16),
            (LATENT | rope, DECODE, yarn(8, 0.707) / 2),
            (SMALL | rope, "", DIM**-0.5),
            ("gemma-3-27b", "--model-layer full", 168**-0.5),
            ("gemma-4-31b", "--model-layer full", 1),
            (SMALL | {"attention_multiplier": 0.25}, "", 0.25),
            (SMALL, "--head-dim 16", 0.25),
            ("deepseek-v3", f"{DECODE} --scale 0.5", 0.5),
        ):
            assert self.fields(model, ["scale"], flags) == [(pytest.approx(expected),)], model

    def test_soft_caps_sinks_and_alibi(self):
        capped = SMALL | {"attn_logit_softcapping": 50.0}
        mimo = MIXED | {"add_swa_attention_sink_bias": True}
        for model, flags, expected in (
            (capped, "", [(50, False, False)]),
            (capped, "--softcap none", [(None, False, False)]),
            ("gpt-oss-20b", "", [(None, True, False)] * 2),
            ("gpt-oss-20b", "--sinks=false", [(None, False, False)] * 2),
            (mimo, "", [(None, True, False), (None, False, False)]),
            (SMALL | {"model_type": "bloom"}, "", [(None, False, True)]),
            (SMALL | {"attn_config": {"alibi": True}}, "", [(None, False, True)]),
        ):
            assert self.fields(model, ("softcap", "sinks", "alibi"), flags) == expected, model

    def test_advise_takes_the_measurements_of_the_same_model(self):
        keys = {"sliding_window": 64, "attn_logit_softcapping": 30, "model_type": "gpt_oss"}
        model = self.model(SMALL | keys | {"layer_types": ["sliding_attention"] * 6})
        sweep = self.report(f"sweep {model} --algorithm ring --ranks 1 --seq-len 32 --samples 1")
        words = f"advise 1 32 {model} --phase prefill --results {self.write('sweep.json', sweep)}"
        candidates = self.report(words)["recommendations"][0]["candidates"]
        assert "measured" in {candidate["source"] for candidate in candidates}


class Caches(ModelTest):
    def test_only_decode_is_latent(self):
        latent, expanded = (128, 1, 576, 512, True), (128, 128, 192, 128, False)
        for flags, expected in (
            ("--algorithm ring,tree,ring-decode,dcp", [expanded, latent, latent, latent]),
            ("--backward", [expanded]),
            ("--latent", [latent]),
            (f"{DECODE} --heads 16", [(16, 1, 576, 512, True)]),
            (f"{DECODE} --latent=false", [expanded]),
            (f"{DECODE} --packing separate,kvpacked", [latent, expanded]),
            (f"{DECODE} --kv-heads 1,128", [latent, expanded]),
            (f"{DECODE} --head-dim 64", [(128, 128, 64, 128, False)]),
            (f"{DECODE} --head-dim 64 --latent", [(128, 1, 64, 64, True)]),
        ):
            assert self.fields("deepseek-v3", (*SHAPE, "latent"), flags) == expected, flags
        notes = self.planned("deepseek-v3", [], f"{DECODE} --head-dim 64")[1]
        assert "latent attention, since --head-dim differs from the latent form's 576" in notes

    def test_an_fp8_cache_comes_where_it_fits(self):
        named = {"quantization_config": {"quantization": {"kv_cache_quant_algo": "FP8"}}}
        four_bits = {"quantization_config": {"kv_cache_scheme": {"type": "float", "num_bits": 4}}}
        for model, flags, expected in (
            (SMALL | FP8, "--algorithm ring,tree", ["fp8", "fp8"]),
            (SMALL | named, DECODE, ["fp8"]),
            (SMALL | four_bits, DECODE, ["bf16"]),
            (LATENT | FP8, "--algorithm ring,tree", ["bf16", "fp8"]),
            (SMALL | FP8, "--backward", ["bf16"]),
            (SMALL | FP8, "--layer", ["bf16"]),
            (SMALL | FP8, "--packing kvpacked,qkvpacked", ["fp8", "bf16"]),
            (SMALL | FP8, "--kv-dtype bf16", ["bf16"]),
        ):
            assert self.fields(model, ["kv_dtype"], flags) == [(e,) for e in expected], flags

    def test_a_scale_that_falls_with_the_layer_is_that_of_the_layer_given(self):
        model = SMALL | {"scale_attn_by_inverse_layer_idx": True}
        scales, notes = self.planned(model, ["scale"], "--model-layer 3")
        assert scales == [(pytest.approx(DIM**-0.5 / 4),)]
        assert "layer 0's" not in notes
        assert "layer 0's" in self.planned(model, ["scale"])[1]

    def test_a_function_gets_a_cache_only_to_decode_and_no_idle_window(self):
        flags = f"--impl {self.write('mine.py', '')} --algorithm none --seq-len 5 --ranks 1"
        keys = ("latent", "kv_dtype", "window")
        window = {"sliding_window": 5}
        assert self.fields(SMALL | FP8 | window, keys, flags) == [(False, "bf16", None)]
        assert self.fields(LATENT | FP8, keys, f"{flags} --query-len 1") == [(True, "fp8", None)]

    def test_the_cases_run_and_their_files_are_read_back(self):
        model = self.model(LATENT | MIXED | FP8)
        results = self.passes(f"{model} --algorithm zigzag,tree --ranks 2 --seq-len 19")
        assert len(results) == 4

        saved = self.passes(f"{model} {DECODE} --ranks 2 --seq-len 19 --save t.safetensors")
        again = self.passes(f"{model} {DECODE} --ranks 2 --inputs t.safetensors --model-layer 0")
        assert again[0]["case"] | {"inputs": None} == saved[0]["case"]
        assert saved[0]["case"]["latent"]
        self.run_command(f"check t.safetensors {model} --model-layer 0")
        self.run_command(f"check t.safetensors {model} --model-layer 0 --scale {8**-0.5}", 1)


class Check(FilesTest, ModelTest):
    FULL = only(attend(random_inputs(), CAUSAL))
    SLIDING = only(attend(random_inputs(), CAUSAL & ~np.tri(TOKENS, k=-5, dtype=bool)))

    def test_a_lost_window_does_not_pass_as_a_full_layer(self):
        model = self.model(MIXED)
        self.refuses(self.FULL, "sliding in 4 layers", "--model-layer", flags=model)
        self.rejects(self.FULL, f"{model} --model-layer 1")
        self.accepts(self.FULL, f"{model} --model-layer 2")
        result = self.accepts(self.SLIDING, f"{model} --model-layer sliding")
        assert "5 (from --model)" in reading(result, "mask")

    def test_shapes_flags_or_a_short_sequence_settle_the_kind(self):
        self.accepts(self.SLIDING, self.model(MIXED | {"global_head_dim": 16}))
        self.rejects(self.FULL, self.model(MIXED | {"global_head_dim": 16}))
        self.accepts(self.FULL, self.model(MIXED | {"swa_head_dim": 16}))
        self.accepts(self.FULL, self.model(MIXED | {"sliding_window": TOKENS}))
        result = self.accepts(self.SLIDING, f"{self.model(MIXED)} --window 5")
        assert "stands for 4 layers" in " ".join(result["notes"])

    def test_a_capture_that_departs_from_the_model_is_noted(self):
        metadata = metadata_of(0, 1, window=5, backward=0)
        name = self.write("rank0.safetensors", safetensors_bytes(self.SLIDING, metadata))
        report = self.report(f"check {name} {self.model(MIXED | {'sliding_window': 9})}")
        assert "the window is 5 and the model's 9" in " ".join(report["results"][0]["notes"])

    def test_a_lost_causal_mask_is_noted(self):
        tensors = only(attend(random_inputs(), CAUSAL | True))
        result = self.accepts(tensors, f"{self.model(SMALL)} --mask none")
        assert "the mask is not causal and the model's is" in " ".join(result["notes"])
        result = self.accepts(self.FULL | {"attn_mask": CAUSAL}, self.model(SMALL))
        assert "the mask is" not in " ".join(result["notes"])

    def test_sinks_are_not_made_up(self):
        model = self.model(SMALL | {"add_full_attention_sink_bias": True})
        result = self.accepts(self.FULL, model)
        assert "The model has sinks, but the tensors have none." in result["notes"]

    @pytest.mark.parametrize("flags", ["", "--window 4", "--window-size 3,0"])
    def test_a_diagnosis_names_flags_that_take_the_models_mask_away(self, flags):
        model = self.model(SMALL | {"sliding_window": 5})
        blocks = np.arange(TOKENS) // 6
        tensors = only(attend(random_inputs(), CAUSAL & (blocks[:, None] == blocks)))
        diagnosis = " ".join(self.rejects(tensors, f"{model} {flags}")["diagnosis"])
        assert "(--chunk 6 --window none" in diagnosis
        self.accepts(tensors, f"{model} --chunk 6 --window none")

    @pytest.mark.parametrize(("heads", "kv_heads"), [(8, 4), (32, 16)])
    def test_the_tensors_may_have_one_tensor_parallel_gpus_heads(self, heads, kv_heads):
        config = MIXED | {"num_attention_heads": heads, "num_key_value_heads": kv_heads}
        model = f"{self.model(config)} --model-layer sliding"
        assert "under tensor parallelism" in " ".join(self.accepts(self.SLIDING, model)["notes"])
        self.rejects(self.FULL, model)

    def test_a_tensor_parallel_gpu_may_hold_a_copy_of_a_kv_head(self):
        tensors = only(attend(random_inputs(kv_heads=1), CAUSAL))
        self.accepts(tensors, self.model(SMALL | {"num_attention_heads": 16}))

    def test_heads_that_no_tensor_parallel_gpu_has_are_refused(self):
        for heads, kv_heads in ((8, 8), (8, 2), (6, 3), (2, 1)):
            config = SMALL | {"num_attention_heads": heads, "num_key_value_heads": kv_heads}
            self.refuses(self.FULL, "but the tensors have 4:2", flags=self.model(config))

    def test_a_share_of_the_heads_needs_its_own_alibi_slopes(self):
        config = SMALL | {"num_attention_heads": 8, "num_key_value_heads": 4, "alibi": True}
        self.refuses(self.FULL, "alibi_slopes", flags=self.model(config))
        self.accepts(self.FULL | {"alibi_slopes": np.zeros(HEADS, np.float32)}, self.model(config))

import json

from harness import CliTest
from tensors import wave

BASE = {"num_attention_heads": 12, "hidden_size": 768, "num_hidden_layers": 8}
GROUPED = {**BASE, "num_key_value_heads": 4}
WINDOWED = {**GROUPED, "sliding_window": 256}
HEADS = ("heads", "kv_heads", "head_dim", "value_dim")
LAYERS = ("layers", "window", "sliding_layers", "other_layers")


class Models(CliTest):
    def advice(self, config, flags=""):
        name = self.write("config.json", config)
        return self.report(f"advise 1 8k --model {name} {flags}")["recommendations"][0]

    def values(self, config, keys, flags=""):
        model = self.advice(config, flags)["model"]
        return tuple(model[key] for key in keys)

    def test_the_spellings_of_heads(self):
        mpt = {"n_heads": 12, "d_model": 768, "n_layers": 8}
        falcon = {**BASE, "multi_query": True, "num_kv_heads": 6}
        latent = {"qk_nope_head_dim": 32, "qk_rope_head_dim": 16, "v_head_dim": 24, "head_dim": 16}
        for config, expected in (
            (GROUPED, (12, 4, 64, 64)),
            ({**GROUPED, "head_dim": 96}, (12, 4, 96, 96)),
            ({**BASE, "head_dim": None, "num_key_value_heads": None}, (12, 12, 64, 64)),
            ({"n_head": 12, "n_embd": 768, "n_layer": 8}, (12, 12, 64, 64)),
            ({"n_head": 12, "n_embed": 768, "n_layer": 8, "n_head_kv": 2}, (12, 2, 64, 64)),
            ({**mpt, "attn_config": {"attn_type": "multiquery_attention"}}, (12, 1, 64, 64)),
            ({**mpt, "attn_config": {"kv_n_heads": 3}}, (12, 3, 64, 64)),
            ({"num_heads": 6, "d_kv": 64, "d_model": 512, "num_layers": 8}, (6, 6, 64, 64)),
            (falcon, (12, 1, 64, 64)),
            ({**falcon, "new_decoder_architecture": True}, (12, 6, 64, 64)),
            ({**BASE, "model_type": "gpt_bigcode"}, (12, 1, 64, 64)),
            (
                {**BASE, "multi_query_attention": True, "multi_query_group_num": 2},
                (12, 2, 64, 64),
            ),
            ({**BASE, "multi_query_group_num": 2, "kv_channels": 32}, (12, 12, 32, 32)),
            ({**BASE, **latent, "kv_lora_rank": 64}, (12, 12, 48, 24)),
            ({"vision_config": {**BASE, "head_dim": 8}, "text_config": GROUPED}, (12, 4, 64, 64)),
            ({"thinker_config": {"text_config": GROUPED}}, (12, 4, 64, 64)),
            ({**BASE, "NumKeyValueHeads": "4", "head_dim": 32.0}, (12, 4, 32, 32)),
            ({**BASE, "num_key_value_heads": [2, 2, 2]}, (12, 2, 64, 64)),
        ):
            assert self.values(config, HEADS) == expected, config

    def test_the_spellings_of_layers(self):
        qwen = {"model_type": "qwen2", "max_window_layers": 6}
        for keys, expected in (
            ({}, (8, 256, 8, 0)),
            ({"sliding_window": None}, (8, None, 0, 0)),
            ({"sliding_window": float("inf")}, (8, None, 0, 0)),
            ({"use_sliding_window": False}, (8, None, 0, 0)),
            (qwen, (8, None, 0, 0)),
            ({**qwen, "use_sliding_window": True}, (8, 256, 2, 0)),
            ({"model_type": "gemma2"}, (8, 256, 4, 0)),
            ({"sliding_window_pattern": 3}, (8, 256, 6, 0)),
            ({"sliding_window_pattern": "LLLG"}, (8, 256, 6, 0)),
            ({"layer_types": ["full_attention"] * 7 + ["sliding_attention"]}, (8, 256, 1, 0)),
            ({"layer_types": ["full_attention"] * 8}, (8, None, 0, 0)),
            ({"layer_types": ["linear_attention", "full_attention"] * 4}, (8, None, 0, 4)),
            ({"hybrid_override_pattern": "M-M*M-M*"}, (8, None, 0, 6)),
            ({"attn_layer_period": 4, "attn_layer_offset": 2}, (8, None, 0, 6)),
            ({"linear_attn_config": {"full_attn_layers": [4, 8]}}, (8, None, 0, 6)),
        ):
            assert self.values({**WINDOWED, **keys}, LAYERS) == expected, keys

    def test_the_masks_of_layer_groups(self):
        chunk = {"attention_chunk_size": 64}
        both = {"layer_types": ["chunked_attention"] * 5 + ["sliding_attention"] * 3}
        for keys, expected in (
            ({"model_type": "llama4_text", **chunk}, [(6, None, 64, None), (2, None, None, None)]),
            ({**WINDOWED, **chunk}, [(8, 256, None, None)]),
            ({**WINDOWED, **chunk, **both}, [(5, None, 64, None), (3, 256, None, None)]),
            ({"model_type": "sdar", "block_size": 16}, [(8, None, None, 16)]),
            ({"model_type": "llada2_moe"}, [(8, None, None, 32)]),
            ({**WINDOWED, "use_bidirectional_attention": True}, [(8, 129, None, None)]),
            ({**WINDOWED, "use_bidirectional_attention": "vision"}, [(8, 256, None, None)]),
        ):
            groups = self.advice({**GROUPED, **keys})["model"]["layer_groups"]
            names = ("count", "window", "chunk", "block_causal")
            assert [tuple(map(group.get, names)) for group in groups] == expected, keys

    def test_a_missing_value_names_its_key_and_its_flag(self):
        def without(key):
            return {k: v for k, v in GROUPED.items() if k != key}

        nested = {**BASE, "text_config": without("num_attention_heads")}
        for config, key, flag, value in (
            (nested, "text_config.num_attention_heads", "heads", 8),
            (without("hidden_size"), "head_dim", "head-dim", 80),
            ({**GROUPED, "hidden_size": 100}, "head_dim", "head-dim", 80),
            (without("num_hidden_layers"), "num_hidden_layers", "layers", 3),
            ({**BASE, "num_key_value_heads": [2, 4]}, "num_key_value_heads", "kv-heads", 6),
            ({**BASE, "layer_types": ["sliding_attention"]}, "sliding_window", "window", 9),
            ({**WINDOWED, "cache_implementation": "hybrid"}, "layer_types", "sliding-layers", 5),
        ):
            name = self.write("config.json", config)
            self.refused(f"advise 8 8k --model {name}", key, f"give --{flag}")
            given = self.values(config, [flag.replace("-", "_")], f"--{flag} {value}")
            assert given == (value,)

    def test_a_familys_default_is_said_aloud(self):
        advice = self.advice({"model_type": "gemma3_text", "num_hidden_layers": 6})
        assert [advice["model"][key] for key in HEADS] == [8, 4, 256, 256]
        assert "has no head_dim" in " ".join(advice["assumptions"])

    def test_files_as_editors_and_shells_save_them(self):
        config = {**WINDOWED, "limit": [float("-inf"), float("nan")], "note": 'a " NaN é'}
        text = json.dumps(config, indent=2, ensure_ascii=False)
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
            content = text.replace("\n", "\r\n").encode(encoding)
            assert self.values(content, HEADS + LAYERS) == (12, 4, 64, 64, 8, 256, 8, 0)

    def test_a_quantised_model_lists_many_tensors(self):
        tensors = {f"layers.0.experts.{i}.w1": {"quant_algo": "FP8"} for i in range(50000)}
        config = {**GROUPED, "quantization_config": {"quantized_layers": tensors}}
        assert self.values(config, ["kv_heads"]) == (4,)

    def test_bad_files(self):
        for config, phrase in (
            ({**BASE, "num_key_value_heads": 5}, "does not divide"),
            ({**BASE, "num_key_value_heads": float("nan")}, "not 'NaN'"),
            ({**BASE, "num_attention_heads": 0}, "from 1 to 4,096"),
            ({**BASE, "num_hidden_layers": 1e18}, "from 1 to 4,096"),
            ({**BASE, "layer_types": ["odd"]}, "not 'odd'"),
            ({**BASE, "layer_types": ["mamba"]}, "no attention layer"),
            ("[1]", "must be an object"),
            ("[" * 100, "deeper than 64"),
            (" " * (16 << 20) + "{}", "limit of 16.0 MiB"),
        ):
            self.refused(f"advise 8 8k --model {self.write('bad.json', config)}", phrase)
        self.refused("advise 8 8k --model .", "config.json")
        self.refused("plan --model llama3.1-8b", "did you mean llama-3.1-8b")
        self.refused("plan --model meta-llama/Llama-3.1-8B", "did you mean llama-3.1-8b")
        self.refused("plan --model absent/config.json", "cannot read 'absent/config.json'")

    def shape(self, command):
        case = self.report(f"{command} --dry-run")["results"][0]["case"]
        return tuple(case[key] for key in HEADS)

    def test_runs_take_the_heads_and_flags_override_them(self):
        (self.folder / "model").mkdir()
        self.write("model/config.json", {"n_head": 12, "n_embd": 768, "n_head_kv": 4})
        self.write("model/suite.json", {"cases": [{"model": "config.json"}]})
        assert self.shape("validate --model model") == (12, 4, 64, 64)
        assert self.shape("validate --config model/suite.json") == (12, 4, 64, 64)
        assert self.shape("sweep --model model --heads 8 --head-dim 16") == (8, 4, 16, 16)
        assert self.shape("validate --model deepseek-v3 --heads 2") == (2, 2, 192, 128)

    def test_runs_take_files_that_advise_refuses(self):
        for keys in (
            {"layer_types": ["hyperbolic_attention"] * 8},
            {"attention_rank": 4},
            {"novel_count": 4, "intermediate_size": 64, "vocab_size": 64},
            {"quantization_config": {"quant_method": "novel"}},
            {"vocab_size": "many"},
            {"model_type": "mamba2"},
        ):
            name = self.write("config.json", {**GROUPED, **keys})
            self.run_command(f"advise 8 8k --model {name} --phase decode", 2)
            assert self.shape(f"validate --model {name}") == (12, 4, 64, 64)

    def test_tensors_have_to_agree_with_the_model(self):
        tensors = {name: wave([1, 5, 2, 8], 0.1) for name in ("q", "k", "v", "out")}
        name = self.write("t.safetensors", tensors)
        for command in (f"check {name}", f"validate --inputs {name}"):
            self.refused(f"{command} --layout bshd --model gpt2-large", "20:20 heads", "have 2:2")

"""A tour of every command and feature in tiny cases, for a build that is slow (make sanitize)."""

import numpy as np
import pytest
from dense_attention import attend, positions_of, random_inputs, shard
from harness import CliTest
from tensors import bfloat16

SMALL = "--device cpu --heads 4 --kv-heads 2 --head-dim 5 --value-dim 3 --ranks 3"
ONE = f"{SMALL} --pattern random"


class Tour(CliTest):
    def test_every_algorithm(self):
        self.report(f"validate {ONE} --seq-len 37 --algorithm all --dtype bf16,fp32")
        self.report(f"validate {ONE} --seq-len 2,37 --algorithm all --backward --dtype fp16")
        self.passes("--device cpu --head-dim 4 --seq-len 21 --algorithm hybrid --pattern random")

    @pytest.mark.parametrize(
        "flags",
        [
            "--lengths 5,19 --query-lengths 2,4 --query-len 4 --layout sbhd --packing kvpacked",
            "--documents 3,17,9 --window 6 --page-size 4",
            "--seq-len 19 --softcap 9 --alibi --sinks --dropout 0.2 --backward",
            "--seq-len 19 --layer --dim 12 --rotary --backward",
            "--documents 9,14 --query-documents 3,14 --chunk 4 --block-causal 3 --backward",
            "--seq-len 19 --query-len 25 --causal-align top-left --window-size 4,2 --mask none",
            "--seq-len 19 --algorithm ulysses,dcp --kv-dtype fp8 --page-size 4 --latent",
        ],
    )
    def test_every_feature(self, flags):
        shape = "--device cpu --heads 2 --head-dim 6 --ranks 3"
        self.report(f"validate {shape} {flags}")

    @pytest.mark.parametrize("kernel", ["portable", "avx2", "avx512", "avx512-bf16", "neon"])
    def test_every_instruction_set(self, kernel):
        run = self.start(f"validate {ONE} --seq-len 70 --query-len 9 --kernel {kernel}")
        assert run.wait() in ((0,) if kernel == "portable" else (0, 2)), kernel

    def test_the_largest_dims(self):
        shape = "--device cpu --heads 2 --head-dim 576 --ranks 2 --seq-len 19 --pattern random"
        self.passes(f"{shape} --algorithm ring,tree --kv-dtype bf16,fp8")

    def test_check_searches_the_mistakes_of_a_cache(self):
        tensors = self.saved(f"{SMALL} --seq-len 12 --algorithm ring --kv-dtype fp8 --latent")
        tensors["out"] = tensors["out"][..., ::-1]
        self.run_command(f"check {self.write('bad.safetensors', tensors)} --latent --chunk 5", 1)

    def test_every_planted_fault(self):
        self.run_command("validate --device cpu --self-test --ranks 4 --seq-len 64 --head-dim 4")

    def test_check_judges_and_diagnoses(self):
        tensors = self.saved(f"{SMALL} --seq-len 12 --algorithm ring --backward")
        self.run_command("check out.safetensors")
        self.run_command("check out.safetensors --window 3", 1)
        tensors["out"] = np.resize(np.arange(7), tensors["out"].shape).astype(bfloat16)
        self.run_command(f"check {self.write('bad.safetensors', tensors)}", 1)

    def test_check_searches_every_hypothesis_in_rank_files(self):
        positions = positions_of([9, 15])
        t = attend(random_inputs(batch=2), np.tri(24, dtype=bool), sinks=np.ones(4, np.float32))
        whole = {name: t.pop(name) for name in ("sinks", "dsinks")}
        for spoilt in ("out", "dk"):
            wrong = t | {spoilt: t[spoilt][..., ::-1]}
            for rank, tokens in enumerate((np.r_[0:7, 20:24], np.r_[7:24])):
                own = {"token_index": tokens, "position_ids": np.arange(24)[tokens]}
                if spoilt == "out":
                    own["position_ids"] = positions[tokens]
                self.write(f"rank{rank}.safetensors", shard(wrong, tokens) | whole | own)
            self.run_command("check rank0.safetensors rank1.safetensors", 1)

    def test_a_sweep_is_drawn_compared_and_advised_on(self):
        shape = "--device cpu --heads 1 --head-dim 4 --seq-len 16,32 --ranks 1,2"
        self.run_command(f"sweep {shape} --samples 3 --breakdown --trace t.json --json s.json")
        self.run_command("advise 32 256k --heads 64 --kv-heads 8 --json a.json")
        self.run_command("advise 2 32 --heads 1 --head-dim 4 --results s.json")
        self.run_command("report s.json a.json --html r.html --csv r.csv --markdown -")
        self.run_command("compare s.json s.json --json c.json")

    @pytest.mark.parametrize(
        "flags",
        [
            "4 64k --model gpt-oss-20b --framework megatron --html a.html",
            "2 8k --model gemma-4-26b-a4b --framework torchtitan --finetune lora --recompute",
            "2 8k --model qwen3-8b --framework deepspeed --offload optimizer --documents 2x4k",
            "2 8k --model llama-3.1-8b --framework axolotl --finetune qlora",
            "1,2 4k --model llama-3.2-1b --framework trl",
            "8 32k --model deepseek-v3.2 --framework vllm --hardware h200 --kv-dtype fp8",
            "8 32k --model llama-4-scout --documents random:3",
            "2 32k --model nemotron-super-49b --framework sglang --phase prefill",
        ],
    )
    def test_whole_jobs(self, flags):
        self.run_command(f"advise {flags} --json a.json")
        self.run_command("report a.json --markdown -")

    def test_the_rest(self):
        self.run_command("plan --algorithm all --seq-len 50 --ranks 4 --backward --json p.json")
        self.run_command("doctor --device cpu --ranks 2 --json d.json", 1)
        for command in ("--version", "sweep --help-all", "completion zsh", "completion bash"):
            self.run_command(command)

"""Correct runs on hard inputs must pass. RINGBENCH_CASES and RINGBENCH_SEED ask for others."""

import math
import os
import random

import numpy as np
import pytest
from harness import CliTest, strict_json
from random_cases import random_case, with_random_heads

COUNT = int(os.environ.get("RINGBENCH_CASES", "200"))
SEED = int(os.environ.get("RINGBENCH_SEED", "5"))


def like_a_model(draw, shape, outliers, first_token):
    """Heavy tails, a few channels that are large and of one sign, and a first token apart."""
    _, tokens, heads, dim = shape
    offsets = [draw.gauss(0, outliers) if draw.random() < 0.1 else 0 for _ in range(dim)]

    def value(i):
        tail = draw.gauss(0, 1) * (8 if draw.random() < 0.01 else 1)
        return (offsets[i % dim] + tail) * (1 if i // (heads * dim) % tokens else first_token)

    return np.array([value(i) for i in range(math.prod(shape))], np.float32).reshape(shape)


def model_tensors(draw, case):
    batch, dim = case["batch"], case["head-dim"]
    queries = [batch, case["query-len"], case["heads"]]
    keys = [batch, case["seq-len"], case["kv-heads"]]
    value_dim = case.get("value-dim", dim)
    return {
        "q": like_a_model(draw, [*queries, dim], 10, 1),
        "k": like_a_model(draw, [*keys, dim], 20, 3),
        "v": like_a_model(draw, [*keys, value_dim], 5, 0.02),
        "dout": like_a_model(draw, [*queries, value_dim], 1, 1),
    }


class NoFalseAlarms(CliTest):
    def hard_case(self, draw, index):
        kind = draw.choice(["plain", "scale", "std", "dim 1", "model"])
        case = random_case(draw, ["bf16", "fp16", "fp32"], 40 if kind == "model" else 150, 6)
        if "layer" in case and kind != "scale":
            return case
        if kind in ("plain", "scale", "std"):
            case = with_random_heads(draw, case)
        if kind == "scale":
            case["scale"] = draw.choice([-2, 1, 4, 16])
        elif kind == "std":
            case["input-std"] = draw.choice([1e-4, 0.01, 4, 10])
        elif kind == "dim 1":
            case.update({"head-dim": 1, "value-dim": draw.choice([1, 1, 3]), "pattern": "all"})
        elif kind == "model":
            del case["pattern"]
            case.update({"layout": "bshd", "head-dim": min(case["head-dim"], 64)})
            case["inputs"] = self.write(f"{index}.safetensors", model_tensors(draw, case))
        return case

    def test_scores_that_loosen_the_verdict_are_pointed_out(self):
        flags = "validate --algorithm ring --seq-len 40 --heads 1"
        out, _ = self.run_command(f"{flags} --scale 100")
        assert "a pass means little" in " ".join(out.split())
        assert "scores are so large" not in self.run_command(f"{flags} --scale 1")[0]

    @pytest.mark.parametrize(
        ("flags", "reason"),
        [
            ("--scale 1e4", "the scores are so large"),
            ("--dtype fp16 --backward --input-std 1e-4", "scale dout up (see --input-std"),
        ],
    )
    @pytest.mark.parametrize("command", ["validate", "sweep", "sweep --rehearse"])
    def test_a_case_that_zeros_would_pass_is_no_pass(self, command, flags, reason):
        case = f"{command} --algorithm ring --ranks 2 --seq-len 40 --heads 1 {flags}"
        for result in self.report(case, 2)["results"]:
            assert (result["status"], result["timing"]) == ("skipped", None)
            assert reason in result["reason"]

    def test_gradients_under_scores_in_the_millions_are_no_failure(self):
        """A recomputed score differs by a few units, and so its weight by a large factor."""
        cases = [{"query-len": 1 + i % 3, "ranks": 1 + i % 2, "seed": i} for i in range(12)]
        suite = self.write("s.json", {"cases": cases})
        flags = "--algorithm ring --seq-len 40 --heads 32 --backward --scale 10000 --input-std 4"
        results = self.report(f"validate {flags} --pattern peaked --config {suite}", 2)["results"]
        assert [result["status"] for result in results] == ["skipped"] * 12

    def test_an_output_far_beyond_wide_bounds_still_fails(self):
        flags = "--algorithm ring --seq-len 40 --heads 1 --scale 1e3 --pattern peaked"
        (result,) = self.report(f"validate {flags} --inject stray-row", 1)["results"]
        assert result["status"] == "fail"

    def test_an_output_that_underflows_fp16_moves_the_gradients(self):
        """Dropout takes the one heavy key, and delta comes from the tiny output that is left."""
        self.passes(
            "--algorithm ring --ranks 2 --seq-len 50 --query-len 81 --heads 9 --kv-heads 3 "
            "--dtype fp16 --seed 689 --backward --mask padding --lengths 22,29,46 --scale -2 "
            "--query-lengths 32,78,30 --documents random:4 --dropout 0.5 --pattern peaked"
        )

    def test_a_tie_in_the_layer_moves_a_large_score(self):
        self.passes(
            "--algorithm ring --ranks 2 --seq-len 40 --layer --dim 16 --heads 1 --head-dim 8 "
            "--backward --scale 30 --dtype fp16"
        )

    def test_a_result_too_large_for_fp16_is_not_blamed_on_the_kernel(self):
        flags = "--algorithm ring --seq-len 70 --heads 2 --backward --dtype fp16 --input-std 30"
        (result,) = self.report(f"validate {flags}", 1)["results"]
        assert "the exact value is too large for fp16" in result["reason"]

    def test_correct_runs_pass_on_hard_inputs(self):
        draw = random.Random(SEED)
        failures = []
        for first in range(0, COUNT, 200):
            cases = [self.hard_case(draw, i) for i in range(min(200, COUNT - first))]
            suite = self.write("suite.json", {"cases": cases})
            out, err = self.start(f"validate --config {suite} --json -").communicate()
            assert out != "", err
            results = strict_json(out)["results"]
            assert len(results) == len(cases)
            for case, result in zip(cases, results):
                # Tiny inputs in fp16, or a sink that takes all the weight, leave nothing to judge.
                may_underflow = case.get("input-std", 1) < 1 or (case["sinks"] and "inputs" in case)
                underflows = may_underflow and "is too small for" in (result["reason"] or "")
                if result["status"] != ("skipped" if underflows else "pass"):
                    failures.append(f"{case}: {result['reason']}")
        assert len(failures) == 0, "\n" + "\n".join(failures)

    def test_a_dout_that_cancels_against_the_only_value(self):
        """A sink takes nearly all the weight, so delta's rounding does not cover that of dP."""
        q, k, v, dout = np.random.default_rng(0).standard_normal((4, 1, 1, 8, 64))
        dout -= v * (dout * v).sum(-1, keepdims=True) / (v * v).sum(-1, keepdims=True)
        tensors = {"q": q, "k": k, "v": v, "dout": dout, "sinks": np.full(8, 12.0)}
        name = self.write("in.safetensors", {n: t.astype(np.float32) for n, t in tensors.items()})
        self.passes(f"--inputs {name} --algorithm ring --ranks 1 --backward --sinks --layout bshd")

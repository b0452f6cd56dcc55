"""The built-in adapters. `make conformance` runs those whose libraries are not installed here."""

import importlib.metadata
import sys
from collections import Counter

import pytest
from impl_harness import ImplTest

RIGHT_IN_PYTORCH = {
    "two ranks",
    "three ranks and more",
    "no causal mask",
    "grouped heads",
    "batch above 1",
    "fp16",
    "fp32",
    "scale",
    "small dout",
    "inputs not contiguous",
    "two forward passes, one backward",
    "a group that is not the world",
}


class Adapters(ImplTest):
    def test_pytorch_s_ring_passes_the_default_suite(self):
        report = self.report("validate --impl torch")
        outcomes = Counter(result["outcome"] for result in report["results"])
        assert set(outcomes) == {"right", "unsupported"}
        assert outcomes["right"] >= 35
        right = [result for result in report["results"] if result["outcome"] == "right"]
        assert {r["feature"] for r in right if r["case"]["backward"]} >= RIGHT_IN_PYTORCH
        for result in right:
            gradients = {"dq", "dk", "dv"} if result["case"]["backward"] else set()
            assert {check["tensor"] for check in result["checks"]} >= {"out", "lse", *gradients}
            assert any("CPU flash kernel stood in" in note for note in result["notes"])
        assert report["context"]["libraries"]["torch"].startswith(
            importlib.metadata.version("torch")
        )

    def test_pytorch_s_ring_declines_the_masks_that_it_lacks(self):
        plain = {"ranks": 1, "seq-len": 16, "heads": 2, "head-dim": 8, "pattern": "random"}
        cases = [
            {"chunk": 4},
            {"block-causal": 4},
            {"causal-align": "top-left", "query-len": 8},
            {"causal-align": "top-left", "query-len": 8, "mask": "none"},
            {"latent": True},
        ]
        suite = self.write("suite.json", plain | {"cases": cases})
        results = self.report(f"validate --impl torch --config {suite}")["results"]
        assert [result["outcome"] for result in results] == ["unsupported"] * 3 + ["right"] * 2

    @pytest.mark.parametrize(
        ("impl", "module"),
        [("deepspeed", "deepspeed"), ("ring-attention-pytorch-striped", "ring_attention_pytorch")],
    )
    def test_a_missing_library_gets_one_message(self, impl, module):
        self.refused(
            f"validate --impl {impl} --device cpu --ranks 1 --seq-len 8",
            f"needs the module {module}, which {sys.executable} lacks",
            "--python",
        )

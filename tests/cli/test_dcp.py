"""Decode context parallelism, in which each rank has its own query heads and its own keys."""

import re

import numpy as np
from dense_attention import attend, random_inputs
from harness import CliTest
from tensors import load_tensors


class Plan(CliTest):
    def ranks(self, flags):
        return self.report(f"plan --algorithm dcp {flags}")["plans"][0]["ranks"]

    def test_tokens_are_dealt_in_runs_of_the_interleave(self):
        for flags, keys in (("", [6, 5, 5, 5]), ("--ring-seq-size 4", [8, 5, 4, 4])):
            assert [rank["keys"] for rank in self.ranks(f"--seq-len 21 {flags}")] == keys

    def test_queries_lses_and_sums_travel_whatever_the_length(self):
        shape = "--ranks 4 --batch 3 --heads 16 --kv-heads 1 --head-dim 576 --latent"
        rows = 3 * 16
        queries, lses, sums = rows * 576 * 2 * 3 // 4, rows * 4 * 3, rows * 513 * 4 * 3 // 4
        for length in ("1k", "1m"):
            for rank in self.ranks(f"{shape} --seq-len {length}"):
                sent = [step["sent_bytes"] for step in rank["steps"]]
                assert sent == [0, queries, 0, lses, 0, sums, 0]

    def test_a_rank_computes_all_the_heads_and_owns_some(self):
        ranks = self.ranks("--ranks 4 --heads 5")
        owned = [(rank["first_own_head"], rank["own_heads"]) for rank in ranks]
        assert owned == [(0, 2), (2, 2), (4, 1), (5, 0)]
        assert [rank["heads"] for rank in ranks] == [5] * 4
        out, _ = self.run_command("plan --algorithm dcp --ranks 4 --heads 5")
        assert re.search(r"own heads +heads.*\n.* 0-1 +0-4 (.*\n){3}.* none +0-4 ", out)


class Verdicts(CliTest):
    def test_saved_results_of_given_inputs_have_every_head_in_its_place(self):
        inputs = random_inputs(batch=2, queries=3)
        sinks = np.arange(4, dtype=np.float32)
        expected = attend(inputs, np.tri(3, 24, 21, dtype=bool), sinks=sinks)
        given = {name: expected[name] for name in ("q", "k", "v", "sinks")}
        flags = f"--inputs {self.write('in.safetensors', given)} --sinks --algorithm dcp"
        for ranks in (3, 4):
            self.passes(f"{flags} --ranks {ranks} --save {ranks}.safetensors")
            saved = load_tensors(self.folder / f"{ranks}.safetensors")
            for name in ("out", "lse"):
                np.testing.assert_allclose(saved[name], expected[name], atol=1e-5)

    def test_it_takes_every_kind_of_decode(self):
        cases = [
            {"lengths": [37, 2, 20], "page-size": 4, "ring-seq-size": 4, "packing": "qkvpacked"},
            {"query-len": 3, "batch": 2, "alibi": True, "sinks": True, "softcap": 5},
            {"query-len": 5, "window": 2, "layout": "bhsd", "dropout": 0.2},
            {"query-len": 9, "chunk": 4, "layout": "sbhd"},
            {"documents": [20, 17], "query-documents": [3, 1]},
            {"heads": 2, "seq-len": 3},
            {"latent": True, "value-dim": 8, "page-size": 4},
            {"kv-dtype": "fp8", "batch": 2},
        ]
        shape = {"seq-len": 37, "heads": 6, "kv-heads": 2, "head-dim": 16}
        suite = self.write("suite.json", {"cases": [shape | case for case in cases]})
        assert len(self.passes(f"--config {suite} --algorithm dcp --ranks 4")) == len(cases)

    def test_a_sample_finds_a_small_error_in_the_one_head_of_the_last_rank(self):
        shape = "--seq-len 20k --batch 64 --heads 67 --kv-heads 1 --head-dim 8 --dtype fp32"
        flags = f"--algorithm dcp --ranks 12 {shape} --pattern random"
        (result,) = self.report(f"validate {flags} --inject out-factor", 1)["results"]
        out = result["checks"][0]
        assert out["rows_checked"] < out["rows"]
        assert re.search(r"head 66, element \d, on rank 11", result["reason"])

    def test_a_sweep_breaks_down_and_rehearses_it(self):
        flags = "--algorithm dcp --seq-len 256 --heads 4 --head-dim 16 --samples 1"
        for more in ("--ranks 2 --breakdown", "--ranks 64 --rehearse"):
            (result,) = self.report(f"sweep {flags} {more}")["results"]
            assert result["timing"]["median_ms"] > 0

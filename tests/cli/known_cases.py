"""Small forms of faults that sharded attention has had elsewhere, for any device."""

import itertools

import numpy as np
import pytest
from tensors import wave

PREFILL = ("ring", "striped", "zigzag", "allgather", "ulysses", "hybrid")
DECODE = ("tree", "ring-decode", "dcp")
EVERY = (*PREFILL, *DECODE)
ALL_PREFILL = "--algorithm " + ",".join(PREFILL)
HEADS = 4  # enough for Ulysses on four ranks


def plain(values, queries=None):
    """With q = 0, a row's output is the mean of the values that it sees."""
    v = np.array(values, np.float16).reshape(1, -1, 1, 1)
    q = np.zeros((1, queries or len(values), HEADS, 1), np.float16)
    return {"q": q, "k": np.ones_like(v), "v": v}


class KnownCases:
    def test_ranks_without_keys_do_not_spoil_decode(self):
        self.passes("--algorithm tree,ring-decode,dcp --seq-len 5 --ranks 8 --head-dim 16")

    @pytest.mark.parametrize("algorithm", DECODE)
    def test_empty_partials_merge_to_the_one_key_there_is(self, algorithm):
        t = self.saved(f"--algorithm {algorithm} --seq-len 1 --ranks 4 --dtype fp16")
        assert np.array_equal(t["out"], t["v"])

    def test_rows_that_see_nothing_of_a_block_have_finite_gradients(self):
        self.passes(f"{ALL_PREFILL} --seq-len 8 --ranks 4 --backward --heads 4 --head-dim 16")

    def test_a_block_whose_halves_are_several_runs_of_rows_has_the_right_gradients(self):
        flags = "--ranks 2 --seq-len 1024 --heads 1 --head-dim 16 --pattern random"
        self.passes(f"--algorithm zigzag --backward {flags}")

    @pytest.mark.parametrize("algorithm", DECODE)
    def test_decode_queries_are_the_last_positions_of_the_whole_sequence(self, algorithm):
        t = self.saved(f"--algorithm {algorithm} --ranks 4", plain(range(13), queries=3))
        assert np.exp(t["lse"].astype(float)).round(3).tolist() == [[[11, 12, 13]] * HEADS]

    def test_a_sink_is_counted_once(self):
        inputs = {**plain([1] * 7), "sinks": np.zeros(HEADS, np.float32)}
        for algorithm in EVERY:
            t = self.saved(f"--algorithm {algorithm} --ranks 4 --mask none --sinks", inputs)
            assert t["out"].ravel().tolist() == [7 / 8] * 7 * HEADS

    @pytest.mark.parametrize("algorithm", EVERY)
    def test_no_token_is_lost_when_the_ranks_do_not_divide_the_length(self, algorithm):
        t = self.saved(f"--algorithm {algorithm} --ranks 2 --mask none", plain(range(7)))
        assert t["out"].ravel().tolist() == [3] * 7 * HEADS

    @pytest.mark.parametrize("algorithm", EVERY)
    def test_a_window_includes_the_query_itself(self, algorithm):
        t = self.saved(f"--algorithm {algorithm} --ranks 4 --window 4", plain(range(16)))
        assert t["out"][0, 10].ravel().tolist() == [8.5] * HEADS

    def test_each_mask_shows_the_keys_that_it_is_defined_to(self):
        """Each query's first and last key follow from the count and the mean of its values."""
        cases = (
            ("--mask none --window-size 2,1", "0-1 0-2 0-3 1-4 2-5 3-6 4-7 5-7"),
            ("--mask none --chunk 3 --documents 1,7", "0-0 1-3 1-3 1-3 4-6 4-6 4-6 7-7"),
            ("--block-causal 3 --documents 1,7", "0-0 1-3 1-3 1-3 1-6 1-6 1-6 1-7"),
            ("--causal-align top-left", "0-0 0-1 0-2"),
            ("--documents 5,3 --query-documents 3,1", "0-2 0-3 0-4 5-7"),
        )
        for algorithm, (flags, rows) in zip(PREFILL, cases):
            seen = [[int(key) for key in row.split("-")] for row in rows.split()]
            inputs = plain(range(8), queries=len(seen))
            t = self.saved(f"--algorithm {algorithm} --ranks 3 {flags}", inputs)
            counts = np.exp(t["lse"][0, 0].astype(float)).round(3)
            assert counts.tolist() == [last + 1 - first for first, last in seen], flags
            assert t["out"][0, :, 0, 0].tolist() == [sum(ends) / 2 for ends in seen], flags

    def test_a_shard_of_queries_past_the_last_key_sees_nothing(self):
        flags = "--causal-align top-left --seq-len 6 --query-len 24 --window 2 --heads 1"
        self.passes(f"--algorithm ring --ranks 4 --head-dim 8 --backward --pattern random {flags}")

    def changed_rows(self, flags, inputs, change):
        before = self.saved(flags, inputs)["out"]
        change(inputs)
        after = self.saved(flags, inputs)["out"]
        return np.flatnonzero((before != after).any(axis=(0, 2, 3))).tolist()

    def test_a_window_does_not_become_full_causal(self):
        def change(inputs):
            inputs["v"][0, 0] = 1000

        for algorithm, window in zip(EVERY, itertools.cycle((64, 200))):
            flags = f"--algorithm {algorithm} --ranks 4 --window {window}"
            changed = self.changed_rows(flags, plain([1] * 512), change)
            assert changed == list(range(window))

    def test_changing_one_document_leaves_the_bits_of_the_others(self):
        def change(inputs):
            for name in "qkv":
                inputs[name][0, 2178:2267] += 1

        for algorithm in PREFILL:
            heads = 2 if algorithm in ("ulysses", "hybrid") else 1
            ranks = 2 if algorithm == "ulysses" else 8
            inputs = {n: wave([1, 2268, heads, 2], r, np.float16) for n, r in zip("qkv", (1, 2, 3))}
            flags = f"--algorithm {algorithm} --ranks {ranks} --documents 137,2041,89,1"
            assert self.changed_rows(flags, inputs, change) == list(range(2178, 2267))

    def test_balanced_layouts_do_not_assume_a_causal_mask(self):
        flags = "--mask none --seq-len 128 --ranks 2 --heads 2 --head-dim 32 --backward"
        self.passes(f"--algorithm striped,zigzag,allgather {flags}")

    def test_zigzag_takes_odd_shards(self):
        flags = "--seq-len 698,5 --ranks 4 --heads 2 --head-dim 8 --backward --pattern needle"
        self.passes(f"--algorithm zigzag,allgather,hybrid {flags}")

    def test_ulysses_takes_lengths_that_do_not_divide(self):
        self.passes("--algorithm ulysses --seq-len 10 --ranks 4 --heads 4 --head-dim 16")

    def test_gradients_of_copied_kv_heads_are_summed(self):
        flags = "--heads 8 --kv-heads 2 --ranks 4 --seq-len 40 --head-dim 16 --backward"
        self.passes(f"--algorithm ulysses {flags}")

    def test_heads_keep_their_slopes_sinks_and_dropout_when_split_unevenly(self):
        shape = "--heads 9 --kv-heads 3 --ranks 4 --batch 2 --seq-len 21 --head-dim 8"
        features = "--alibi --sinks --dropout 0.3 --backward --pattern random"
        self.passes(f"--algorithm allgather,ulysses,hybrid --ulysses-size 2 {shape} {features}")

    def test_grouped_heads_with_unequal_key_and_value_sizes(self):
        shape = "--heads 8 --kv-heads 2 --head-dim 24 --value-dim 16 --ranks 2 --seq-len 50"
        self.passes(f"--algorithm all --ulysses-size 2 {shape} --pattern needle")

    def test_backward_uses_every_ranks_keys(self):
        self.passes(
            f"{ALL_PREFILL} --seq-len 24 --ranks 3 --mask none --heads 3 --head-dim 16 --backward"
        )

    def test_odd_rings_complete(self):
        flags = "--seq-len 70 --ranks 1,2,3,5,7,8 --heads 1 --head-dim 16 --pattern needle"
        self.passes(f"--algorithm ring,striped,zigzag,allgather {flags} --backward")
        self.passes(f"--algorithm ring-decode {flags}")

    def test_zero_gradients_on_a_rank_leave_the_statistics_sound(self):
        inputs = {
            n: wave([1, 32, 1, 4], r, np.float16)
            for n, r in zip(("q", "k", "v", "dout"), (1, 2, 3, 4))
        }
        inputs["dout"][0, :8] = 0
        name = self.write("in.safetensors", inputs)
        for check in self.passes(f"--inputs {name} --ranks 4 --backward")[0]["checks"]:
            assert check["max_row_error"] < 1e-2

    def test_gradient_error_does_not_grow_with_the_ranks(self):
        flags = "--seq-len 1024 --heads 1 --head-dim 32 --pattern random --backward"
        results = self.passes(f"{flags} --algorithm striped --ranks 1,2,4,8,16")
        results += self.passes(f"{flags} --algorithm zigzag,allgather --ranks 16")
        for tensor in ("dq", "dk", "dv"):
            errors = [
                c["max_row_error"] for r in results for c in r["checks"] if c["tensor"] == tensor
            ]
            assert max(errors) < 1.5 * errors[0], (tensor, errors)

    def test_rotary_follows_global_positions_in_every_sharding(self):
        layer = "--layer --rotary --seq-len 16 --ranks 2 --dim 32 --heads 2 --head-dim 8 --backward"
        for sharding in ("", "--ring-seq-size 3", "--no-auto-shard-seq", "--no-ring-attn"):
            self.passes(f"{layer} {sharding}")
        self.passes(f"{layer} --algorithm zigzag,allgather,ulysses")
        self.passes(f"{layer.replace('--ranks 2', '--ranks 4')} --algorithm hybrid")

    def test_decode_reads_the_cache_that_a_prefill_wrote(self):
        lengths = [37, 5, 64]
        flags = f"--lengths {','.join(map(str, lengths))} --page-size 16"
        prefill = self.saved(
            f"{flags} --algorithm striped --ranks 3 --heads 4 --kv-heads 2 --head-dim 8"
        )

        def last_tokens(tensor):
            return np.stack([row[length - 1 : length] for row, length in zip(tensor, lengths)])

        cache = {name: prefill[name] for name in ("k_cache", "v_cache", "block_tables")}
        query = last_tokens(prefill["q"])
        prefilled = last_tokens(prefill["out"]).astype(float)
        for algorithm in DECODE:
            decode = self.saved(f"{flags} --algorithm {algorithm} --ranks 2", {"q": query, **cache})
            assert decode["out"].astype(float) == pytest.approx(prefilled, abs=2**-6)

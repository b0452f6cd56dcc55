"""`check` takes the mask from the files: right results pass, and those that ignore it fail."""

import numpy as np
import pytest
from dense_attention import (
    CAUSAL,
    HEADS,
    TOKENS,
    FilesTest,
    attend,
    ids_of,
    offsets_of,
    only,
    positions_of,
    random_inputs,
    reading,
    same_document,
    shard,
    without,
    zigzag,
)
from tensors import bfloat16, npz_bytes

ONE, TWO = random_inputs(), random_inputs(batch=2)
LENGTHS = [4, 12, 8]
PACKED = CAUSAL & same_document(ids_of(LENGTHS))
HALVES = np.split(np.arange(TOKENS), 2)


def scattered(shape):
    """A mask without a pattern, in which every query sees the first key."""
    mask = np.random.default_rng(1).random(shape) < 0.6
    mask[..., 0] = True
    return mask


class MaskTest(FilesTest):
    def needs(self, given, inputs, sees=True, bias=0.0, ignoring=CAUSAL, flags=""):
        """With the `given` tensors beside them, only the results under that mask pass."""
        self.rejects(only(attend(inputs, ignoring)) | given, flags)
        return self.accepts(attend(inputs, sees, bias) | given, flags)


class DenseMasks(MaskTest):
    @pytest.mark.parametrize(
        "shape",
        [(24, 24), (HEADS, 24, 24), (2, 1, 24, 24), (2, HEADS, 24, 24), (2, 1, 1, 24), (1, 24)],
    )
    def test_a_boolean_mask_broadcasts_and_is_not_causal(self, shape):
        mask = scattered(shape)
        self.needs({"attn_mask": mask}, TWO, mask, ignoring=True)

    def test_flags_add_their_rules(self):
        mask = scattered((24, 24))
        self.needs({"attn_mask": mask}, ONE, mask & CAUSAL, flags="--causal")
        padded = mask & (np.arange(TOKENS) < 20)
        tensors = only(attend(ONE, padded), ("q", "k", "v", "out"))
        tensors["out"][:, 20:] = 0
        self.accepts(tensors | {"attn_mask": mask}, "--lengths 20")

    @pytest.mark.parametrize(
        ("hidden", "dtype"),
        [(-np.inf, np.float16), (-1e4, bfloat16), (np.finfo(np.float32).min, np.float64)],
    )
    def test_floats_are_added(self, hidden, dtype):
        mask = scattered((HEADS, 24, 24))
        bias = np.random.default_rng(2).standard_normal(mask.shape).astype(dtype)
        given = {"attn_mask": np.where(mask, bias.astype(float), hidden).astype(dtype)}
        self.needs(given, ONE, mask, bias.astype(float), ignoring=mask)

    def test_floats_that_look_like_flags_are_added_too(self):
        flags = CAUSAL.astype(np.float32)
        result = self.needs({"attn_mask": flags}, ONE, bias=flags)
        assert "hide nothing" in reading(result, "mask")

    def test_any_integers_and_any_order_in_memory(self):
        mask = scattered((24, 24))
        for dtype in ("?", "u1", "i1", ">i2", "u2", ">u4", "u8"):
            tensors = attend(ONE, mask) | {"attn_mask": np.asfortranarray(mask.astype(dtype))}
            self.run_command(f"check {self.write('t.npz', npz_bytes(tensors))}")

    @pytest.mark.parametrize("sense", [True, False])
    def test_an_attention_mask_of_four_axes_has_the_sense_in_which_queries_see_themselves(
        self, sense
    ):
        mostly_padding = np.arange(TOKENS) < np.array([7, 9])[:, None, None, None]
        one_full_row = np.arange(TOKENS) < np.array([24, 2])[:, None, None, None]
        for mask in (CAUSAL[None, None], CAUSAL & mostly_padding, one_full_row):
            result = self.accepts(attend(TWO, mask) | {"attention_mask": mask == sense})
            assert f"is {str(sense).lower()} where a query may look" in reading(result, "mask")

    @pytest.mark.parametrize("queries", [1, 5])
    def test_a_cache_with_room_to_spare_is_not_taken_for_an_inverted_mask(self, queries):
        sees = np.tri(queries, TOKENS, k=6, dtype=bool)[None, None]
        for mask in (sees, ~sees):
            tensors = attend(random_inputs(queries=queries), mask) | {"attention_mask": sees}
            self.refuses(tensors, "does not show", "attn_mask", flags="--layout bshd")

    def test_a_rank_may_hold_its_queries_or_its_keys_or_all(self):
        mask, of_keys = scattered((1, 1, 24, 24)), scattered((1, 1, 1, 24))
        shards = zigzag([TOKENS], 2)
        for sees, part in [
            (mask, lambda tokens: mask[:, :, tokens]),
            (mask, lambda tokens: mask[..., tokens]),
            (mask, lambda tokens: mask),
            (of_keys, lambda tokens: of_keys[..., tokens]),
            (of_keys, lambda tokens: of_keys),
        ]:
            files = [shard(attend(ONE, sees), t) | {"attn_mask": part(t)} for t in shards]
            self.accepts(files, "--shards zigzag")
        blocks = [f | {"attn_mask": mask[..., :12, :12]} for f in files]
        self.refuses(blocks, "all of the other", flags="--shards zigzag")
        files[1]["attn_mask"] = ~of_keys
        self.refuses(files, "differs from its copy", flags="--shards zigzag")

    def test_masks_without_a_meaning_are_refused(self):
        right = attend(ONE, CAUSAL)
        for mask, phrase in [
            (np.where(CAUSAL, 0, np.nan), "nan"),
            (np.where(CAUSAL, 0, np.inf), "inf"),
            (2 * CAUSAL, "0 and 1"),
            (CAUSAL[:, :23], "24 keys"),
            (np.stack([CAUSAL] * 3), "does not broadcast"),
            (np.array(True), "does not broadcast"),
        ]:
            self.refuses(right | {"attn_mask": mask}, "'attn_mask'", phrase)


class SparseIndices(MaskTest):
    def test_a_query_sees_each_of_its_keys_once(self):
        indices = np.random.default_rng(3).integers(-1, TOKENS, (2, TOKENS, 9), np.int32)
        indices[..., 4] = np.arange(TOKENS)
        chosen = (indices[..., None] == np.arange(TOKENS)).any(2)[:, None]
        given = {"topk_indices": indices}
        self.needs(given, TWO, chosen & CAUSAL)
        files = [shard(attend(TWO, chosen) | given, tokens) for tokens in HALVES]
        self.accepts(files, "--shards ring --mask none")
        self.refuses(attend(TWO) | {"topk_indices": indices + 1}, "holds 24", "from 0 to 23")


class Padding(MaskTest):
    REAL = np.array([[0] * 7 + [1] * 17, [1] * 5 + [0] * 3 + [1] * 12 + [0] * 4])
    SEES = CAUSAL & (REAL[:, None, None] * REAL[:, None, :, None] == 1)

    def test_zeros_may_be_anywhere_and_their_rows_may_hold_nan(self):
        self.needs({"attention_mask": self.REAL}, TWO, self.SEES)
        tensors = attend(TWO, self.SEES) | {"attention_mask": self.REAL == 1}
        for name in ("q", "k", "v"):
            tensors[name] = np.where(self.REAL[..., None, None], tensors[name], np.nan)
        self.accepts(tensors)
        self.accepts([shard(tensors, t) for t in HALVES], "--shards ring --mask padding-causal")
        tensors["k"][1, 9] = np.nan
        self.refuses(tensors, "NaN at batch row 1, token 9")

    def test_positions_may_count_the_padding_or_pass_over_it(self):
        tensors = attend(TWO, self.SEES) | {"attention_mask": self.REAL}
        for positions in (np.where(self.REAL, self.REAL.cumsum(1) - 1, 1), np.arange(TOKENS)):
            self.accepts(tensors | {"position_ids": positions})

    def test_a_cached_prefix_may_be_padded(self):
        inputs = random_inputs(batch=2, queries=3)
        real = np.arange(TOKENS) >= np.array([[7], [0]])
        given = {"attention_mask": real, "position_ids": real.cumsum(1)[:, -3:] - 1}
        self.needs(given, inputs, CAUSAL[-3:] & real[:, None, None], ignoring=CAUSAL[-3:])

    def test_contradictions_are_refused(self):
        tensors = attend(TWO, self.SEES) | {"attention_mask": self.REAL}
        self.refuses(tensors, "--lengths", "token 0", flags="--lengths 17,20")
        self.refuses(tensors | {"attention_mask": 2 * self.REAL}, "segment_ids")
        self.refuses(tensors | {"attention_mask": self.REAL[:, 1:]}, "24 keys")


SPELLINGS = {
    "position_ids": positions_of(LENGTHS)[None],
    "segment_ids": ids_of(LENGTHS).astype(np.uint8),
    "layer0.decoder_segment_ids": 2**60 - ids_of(LENGTHS)[None],
    "cu_seqlens": offsets_of(LENGTHS),
    "cu_seq_lens_q": offsets_of(LENGTHS).astype(np.float32),
}


class Documents(MaskTest):
    @pytest.mark.parametrize("name", SPELLINGS)
    def test_each_spelling(self, name):
        result = self.needs({name: SPELLINGS[name]}, TWO, PACKED)
        assert result["case"]["documents"] == LENGTHS
        assert reading(result, "documents") == f"3, of 4, 12 and 8 tokens (from '{name}')"

    def test_spellings_must_agree(self):
        right = attend(ONE, PACKED) | without(SPELLINGS, "segment_ids")
        self.accepts(right, "--documents 4,12,8")
        self.refuses(right, "token 4", "--documents", flags="--documents 5,11,8")
        unpacked = right | {"position_ids": np.arange(TOKENS)}
        self.refuses(unpacked, "disagree", "'position_ids'", "--ignore")
        self.accepts(unpacked, "--ignore position_ids")
        self.refuses(right | {"cu_seqlens": offsets_of([12, 12])}, "cu_seq_lens_q", "0, 12, 24")

    def test_batch_rows_may_differ(self):
        rows = ([9, 15], [3, 20, 1])
        ids = np.stack([ids_of(lengths) for lengths in rows])
        for given in (
            {"segment_ids": ids},
            {"position_ids": np.stack([positions_of(lengths) for lengths in rows])},
            {"cu_seqlens": offsets_of(rows[0] + rows[1])},
        ):
            self.needs(given, TWO, CAUSAL & same_document(ids))

    def test_equal_ids_need_not_be_neighbours(self):
        ids = np.arange(TOKENS) // 5 % 2
        self.needs({"segment_ids": ids}, ONE, CAUSAL & same_document(ids))
        given = {"q_segment_ids": ids[:7], "kv_segment_ids": ids}
        sees = same_document(ids[:7], ids)
        self.needs(given, random_inputs(queries=7), sees, ignoring=True, flags="--mask none")

    def test_documents_on_cached_prefixes(self):
        queries, keys = [2, 5], [10, 14]
        positions = np.concatenate([np.arange(k - q, k) for q, k in zip(queries, keys)])
        sees = same_document(ids_of(queries), ids_of(keys))
        sees &= positions_of(keys) <= positions[:, None]
        for given in (
            {"cu_seqlens_q": offsets_of(queries), "cu_seqlens_kv": offsets_of(keys)},
            {"position_ids": positions},
        ):
            self.needs(given, random_inputs(queries=7), sees, ignoring=CAUSAL[-7:])

    def test_offsets_may_give_the_lengths_of_a_padded_batch(self):
        real = np.arange(TOKENS) < np.array([[20], [9]])
        sees = CAUSAL & real[:, None, :, None]
        self.accepts(attend(TWO, sees) | {"cu_seqlens": offsets_of([20, 9])})

    def test_bad_offsets_and_positions_are_refused(self):
        right = attend(ONE, PACKED)
        self.refuses(right | {"cu_seqlens": offsets_of([4, 8])}, "ends at 12", "24 tokens")
        self.refuses(right | {"cu_seqlens": np.array([4, 16, 24])}, "begin at 0")
        self.refuses(right | {"cu_seqlens": np.array([0, 4.5, 24])}, "whole numbers")
        cramped = {"cu_seqlens": offsets_of([5, 12]), "cu_seqlens_padded": offsets_of([4, 20])}
        self.refuses(right | cramped, "room for only 4")
        self.refuses(attend(TWO) | {"cu_seqlens": offsets_of([20, 8, 20])}, "into the next")
        self.refuses(right | {"position_ids": np.zeros((3, 1, TOKENS), int)}, "images")


class ShardedDocuments(FilesTest):
    def files(self, sees, shards, name):
        given = np.atleast_2d(SPELLINGS[name])
        if name == "cu_seqlens":
            return [shard(attend(ONE, sees), t) | {name: given[0]} for t in shards]
        return [shard(attend(ONE, sees) | {name: given}, t) for t in shards]

    @pytest.mark.parametrize("name", ["position_ids", "segment_ids", "cu_seqlens"])
    def test_each_sharding(self, name):
        for sharding, shards in {
            "ring": HALVES,
            "zigzag": zigzag(LENGTHS, 2),
            "head-tail": zigzag([TOKENS], 2),
        }.items():
            self.accepts(self.files(PACKED, shards, name), f"--shards {sharding}")
        self.rejects(self.files(CAUSAL, shards, name), "--shards head-tail")

    def test_whole_ids_beside_a_zigzag(self):
        whole = {"position_ids": SPELLINGS["position_ids"]}
        files = [shard(attend(ONE, PACKED), tokens) | whole for tokens in zigzag(LENGTHS, 2)]
        self.accepts(files, "--shards zigzag")

    def test_ids_that_are_in_another_zigzag_are_refused(self):
        files = self.files(PACKED, zigzag([TOKENS], 2), "position_ids")
        self.refuses(files, "head-tail", flags="--shards zigzag")

    def test_padded_documents(self):
        real = positions_of(LENGTHS) < np.repeat([3, 9, 8], LENGTHS)
        tensors = attend(ONE, PACKED & real & real[:, None])
        tensors["k"] = np.where(real[:, None, None], tensors["k"], np.nan)
        offsets = {"cu_seqlens": offsets_of([3, 9, 8]), "cu_seqlens_padded": offsets_of(LENGTHS)}
        files = [shard(tensors, tokens) | offsets for tokens in zigzag(LENGTHS, 2)]
        self.accepts(files, "--shards zigzag")
        files[1]["cu_seqlens"] = offsets_of([3, 8, 8])
        self.refuses(files, "offsets are global", flags="--shards zigzag")


class ScoresOptions(FilesTest):
    SINKS = np.array([0.5, -1, 2, 1], np.float32)

    def test_sinks_need_no_flag(self):
        right = attend(ONE, CAUSAL, sinks=self.SINKS)
        assert "dsinks" in [check["tensor"] for check in self.accepts(right)["checks"]]
        self.accepts(only(right, ("q", "k", "v", "dout", "sinks", "dsinks")))
        self.accepts(right | {"sinks": self.SINKS.reshape(1, HEADS, 1, 1)})
        self.rejects(right | {"dsinks": -right["dsinks"]})
        self.rejects(only(attend(ONE, CAUSAL)) | {"sinks": self.SINKS})
        self.refuses(right, "--sinks is off", flags="--sinks=false")
        self.refuses(without(right, "sinks"), "no tensor named sinks")

    def test_the_ranks_hold_the_total_of_dsinks_or_their_shares(self):
        right = attend(ONE, CAUSAL, sinks=self.SINKS)
        for shares, words in [((1, 1), "total"), ((0.25, 0.75), "summed")]:
            files = [
                shard(without(right, "sinks", "dsinks"), tokens)
                | {"sinks": self.SINKS, "dsinks": share * right["dsinks"]}
                for tokens, share in zip(HALVES, shares)
            ]
            assert words in reading(self.accepts(files, "--shards ring"), "shards")

    def test_slopes_need_no_flag(self):
        slopes = np.array([0.5, 0.25, 0.1, 0], np.float32)
        distance = np.arange(TOKENS)[:, None] - np.arange(TOKENS)
        right = attend(ONE, CAUSAL, -slopes[:, None, None].astype(float) * distance)
        self.accepts(right | {"alibi_slopes": slopes})
        self.rejects(only(attend(ONE, CAUSAL)) | {"alibi_slopes": slopes})


class MasksOfInputs(FilesTest):
    def validate(self, given):
        name = self.write("in.safetensors", only(TWO, "qkv") | given)
        return f"--inputs {name} --algorithm ring --ranks 2"

    def test_validate_runs_the_masks_that_a_case_can_express(self):
        packed = self.saved(self.validate({"cu_seqlens": offsets_of(LENGTHS)}))
        np.testing.assert_allclose(packed["out"], attend(TWO, PACKED)["out"], atol=1e-5)
        real = np.arange(TOKENS) < np.array([[20], [9]])
        case = self.passes(self.validate({"attention_mask": real}))[0]["case"]
        assert (case["mask"], case["lengths"]) == ("padding-causal", [20, 9])

    def test_validate_refuses_the_others(self):
        for name, tensor in {
            "attn_mask": CAUSAL,
            "attention_mask": Padding.REAL,
            "segment_ids": np.stack([ids_of([9, 15]), ids_of([3, 21])]),
        }.items():
            self.refused(f"validate {self.validate({name: tensor})}", name, "--ignore")
        self.passes(f"{self.validate({'attn_mask': CAUSAL, 'Query': TWO['k']})} --ignore a*,query")
        self.refused("validate --ignore attn_mask", "--inputs")

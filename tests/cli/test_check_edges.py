"""`check` takes windows, chunks, blocks and alignments as flags, and names the one that matches."""

import re

import numpy as np
import pytest
from dense_attention import (
    FilesTest,
    attend,
    ids_of,
    offsets_of,
    only,
    positions_of,
    random_inputs,
    reading,
    shard,
    zigzag,
)
from tensors import bfloat16, load_tensors


def dense_mask(flags, queries, keys, counts_from_row=False):
    """What the flags mean, written out for each document by itself."""
    words = flags.split()
    given = dict(zip(words[::2], words[1::2]))

    def numbers(flag, default):
        return [int(n) for n in given[flag].split(",")] if flag in given else default

    lengths = numbers("--documents", [keys])
    counts = numbers("--query-documents", lengths if queries == keys else [queries])
    left, right = numbers("--window-size", 2 * [numbers("--window", [0])[0] - 1])
    (chunk,), (block,) = numbers("--chunk", [0]), numbers("--block-causal", [0])
    sees = np.zeros((queries, keys), bool)
    for length, count, key, query in zip(lengths, counts, offsets_of(lengths), offsets_of(counts)):
        j = np.arange(length) + (key if counts_from_row else 0)
        i = j[0] + np.arange(count)[:, None]
        if given.get("--causal-align") != "top-left":
            i += length - count
        own = np.ones((count, length), bool)
        if block:
            own &= j // block <= i // block
        elif given.get("--mask") != "none":
            own &= j <= i
        if chunk:
            own &= j // chunk == i // chunk
        own &= ((left < 0) | (j >= i - left)) & ((right < 0) | (j <= i + right))
        sees[query : query + count, key : key + length] = own
    return sees


def results_of(flags, queries=24, keys=24, **options):
    inputs = random_inputs(queries=queries, keys=keys)
    return attend(inputs, dense_mask(flags, queries, keys, **options))


class Flags(FilesTest):
    @pytest.mark.parametrize(
        ("flags", "queries", "words"),
        [
            ("--chunk 5", 24, "causal (the default); chunks of 5 (from --chunk)"),
            ("--block-causal 7", 24, "causal by blocks of 7 (from --block-causal)"),
            ("--mask none --window-size -1,2", 24, "all keys before a query and 2 keys after it"),
            ("--causal-align top-left --window 4", 9, "first positions (from --causal-align)"),
            ("--documents 10,14 --query-documents 6,3", 9, "last positions of their documents"),
            ("--documents 7,17 --chunk 9 --block-causal 2 --window-size 4,-1", 24, "chunks of 9"),
            (
                "--documents 7,17 --query-documents 2,7 --causal-align top-left --chunk 3",
                9,
                "first",
            ),
        ],
    )
    def test_results_pass_under_their_flags_alone(self, flags, queries, words):
        tensors = results_of(flags, queries)
        assert words in reading(self.accepts(tensors, flags), "mask")
        self.rejects(tensors, flags.rsplit(" ", 2)[0] if flags.count(" ") > 1 else "")

    @pytest.mark.parametrize(
        "given",
        [
            {"cu_seqlens": offsets_of([7, 17])},
            {"position_ids": positions_of([7, 17])},
            {"segment_ids": ids_of([7, 17])},
        ],
        ids=lambda given: next(iter(given)),
    )
    def test_runs_start_with_each_document_of_the_files(self, given):
        flags = "--chunk 6 --block-causal 4"
        self.accepts(results_of(f"{flags} --documents 7,17") | given, flags)
        wrong = results_of(f"{flags} --documents 7,17", counts_from_row=True)
        diagnosis = self.rejects(wrong | given, flags)["diagnosis"]
        assert "counted from the start of the sequence" in diagnosis[-1]

    def test_runs_start_with_the_first_real_token(self):
        """transformers takes each row's left padding off its positions."""
        real = np.arange(24) >= np.array([[3], [0]])
        inputs = random_inputs(batch=2)
        inputs["dout"] *= real[..., None, None]

        def chunked(left_padding):
            run = (np.arange(24) - left_padding) // 5
            sees = np.tri(24, dtype=bool) & (run[:, :, None] == run[:, None]) & real[:, None]
            return attend(inputs, sees[:, None]) | {"attention_mask": real}

        self.accepts(chunked(np.array([[3], [0]])), "--chunk 5")
        diagnosis = self.rejects(chunked(np.array([[0], [0]])), "--chunk 5")["diagnosis"]
        assert "counted from the start of the sequence" in diagnosis[-1]

    def test_runs_start_with_the_first_real_token_of_an_id(self):
        ids = np.repeat([4, 9, 4], [7, 9, 8])
        real = np.arange(24) >= 2
        run = (np.arange(24) - np.where(ids == 4, 2, 7)) // 4
        sees = np.tri(24, dtype=bool) & (ids[:, None] == ids) & (run[:, None] == run) & real
        tensors = only(attend(random_inputs(), sees))
        self.accepts(tensors | {"segment_ids": ids, "attention_mask": real}, "--chunk 4")

    def test_a_dense_mask_is_narrowed(self):
        mask = np.random.default_rng(1).random((24, 24)) < 0.7
        np.fill_diagonal(mask, True)
        tensors = attend(random_inputs(), mask & dense_mask("--mask none --chunk 7", 24, 24))
        self.accepts(tensors | {"attn_mask": mask}, "--chunk 7")
        assert "(--chunk 7)" in self.rejects(tensors | {"attn_mask": mask})["diagnosis"][-1]

    def test_the_files_may_give_the_documents_of_query_documents(self):
        tensors = results_of("--documents 10,14 --query-documents 6,3 --chunk 4", 9)
        offsets = {"cu_seqlens_q": offsets_of([6, 3]), "cu_seqlens_k": offsets_of([10, 14])}
        for given, flags in [
            (offsets, ""),
            (offsets, "--query-documents 6,3"),
            (offsets, "--query-documents 6,3 --documents 10,14"),
            ({"segment_ids": ids_of([10, 14])}, "--query-documents 6,3"),
            ({"position_ids": positions_of([10, 14])}, "--query-documents 6,3 --documents 10,14"),
        ]:
            result = self.accepts(tensors | given, f"--chunk 4 {flags}")
            assert result["case"]["query_documents"] == [6, 3]
            assert "with 6 and 3 queries" in reading(result, "documents")

    def test_the_queries_of_documents_that_padding_cuts_off_are_padding(self):
        flags = "--mask padding --lengths 8 --documents 10,14 --query-documents 6,3"
        inputs = random_inputs(batch=1, queries=9, keys=24)
        sees = np.zeros((9, 24), bool)
        sees[:6, :8] = True
        self.accepts(attend(inputs, sees), flags)
        sees[6:, :8] = True
        self.rejects(attend(inputs, sees), flags)

    def test_a_flag_that_contradicts_the_files_is_refused(self):
        tensors = results_of("--documents 10,14 --query-documents 6,3", 9)
        offsets = {"cu_seqlens_q": offsets_of([6, 3]), "cu_seqlens_k": offsets_of([10, 14])}
        positions = {"position_ids": np.r_[4:10, 11:14]}
        for given, flags, phrase in [
            (offsets, "--query-documents 5,4", "does not fit the documents of 'cu_seqlens_k'"),
            (offsets, "--query-documents 5,4 --documents 10,14", "the documents disagree"),
            ({"segment_ids": ids_of([10, 14])}, "--query-documents 3,3,3", "has 2 documents"),
            ({"segment_ids": ids_of([4, 20])}, "--query-documents 6,3", "does not fit"),
            ({"segment_ids": np.arange(24) % 2}, "--query-documents 6,3", "tokens are apart"),
            ({}, "--query-documents 6,3", "--documents; add that flag"),
            ({}, "--query-documents 6,4 --documents 10,14", "add up to 10"),
            (positions, "--causal-align top-left", "puts query 5 at position 9"),
        ]:
            self.refuses(tensors | given, phrase, flags=flags)

    def test_every_sharding(self):
        flags = "--documents 8,16 --chunk 5 --block-causal 3"
        tensors = results_of(flags)
        for name, shards in {
            "ring": np.split(np.arange(24), 2),
            "striped": [np.arange(0, 24, 2), np.arange(1, 24, 2)],
            "zigzag": zigzag([8, 16], 2),
            "head-tail": zigzag([24], 2),
        }.items():
            self.accepts([shard(tensors, own) for own in shards], f"{flags} --shards {name}")
        sees = dense_mask(flags, 24, 24)
        partial = [
            only(attend(random_inputs(), sees & np.isin(np.arange(24), own)))
            | shard(only(tensors, "kv"), own)
            for own in np.split(np.arange(24), 2)
        ]
        self.accepts(partial, f"{flags} --shards partial")

    def test_query_documents_in_shards(self):
        flags = "--documents 8,16 --query-documents 4,8"
        tensors = only(results_of(flags, 12))
        for name, of_queries, of_keys in [
            ("zigzag", zigzag([4, 8], 2), zigzag([8, 16], 2)),
            ("head-tail", zigzag([12], 2), zigzag([24], 2)),
        ]:
            files = [
                shard(tensors, queries) | shard(only(tensors, "kv"), keys)
                for queries, keys in zip(of_queries, of_keys)
            ]
            self.accepts(files, f"{flags} --shards {name}")

    def test_validate_runs_offsets_of_both_sides_as_query_documents(self):
        right = results_of("--documents 10,14 --query-documents 6,3", 9)
        offsets = {"cu_seqlens_q": offsets_of([6, 3]), "cu_seqlens_k": offsets_of([10, 14])}
        name = self.write("in.safetensors", only(right, "qkv") | offsets)
        flags = f"--inputs {name} --algorithm ring --ranks 2 --save out.safetensors"
        assert self.passes(flags)[0]["case"]["query_documents"] == [6, 3]
        out = load_tensors(self.folder / "out.safetensors")["out"]
        np.testing.assert_allclose(out, right["out"], atol=1e-5)

    def test_a_sample_has_the_edges_of_long_runs_among_short_ones(self):
        """With q at zero, a query's output is the mean of the values that it sees."""
        v = np.random.default_rng(0).standard_normal((1, 48000, 1, 4), np.float32)
        means = [
            chunk.cumsum(0, float) / np.arange(1, len(chunk) + 1)[:, None, None]
            for chunk in np.split(v[0], [41000])
        ]
        out = np.concatenate(means)[None, 3::4].repeat(4, axis=1).astype(np.float32)
        out[0, 40999] *= -1
        tensors = {"q": np.zeros_like(v), "k": v, "v": v, "out": out}
        (out,) = self.rejects(tensors, "--block-causal 4 --chunk 41000")["checks"]
        assert out["rows_checked"] < out["rows"] / 2
        assert out["worst"]["token"] == 40999


def with_named_flags(flags, sentence):
    """The flags, changed as the sentence says."""
    words = flags.split()
    given = dict(zip(words[::2], words[1::2]))
    added, _, dropped = re.search(r"\(((?:without )?--[^)]*)\)", sentence)[1].partition("without")
    given |= re.findall(r"(--[a-z-]+) ([^ ]*[^ ,])", added)
    for flag in re.findall(r"--[a-z-]+", dropped):
        del given[flag]
    return " ".join(f"{flag} {value}" for flag, value in given.items())


# Each row has the mask that was computed, the one that was given, and words of the diagnosis.
SELF_ATTENTION = [
    ("--chunk 37", "", "own run of 37 (--chunk 37)"),
    ("--block-causal 23", "", "end of its run of 23 (--block-causal 23)"),
    ("--block-causal 23", "--mask none", "(--block-causal 23)"),
    ("--chunk 37", "--chunk 36", "(--chunk 37)"),
    ("--chunk 37", "--window 37", "chunks, not a window"),
    ("--window 37", "--chunk 37", "a window, not chunks (--window 37, without --chunk)"),
    ("--block-causal 23", "--chunk 23", "(--block-causal 23, without --chunk)"),
    ("--mask none --window-size 19,6", "--mask none", "(--window-size 19,6)"),
    ("--mask none --window-size 19,6", "", "(--mask none --window-size 19,6)"),
    ("--mask none --window-size 19,-1", "--mask none --window 20", "without --window)"),
    ("--mask none --window-size -1,5", "", "5 too late (--mask none --window-size -1,5)"),
    ("--mask none --window 12", "--mask none", "(--window 12)"),
    ("--mask none --window-size 6,19", "--mask none --window-size 19,6", "swapped"),
    ("--mask none --window-size 19,7", "--mask none --window-size 19,6", "off by one"),
    ("--window 20", "--window-size 20,0", "off by one (--window-size 19,0)"),
    ("--chunk 45 --block-causal 6", "", "(--chunk 45 --block-causal 6)"),
    ("--chunk 45 --window 13", "--chunk 45", "(--window 13)"),
    ("--documents 41,79 --chunk 17", "--documents 41,79", "(--chunk 17)"),
    ("", "--mask none --block-causal 6", "(--mask causal, without --block-causal)"),
]
FEWER_QUERIES = [
    ("--causal-align top-left", "", "as PyTorch's is_causal is, not bottom-right (--causal-align"),
    ("", "--causal-align top-left", "(--causal-align bottom-right)"),
    ("--causal-align top-left --chunk 11", "", "(--causal-align top-left --chunk 11)"),
    ("--chunk 50", "", "(--chunk 50)"),
    (
        "--documents 41,30,49 --query-documents 22,1,7",
        "--documents 41,30,49",
        "(--query-documents 22,1,7)",
    ),
    (
        "--mask none --documents 41,79 --query-documents 9,21",
        "--mask none --documents 41,79 --query-documents 10,20",
        "(--query-documents 9,21)",
    ),
    (
        "--documents 41,79 --query-documents 9,21 --causal-align top-left",
        "--documents 41,79 --query-documents 9,21",
        "top-left in each document",
    ),
]


def in_bf16(flags, queries):
    inputs = {n: t.astype(bfloat16) for n, t in random_inputs(queries=queries, keys=120).items()}
    tensors = only(attend(inputs, dense_mask(flags, queries, 120)))
    return tensors | {"out": tensors["out"].astype(bfloat16)}


class Names(FilesTest):
    def sentence(self, tensors, flags):
        sentences = self.rejects(tensors, flags)["diagnosis"]
        (named,) = [s for s in sentences if " match" in s]
        return named

    @pytest.mark.parametrize(
        ("queries", "computed", "given", "words"),
        [(120, *row) for row in SELF_ATTENTION] + [(30, *row) for row in FEWER_QUERIES],
    )
    def test_the_flags_that_are_named_make_it_pass(self, queries, computed, given, words):
        tensors = in_bf16(computed, queries)
        sentence = self.sentence(tensors, given)
        assert sentence.startswith("out and lse match")
        assert words in sentence
        self.accepts(tensors, with_named_flags(given, sentence))

    @pytest.mark.parametrize(
        ("given", "words"),
        [
            ("--chunk 37", "ignores the chunks"),
            ("--window-size 9,0", "ignores the window"),
            ("--block-causal 6", "is causal by tokens"),
        ],
    )
    def test_a_rule_that_was_ignored(self, given, words):
        assert words in self.sentence(in_bf16("", 120), given)

    def test_query_documents_that_were_ignored(self):
        sees = dense_mask("--documents 41,79", 120, 120)[90:]
        tensors = only(attend(random_inputs(queries=30, keys=120), sees))
        sentence = self.sentence(tensors, "--documents 41,79 --query-documents 9,21")
        assert "(without --query-documents)" in sentence

    def test_the_causal_edge_is_named_as_such_beside_chunks(self):
        assert "(--mask causal --chunk 50)" in self.sentence(
            in_bf16("--chunk 50", 120), "--mask none"
        )

    def test_a_window_is_no_lookalike_of_itself(self):
        sentence = self.sentence(in_bf16("--window 32", 120), "--block-causal 4")
        assert sentence.endswith("with a window (--window-size 31,0).")

    def test_blocks_that_hide_nothing_are_not_named(self):
        sentence = self.sentence(in_bf16("--mask none", 3), "--layout bshd --chunk 50")
        assert sentence.endswith("(--mask none, without --chunk).")

    def test_one_query_cannot_tell_a_chunk_from_a_window(self):
        sentence = self.sentence(in_bf16("--chunk 50", 1), "--layout bshd")
        assert "(--window 20)" in sentence or "(--chunk " in sentence
        assert "would see the same keys under" in sentence

    def test_a_mask_that_is_a_chunk_in_all_rows_but_one_is_not_named(self):
        sees = dense_mask("--chunk 37", 120, 120)
        sees[58, 36] = True
        tensors = only(attend(random_inputs(queries=120, keys=120), sees))
        assert "no explanation" in self.sentence(tensors, "")

"""`check --shards dcp`: each rank's file has its own query heads and its own keys."""

import numpy as np
import pytest
from dense_attention import FilesTest, attend, only, random_inputs, reading, without

KEYS = np.arange(24)
OWNERS = KEYS % 4
STRIPES = [KEYS[rank::4] for rank in range(4)]
CAUSAL = np.tri(3, 24, 21, dtype=bool)
INPUTS = random_inputs(batch=2, queries=3)
RIGHT = only(attend(INPUTS, CAUSAL))
DCP = "--shards dcp"
AXIS_OF_HEADS = {"q": 2, "out": 2, "lse": 1, "sinks": 0}


def files_of(tensors, keys=STRIPES, heads=([0], [1], [2], [3])):
    def part(name, tensor, rank):
        if name in AXIS_OF_HEADS:
            return tensor.take(heads[rank], axis=AXIS_OF_HEADS[name])
        return tensor.take(keys[rank], axis=1)

    return [{name: part(name, t, rank) for name, t in tensors.items()} for rank in range(len(keys))]


def diagnosis(result):
    return " ".join(result["diagnosis"])


class Reading(FilesTest):
    def test_every_row_of_every_ranks_heads_is_judged(self):
        result = self.accepts(files_of(RIGHT), DCP)
        case = result["case"]
        assert (case["ranks"], case["heads"], case["query_len"], case["seq_len"]) == (4, 4, 3, 24)
        assert [check["rows_checked"] for check in result["checks"]] == [2 * 3 * 4] * 2
        assert "its own query heads" in reading(result, "shards")

    def test_the_interleave_or_an_index_places_the_keys(self):
        runs = [np.flatnonzero(np.equal(KEYS // 5 % 2, rank)) for rank in range(2)]
        files = files_of(RIGHT, runs, ([0, 1, 2], [3]))
        self.accepts(files, f"{DCP} --ring-seq-size 5")
        self.refuses(files, "--ring-seq-size", flags=DCP)
        self.accepts([file | {"token_index": own} for file, own in zip(files, runs)], DCP)

    def test_another_layout_and_merged_heads_are_read(self):
        files = files_of(RIGHT, [KEYS[0::2], KEYS[1::2]], ([0, 1], [2, 3]))
        for file in files:
            file.update({name: file[name].swapaxes(1, 2) for name in "qkv"})
            file["out"] = file["out"].reshape(2, 3, -1)
        assert self.accepts(files, DCP)["case"]["layout"] == "bhsd"

    def test_sinks_are_whole_or_each_ranks_own(self):
        sinks = np.arange(4, dtype=np.float32)
        files = files_of(only(attend(INPUTS, CAUSAL, sinks=sinks), (*RIGHT, "sinks")))
        self.accepts(files, DCP)
        self.accepts([file | {"sinks": sinks} for file in files], DCP)

    def test_latent_keys_give_the_values(self):
        latent = INPUTS | {"v": INPUTS["k"][..., :4], "dout": INPUTS["dout"][..., :4]}
        files = files_of(without(only(attend(latent, CAUSAL)), "v"))
        assert self.accepts(files, f"{DCP} --latent")["case"]["value_dim"] == 4

    def test_files_of_another_form_are_refused(self):
        files = files_of(RIGHT)
        self.refuses([f | {"q": RIGHT["q"]} for f in files], "out in", "over all ranks", flags=DCP)
        self.refuses([*files[:3], files[3] | {"out": files[3]["out"][:, :2]}], "rank3", flags=DCP)
        self.refuses([*files[:3], files[3] | {"q": files[3]["q"][:, :2]}], "only in", flags=DCP)
        self.refuses([files[0], *(without(f, "q") for f in files[1:])], "own heads", flags=DCP)
        with_gradients = [f | {"dout": f["out"], "dq": f["q"]} for f in files]
        self.refuses(with_gradients, "no gradients", flags=DCP)


class Mistakes(FilesTest):
    def test_a_wrong_head_is_traced_to_its_rank(self):
        files = files_of(RIGHT)
        files[2]["out"][1, 0, 0, 5] += 0.01
        result = self.rejects(files, DCP)
        assert "head 2, element 5, on rank 2" in result["reason"]
        assert "they are on rank 2" in diagnosis(result)

    def test_heads_on_the_wrong_ranks_are_named(self):
        moved = {name: np.roll(RIGHT[name], 1, AXIS_OF_HEADS[name]) for name in ("out", "lse")}
        assert "rank r's are on rank r+1" in diagnosis(self.rejects(files_of(RIGHT | moved), DCP))

    def test_a_sum_without_weights_is_named(self):
        out = sum(attend(INPUTS, CAUSAL & np.isin(KEYS, own))["out"] for own in STRIPES)
        result = self.rejects(files_of(RIGHT | {"out": out}), DCP)
        assert "added up, not weighted" in diagnosis(result)

    @pytest.mark.parametrize(
        ("sees", "words"),
        [
            (CAUSAL & (OWNERS != 3), "block: rank 3's keys are left out"),
            (CAUSAL & (OWNERS < 2), "blocks: rank 2's keys are left out; rank 3's"),
            (CAUSAL & np.equal.outer(range(4), OWNERS)[:, None], "heads see only its own keys"),
            (np.tri(3, 6, 3, dtype=bool).repeat(4, axis=1), "the last of each rank's own keys"),
        ],
    )
    def test_the_keys_that_the_heads_saw_are_named(self, sees, words):
        assert words in diagnosis(self.rejects(files_of(only(attend(INPUTS, sees))), DCP))

    def test_another_interleave_is_named(self):
        pairs = KEYS.reshape(3, 4, 2).swapaxes(0, 1).reshape(4, 6)
        assert "--ring-seq-size 2" in diagnosis(self.rejects(files_of(RIGHT, pairs), DCP))

"""`check` names bugs that real rings have had, in bf16, and names none that is not there."""

import ml_dtypes
import numpy as np
import pytest
from bf16_ring import (
    CAUSAL,
    POSITIONS,
    RANK,
    RANKS,
    REMOTE,
    TOKENS,
    backward,
    both_passes,
    forward,
    inputs,
    rounded,
    saved,
    scores_of,
)
from dense_attention import FilesTest, attend, only, random_inputs, shard, without

INPUTS = inputs()
RIGHT = both_passes(INPUTS)
QUERY, KEY = POSITIONS[:, None], POSITIONS
ENDS = np.array([100, 310, TOKENS])
DOCUMENT = np.searchsorted(ENDS, POSITIONS, side="right")
PACKED = CAUSAL & (DOCUMENT[:, None] == DOCUMENT)
BLOCK = (RANK[:, None] == 3) & (RANK == 1)
ZIGZAG = np.argsort(np.minimum(POSITIONS // 64, 7 - POSITIONS // 64), kind="stable")

# Each mask is wrong in both passes.
MASKS = {
    "positions are compared in bf16": rounded(KEY) <= rounded(QUERY),
    "each remote block's last key is lost": CAUSAL & ~(REMOTE & (KEY % 128 == 127)),
    "tile: the queries of tokens 320-383 on rank 2 leave out the keys of tokens 64-127 on rank 0": (
        CAUSAL & ~((QUERY // 64 == 5) & (KEY // 64 == 1))
    ),
    "a causal edge that is 3 too late": KEY <= QUERY + 3,
    "every key up to the end of its run of 48": KEY // 48 <= QUERY // 48,
    "only keys of its own run of 96": CAUSAL & (KEY // 96 == QUERY // 96),
    "a prefix of 70 tokens": CAUSAL | (KEY < 70),
    "another order than the tokens": ZIGZAG[:, None] >= ZIGZAG,
    "on rank 3, rank 1's keys are left out; on rank 3, rank 2's keys are counted twice": (
        CAUSAL * (1 - BLOCK + ((RANK[:, None] == 3) & (RANK == 2)))
    ),
}

# Each changes the backward pass alone.
BACKWARD_BUGS = {
    "without the delta term": {"with_delta": False},
    "without the diagonal": {"counts": KEY < QUERY},
    "on rank 3, rank 1's keys are left out": {"counts": CAUSAL & ~BLOCK},
    "rank 2 adds to other ranks' keys": {"returned": ~(REMOTE & (RANK[:, None] == 2))},
}


def with_lse_in_bf16(t):
    out, lse = 0, np.full(TOKENS, -np.inf)
    for step in range(RANKS):
        block = CAUSAL & (RANK[:, None] - RANK == step)
        weights = block * np.exp(scores_of(t))
        total = np.exp(lse) + weights.sum(1)
        out = (np.exp(lse)[:, None] * out + weights @ t["v"]) / total[:, None]
        lse = rounded(np.log(total))
    return t | {"out": out, "lse": lse}


class Names(FilesTest):
    def named(self, tensors, flags=f"--ranks {RANKS}"):
        """The sentences that name a cause."""
        sentences = self.rejects(tensors, flags)["diagnosis"]
        return [s for s in sentences if " match" in s and "no explanation" not in s]

    def names_only(self, phrase, tensors, flags=f"--ranks {RANKS}"):
        named = self.named(tensors, flags)
        assert named
        assert all(phrase in sentence for sentence in named), named
        return named[0]

    @pytest.mark.parametrize("phrase", MASKS)
    def test_a_wrong_mask(self, phrase):
        sentence = self.names_only(phrase, saved(both_passes(INPUTS, MASKS[phrase])))
        assert sentence.startswith("out, lse, dq, dk and dv match")

    @pytest.mark.parametrize("phrase", BACKWARD_BUGS)
    def test_a_wrong_backward_pass(self, phrase):
        self.names_only(phrase, saved(RIGHT | backward(RIGHT, **BACKWARD_BUGS[phrase])))

    def test_documents(self):
        flags = f"--ranks {RANKS} --documents 100,210,202"
        late = np.searchsorted(ENDS, POSITIONS)
        wrong = both_passes(INPUTS, CAUSAL & (late == late[:, None]))
        self.names_only("edges of documents off by one", saved(wrong), flags)
        right = both_passes(INPUTS, PACKED)
        phrase = "ignores the boundaries of documents, in the backward pass only"
        self.names_only(phrase, saved(right | backward(right)), flags)
        wrong = both_passes(INPUTS, np.where(REMOTE, CAUSAL, PACKED))
        self.names_only("boundaries of documents for other ranks' keys", saved(wrong), flags)
        wrong = both_passes(INPUTS, np.where(RANK[:, None] == 1, CAUSAL, PACKED))
        self.names_only("boundaries of documents on rank 1", saved(wrong), flags)

    def test_gradients_that_are_right_but_for_a_factor_or_a_sum(self):
        self.names_only("computed without it", saved(RIGHT | {"dk": 8 * RIGHT["dk"]}))
        self.names_only("dK + dV", saved(RIGHT | {"dk": RIGHT["dk"] + RIGHT["dv"]}))
        idle = RIGHT["dq"] * (RANK != 2)[:, None]
        self.names_only("zeros on rank 2", saved(RIGHT | {"dq": idle}))
        t = attend(random_inputs(), np.tri(24, dtype=bool))
        self.names_only("averaged, not summed", t | {"dk": t["dk"] / 2, "dv": t["dv"] / 2})

    def test_too_few_bits_between_ranks(self):
        t = without(INPUTS, "dout")
        self.names_only("LSE that is kept in bf16", saved(with_lse_in_bf16(t)))
        p = CAUSAL * np.exp(scores_of(t) - RIGHT["lse"][:, None])
        out = (p * ~REMOTE) @ t["v"] + (p * REMOTE) @ rounded(t["v"], ml_dtypes.float8_e4m3fn)
        self.names_only("v sent between ranks as fp8 (e4m3)", saved(t | {"out": out}))

    def test_offsets_that_wrap(self):
        t = without(inputs(dim=96), "dout")
        wrapped = t["q"].ravel()[np.arange(t["q"].size) % 2**15].reshape(t["q"].shape)
        phrase = "offsets into q wrap at 2^15 elements"
        self.names_only(phrase, saved(t | forward(t | {"q": wrapped})), "")

    def test_batch_rows_and_ranks_that_are_exchanged(self):
        t = random_inputs(batch=2)
        mixed = {n: x.reshape(2, 2, 12, -1).swapaxes(0, 1).reshape(x.shape) for n, x in t.items()}
        out = attend(mixed, np.tri(24, dtype=bool))["out"]
        self.names_only(
            "batch rows and ranks exchanged", only(t, "qkv") | {"out": out}, "--ranks 2"
        )

    def test_tokens_that_two_ranks_hold(self):
        twice = np.log(np.where(np.arange(24) >= 20, 2, 1))
        t = only(attend(random_inputs(), bias=twice))
        tokens = [np.r_[0:10, 20:24], np.r_[10:24]]
        files = [shard(t, own) | {"token_index": own} for own in tokens]
        self.names_only("keys 20-23 count twice", files, "--mask none")

    def test_a_block_with_an_odd_weight_is_located_and_not_named(self):
        wrong = without(INPUTS, "dout") | {
            "out": forward(INPUTS, CAUSAL * (1 - 0.4 * BLOCK))["out"]
        }
        assert self.named(saved(wrong)) == []
        diagnosis = " ".join(self.rejects(saved(wrong), "--ranks 4")["diagnosis"])
        assert "0.6 for rank 3's queries on rank 1's keys" in diagnosis
        assert "--allow" not in diagnosis

    def test_weights_that_are_all_off_one_way_are_not_taken_for_a_rounded_lse(self):
        out = forward(INPUTS, CAUSAL * (1 + 0.1 * REMOTE))["out"]
        wrong = saved(without(INPUTS, "dout") | {"out": out})
        assert self.named(wrong) == []
        assert "--allow" not in " ".join(self.rejects(wrong, "--ranks 4")["diagnosis"])

    def test_a_soft_cap_is_named_and_not_excused(self):
        out = forward(INPUTS, scores=10 * np.tanh(scores_of(INPUTS) / 10))["out"]
        self.names_only("--softcap 10", saved(without(INPUTS, "dout") | {"out": out}))

    def test_noise_on_one_rank_is_neither_named_nor_excused(self):
        noise = 1 + 0.03 * np.random.default_rng(0).standard_normal(RIGHT["out"].shape)
        wrong = without(INPUTS, "dout") | {
            "out": RIGHT["out"] * np.where(RANK[:, None] == 1, noise, 1)
        }
        diagnosis = " ".join(self.rejects(saved(wrong), "--ranks 4")["diagnosis"])
        assert "rank 1" in diagnosis
        assert "no explanation" in diagnosis
        assert "--allow" not in diagnosis

    def test_a_scale_that_is_slightly_off_is_not_taken_for_a_factor(self):
        wrong = without(INPUTS, "dout") | {
            "out": forward(INPUTS, scores=1.024 * scores_of(INPUTS))["out"]
        }
        self.names_only("--scale 0.128", saved(wrong))

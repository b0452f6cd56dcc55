"""`check` fails small errors that many rows share, and passes nothing that it has not judged."""

import numpy as np
import pytest
from bf16_ring import (
    CAUSAL,
    GRADIENTS,
    POSITIONS,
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
from tensors import bfloat16, load_tensors

RIGHT = both_passes(inputs(dout_size=1e-6))
EIGHTHS = {
    "all": POSITIONS >= 0,
    "first run": POSITIONS < TOKENS // 8,
    "last run": POSITIONS >= TOKENS * 7 // 8,
    "stripe": POSITIONS % 8 == 3,
    "both ends": np.minimum(POSITIONS, TOKENS - 1 - POSITIONS) < TOKENS // 16,
}


def failed(result):
    return [check["tensor"] for check in result["checks"] if not check["passed"]]


def diagnosis(result):
    return " ".join(result["diagnosis"])


class SmallErrors(FilesTest):
    def test_the_exact_result_rounded_once_has_one_rounding(self):
        for check in self.accepts(saved(without(RIGHT, "lse")))["checks"]:
            assert check["rms_roundings"] == pytest.approx(1, abs=0.01)

    @pytest.mark.parametrize("rows", EIGHTHS)
    def test_a_factor_of_two_percent_fails_on_each_tensor(self, rows):
        names = ["out", *GRADIENTS]
        factors = np.where(EIGHTHS[rows], 1.02, 1)[:, None]
        result = self.rejects(saved(RIGHT | {name: factors * RIGHT[name] for name in names}))
        assert failed(result) == names
        assert "constant factor of 1.02" in diagnosis(result)
        assert ("(8 ranks" in diagnosis(result)) == (rows != "all")

    @pytest.mark.parametrize("flags", ["", "--ranks 32", "--ranks 512 --shards striped"])
    def test_a_lost_hop_fails_whatever_is_said_of_the_ranks(self, flags):
        rank = POSITIONS * 32 // TOKENS
        lost = RIGHT | backward(RIGHT, returned=rank[:, None] - rank != 31)
        result = self.rejects(saved(lost), flags)
        assert failed(result) == ["dk", "dv"]
        if "striped" not in flags:
            assert "rank 31 adds to rank 0's keys" in diagnosis(result)

    def test_a_hop_that_is_within_every_rows_bound_fails(self):
        t = inputs()
        t["dout"][-TOKENS // 32 :] /= 2
        t = both_passes(t)
        rank = POSITIONS * 32 // TOKENS
        result = self.rejects(saved(t | backward(t, returned=rank[:, None] - rank != 31)))
        assert max(check["share_of_bound"] for check in result["checks"]) < 1
        assert "the last hop is missed" in diagnosis(result)

    def test_the_rank_count_changes_no_bound(self):
        def shares(flags):
            return [c["share_of_bound"] for c in self.accepts(saved(RIGHT), flags)["checks"]]

        assert shares("") == shares("--ranks 256")

    def test_one_noisy_query_loosens_no_other_key(self):
        bias = np.where(CAUSAL, 0, -np.inf).astype(np.float32)
        bias[0, 0] = -8900
        t = without(both_passes(inputs()), "lse")
        tensors = saved(t | {"dv": 1.02 * t["dv"]}, np.float16) | {"attn_mask": bias}
        assert failed(self.rejects(tensors)) == ["dv"]


class LongSequences(FilesTest):
    TOKENS = 40000

    def long_mean(self):
        """With q = 0, every output is the mean of v."""
        draw = np.random.default_rng(0)
        k, v = (rounded(draw.standard_normal((self.TOKENS, 8)) + 1) for _ in "kv")
        mean = np.broadcast_to(v.mean(0, dtype=float), v.shape).copy()
        return {"q": 0 * k, "k": k, "v": v, "out": mean}

    @pytest.mark.parametrize("value", [1e30, 0, 2])
    def test_a_row_outside_the_sample_that_stands_out_fails(self, value):
        t = self.long_mean()
        t["out"][23457] = value
        (check,) = self.rejects(saved(t), "--mask none")["checks"]
        assert check["rows_checked"] < check["rows"] / 4
        assert check["worst"]["token"] == 23457

    def test_the_rank_count_changes_no_sampled_row(self):
        def check_with(flags):
            return self.rejects(saved(t), f"--mask none {flags}")["checks"][0]

        t = self.long_mean()
        t["out"] += (
            np.linspace(0, 0.1, self.TOKENS)[:, None] * (np.arange(self.TOKENS) % 7 == 3)[:, None]
        )
        alone, with_ranks = check_with(""), check_with("--ranks 7")
        assert alone["rows_checked"] <= with_ranks["rows_checked"] <= alone["rows_checked"] + 14
        assert with_ranks["share_of_bound"] >= alone["share_of_bound"]

    def test_all_rows_finds_a_row_that_looks_like_the_others(self):
        t = {name: tensor[:19000] for name, tensor in self.long_mean().items()}
        t["out"][:] = t["v"].mean(0, dtype=float)
        t["out"][12346] *= [1, -1] * 4
        assert "--rows all" in " ".join(self.accepts(saved(t), "--mask none")["notes"])
        (check,) = self.rejects(saved(t), "--mask none --rows all")["checks"]
        assert (check["rows_checked"], check["worst"]["token"]) == (19000, 12346)

    def test_saved_inputs_test_the_backward_pass_of_each_of_64_ranks(self):
        shape = "--seq-len 32k --heads 2 --head-dim 4 --backward"
        self.run_command(f"validate {shape} --save-inputs in.safetensors")
        nonzero = load_tensors(self.folder / "in.safetensors")["dout"][0].any(axis=-1)
        assert nonzero.mean() < 0.05
        assert nonzero.reshape(64, -1, 2).any(axis=1).all()
        assert nonzero.reshape(-1, 64, 2).any(axis=0).all()

    def test_validate_holds_rows_outside_its_sample_to_the_range_of_v(self):
        flags = "--algorithm ring --seq-len 12007 --heads 1 --head-dim 4 --pattern random"
        (result,) = self.report(f"validate {flags} --inject stray-row", 1)["results"]
        assert "outside the range of v" in result["reason"]

    def test_validate_compares_all_rows_if_asked(self):
        flags = "--algorithm ring --seq-len 8k --heads 1 --head-dim 4 --pattern random"
        for rows, is_whole in (("sample", False), ("all", True)):
            check = self.passes(f"{flags} --rows {rows}")[0]["checks"][0]
            assert (check["rows_checked"] == check["rows"]) == is_whole


class WhatCannotBeJudged(FilesTest):
    def test_a_dout_of_zeros(self):
        t = random_inputs()
        self.refuses(attend(t | {"dout": 0 * t["dout"]}), "dout is zero")

    def test_a_rank_whose_dout_is_zero(self):
        t = random_inputs()
        t["dout"][:, :12] = 0
        t = attend(t, np.tri(24, dtype=bool))
        files = [shard(t, range(12)), shard(t, range(12, 24))]
        self.refuses(files, "dout is zero on rank 0", flags="--shards ring")
        assert "rank 0" in " ".join(self.accepts(t, "--ranks 2")["notes"])
        files[1]["dq"] *= 2
        self.rejects(files, "--shards ring")

    def test_gradients_beside_a_folder_of_arrays_or_flattened(self):
        t = attend(random_inputs(), np.tri(24, dtype=bool))
        (self.folder / "arrays").mkdir()
        for name, tensor in only(t).items():
            np.save(self.folder / "arrays" / name, tensor)
        self.write("arrays/gradients.safetensors", only(t, GRADIENTS))
        self.refused("check arrays", "also holds 'gradients.safetensors'")
        self.refuses(only(t) | {"flat": t["dq"].reshape(-1, 8)}, "as many elements")

    def test_a_head_whose_dout_is_zero(self):
        t = random_inputs()
        t["dout"][:, :, 2] = 0
        self.refuses(attend(t, np.tri(24, dtype=bool)), "dout is zero in head 2")

    def test_a_first_rank_that_is_missing(self):
        t = only(attend(random_inputs(), np.tri(24, dtype=bool)))

        def written(first_number, runs):
            files = enumerate((shard(t, run) for run in runs), first_number)
            return " ".join(self.write(f"rank{n}.safetensors", file) for n, file in files)

        runs = np.split(np.arange(24), 4)
        self.refused(f"check {written(1, runs[1:])} --shards ring", "number 0 may be missing")
        self.run_command(f"check {written(1, runs)} --shards ring")

    def test_gradients_that_underflow(self):
        t = both_passes(inputs(dout_size=1e-7), np.ones_like(CAUSAL))
        t = saved(t | {name: 0 * t[name] for name in GRADIENTS}, np.float16)
        self.refuses(t, "too small for fp16", "scale dout up", flags="--mask none")
        for allowance in ("dirty-padding", "16-bit-scores"):
            self.refuses(t, "too small for fp16", flags=f"--mask none --allow {allowance}")

    def test_gradients_that_overflow_are_not_called_wrong(self):
        right = random_inputs()
        sees = np.tri(24, dtype=bool)

        def in_fp16(dout):
            tensors = attend({n: right[n].astype(np.float16) for n in "qkv"} | {"dout": dout}, sees)
            with np.errstate(over="ignore"):
                return {n: t if n == "lse" else t.astype(np.float16) for n, t in tensors.items()}

        overflowed = in_fp16(np.full_like(right["dout"], 2**14))
        assert np.isinf(overflowed["dv"]).any()
        self.refuses(overflowed, "fp16 may overflow", "scale dout down")
        self.rejects(overflowed | {"dq": 2 * overflowed["dq"].clip(-999, 999)})
        ordinary = in_fp16(np.ones_like(right["dout"]))
        self.accepts(ordinary)
        ordinary["dv"][0, 0, 0, 0] = np.inf
        self.rejects(ordinary)

    def test_queries_without_keys_are_not_counted(self):
        sees = np.tri(24, k=-4, dtype=bool)
        result = self.accepts(only(attend(random_inputs(), sees)) | {"attn_mask": sees})
        assert (result["checks"][0]["rows_checked"], result["checks"][0]["rows"]) == (80, 80)
        assert "16 rows" in " ".join(result["notes"])

    def test_a_mask_that_hides_everything(self):
        t = only(attend(random_inputs(), False))
        self.refuses(t | {"attn_mask": np.zeros((24, 24), bool)}, "no query see a key")
        halves = [t | shard(only(t, "kv"), run) for run in np.split(np.arange(24), 2)]
        files = [half | {"attn_mask": np.zeros((24, 24), bool)} for half in halves]
        self.refuses(files, "no query see a key", flags="--shards partial")

    def test_gradients_that_queries_without_keys_may_have_added_to(self):
        sees = np.tri(24, dtype=bool)
        sees[3] = False
        bias = np.where(sees, 0, -1e9).astype(np.float32)
        t = without(attend(random_inputs(), sees | ~sees.any(1, keepdims=True)), "lse")
        assert "all masked" in " ".join(self.accepts(t | {"attn_mask": bias})["notes"])
        self.refuses(t | {"attn_mask": sees}, "token 3", "set dout to zero")
        t["dv"] += t["dout"][:, 3:4, :2]
        self.refuses(t | {"attn_mask": bias}, "token 3", "set dout to zero")
        self.accepts(only(t, ("q", "k", "v", "out")) | {"attn_mask": bias})


class OtherCorrectWays(FilesTest):
    def test_q_may_be_scaled_before_it_is_rounded(self):
        t = inputs(dim=128)
        scores = rounded(t["q"] * np.float32(128**-0.5)) @ t["k"].T
        t = without(t, "dout") | forward(t, scores=scores)
        assert "multiplied by the scale" in " ".join(self.accepts(saved(t))["notes"])
        t["lse"][100] += 2e-3
        self.rejects(saved(t))

    def test_padded_queries_may_attend_as_in_transformers(self):
        real = np.arange(24) < 17
        t = attend(random_inputs(), np.tri(24, dtype=bool) & real)
        for tensors, flags in ((t | {"attention_mask": real[None]}, ""), (t, "--lengths 17")):
            assert "padded queries attend" in " ".join(self.accepts(tensors, flags)["notes"])
            self.rejects(tensors | {"dk": 1.1 * t["dk"]}, flags)

    def test_subnormal_gradients_may_be_rounded_block_by_block(self):
        t = inputs(dout_size=1e-5)
        t["dout"] = rounded(t["dout"], np.float16)
        t = both_passes(t)
        dv = 0
        for block in np.split(POSITIONS, 8):
            dv = rounded(
                dv + backward(t, returned=np.isin(POSITIONS, block)[:, None])["dv"], np.float16
            )
        self.accepts(saved(only(t, ("q", "k", "v", "dout")) | {"dv": dv}, np.float16))

    def test_scores_in_16_bits_need_their_flag(self):
        t = without(inputs(), "dout")
        t["q"] *= 8
        t["out"] = forward(t, scores=rounded(scores_of(t)))["out"]
        assert "--allow 16-bit-scores" in diagnosis(self.rejects(saved(t)))
        result = self.accepts(saved(t), "--allow 16-bit-scores")
        assert "tolerance" in " ".join(result["notes"])
        self.run_command(self.command(saved(t), "--allow 16-bit-scores --json r.json"))
        for form in ("csv", "markdown"):
            assert "16-bit-scores" in self.run_command(f"report r.json --{form} -")[0]

    def test_scores_in_8_bits_need_their_flag(self):
        t = without(inputs(), "dout")
        steps = {name: abs(t[name]).max() / 127 for name in "qk"}
        t["out"] = forward(t | {n: np.round(t[n] / s) * s for n, s in steps.items()})["out"]
        assert "--allow 8-bit-scores" in diagnosis(self.rejects(saved(t, np.float16)))
        self.accepts(saved(t, np.float16), "--allow 8-bit-scores")

    def test_sums_in_16_bits_show_in_the_roundings(self):
        t = without(inputs(), "dout")
        lse = forward(t, np.ones_like(CAUSAL))["lse"]
        p = np.exp(scores_of(t) - lse[:, None])
        t["out"] = 0
        for block in np.split(POSITIONS, 128):
            t["out"] = rounded(t["out"] + p[:, block] @ t["v"][block])
        result = self.accepts(saved(t), "--mask none --allow 16-bit-sums")
        assert result["checks"][0]["rms_roundings"] > 5
        assert "running sum" in " ".join(result["notes"])

    def test_a_gradient_that_went_through_bf16_is_pointed_out(self):
        t = both_passes(inputs())
        tensors = saved(t | {"dq": t["dq"].astype(bfloat16).astype(np.float32)}, np.float16)
        result = self.report(self.command(tensors, "--allow 16-bit-sums"))["results"][0]
        assert result["checks"][2]["rms_roundings"] == pytest.approx(8, abs=1)
        assert "dq holds only bf16 numbers" in " ".join(result["notes"])

    def test_a_small_gradient_that_went_through_fp16_is_named(self):
        t = both_passes(inputs(dout_size=1e-6))
        tensors = saved(t | {"dk": t["dk"].astype(np.float16).astype(np.float32)})
        result = self.report(self.command(tensors), 1)["results"][0]
        assert failed(result) == ["dk"]
        assert "dk holds only fp16 numbers" in diagnosis(result)
        assert "logic error" not in diagnosis(result)

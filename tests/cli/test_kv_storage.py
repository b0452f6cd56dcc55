"""Keys and values in fp8, and values that lie inside the keys."""

import numpy as np
import pytest
from harness import CliTest
from tensors import e4m3, npz_bytes, wave

SMALL = "--ranks 3 --seq-len 45 --heads 6 --kv-heads 2 --head-dim 24"
LATENT = "--latent --value-dim 16"
K_SCALE, V_SCALE = np.float32([0.03, 0.011]), np.float32([0.5, 1.7])


def causal_attention(q, k, v):
    """All are [batch, tokens, heads, dim], and the queries are the last tokens."""
    q, k, v = (t.astype(float).swapaxes(1, 2) for t in (q, k, v))
    k, v = (t.repeat(q.shape[1] // t.shape[1], axis=1) for t in (k, v))
    sees = np.tri(q.shape[2], k.shape[2], k.shape[2] - q.shape[2])
    weights = sees * np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[-1]))
    return (weights @ v / weights.sum(-1, keepdims=True)).swapaxes(1, 2)


def scaled(stored, scale):
    return stored.astype(float) * np.reshape(scale, (-1, 1))


def cache():
    return {
        "q": wave((1, 20, 4, 12), 0.3),
        "k": (100 * wave((1, 20, 2, 12), 0.5)).astype(e4m3),
        "v": (3 * wave((1, 20, 2, 8), 0.7)).astype(e4m3),
        "k_scale": K_SCALE,
        "v_scale": V_SCALE,
    }


def changed(**tensors):
    return {name: t for name, t in (cache() | tensors).items() if t is not None}


class TestEveryAlgorithm(CliTest):
    @pytest.mark.parametrize(
        "flags",
        [
            "--kv-dtype fp8 --packing separate,kvpacked --layout bhsd --alibi --softcap 5",
            "--kv-dtype fp8 --page-size 4 --lengths 45,7 --dtype fp16 --sinks",
            f"{LATENT} --layout sbhd --batch 2 --window 9",
            f"{LATENT} --kv-dtype bf16,fp8 --page-size 4 --documents 30,15",
        ],
    )
    def test_passes(self, flags):
        self.passes(f"--algorithm all {SMALL} {flags}")

    def test_sends_one_byte_for_fp8_and_no_latent_values(self):
        def sent(flags):
            command = "plan --algorithm ring,allgather,ring-decode --mask none --value-dim 16"
            plans = self.report(f"{command} {SMALL} {flags}")["plans"]
            return {plan["ranks"][0]["sent_bytes"] for plan in plans}

        rows = 2 * 15 * 2  # A rank sends two shards of 15 tokens and 2 heads.
        assert sent("") == {rows * (24 + 16) * 2}
        assert sent("--kv-dtype fp8") == {rows * (24 + 16)}
        assert sent("--latent") == {rows * 24 * 2}
        assert sent("--latent --kv-dtype fp8") == {rows * 24}

    def test_a_latent_rank_holds_no_values(self):
        def memory(flags):
            command = "plan --algorithm tree --ranks 1 --seq-len 64k --heads 1 --head-dim 576"
            return self.report(f"{command} {flags}")["plans"][0]["ranks"][0]["memory_bytes"]

        assert memory("") - memory("--latent") == 65536 * 512 * 2


class TestSavedFiles(CliTest):
    def test_generated_fp8_is_attention_over_the_scaled_values(self):
        t = self.saved(f"--algorithm ulysses {SMALL} --dtype fp32 --kv-dtype fp8")
        assert t["k"].dtype == t["v"].dtype == e4m3
        assert len({*t["k_scale"], *t["v_scale"]}) == 4
        k, v = scaled(t["k"], t["k_scale"]), scaled(t["v"], t["v_scale"])
        np.testing.assert_allclose(t["out"], causal_attention(t["q"], k, v), atol=1e-5)

    def test_a_latent_file_has_no_values(self):
        t = self.saved(f"--algorithm tree {SMALL} --dtype fp32 {LATENT} --page-size 8")
        assert sorted(t) == ["block_tables", "k", "k_cache", "lse", "out", "q"]
        expected = causal_attention(t["q"], t["k"], t["k"][..., :16])
        np.testing.assert_allclose(t["out"], expected, atol=1e-5)

    def test_a_saved_paged_cache_runs_again(self):
        flags = "--algorithm tree --ranks 2 --latent"
        first = self.saved(f"{flags} --seq-len 24 --head-dim 24 --kv-dtype fp8 --page-size 8")
        paged = {name: t for name, t in first.items() if name not in ("k", "lse")}
        again = self.saved(flags, paged)
        assert again["k_cache"].dtype == e4m3
        np.testing.assert_array_equal(again["out"], first["out"])

    def test_rounding_to_e4m3_is_to_nearest_even(self):
        exact = np.arange(127, dtype=np.uint8).view(e4m3).astype(np.float32)
        halfway = (exact[:-1] + exact[1:]) / 2
        near = [np.nextafter(halfway, np.float32(end)) for end in (0, 500)]
        values = np.concatenate([exact, halfway, *near])
        k = np.stack([values, -values], -1)[None, :, None]
        inputs = {"q": np.zeros((1, 1, 1, 2), np.float32), "k": k, "v": k}
        t = self.saved("--algorithm tree --ranks 2 --kv-dtype fp8", inputs)
        np.testing.assert_array_equal(t["k"].view(np.uint8), k.astype(e4m3).view(np.uint8))
        assert t["k_scale"] == t["v_scale"] == 1


class TestInputs(CliTest):
    def out(self, inputs, flags=""):
        return self.saved(f"--algorithm ring --ranks 2 {flags}", inputs)["out"]

    def expect(self, out, k_scale=K_SCALE, v_scale=V_SCALE):
        t = cache()
        expected = causal_attention(t["q"], scaled(t["k"], k_scale), scaled(t["v"], v_scale))
        np.testing.assert_allclose(out, expected, atol=1e-5)

    def test_fp8_and_its_scales_need_no_flag(self):
        self.expect(self.out(cache()))

    def test_a_scale_may_be_one_number_or_have_a_batch_or_be_absent(self):
        self.expect(self.out(changed(k_scale=np.float32(0.02), v_scale=None)), 0.02, 1)
        self.expect(self.out(changed(k_scale=K_SCALE[None], v_scale=np.float32([-2]))), v_scale=-2)

    def test_e4m3_values_may_be_bytes_or_wider_floats(self):
        t = cache()
        self.expect(self.out(changed(k=t["k"].astype(np.float32), v=t["v"].astype(np.float16))))
        in_bytes = changed(k=t["k"].view(np.uint8), v=t["v"].view(np.uint8))
        self.expect(self.out(in_bytes, "--kv-dtype fp8"))
        self.write("opaque.npz", npz_bytes(t))
        self.expect(self.out(None, "--inputs opaque.npz --kv-dtype fp8"))

    def test_latent_values_have_the_scale_of_the_keys(self):
        t = changed(v=None, v_scale=None)
        k = scaled(t["k"], K_SCALE)
        out = self.out(t, "--latent --value-dim 8")
        np.testing.assert_allclose(out, causal_attention(t["q"], k, k[..., :8]), atol=1e-5)

    def test_a_copy_of_the_latent_values_gives_their_dim(self):
        assert self.out(changed(v=cache()["k"][..., :5]), "--latent").shape[-1] == 5

    @pytest.mark.parametrize(
        ("tensors", "flags", "phrase"),
        [
            ({"v": None}, "", "add --latent"),
            ({}, "--latent", "differs from them at batch row 0, token 0"),
            ({}, "--kv-dtype fp32", "scales an fp8 tensor, but --kv-dtype is fp32"),
            ({}, "--backward", "leave out --backward"),
            ({"q": cache()["q"].astype(e4m3)}, "", "only keys and values may be"),
            ({"v": cache()["v"].astype(np.float32)}, "", "only one of"),
            ({"k": cache()["k"].view(np.uint8)}, "", "add --kv-dtype fp8"),
            ({"k": cache()["k"].view(np.int8)}, "", "or fp8 (e4m3fn"),
            ({"k": np.full((1, 20, 2, 12), np.nan, e4m3)}, "", "holds NaN"),
            ({"k_scale": np.float32([1, np.inf])}, "", "holds inf for KV head 1"),
            ({"k_scale": np.ones((1, 20, 2), np.float32)}, "", "one for each of the 2 KV heads"),
            ({"k": cache()["q"][:, :, :2], "v": cache()["q"][:, :, 2:]}, "", "no e4m3 value"),
        ],
    )
    def test_refuses(self, tensors, flags, phrase):
        name = self.write("in.safetensors", changed(**tensors))
        self.refused(f"validate --algorithm ring --inputs {name} {flags}", phrase)

    def test_refuses_keys_that_fp8_would_saturate(self):
        k = np.full((1, 20, 2, 12), 500, np.float32)
        name = self.write("in.safetensors", {"q": cache()["q"], "k": k, "v": k})
        self.refused(f"validate --inputs {name} --kv-dtype fp8", "500, too large for fp8")

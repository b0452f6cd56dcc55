"""`check` judges attention over a cache that is latent or in fp8, and names its usual mistakes."""

import ml_dtypes
import numpy as np
import pytest
from dense_attention import FilesTest, only, reading, shard, without
from tensors import bfloat16, npz_bytes

E4M3 = ml_dtypes.float8_e4m3fn
QUERIES, KEYS, HEADS = 6, 48, 4


def attended(q, k, v, scale=None, sees=None):
    """Causal attention in fp64, with the output in the dtype of q. Tensors are bshd."""
    k, v = (t.astype(float).repeat(q.shape[2] // t.shape[2], axis=2) for t in (k, v))
    scores = np.einsum("bihd,bjhd->bhij", q.astype(float), k) * (scale or q.shape[-1] ** -0.5)
    if sees is None:
        sees = np.tri(q.shape[1], k.shape[1], k.shape[1] - q.shape[1], dtype=bool)
    scores = np.where(sees, scores, -np.inf)
    lse = np.logaddexp.reduce(scores, axis=-1)
    out = np.einsum("bhij,bjhd->bihd", np.exp(scores - lse[..., None]), v)
    return {"out": out.astype(q.dtype), "lse": lse.astype(np.float32)}


def drawn(tokens, heads, dim, dtype=bfloat16, deviation=1):
    values = np.random.default_rng([tokens, deviation]).standard_normal((1, tokens, heads, dim))
    return (deviation * values).astype(dtype)


def paged(tensors):
    """The keys and values, in pages of 8 that lie in reverse order."""
    caches = {
        f"{name}_cache": tensors[name].reshape(-1, 8, *tensors[name].shape[2:])[::-1]
        for name in "kv"
        if name in tensors
    }
    tables = np.arange(KEYS // 8, dtype=np.int32)[None, ::-1]
    return without(tensors, "k", "v") | caches | {"block_tables": tables}


class CacheTest(FilesTest):
    def cause(self, tensors, flags=""):
        sentences = self.rejects(tensors, flags)["diagnosis"]
        (named,) = [sentence for sentence in sentences if " match" in sentence]
        return named


LATENT = {"q": drawn(QUERIES, HEADS, 576), "k": drawn(KEYS, 1, 576)}
FIRST_COLUMNS = LATENT["k"][..., :512]
RIGHT_LATENT = LATENT | attended(**LATENT, v=FIRST_COLUMNS)


class Latent(CacheTest):
    def test_the_value_dim_is_that_of_out(self):
        result = self.accepts(RIGHT_LATENT, "--latent")
        assert (result["case"]["head_dim"], result["case"]["value_dim"]) == (576, 512)
        assert reading(result, "cache") == "latent: V is the first 512 columns of K (from --latent)"
        self.accepts(paged(RIGHT_LATENT), "--latent")
        merged = attended(**LATENT, v=LATENT["k"][..., :40])["out"].reshape(1, QUERIES, -1)
        assert self.accepts(LATENT | {"out": merged}, "--latent")["case"]["value_dim"] == 40

    def test_a_file_without_v_names_the_flag(self):
        self.refuses(RIGHT_LATENT, "no tensor named v", "--latent")
        self.refuses(paged(RIGHT_LATENT), "--latent")

    def test_a_v_beside_the_flag_must_be_in_k(self):
        self.accepts(RIGHT_LATENT | {"v": FIRST_COLUMNS}, "--latent")
        other = RIGHT_LATENT | {"v": FIRST_COLUMNS.copy()}
        other["v"][0, 41, 0, 511] += 1
        self.refuses(other, "differs from them", "token 41", flags="--latent")
        self.refuses(paged(other), "differs from them", flags="--latent")
        halves = [other | shard(only(other, "kv"), own) for own in np.split(np.arange(KEYS), 2)]
        self.refuses(halves, "token 41", flags="--latent --shards partial")

    def test_rank_files(self):
        halves = np.split(np.arange(KEYS), 2)
        sees = np.tri(QUERIES, KEYS, KEYS - QUERIES, dtype=bool)
        partial = []
        for own in halves:
            k = LATENT["k"][:, own]
            partial.append(
                LATENT | {"k": k} | attended(LATENT["q"], k, k[..., :512], sees=sees[:, own])
            )
        self.accepts(partial, "--latent --shards partial")
        rows = [shard(without(RIGHT_LATENT, "k"), own) for own in np.split(np.arange(QUERIES), 2)]
        self.accepts([own | {"k": LATENT["k"]} for own in rows], "--latent --shards ring")

    @pytest.mark.parametrize(
        ("words", "changes"),
        [
            ("takes V from the last 512 columns of K", {"v": LATENT["k"][..., 64:]}),
            ("1/sqrt(192), for the heads before they are absorbed", {"scale": 192**-0.5}),
            ("1/sqrt(value dim)", {"scale": 512**-0.5}),
            (
                "leave out the last 64 columns of q and k, which are the rotary ones.",
                {"q": LATENT["q"][..., :512], "k": FIRST_COLUMNS, "scale": 576**-0.5},
            ),
            ("a scale of 1/sqrt(512)", {"q": LATENT["q"][..., :512], "k": FIRST_COLUMNS}),
        ],
    )
    def test_mistakes(self, words, changes):
        results = attended(**(LATENT | {"v": FIRST_COLUMNS} | changes))
        assert words in self.cause(LATENT | results, "--latent")

    def test_the_default_scale_in_place_of_the_models(self):
        assert "1/sqrt(head dim)" in self.cause(RIGHT_LATENT, f"--latent --scale {192**-0.5}")


Q = drawn(QUERIES, HEADS, 32)
K, V = drawn(KEYS, 2, 32, E4M3, 30), drawn(KEYS, 2, 32, E4M3, 50)
K_SCALE, V_SCALE = np.float32([0.0317, 0.0533]), np.float32([0.0211, 0.0127])
FP8 = {"q": Q, "k": K, "v": V, "k_scale": K_SCALE, "v_scale": V_SCALE}


def with_scales(k_scale=K_SCALE, v_scale=V_SCALE, through=float, **options):
    """The products of the stored values and the scales are rounded to `through`."""
    k, v = (
        (stored.astype(np.float32) * np.float32(scale).reshape(-1, 1)).astype(through)
        for stored, scale in ((K, k_scale), (V, v_scale))
    )
    return attended(options.pop("q", Q), k, v, **options)


RIGHT_FP8 = FP8 | with_scales()
WRONG_SCALES = {
    "without k_scale.": (1, V_SCALE),
    "without v_scale.": (K_SCALE, 1),
    "without k_scale and v_scale.": (1, 1),
    "with k_scale and v_scale swapped": (V_SCALE, K_SCALE),
    "with k_scale for the values too": (K_SCALE, K_SCALE),
    "with k_scale applied twice": (K_SCALE**2, V_SCALE),
    "with v_scale applied twice": (K_SCALE, V_SCALE**2),
    "that divides by k_scale in place": (1 / K_SCALE, V_SCALE),
    "that divides by k_scale and v_scale": (1 / K_SCALE, 1 / V_SCALE),
    "with the first KV head's k_scale and v_scale": (K_SCALE[0], V_SCALE[0]),
}


class Fp8(CacheTest):
    def test_every_form_of_the_cache_passes_as_exact(self):
        result = self.accepts(RIGHT_FP8)
        assert (result["case"]["kv_dtype"], result["notes"]) == ("fp8", [])
        assert "k_scale 0.0317 to 0.0533 by head (from 'k_scale')" in reading(result, "cache")
        self.accepts(paged(RIGHT_FP8))
        self.accepts(without(RIGHT_FP8, "k", "v") | {"kv": np.stack([K, V], axis=2)})
        self.accepts(RIGHT_FP8 | {"k": K.astype(bfloat16), "v": V.astype(bfloat16)})
        raw = RIGHT_FP8 | {"k": K.view(np.uint8), "v": V.view(np.uint8)}
        self.refuses(raw, "add --kv-dtype fp8")
        self.accepts(paged(raw), "--kv-dtype fp8")
        self.run_command(f"check {self.write('t.npz', npz_bytes(raw))} --kv-dtype fp8")

    def test_every_form_of_a_scale(self):
        by_sequence = {"k_descale": np.tile(K_SCALE, (3, 1)), "v_descale": V_SCALE[None]}
        self.accepts(without(RIGHT_FP8, "k_scale", "v_scale") | by_sequence)
        one = without(FP8, "v_scale") | {"k_scale": np.float64(0.03)} | with_scales(0.03, 1)
        assert "v_scale 1 (the default)" in reading(self.accepts(one), "cache")

    def test_latent_values_have_the_scale_of_their_keys(self):
        k = K.astype(float) * K_SCALE[:, None]
        tensors = without(FP8, "v", "v_scale")
        self.accepts(tensors | attended(Q, k, k[..., :24]), "--latent")
        assert "without v_scale" in self.cause(tensors | attended(Q, k, K[..., :24]), "--latent")
        k = k.astype(bfloat16)
        assert self.accepts(tensors | attended(Q, k, k[..., :24]), "--latent")["notes"]

    def test_what_would_be_misread_is_refused(self):
        unquantised = (K.astype(float) * 1.01).astype(bfloat16)
        for changes, flags, phrase in [
            ({"k": unquantised, "v": V.astype(bfloat16)}, "", "no e4m3 value"),
            ({"k": K.astype(bfloat16), "v": V.astype(bfloat16)}, "--kv-dtype bf16", "'k_scale'"),
            ({"q": Q.astype(E4M3)}, "", "only keys and values"),
            ({"k": K.astype(ml_dtypes.float8_e5m2)}, "", "e4m3fn, and no other kind"),
            ({"k_scale": np.ones(HEADS, np.float32)}, "", "2 KV heads"),
            ({"k_scale": np.float32([1, np.nan])}, "", "nan for KV head 1"),
            ({"k_scale": np.float32([[1, 2], [1, 3]])}, "", "must share their scales"),
            ({"dout": Q, "dq": Q}, "", "no gradients"),
        ]:
            self.refuses(RIGHT_FP8 | changes, phrase, flags=flags)

    def test_ranks_must_agree_on_the_scales(self):
        scales = only(FP8, ("k_scale", "v_scale"))
        files = [
            shard(only(RIGHT_FP8, ("q", "out", "lse")), queries)
            | shard(only(FP8, "kv"), keys)
            | scales
            for queries, keys in zip(np.split(np.arange(QUERIES), 2), np.split(np.arange(KEYS), 2))
        ]
        self.accepts(files, "--shards ring")
        files[1]["v_scale"] = 2 * V_SCALE
        self.refuses(files, "'v_scale' in 'rank1", "must share", flags="--shards ring")

    @pytest.mark.parametrize("through", [float, bfloat16])
    @pytest.mark.parametrize("words", WRONG_SCALES)
    def test_mistakes(self, words, through):
        assert words in self.cause(FP8 | with_scales(*WRONG_SCALES[words], through))

    def test_k_scale_missing_from_the_lse_alone(self):
        wrong = RIGHT_FP8 | {"lse": with_scales(k_scale=1)["lse"]}
        assert self.cause(wrong) == "lse matches attention without k_scale, in the LSE alone."

    def test_huge_scores_do_not_excuse_any_output(self):
        tiny = np.float32(1e-5)
        tensors = FP8 | {"k_scale": tiny, "out": with_scales(tiny)["out"][..., ::-1]}
        assert "no explanation" in self.cause(tensors)

    def test_scales_that_were_not_saved_are_no_rounding(self):
        k, v = (drawn(KEYS, 2, 32, E4M3, 100 + n) for n in range(2))
        right = attended(Q, k.astype(float) / 100, v.astype(float) / 100)["out"]
        result = self.rejects({"q": Q, "k": k, "v": v, "kv_scale": np.float32(0.01), "out": right})
        assert "--allow" not in " ".join(result["diagnosis"])
        assert result["diagnosis"][-1].startswith("The files have no k_scale or v_scale")
        assert result["notes"] == [
            "'kv_scale' is not read; only k_scale and v_scale can say what it does."
        ]

    @pytest.mark.parametrize("scale", [1, 32**-0.5])
    def test_a_kernel_may_give_k_scale_to_q(self, scale):
        def results(k_scale):
            factors = np.float32(scale * k_scale.repeat(2)[:, None])
            q = (Q.astype(np.float32) * factors).astype(bfloat16)
            return with_scales(k_scale=1, q=q, scale=32**-0.5 / scale)

        (note,) = self.accepts(FP8 | results(K_SCALE))["notes"]
        assert "q was multiplied by k_scale" in note
        self.rejects(FP8 | results(1.01 * K_SCALE))

    def test_a_kernel_may_dequantise_to_bf16_first(self):
        (note,) = self.accepts(FP8 | with_scales(through=bfloat16))["notes"]
        assert "by their scales and rounded to bf16" in note
        rounded = (scale.astype(bfloat16) for scale in (K_SCALE, V_SCALE))
        (note,) = self.accepts(FP8 | with_scales(*rounded, through=bfloat16))["notes"]
        assert "by their rounded scales" in note
        # No bound is wider for it.
        self.rejects(FP8 | with_scales(1.01 * K_SCALE, through=bfloat16))

    def test_such_a_kernel_has_its_other_mistakes_named(self):
        wrong = with_scales(through=bfloat16, sees=True)
        assert self.cause(FP8 | wrong).startswith("out and lse match attention with no causal mask")
        # This mistake is small enough for an --allow, which must not be advised in its place.
        close = np.float32([0.0317, 0.0321])
        rounded = (scale.astype(bfloat16) for scale in (close[0], V_SCALE))
        wrong = {"k_scale": close} | with_scales(*rounded, through=bfloat16)
        assert "the first KV head's k_scale for every head" in self.cause(FP8 | wrong)

    def test_other_mistakes_are_named_beside_scales(self):
        k, v = (
            np.tile(t.astype(float) * s[:, None], (2, 1)) for t, s in ((K, K_SCALE), (V, V_SCALE))
        )
        assert "grouped by modulo" in self.cause(FP8 | attended(Q, k, v))
        narrow = FP8 | with_scales(q=Q.astype(E4M3).astype(bfloat16))
        assert "q rounded to fp8 (e4m3); --allow 8-bit-scores" in self.cause(narrow)
        self.accepts(narrow, "--allow 8-bit-scores")

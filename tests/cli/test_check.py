"""`check`: its verdict, and its diagnosis of results that are wrong in a known way."""

import math

import numpy as np
import pytest
from harness import CliTest
from tensors import load_tensors, wave

TOKENS, HEADS, GROUP, DIM, RANKS = 24, 4, 2, 4, 4
SHAPE = f"--seq-len {TOKENS} --heads {HEADS} --kv-heads {HEADS // GROUP} --head-dim {DIM}"
GRADIENTS = ("dq", "dk", "dv")
ORDERS = {
    "ring": list(range(TOKENS)),
    "striped": [t for r in range(RANKS) for t in range(r, TOKENS, RANKS)],
    "zigzag": [3 * c + t for r in range(RANKS) for c in (r, 7 - r) for t in range(3)],
}


def picked(name, tensor, tokens):
    """Those tokens of a tensor, in that order."""
    return tensor.take(tokens, axis=2 if name == "lse" else 1)


def rank_of(token):
    return token * RANKS // TOKENS


def attention(
    times=lambda i, j: j <= i,
    kv_head=lambda h: h // GROUP,
    scale=0.5,
    arrives=lambda i, j, h: True,
    own_lse=False,
):
    """The inputs and results of both passes, in fp32. Each argument can make them wrong.

    Query i counts key j `times(i, j)` times, and its terms for head h reach dK and dV if
    `arrives(i, j, h)`. With `own_lse`, the backward pass normalises each rank's keys apart.
    """
    heads = {"q": HEADS, "k": HEADS // GROUP, "v": HEADS // GROUP, "dout": HEADS}
    t = {n: wave([1, TOKENS, heads[n], DIM], rate, float) for rate, n in enumerate(heads, 1)}
    for name, like in {"out": "q", "dq": "q", "dk": "k", "dv": "v"}.items():
        t[name] = np.zeros_like(t[like])
    t["lse"] = np.full((1, HEADS, TOKENS), -np.inf)

    for i, h in np.ndindex(TOKENS, HEADS):
        keys = np.array([j for j in range(TOKENS) if times(i, j)])
        if keys.size == 0:
            continue
        q, dout = t["q"][0, i, h], t["dout"][0, i, h]
        k, v = t["k"][0, keys, kv_head(h)], t["v"][0, keys, kv_head(h)]
        weights = np.array([times(i, j) for j in keys]) * np.exp(scale * k @ q)
        p = weights / weights.sum()
        out = p @ v
        t["out"][0, i, h] = out
        t["lse"][0, h, i] = np.log(weights.sum())

        if own_lse:
            p = weights / np.bincount(rank_of(keys), weights)[rank_of(keys)]
        ds = scale * p * ((v - out) @ dout)
        arrived = np.array([arrives(i, j, h) for j in keys])
        t["dq"][0, i, h] = ds @ k
        t["dk"][0, keys, kv_head(h)] += np.outer(arrived * ds, q)
        t["dv"][0, keys, kv_head(h)] += np.outer(arrived * p, dout)
    return {name: tensor.astype(np.float32) for name, tensor in t.items()}


RIGHT = attention()


def changed(change, *names):
    return RIGHT | {name: change(RIGHT[name]) for name in names}


class CheckTest(CliTest):
    def result(self, tensors, flags="", code=0):
        name = self.write("t.safetensors", tensors)
        return self.report(f"check {name} {flags}", code)["results"][0]

    def diagnosis(self, tensors, flags=""):
        return " ".join(self.result(tensors, flags, 1)["diagnosis"])

    def refused_tensors(self, tensors, *phrases, flags=""):
        self.refused(f"check {self.write('t.safetensors', tensors)} {flags}", *phrases)


class Verdicts(CheckTest):
    def test_right_results_pass_tensor_by_tensor(self):
        result = self.result(RIGHT)
        assert (result["status"], result["diagnosis"]) == ("pass", [])
        checked = {check["tensor"]: check["rows_checked"] for check in result["checks"]}
        assert checked == {"out": 96, "lse": 96, "dq": 96, "dk": 48, "dv": 48}

    @pytest.mark.parametrize(
        ("flags", "extra"),
        [
            ("--window 5 --softcap 2 --sinks --alibi", "--backward --dtype fp16"),
            ("--documents 7,17 --scale 0.9", "--backward --layout sbhd"),
            ("--lengths 24,9 --mask padding", "--query-len 5 --page-size 4"),
        ],
    )
    def test_what_validate_saves_passes_under_the_same_flags_alone(self, flags, extra):
        self.saved(f"{SHAPE} {flags} {extra}")
        self.run_command(f"check out.safetensors {flags}")
        self.run_command("check out.safetensors", 1)

    def test_padded_inputs_may_hold_anything_but_padded_results_must_be_harmless(self):
        tensors = self.saved(f"{SHAPE} --lengths 20 --backward")
        tensors["k"][-1, -1, -1, -1] = np.nan
        tensors["out"][-1, -1, -1, -1] = 7
        assert self.result(tensors, "--lengths 20")["checks"][0]["rows"] == 80
        for name, value, phrase in (("out", np.nan, "NaN"), ("dk", 1, "other than zero")):
            dirty = tensors | {name: tensors[name].copy()}
            dirty[name][-1, -1, -1, -1] = value
            diagnosis = self.diagnosis(dirty, "--lengths 20")
            assert f"{name} holds" in diagnosis
            assert phrase in diagnosis
            assert "--allow dirty-padding" in diagnosis
            self.result(dirty, "--lengths 20 --allow dirty-padding")

    def test_a_sample_has_the_needles_and_every_row_is_scanned(self):
        tensors = self.saved("--seq-len 40000 --heads 1 --head-dim 4 --pattern needle --ranks 7")
        check = self.result(tensors)["checks"][0]
        assert check["rows_checked"] < check["rows"] / 4
        needles = np.flatnonzero((abs(tensors["q"][0, :, 0]) == 1).all(axis=1))
        tensors["out"][0, needles[5], 0, 0] += 1
        tensors["lse"][0, 0, 12345] = np.nan
        out, lse = self.result(tensors, "--ranks 2", 1)["checks"]
        assert (out["worst"]["token"], lse["worst"]["token"]) == (needles[5], 12345)

    def test_misrounding_is_only_reported(self):
        tensors = self.saved(f"{SHAPE} --pattern uniform")
        # Each value becomes the next bf16 number away from zero.
        tensors["out"] = np.nextafter(tensors["out"], tensors["out"] + tensors["out"])
        assert self.result(tensors)["checks"][0]["misrounded_share"] > 0.5

    def test_allclose_may_decide_alone(self):
        wrong = changed(lambda t: t + 0.01, "out")
        self.result(wrong, "--atol 0.1", 1)
        self.result(wrong, "--atol 0.1 --verdict allclose")
        assert "tighter" in self.diagnosis(RIGHT, "--atol 0 --rtol 0")

    def test_what_cannot_be_judged_is_refused(self):
        self.refused("check", "needs the files")
        self.refused_tensors({name: RIGHT[name] for name in "qkv"}, "nothing to judge")
        self.refused_tensors({n: t for n, t in RIGHT.items() if n != "dout"}, "without dout")
        self.refused_tensors(RIGHT | {"O": RIGHT["out"]}, "both 'O' and 'out'")
        self.refused_tensors(RIGHT | {"dq": RIGHT["dk"]}, "dq in", "1, 24, 4, 4")
        self.refused_tensors(changed(lambda t: np.full_like(t, np.nan), "v"), "v in", "NaN")
        self.refused_tensors(RIGHT, "--dropout", flags="--dropout 0.1")
        self.refused_tensors(RIGHT, "named sinks", flags="--sinks")
        self.refused_tensors(RIGHT, "one case", flags="--mask none,causal")
        self.refused_tensors(RIGHT, "--json", flags="--json t.safetensors")
        assert set(load_tensors(self.folder / "t.safetensors")) == set(RIGHT)


class Diagnoses(CheckTest):
    def names(self, tensors, phrase, flags=""):
        """With the rank count given, and with it left to be guessed."""
        for ranks in (f"--ranks {RANKS}", ""):
            diagnosis = self.diagnosis(tensors, f"{flags} {ranks}")
            assert phrase in diagnosis
            assert "no explanation" not in diagnosis

    def test_another_attention(self):
        self.names(attention(lambda i, j: 1), "--mask none")
        self.names(RIGHT, "--mask causal", "--mask none")
        self.names(attention(lambda i, j: j <= i + 1), "also sees the next key")
        self.names(attention(lambda i, j: j < i), "no query sees its own key")
        self.names(attention(lambda i, j: 0 <= i - j <= 5), "off by one (--window 6)", "--window 5")
        self.names(attention(lambda i, j: 0 <= i - j < 11), "--window 11")
        self.names(RIGHT, "boundaries of documents", "--documents 10,14")
        self.names(attention(scale=1), "--scale 1)")
        self.names(attention(scale=0.317), "--scale 0.317)")
        self.names(attention(kv_head=lambda h: h % 2), "modulo")
        self.names(RIGHT | {"k": RIGHT["v"], "v": RIGHT["k"]}, "k and v swapped")
        top_left = {n: picked(n, RIGHT[n], range(7)) for n in ("q", "out")}
        self.names({"k": RIGHT["k"], "v": RIGHT["v"]} | top_left, "top-left")

    def test_blocks_of_a_ring(self):
        def causal(times):
            return attention(lambda i, j: (j <= i) * times(rank_of(i), rank_of(j)))

        self.names(causal(lambda r, s: s != 1), "missing block: rank 1's keys")
        self.names(causal(lambda r, s: r - s != 2), "missing block: ring step 2")
        self.names(causal(lambda r, s: 1 + ((r, s) == (3, 1))), "repeated block: on rank 3, rank 1")
        self.names(causal(lambda r, s: r == s), "only its own keys (4 ranks, ring)")
        by_local_rows = attention(lambda i, j: j // 4 <= i // 4)
        assert "local row numbers" in self.diagnosis(by_local_rows, "--ranks 4")
        self.names(by_local_rows, "block-causal attention")
        self.names(attention(lambda i, j: j % 6 <= i % 6), "local row numbers")

    def test_right_numbers_in_the_wrong_place_or_unit(self):
        for name in ("striped", "zigzag"):
            gathered = changed(lambda t, name=name: picked("", t, ORDERS[name]), "out")
            self.names(gathered, f"still in {name} order over 4 ranks")
        self.names(changed(lambda t: t / math.log(2), "lse"), "base 2")
        self.names(changed(lambda t: 4 * t, *GRADIENTS), "factor of 4")
        self.names(changed(np.zeros_like, "out"), "out is all zeros")
        self.names(RIGHT | {"dk": RIGHT["dv"], "dv": RIGHT["dk"]}, "dk and dv swapped")
        reshaped = changed(lambda t: t.swapaxes(1, 2).reshape(t.shape), "out")
        self.names(reshaped, "reshaped, not transposed")

    def test_gradients(self):
        moved = changed(lambda t: picked("", t, [*range(6, 24), *range(6)]), "dk", "dv")
        self.names(moved, "wrong rank: rank r's is on rank r-1")
        short = attention(arrives=lambda i, j, h: rank_of(i) - rank_of(j) != 3)
        self.names(short, "last hop is missed")
        self.names(attention(own_lse=True), "dq, dk and dv match a backward pass that uses each")
        self.names(attention(arrives=lambda i, j, h: h % GROUP == 0), "groups are not summed")

    def test_a_mistake_that_is_not_known_is_located_and_not_named(self):
        spoilt = RIGHT["out"].copy()
        spoilt[0, 12:18, 3] += 1  # These are the tokens of rank 2.
        diagnosis = self.diagnosis(RIGHT | {"out": spoilt}, "--ranks 4")
        for phrase in ("6 of 96", "tokens 12-17, head 3", "rank 2", "no explanation", "logic"):
            assert phrase in diagnosis

    def test_a_theory_that_fits_all_rows_but_one_is_not_named(self):
        tensors = attention(scale=1)
        tensors["out"][0, 5, 0, 0] += 0.01
        diagnosis = self.diagnosis({name: tensors[name] for name in ("q", "k", "v", "out")})
        assert "--scale" not in diagnosis

    def test_rounding_is_told_from_logic(self):
        noisy = changed(lambda t: t * (1 + 3e-4 * np.sin(1e4 * t)), "out")
        assert "rounding's size" in self.diagnosis(noisy)
        self.result(noisy, "--allow 16-bit-scores")
        widened = {name: t.astype(np.float32) for name, t in self.saved(SHAPE).items()}
        assert "with --dtype bf16, they pass" in self.diagnosis(widened)
        assert "--mask causal" in self.diagnosis(widened, "--mask none")
        self.result(widened, "--dtype bf16")

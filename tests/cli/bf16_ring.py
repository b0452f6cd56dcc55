"""Causal attention in bf16 over a few hundred tokens, in NumPy, with room to plant bugs."""

import numpy as np
from tensors import bfloat16

TOKENS, DIM, RANKS = 512, 64, 4
POSITIONS = np.arange(TOKENS)
CAUSAL = POSITIONS[:, None] >= POSITIONS
RANK = POSITIONS * RANKS // TOKENS
REMOTE = RANK[:, None] != RANK
GRADIENTS = ("dq", "dk", "dv")


def rounded(x, dtype=bfloat16):
    return x.astype(dtype).astype(np.float32)


def inputs(tokens=TOKENS, dim=DIM, dout_size=1.0):
    """Each is [tokens, dim], and holds only bf16 numbers."""
    draw = np.random.default_rng(1)
    sizes = {"q": 1, "k": 1, "v": 1, "dout": dout_size}
    return {
        n: rounded(s * draw.standard_normal((tokens, dim), np.float32)) for n, s in sizes.items()
    }


def scores_of(t):
    return t["q"] @ t["k"].T / np.float32(np.sqrt(t["q"].shape[1]))


def forward(t, counts=CAUSAL, scores=None):
    """Query i takes key j `counts[i, j]` times."""
    scores = scores_of(t) if scores is None else scores
    top = np.where(counts > 0, scores, -np.inf).max(1, keepdims=True)
    weights = counts * np.exp(np.where(counts > 0, scores - top, 0))
    total = weights.sum(1, keepdims=True)
    return {"out": weights / total @ t["v"], "lse": (top + np.log(total))[:, 0]}


def backward(t, counts=CAUSAL, returned=True, with_delta=True):
    """`t` has the forward pass's results. Only the `returned` pairs reach dk and dv."""
    p = counts * np.exp(np.where(counts > 0, scores_of(t) - t["lse"][:, None], 0))
    delta = with_delta * (t["dout"] * t["out"]).sum(1, keepdims=True)
    ds = p * (t["dout"] @ t["v"].T - delta) / np.sqrt(t["q"].shape[1])
    return {"dq": ds @ t["k"], "dk": (returned * ds).T @ t["q"], "dv": (returned * p).T @ t["dout"]}


def both_passes(t, counts=CAUSAL):
    t = t | forward(t, counts)
    return t | backward(t, counts)


def saved(t, dtype=bfloat16):
    """The tensors as a file has them, with one batch row and one head."""
    rows = {n: x.astype(dtype)[None, :, None] for n, x in t.items() if n != "lse"}
    return rows | ({"lse": t["lse"].astype(np.float32)[None, None]} if "lse" in t else {})

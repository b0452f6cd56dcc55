"""The arithmetic of FlashAttention 2 for one batch of sequences, in plain PyTorch.

It sums in fp32, and rounds to the inputs' dtype where the CUDA kernels do. Tensors are
[batch, tokens, heads, dim], and an LSE is [batch, heads, queries].
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

# Queries are taken this many at a time, so that memory grows only linearly with the length.
BLOCK_QUERIES = 128


@dataclass(frozen=True)
class Scoring:
    """How a query scores a key. The last query is aligned with the last key."""

    scale: float
    left: int  # A query sees this many keys before its own position. Below 0 there is no bound.
    right: int  # The same, after it.
    softcap: float
    alibi_slopes: Tensor | None  # It is [heads] or [batch, heads].

    def cap(self, products: Tensor) -> Tensor:
        scores = products * self.scale
        if self.softcap > 0:
            return self.softcap * torch.tanh(scores / self.softcap)
        return scores

    def product_gradient(self, dscores: Tensor, capped: Tensor, dtype: torch.dtype) -> Tensor:
        """Takes a gradient back through `cap`. The kernels round it before their last factor."""
        if self.softcap > 0:
            slope = (1 - (capped / self.softcap) ** 2) * self.scale / self.softcap
            return (dscores * slope).to(dtype).float() * self.softcap
        return dscores.to(dtype).float() * self.scale

    def bias_and_mask(self, capped: Tensor, first_position: int) -> Tensor:
        keys = torch.arange(capped.shape[-1])
        positions = first_position + torch.arange(capped.shape[-2])
        ahead = keys - positions[:, None]
        scores = capped
        if self.alibi_slopes is not None:
            # The causal kernel leaves out the query's position, which shifts only the LSE.
            is_causal = self.left < 0 and self.right == 0
            distance = -keys if is_causal else ahead.abs()
            scores = scores - self.alibi_slopes[..., None, None] * distance
        if self.left >= 0:
            scores = scores.masked_fill(ahead < -self.left, -math.inf)
        if self.right >= 0:
            scores = scores.masked_fill(ahead > self.right, -math.inf)
        return scores


def by_head(x: Tensor, heads: int) -> Tensor:
    """Returns fp32 [batch, heads, tokens, dim], with each KV head repeated for its group."""
    return x.transpose(1, 2).float().repeat_interleave(heads // x.shape[2], dim=1)


def query_blocks(queries: int) -> Iterator[slice]:
    for first in range(0, queries, BLOCK_QUERIES):
        yield slice(first, first + BLOCK_QUERIES)


def forward(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> tuple[Tensor, Tensor]:
    """Returns the output and the LSE. A query without keys gets zeros, and an LSE of +inf."""
    batch, queries, heads, _ = q.shape
    keys, dtype = k.shape[1], q.dtype
    out = torch.zeros_like(q)
    lse = torch.full((batch, heads, queries), math.inf, dtype=torch.float32)
    if keys == 0:
        return out, lse

    q, k, v = (by_head(x, heads) for x in (q, k, v))
    for rows in query_blocks(queries):
        capped = scoring.cap(q[:, :, rows] @ k.mT)
        scores = scoring.bias_and_mask(capped, keys - queries + rows.start)
        top = scores.amax(-1, keepdim=True)
        has_no_keys = top == -math.inf
        weights = torch.exp(scores - top.masked_fill(has_no_keys, 0))
        total = weights.sum(-1, keepdim=True).masked_fill(has_no_keys, 1)
        out[:, rows] = (weights.to(dtype).float() @ v / total).transpose(1, 2)
        lse[:, :, rows] = (top + total.log()).masked_fill(has_no_keys, math.inf).squeeze(-1)
    return out, lse


def backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, scoring: Scoring
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns these keys' share of dQ, and their dK and dV.

    `out` and `lse` are used as they are given, because a ring gives those of the whole sequence.
    """
    _, queries, heads, _ = q.shape
    _, keys, kv_heads, _ = k.shape
    dtype = q.dtype
    dout, q, k, v, out = (by_head(x, heads) for x in (dout, q, k, v, out))
    dq, dk, dv = (torch.zeros_like(x) for x in (q, k, v))
    delta = (dout * out).sum(-1, keepdim=True)
    for rows in query_blocks(queries):
        capped = scoring.cap(q[:, :, rows] @ k.mT)
        scores = scoring.bias_and_mask(capped, keys - queries + rows.start)
        weights = torch.exp(scores - lse[:, :, rows, None])
        dscores = weights * (dout[:, :, rows] @ v.mT - delta[:, :, rows])
        dproducts = scoring.product_gradient(dscores, capped, dtype)
        dq[:, :, rows] = dproducts @ k
        dk += dproducts.mT @ q[:, :, rows]
        dv += weights.to(dtype).float().mT @ dout[:, :, rows]

    # Each query head's dK and dV are rounded before its group's are summed.
    dq, dk, dv = (x.transpose(1, 2).to(dtype) for x in (dq, dk, dv))
    groups = (kv_heads, heads // kv_heads)
    return dq, dk.unflatten(2, groups).sum(3), dv.unflatten(2, groups).sum(3)

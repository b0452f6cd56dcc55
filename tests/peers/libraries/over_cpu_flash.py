"""Runs libraries that are built on flash_attn over PyTorch's CPU flash kernel, and measures them.

The adapters' stand-in for flash_attn is not used, so a defect that shows here is not its fault.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from confirmation import failed_tensors, relative_error
from torch import Tensor

RANKS = 3
TOKENS = 32 * RANKS


def bias(queries: int, keys: int, causal: bool, left: int) -> Tensor:
    """FlashAttention's mask, which aligns the last query with the last key."""
    behind = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    hidden = (causal & (behind < 0)) | ((left >= 0) & (behind > left))
    return torch.zeros(queries, keys).masked_fill(hidden, -math.inf)


def flash_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    softmax_scale: float,
    causal: bool,
    window_size_left: int,
    **_: object,
) -> tuple[Tensor, Tensor, None, None]:
    out, lse = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        *(x.transpose(1, 2) for x in (q, k, v)),
        attn_mask=bias(q.shape[1], k.shape[1], causal, window_size_left).to(q.dtype),
        scale=softmax_scale,
    )
    return out.transpose(1, 2), lse, None, None


def flash_backward(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    softmax_lse: Tensor,
    dq: Tensor,
    dk: Tensor,
    dv: Tensor,
    dropout_p: float,
    softmax_scale: float,
    causal: bool,
    *_positional: object,
    **_: object,
) -> None:
    """It takes no window."""
    gradients = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(
        *(x.transpose(1, 2) for x in (dout, q, k, v, out)),
        softmax_lse,
        dropout_p,
        causal,
        scale=softmax_scale,
    )
    dq[:], dk[:], dv[:] = (x.transpose(1, 2) for x in gradients)


def prepare_imports() -> None:
    """Both libraries need flash_attn and torch.jit.script, and one needs transformers."""
    interface = SimpleNamespace(
        _flash_attn_forward=flash_forward,
        _flash_attn_backward=flash_backward,
        _flash_attn_varlen_forward=None,
        _flash_attn_varlen_backward=None,
    )
    modules: dict[str, Any] = {
        "flash_attn": mock.Mock(__version__="2.8.3"),
        "flash_attn.flash_attn_interface": interface,
        "ring_flash_attn.adapters": mock.Mock(),
    }
    sys.modules.update(modules)
    vars(torch.jit)["script"] = lambda function: function


def run_of_rank(tokens: Tensor) -> Tensor:
    return tokens.chunk(RANKS)[dist.get_rank()]


@dataclass(frozen=True)
class Problem:
    """Causal attention with four heads. Tensors are [batch, tokens, heads, dim]."""

    dtype: torch.dtype = torch.bfloat16
    kv_heads: int = 4
    window: int = -1  # The keys before its own that a query sees, or -1 for all.
    softcap: float = 0
    mean: float = 0  # It is added to q and k, which raises every score.
    shard: Callable[[Tensor], Tensor] = run_of_rank

    def exact(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k, v = (x.repeat_interleave(4 // self.kv_heads, dim=2) for x in (k, v))
        scores = torch.einsum("bihd,bjhd->bhij", q, k) / math.sqrt(q.shape[-1])
        if self.softcap:
            scores = self.softcap * torch.tanh(scores / self.softcap)
        weights = torch.softmax(scores + bias(TOKENS, TOKENS, True, self.window), dim=-1)
        return torch.einsum("bhij,bjhd->bihd", weights, v)

    def error(self, attention: Callable[..., Tensor], of_dq: bool = False) -> float:
        """The error of this rank's output, or of its dQ."""
        torch.manual_seed(0)
        heads = (4, self.kv_heads, self.kv_heads, 4)
        q, k, v, dout = (torch.randn(1, TOKENS, count, 32) for count in heads)
        q, k, v, dout = (x.to(self.dtype) for x in (q + self.mean, k + self.mean, v, dout))
        whole = [x.double().requires_grad_() for x in (q, k, v)]
        rows = self.shard(torch.arange(TOKENS))
        shards = [x[:, rows].requires_grad_() for x in (q, k, v)]

        got = attention(*shards, causal=True, window_size=(self.window, -1))
        want = self.exact(*whole)
        if of_dq:
            (got,) = torch.autograd.grad(got, shards[0], dout[:, rows])
            (want,) = torch.autograd.grad(want, whole[0], dout.double())
        return relative_error(got, want.detach()[:, rows])


def fp16_dq_error(attention: Callable[..., Tensor]) -> float:
    return Problem(dtype=torch.float16).error(attention, of_dq=True)


def mended_fp16_dq_error(attention: Callable[..., Tensor]) -> float:
    with mock.patch.object(torch, "bfloat16", torch.float16):
        return fp16_dq_error(attention)


def has_only_wrong_fp16_dq(result: dict[str, Any]) -> bool:
    return result["case"]["dtype"] == "fp16" and failed_tensors(result) == {"dq"}

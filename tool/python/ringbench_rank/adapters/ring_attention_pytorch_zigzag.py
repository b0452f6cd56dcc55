"""zig_zag_attn of ring-attention-pytorch, which gathers K and V and takes any `attn_mask`."""

from __future__ import annotations

from types import SimpleNamespace

import torch
from ring_attention_pytorch.zig_zag_attention import zig_zag_attn, zig_zag_shard
from torch import Tensor

from ._common import visible_keys
from ._ring_attention_pytorch import regrouped

distribution = "ring-attention-pytorch"
layout = "bhsd"
shards = "head-tail"


def supports(case: SimpleNamespace) -> bool | str:
    if case.seq_len % (2 * case.ranks):
        return "zig_zag_shard needs a length that twice the ranks divide"
    return True


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool,
    window_size: tuple[int, int],
    cu_seqlens: Tensor | None,
    lengths: Tensor | None,
) -> Tensor:
    heads, kv_heads = q.shape[1], k.shape[1]
    tokens = k.shape[2] * torch.distributed.get_world_size()
    (_, queries, keys), _ = zig_zag_shard(q.new_empty(tokens, 0))
    mask = visible_keys(queries, keys, causal, window_size, cu_seqlens, lengths)
    out = zig_zag_attn(regrouped(q, 1, kv_heads), k, v, attn_mask=mask)
    return regrouped(out, 1, heads // kv_heads)

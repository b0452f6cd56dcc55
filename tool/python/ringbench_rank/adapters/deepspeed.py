"""DeepSpeed's Ulysses: DistributedAttention, around PyTorch's scaled_dot_product_attention.

DeepSpeed leaves the local attention and its mask to the caller, and passes their arguments on.
"""

from __future__ import annotations

import os
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from torch import Tensor

from ._common import NO_WINDOW, on_gpus
from ._whole_mask import whole_mask

# DeepSpeed reads this while it is imported, and would otherwise take any GPU that it finds.
os.environ["DS_ACCELERATOR"] = "cuda" if on_gpus() else "cpu"

import deepspeed
from deepspeed.sequence.layer import DistributedAttention

distribution = "deepspeed"

# On CPUs DeepSpeed would compile a shared-memory all-reduce into the user's cache. Ulysses sends
# only all-to-alls, which never use it.
with mock.patch("deepspeed.comm.torch.build_shm_op", return_value=None):
    deepspeed.init_distributed(dist.get_backend())


def supports(case: SimpleNamespace) -> bool | str:
    if case.seq_len % case.ranks or case.query_len % case.ranks:
        return "DeepSpeed needs a length that the ranks divide"
    if case.kv_heads < case.ranks:
        return "DeepSpeed needs at least as many KV heads as ranks"
    return True


def notes(case: SimpleNamespace) -> list[str]:
    return ["DeepSpeed only exchanges tensors. The attention and its masks are PyTorch's."]


def local_attention(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    out = torch.nn.functional.scaled_dot_product_attention(
        q, k, v, enable_gqa=q.shape[1] != k.shape[1], **options
    )
    return out.transpose(1, 2)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: dist.ProcessGroup,
    causal: bool,
    scale: float,
    window_size: tuple[int, int],
    cu_seqlens: Tensor | None,
    lengths: Tensor | None,
    case: SimpleNamespace,
) -> Tensor:
    ulysses = DistributedAttention(local_attention, group, scatter_idx=2, gather_idx=1)
    is_plain = window_size == NO_WINDOW and cu_seqlens is None and lengths is None
    if is_plain and case.query_len == case.seq_len and not (case.chunk or case.block_causal):
        return ulysses(q, k, v, batch_dim_idx=0, scale=scale, is_causal=causal)
    mask = whole_mask(case, causal, window_size, cu_seqlens, q.device)
    return ulysses(q, k, v, batch_dim_idx=0, scale=scale, attn_mask=mask)

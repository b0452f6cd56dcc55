"""What several adapters need: the kind of device, and ringbench's masks as one boolean tensor."""

from __future__ import annotations

from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch import Tensor

NO_WINDOW = (-1, -1)


def on_gpus() -> bool:
    return bool(dist.get_backend() == "nccl")


def has_window(case: SimpleNamespace) -> bool:
    return bool(case.window or case.window_size)


def visible_keys(
    queries: Tensor,
    keys: Tensor,
    causal: bool,
    window_size: tuple[int, int],
    cu_seqlens: Tensor | None,
    lengths: Tensor | None,
) -> Tensor:
    """An `attn_mask` for scaled_dot_product_attention, [batch or 1, 1, queries, keys].

    `keys` holds positions in the whole sequence. So does `queries`, which may have a batch dim.
    """
    i, j = queries.view(-1, 1, queries.shape[-1], 1), keys
    visible = torch.ones_like(i >= j)
    left, right = window_size
    if causal:
        visible &= j <= i
    if left >= 0:
        visible &= j >= i - left
    if right >= 0:
        visible &= j <= i + right
    if cu_seqlens is not None:
        starts = cu_seqlens.long()
        visible &= torch.bucketize(i, starts, right=True) == torch.bucketize(j, starts, right=True)
    if lengths is not None:
        ends = lengths.view(-1, 1, 1, 1)
        visible = visible & (i < ends) & (j < ends)
    return visible

"""ring-flash-attn's zigzag: zigzag_ring_flash_attn_func, and its varlen form for documents."""

from __future__ import annotations

from types import SimpleNamespace

import torch.distributed as dist
from torch import Tensor

from . import _flash, _ring_flash_attn
from ._ring_flash_attn import library, run, run_varlen, why_no_ring

distribution = _ring_flash_attn.DISTRIBUTION
notes = _ring_flash_attn.ring_notes
shards = "zigzag"


def supports(case: SimpleNamespace) -> bool | str:
    return why_no_ring(case) or _flash.why_no_zigzag(case, case.ranks) or True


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
) -> tuple[Tensor, Tensor]:
    options = dict(group=group, causal=causal, softmax_scale=scale, window_size=window_size)
    if cu_seqlens is None:
        return run(library.zigzag_ring_flash_attn_func, q, k, v, **options)
    borders = cu_seqlens // group.size()
    return run_varlen(library.zigzag_ring_flash_attn_varlen_func, q, k, v, borders, **options)

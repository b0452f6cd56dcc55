"""ring-flash-attn's basic ring: ring_flash_attn_func, and its varlen form for documents."""

from __future__ import annotations

from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch import Tensor

from . import _ring_flash_attn
from ._ring_flash_attn import library, run, run_varlen, why_no_ring

distribution = _ring_flash_attn.DISTRIBUTION
notes = _ring_flash_attn.ring_notes


def supports(case: SimpleNamespace) -> bool | str:
    if any(length % case.ranks for length in case.documents or []):
        return "the ranks must divide each document"
    return why_no_ring(case) or True


def token_index(case: SimpleNamespace, rank: int) -> Tensor:
    """A rank holds one run of each document."""
    documents = torch.arange(case.seq_len).split(case.documents or case.seq_len)
    return torch.cat([tokens.chunk(case.ranks)[rank] for tokens in documents])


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
        return run(library.ring_flash_attn_func, q, k, v, **options)
    borders = cu_seqlens // group.size()
    return run_varlen(library.ring_flash_attn_varlen_func, q, k, v, borders, **options)

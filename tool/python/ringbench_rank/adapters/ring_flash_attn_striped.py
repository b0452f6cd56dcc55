"""ring-flash-attn's striped ring, stripe_flash_attn_func. It has no form for documents."""

from __future__ import annotations

from types import SimpleNamespace

import torch.distributed as dist
from torch import Tensor

from . import _ring_flash_attn
from ._ring_flash_attn import library, run, why_no_ring

distribution = _ring_flash_attn.DISTRIBUTION
notes = _ring_flash_attn.ring_notes
shards = "striped"


def supports(case: SimpleNamespace) -> bool | str:
    if "causal" not in case.mask:
        return "its striped ring needs a causal mask"
    return why_no_ring(case) or True


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: dist.ProcessGroup,
    causal: bool,
    scale: float,
    window_size: tuple[int, int],
) -> tuple[Tensor, Tensor]:
    options = dict(group=group, causal=causal, softmax_scale=scale, window_size=window_size)
    return run(library.stripe_flash_attn_func, q, k, v, **options)

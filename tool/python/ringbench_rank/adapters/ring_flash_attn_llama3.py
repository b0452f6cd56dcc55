"""ring-flash-attn's llama3_flash_attn_varlen_func, which gathers K and V one head at a time."""

from __future__ import annotations

from types import SimpleNamespace

import torch.distributed as dist
from torch import Tensor

from . import _flash, _ring_flash_attn
from ._common import has_window
from ._ring_flash_attn import NO_WINDOW, library, run

distribution = _ring_flash_attn.DISTRIBUTION
notes = _ring_flash_attn.notes
layout = "thd"


def supports(case: SimpleNamespace) -> bool | str:
    # The library's own patch for Hugging Face models gives this function causal windows.
    if has_window(case) and "causal" not in case.mask:
        return NO_WINDOW
    return _flash.why_kernel_refuses(case) or _flash.why_uneven(case) or True


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: dist.ProcessGroup,
    causal: bool,
    scale: float,
    window_size: tuple[int, int],
    cu_seqlens: Tensor,
) -> tuple[Tensor, Tensor]:
    *seqlens, local_k_slice = library.llama3_flash_attn_prepare_cu_seqlens(
        cu_seqlens, causal, group.rank(), group.size()
    )
    return run(
        library.llama3_flash_attn_varlen_func,
        q,
        k,
        v,
        *seqlens,
        heads_k_stride=1,
        local_k_slice=local_k_slice,
        group=group,
        causal=causal,
        softmax_scale=scale,
        window_size=window_size,
    )

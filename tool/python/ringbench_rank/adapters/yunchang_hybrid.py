"""yunchang's LongContextAttention with Ulysses inside a ring, over FlashAttention 2.

Ulysses takes the fewest ranks above one that it can, so four ranks are 2 x 2 and three are Ulysses
alone. The ring is the zigzag under a causal mask, and otherwise the basic one.
"""

from __future__ import annotations

import math
from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch import Tensor

from . import _flash, _yunchang

_yunchang.require_flash_attn()

distribution = _yunchang.DISTRIBUTION
attention = _yunchang.attention


def ulysses_ranks(case: SimpleNamespace) -> int:
    common = math.gcd(case.ranks, case.kv_heads)
    return next((n for n in range(2, common + 1) if common % n == 0), 1)


def is_zigzag(case: SimpleNamespace) -> bool:
    return "causal" in case.mask


def supports(case: SimpleNamespace) -> bool | str:
    ulysses = ulysses_ranks(case)
    if ulysses == 1 and case.ranks > 1:
        return "the ranks and KV heads must share a factor"
    if is_zigzag(case) and (reason := _flash.why_no_zigzag(case, case.ranks // ulysses)):
        return reason
    return _flash.why_kernel_refuses(case) or _flash.why_uneven(case) or True


def notes(case: SimpleNamespace) -> list[str]:
    return _yunchang.flash_notes(case, ulysses_ranks(case))


def token_index(case: SimpleNamespace, rank: int) -> Tensor:
    tokens = torch.arange(case.seq_len)
    if not is_zigzag(case):
        return tokens.chunk(case.ranks)[rank]
    ulysses = ulysses_ranks(case)
    ring_rank, ulysses_rank = divmod(rank, ulysses)
    chunks = tokens.chunk(2 * case.ranks // ulysses)
    return torch.cat([chunks[ring_rank], chunks[-1 - ring_rank]]).chunk(ulysses)[ulysses_rank]


def setup(case: SimpleNamespace, group: dist.ProcessGroup) -> None:
    ring_type = "zigzag" if is_zigzag(case) else "basic"
    _yunchang.make_layer(group, ring_type, "FA", ulysses_ranks(case))

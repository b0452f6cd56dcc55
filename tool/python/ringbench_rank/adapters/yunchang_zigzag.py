"""yunchang's LongContextAttention with the zigzag ring, over FlashAttention 2."""

from __future__ import annotations

from types import SimpleNamespace

import torch.distributed as dist

from . import _flash, _yunchang

_yunchang.require_flash_attn()

distribution = _yunchang.DISTRIBUTION
notes = _yunchang.flash_notes
attention = _yunchang.attention
shards = "zigzag"


def supports(case: SimpleNamespace) -> bool | str:
    return _flash.why_kernel_refuses(case) or _flash.why_no_zigzag(case, case.ranks) or True


def setup(case: SimpleNamespace, group: dist.ProcessGroup) -> None:
    _yunchang.make_layer(group, "zigzag", "FA")

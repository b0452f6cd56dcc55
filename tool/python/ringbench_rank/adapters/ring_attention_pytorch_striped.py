"""The ring of ring-attention-pytorch, with `striped_ring_attn`."""

from __future__ import annotations

import functools
from types import SimpleNamespace

import torch
from torch import Tensor

from . import _ring_attention_pytorch as shared

distribution = "ring-attention-pytorch"
supports = shared.ring_supports
notes = shared.ring_notes
attention = functools.partial(shared.ring_attention, striped=True)

shared.require_ring_kernels()


def token_index(case: SimpleNamespace, rank: int) -> Tensor:
    """The library deals the tokens out to buckets, of which a rank may hold several."""
    bucket_size = shared.bucket_size(case.seq_len // case.ranks)
    buckets = torch.arange(case.seq_len).view(bucket_size, -1).T
    return buckets.reshape(case.ranks, -1)[rank]

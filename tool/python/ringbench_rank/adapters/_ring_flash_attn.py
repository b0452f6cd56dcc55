"""What the adapters of ring-flash-attn share. It offers no soft cap, and refuses ALiBi."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from . import _flash
from ._common import has_window

DISTRIBUTION = "ring-flash-attn"
NO_WINDOW = "its README says windows are not supported"

# The package imports its patch for Hugging Face models, and through it private names of
# transformers, which it does not declare as a dependency. No attention function uses the patch.
_flash.put_module(
    "ring_flash_attn.adapters", substitute_hf_flash_attn=None, update_ring_flash_attn_params=None
)
library = _flash.import_library("ring_flash_attn")


def notes(case: SimpleNamespace) -> list[str]:
    return [
        *_flash.kernel_notes(),
        *_flash.import_notes(),
        "ring_flash_attn.adapters, which patches Hugging Face transformers, was not imported.",
    ]


def ring_notes(case: SimpleNamespace) -> list[str]:
    return notes(case) + _flash.ring_notes(case, case.ranks)


def why_no_ring(case: SimpleNamespace) -> str | None:
    if has_window(case):
        return NO_WINDOW
    return _flash.why_kernel_refuses(case) or _flash.why_uneven(case)


def run(function: Callable[..., Any], *arguments: object, **options: Any) -> tuple[Tensor, Tensor]:
    """Calls one of the library's functions, and returns its output and LSE."""
    out, lse, _ = function(*arguments, return_attn_probs=True, **options)
    return out, lse


def run_varlen(
    function: Callable[..., Any], q: Tensor, k: Tensor, v: Tensor, borders: Tensor, **options: Any
) -> tuple[Tensor, Tensor]:
    """Packs the batch rows end to end. `borders` are those of the documents in one row's shard."""
    batch, rows = q.shape[:2]
    lengths = borders.diff().repeat(batch)
    cu_seqlens = torch.cat([borders[:1], lengths.cumsum(0, dtype=torch.int32)])
    packed = (x.flatten(0, 1) for x in (q, k, v))
    out, lse = run(function, *packed, cu_seqlens, int(lengths.max()), **options)
    return out.unflatten(0, (batch, rows)), lse.unflatten(1, (batch, rows)).transpose(0, 1)

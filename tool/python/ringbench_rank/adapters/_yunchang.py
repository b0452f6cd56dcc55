"""What the adapters of yunchang share: its LongContextAttention, and that layer's process groups.

The layer takes no documents, refuses ALiBi, and does not return its LSE.
"""

from __future__ import annotations

import functools
import importlib
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _flash

DISTRIBUTION = "yunchang"
NO_BACKWARD = "it has no backward pass for this kernel"

library = _flash.import_library("yunchang")
layers: dict[dist.ProcessGroup, Any] = {}  # The current case's layer, under its group.


def require_flash_attn() -> None:
    """Without flash_attn the library imports, and then fails in every case."""
    importlib.import_module("flash_attn")


def flash_notes(case: SimpleNamespace, ulysses: int = 1) -> list[str]:
    ring = case.ranks // ulysses
    notes = _flash.kernel_notes() + _flash.import_notes() + _flash.ring_notes(case, ring)
    if case.softcap and case.backward and case.dtype == "fp16":
        notes.append(
            "FlashAttention 2 multiplies the scores' gradient by scale / softcap before it rounds "
            "it to fp16, so small rows of dq and dk can underflow and fail. That is the kernel's "
            "rounding, and not yunchang's."
        )
    return notes


@functools.cache
def process_groups(ulysses: int, ring: int) -> tuple[dist.ProcessGroup, dist.ProcessGroup]:
    """This rank's Ulysses group and its ring. Every rank of the world must call it."""
    world = dist.get_world_size()
    if ulysses * ring == world:
        library.set_seq_parallel_pg(ulysses, ring, dist.get_rank(), world)
        return library.globals.PROCESS_GROUP.ULYSSES_PG, library.globals.PROCESS_GROUP.RING_PG

    # set_seq_parallel_pg groups consecutive ranks, and the groups of --groups are interleaved.
    ranks = torch.arange(world).view(ring, ulysses, -1)
    ulysses_group, _ = dist.new_subgroups_by_enumeration(ranks.mT.flatten(0, 1).tolist())
    ring_group, _ = dist.new_subgroups_by_enumeration(ranks.flatten(1, 2).T.tolist())
    return ulysses_group, ring_group


def make_layer(group: dist.ProcessGroup, ring_type: str, kernel: str, ulysses: int = 1) -> None:
    """`ring_type` is a ring_impl_type, and `kernel` the name of an AttnType."""
    groups = library.globals.PROCESS_GROUP
    groups.ULYSSES_PG, groups.RING_PG = process_groups(ulysses, group.size() // ulysses)
    layers[group] = library.LongContextAttention(
        ring_impl_type=ring_type, attn_type=library.kernels.AttnType[kernel]
    )


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: dist.ProcessGroup,
    causal: bool,
    scale: float,
    window_size: tuple[int, int],
    softcap: float,
) -> Tensor:
    out: Tensor = layers[group](
        q, k, v, softmax_scale=scale, causal=causal, window_size=window_size, softcap=softcap
    )
    return out

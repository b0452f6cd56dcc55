"""Confirms the defects of ring-attention-pytorch, in fp32 on three ranks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from unittest import mock

import confirmation
import torch
import torch.distributed as dist
from confirmation import Defect, failed_tensors, relative_error
from ring_attention_pytorch import distributed, ring, ring_flash_attention, zig_zag_attention
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

RANKS = 3


def error_of_dk_and_dv(attention: Callable[..., Tensor]) -> float:
    """Without a mask, any equal shards will do. Tensors are [batch, heads, tokens, dim]."""
    torch.manual_seed(0)
    q, k, v, dout = torch.randn(4, 1, 2, 8 * RANKS, 16, dtype=torch.float64).unbind()
    whole = [x.requires_grad_() for x in (q, k, v)]
    wanted = torch.autograd.grad(scaled_dot_product_attention(*whole), whole[1:], dout)

    def mine(x: Tensor) -> Tensor:
        return x.detach().chunk(RANKS, dim=2)[dist.get_rank()]

    shards = [mine(x).float().requires_grad_() for x in whole]
    gradients = torch.autograd.grad(attention(*shards), shards[1:], mine(dout).float())
    return max(relative_error(got, mine(want)) for got, want in zip(gradients, wanted))


def ring_error() -> float:
    def attention(*qkv: Tensor) -> Tensor:
        bshd = (x.transpose(1, 2) for x in qkv)
        return ring_flash_attention.ring_flash_attn(*bshd, ring_reduce_col=True).transpose(1, 2)

    return error_of_dk_and_dv(attention)


def mended_ring_error() -> float:
    with mock.patch.object(ring_flash_attention, "ring_pass", lambda *a: ring.ring_pass(*a)[0]):
        return ring_error()


def zigzag_error() -> float:
    return error_of_dk_and_dv(zig_zag_attention.zig_zag_attn)


def mended_zigzag_error() -> float:
    keep_own_rows = distributed.AllGatherFunction.backward

    def backward(ctx: Any, gradient: Tensor, sizes: Tensor) -> Any:
        total = gradient.contiguous().clone()
        dist.all_reduce(total)
        return keep_own_rows(ctx, total, sizes)

    with mock.patch.object(distributed.AllGatherFunction, "backward", staticmethod(backward)):
        return zigzag_error()


def has_only_wrong_dk_and_dv(result: dict[str, Any]) -> bool:
    wrong = failed_tensors(result)
    return result["case"]["ranks"] > 1 and bool(wrong) and wrong <= {"dk", "dv"}


DEFECTS = [
    Defect(
        impls=("ring-attention-pytorch", "ring-attention-pytorch-striped"),
        says="The backward pass takes the received and the sent buffer of its last hop for dK and "
        "dV, so `dk` is dK + dV, and `dv` is the same sum for the next rank's tokens.",
        source=("ring_attention_pytorch.ring_flash_attention", "dkv = ring_pass("),
        ranks=RANKS,
        measure=ring_error,
        control=mended_ring_error,
        explains=has_only_wrong_dk_and_dv,
    ),
    Defect(
        impls=("ring-attention-pytorch-zigzag",),
        says="The backward pass of the all-gather does not sum over the ranks, so `dk` and `dv` "
        "hold only what a rank's own queries add.",
        source=("ring_attention_pytorch.distributed", "return grads_by_rank[rank]"),
        ranks=RANKS,
        measure=zigzag_error,
        control=mended_zigzag_error,
        explains=has_only_wrong_dk_and_dv,
    ),
]

if __name__ == "__main__":
    confirmation.main(DEFECTS)

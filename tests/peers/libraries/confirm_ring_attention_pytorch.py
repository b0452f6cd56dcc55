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
TOKENS = 24
RINGS = ("ring-attention-pytorch", "ring-attention-pytorch-striped")


def mine(x: Tensor, dim: int = 2) -> Tensor:
    """This rank's rows. Without a causal mask, any equal shards will do."""
    return x.detach().chunk(RANKS, dim)[dist.get_rank()].clone()


def gradient_errors(attention: Callable[..., Tensor], mask: Tensor | None = None) -> list[float]:
    """The errors of dq, dk and dv. Tensors are [batch, heads, tokens, dim]."""
    torch.manual_seed(0)
    *whole, dout = (x.requires_grad_() for x in torch.randn(4, 1, 2, TOKENS, 16).double())
    wanted = torch.autograd.grad(scaled_dot_product_attention(*whole, mask), whole, dout)
    shards = [mine(x).float().requires_grad_() for x in whole]
    gradients = torch.autograd.grad(attention(*shards), shards, mine(dout).float())
    return [relative_error(got, mine(want)) for got, want in zip(gradients, wanted)]


def ring_attention(*qkv: Tensor, mask: Tensor | None = None) -> Tensor:
    bshd = (x.transpose(1, 2) for x in qkv)
    return ring_flash_attention.ring_flash_attn(*bshd, mask, ring_reduce_col=True).transpose(1, 2)


def ring_error() -> float:
    return max(gradient_errors(ring_attention))


def mended_ring_error() -> float:
    with mock.patch.object(ring_flash_attention, "ring_pass", lambda *a: ring.ring_pass(*a)[0]):
        return ring_error()


def padded_dq_error() -> float:
    mask = torch.arange(TOKENS)[None] < TOKENS // 2
    return gradient_errors(lambda *qkv: ring_attention(*qkv, mask=mine(mask, dim=1)), mask)[0]


def mended_padded_dq_error() -> float:
    with mock.patch.object(ring, "one_ring_pass", lambda x, *a: ring.ring_pass(1, x.clone(), *a)):
        return padded_dq_error()


def zigzag_error() -> float:
    return max(gradient_errors(zig_zag_attention.zig_zag_attn))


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


def has_wrong_padded_dq(result: dict[str, Any]) -> bool:
    wrong, case = failed_tensors(result), result["case"]
    return case["ranks"] > 2 and case["mask"] == "padding" and "dq" in wrong and "out" not in wrong


DEFECTS = [
    Defect(
        impls=RINGS,
        says="The backward pass takes the received and the sent buffer of its last hop for dK and "
        "dV, so `dk` is dK + dV, and `dv` is the same sum for the next rank's tokens.",
        source=("ring_attention_pytorch.ring_flash_attention", "dkv = ring_pass("),
        ranks=RANKS,
        measure=ring_error,
        control=mended_ring_error,
        explains=has_only_wrong_dk_and_dv,
    ),
    Defect(
        impls=RINGS,
        says="On three ranks and more the ring receives into the caller's padding mask, so the "
        "backward pass starts from another rank's mask, and `dq` is wrong too.",
        source=("ring_attention_pytorch.ring", "return receive_buffer, x"),
        ranks=RANKS,
        measure=padded_dq_error,
        control=mended_padded_dq_error,
        explains=has_wrong_padded_dq,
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

"""PyTorch's context parallelism, with its head-tail load balancer.

On GPUs this is scaled_dot_product_attention on DTensors, and PyTorch chooses the kernel. PyTorch
routes only CUDA kernels to its ring, so on CPUs the ring is called directly.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DeviceMesh, DTensor, Shard
from torch.distributed.tensor.experimental._context_parallel import _attention as context_parallel
from torch.nn.attention import SDPBackend, sdpa_kernel

from ._common import on_gpus

distribution = "torch"
layout = "bhsd"
shards = "head-tail"

SEQUENCE_DIM = 2
# The math kernel is left out, since it would bypass the ring.
RING_KERNELS = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
]
meshes: dict[dist.ProcessGroup, DeviceMesh] = {}


def supports(case: SimpleNamespace) -> bool | str:
    if case.seq_len % (2 * case.ranks) or case.query_len % (2 * case.ranks):
        return "PyTorch's head-tail shards need a length that twice the ranks divide"
    if "causal" in case.mask and case.query_len != case.seq_len:
        return "PyTorch's causal ring needs as many queries as keys"
    if case.chunk or case.block_causal:
        return "PyTorch's ring takes no mask but the causal one"
    if case.value_dim != case.head_dim and not on_gpus():
        return "PyTorch's CPU flash kernel needs V as wide as K"
    return True


def notes(case: SimpleNamespace) -> list[str]:
    if on_gpus():
        return []
    return ["PyTorch's CPU flash kernel stood in for the CUDA kernels of its ring."]


def setup(case: SimpleNamespace, group: dist.ProcessGroup) -> None:
    # The ring refuses to balance the load without a causal mask, where any equal shards will do.
    context_parallel._cp_options.enable_load_balance = "causal" in case.mask
    if on_gpus():
        context_parallel._enable_context_parallel_dispatcher()
        meshes[group] = DeviceMesh.from_group(group, "cuda")


class CpuRing(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]
    ) -> tuple[Tensor, Tensor]:
        # The kernel takes the last stride to be 1 without checking. The ring sees to K and V.
        if q.stride(-1) != 1:
            q = q.contiguous()
        out, lse = context_parallel._templated_ring_attention(
            op=torch.ops.aten._scaled_dot_product_flash_attention_for_cpu,
            query=q,
            key=k,
            value=v,
            **options,
        )
        ctx.options = options
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.mark_non_differentiable(lse)
        return out, lse

    @staticmethod
    def backward(ctx: Any, dout: Tensor, _dlse: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        q, k, v, out, lse = ctx.saved_tensors
        dq, dk, dv = context_parallel._templated_ring_attention_backward(
            op=torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward,
            grad_out=dout,
            grad_out_name="grad_out",
            query=q,
            key=k,
            value=v,
            out=out,
            logsumexp=lse,
            **ctx.options,
        )
        return dq, dk, dv, None


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: dist.ProcessGroup,
    causal: bool,
    scale: float,
    case: SimpleNamespace | None = None,  # Naming it admits unequal query and key lengths.
) -> Tensor | tuple[Tensor, Tensor]:
    options = {"is_causal": causal, "scale": scale, "dropout_p": 0.0}
    if not q.is_cuda:
        return CpuRing.apply(q, k, v, {"group": group, "seq_dim": SEQUENCE_DIM, **options})

    q, k, v = (DTensor.from_local(x, meshes[group], [Shard(SEQUENCE_DIM)]) for x in (q, k, v))
    with sdpa_kernel(RING_KERNELS):
        out = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, enable_gqa=q.shape[1] != k.shape[1], **options
        )
    return out.to_local()

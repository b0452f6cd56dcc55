"""What the adapters of ring-attention-pytorch share. The library has no `scale` and no `group`."""

from __future__ import annotations

import importlib.metadata
from types import SimpleNamespace

import torch.distributed as dist
from ring_attention_pytorch import ring_flash_attn, ring_flash_attn_cuda
from torch import Tensor

from ._common import on_gpus

DEFAULT_BUCKET_SIZE = 1024


def regrouped(x: Tensor, dim: int, runs: int) -> Tensor:
    """Interleaves the `runs` runs of heads along `dim`.

    The library gives head h the KV head h % kv_heads, where ringbench gives it h // group.
    """
    return x.unflatten(dim, (runs, -1)).transpose(dim, dim + 1).flatten(dim, dim + 1)


def require_ring_kernels() -> None:
    """Raises a ModuleNotFoundError where the library would call exit() in the first case."""
    if on_gpus():
        importlib.metadata.version("triton-nightly")


def ring_supports(case: SimpleNamespace) -> bool | str:
    if case.seq_len % case.ranks:
        return "ring-attention-pytorch needs a length that the ranks divide"
    if case.value_dim != case.head_dim:
        return "ring-attention-pytorch needs V as wide as K"
    return True


def ring_notes(case: SimpleNamespace) -> list[str]:
    if on_gpus():
        return []
    notes = ["The library's own loops in PyTorch ran, and not its Triton kernels."]
    if case.dtype != "fp32":
        notes.append("Those loops raise an error on 16-bit inputs, so they were given fp32 copies.")
    return notes


def bucket_size(rows: int) -> int:
    """The library needs buckets that divide a shard. Its Triton kernels take a shard whole."""
    return rows if on_gpus() or rows % DEFAULT_BUCKET_SIZE else DEFAULT_BUCKET_SIZE


def ring_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool,
    lengths: Tensor | None,
    softcap: float,
    token_index: Tensor,
    striped: bool = False,
) -> Tensor:
    dtype, heads, kv_heads = q.dtype, q.shape[2], k.shape[2]
    kernel = ring_flash_attn_cuda
    if not q.is_cuda:
        kernel, q, k, v = ring_flash_attn, q.float(), k.float(), v.float()
    out = kernel(
        regrouped(q, 2, kv_heads),
        k,
        v,
        mask=None if lengths is None else token_index < lengths[:, None],
        causal=causal,
        bucket_size=bucket_size(k.shape[1]),
        ring_reduce_col=dist.get_world_size() > 1,
        striped_ring_attn=striped,
        softclamp_qk_sim=softcap > 0,
        softclamp_value=float(softcap),
    )
    out = regrouped(out, 2, heads // kv_heads).to(dtype)
    if lengths is None:
        return out
    # The library leaves padded queries to its caller, and has overwritten the mask that it got.
    is_padding = token_index >= lengths[:, None]
    return out.masked_fill(is_padding[:, :, None, None], 0)

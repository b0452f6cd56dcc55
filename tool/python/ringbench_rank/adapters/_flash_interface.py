"""A CPU stand-in for the four functions of flash_attn.flash_attn_interface that rings call.

It follows FlashAttention 2.8.3. The libraries read these signatures, so the parameters' names,
order and defaults are FlashAttention's. It refuses what FlashAttention refuses, so that a call
which would fail on a GPU does not pass on a CPU.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import torch
from torch import Tensor

from . import _flash_kernel
from ._flash_kernel import Scoring

VERSION = "2.8.3"
MAX_HEAD_DIM = 256
HEAD_DIM_STEP = 8


def require(condition: bool, need: str) -> None:
    if not condition:
        raise RuntimeError(f"FlashAttention needs {need}")


def require_plain(**options: object) -> None:
    """Refuses the options of FlashAttention that no adapter uses."""
    for name, value in options.items():
        if isinstance(value, Tensor) or value:
            raise NotImplementedError(f"the stand-in for FlashAttention does not take {name}")


def check_inputs(q: Tensor, k: Tensor, v: Tensor, dims: int) -> None:
    require(q.dtype in (torch.float16, torch.bfloat16), f"fp16 or bf16, not {q.dtype}")
    require(q.dim() == dims and k.dim() == dims, f"q and k of {dims} dimensions")
    *_, heads, head_dim = q.shape
    require(
        head_dim <= MAX_HEAD_DIM and head_dim % HEAD_DIM_STEP == 0,
        f"a head dim up to {MAX_HEAD_DIM} that {HEAD_DIM_STEP} divides, not {head_dim}",
    )
    require(heads % k.shape[-2] == 0, f"KV heads that divide {heads}, not {k.shape[-2]}")
    require(
        k.dtype == q.dtype and k.shape[-1] == head_dim and k.shape[:-3] == q.shape[:-3],
        "k to have the dtype, batch and head dim of q",
    )
    check_alike(k, v=v)


def check_alike(model: Tensor, **tensors: Tensor) -> None:
    for name, x in tensors.items():
        require(
            x.dtype == model.dtype and x.shape == model.shape,
            f"{name} to be {model.dtype} {list(model.shape)}, not {x.dtype} {list(x.shape)}",
        )


def check_backward(
    dout: Tensor, q: Tensor, k: Tensor, out: Tensor, dq: Tensor, dk: Tensor, dv: Tensor
) -> None:
    check_alike(q, dout=dout, out=out, dq=dq)
    check_alike(k, dk=dk, dv=dv)
    require(all(x.stride(-1) == 1 for x in (dq, dk, dv)), "dq, dk and dv with a last stride of 1")


def as_stored(lse: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The LSE as the kernels read it, which is from its address on, whatever its strides."""
    require(lse.dtype == torch.float32, f"an fp32 LSE, not {lse.dtype}")
    return lse.as_strided((torch.Size(shape).numel(),), (1,)).view(shape)


def with_window(scoring: Scoring, causal: bool, keys: int) -> Scoring:
    """FlashAttention's rules for the window, which matter if there are more queries than keys."""
    left = scoring.left if scoring.left < keys else -1
    right = scoring.right if scoring.right < keys else -1
    if causal:
        right = 0
    if left >= 0 and right < 0:
        right = keys
    return dataclasses.replace(scoring, left=left, right=right)


def sequences(
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scoring: Scoring,
) -> Iterator[tuple[slice, slice, Scoring]]:
    """Yields the queries, the keys and the scoring of each packed sequence."""
    for borders, longest in ((cu_seqlens_q, max_seqlen_q), (cu_seqlens_k, max_seqlen_k)):
        require(borders.dtype == torch.int32, f"int32 cu_seqlens, not {borders.dtype}")
        require(bool(borders.diff().max() <= longest), f"no sequence above max_seqlen {longest}")
    require(cu_seqlens_q.shape == cu_seqlens_k.shape, "as many sequences of queries as of keys")

    queries, keys = cu_seqlens_q.tolist(), cu_seqlens_k.tolist()
    slopes = scoring.alibi_slopes
    for i in range(len(queries) - 1):
        if slopes is not None and slopes.dim() == 2:
            scoring = dataclasses.replace(scoring, alibi_slopes=slopes[i])
        yield slice(*queries[i : i + 2]), slice(*keys[i : i + 2]), scoring


def _flash_attn_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float,
    softmax_scale: float,
    causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    alibi_slopes: Tensor | None,
    return_softmax: bool,
) -> tuple[Tensor, Tensor, None, None]:
    """The last two results are dropout's."""
    require_plain(dropout_p=dropout_p, return_softmax=return_softmax)
    check_inputs(q, k, v, dims=4)
    scoring = Scoring(softmax_scale, window_size_left, window_size_right, softcap, alibi_slopes)
    out, lse = _flash_kernel.forward(q, k, v, with_window(scoring, causal, k.shape[1]))
    return out, lse, None, None


def _flash_attn_backward(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    softmax_lse: Tensor,
    dq: Tensor,
    dk: Tensor,
    dv: Tensor,
    dropout_p: float,
    softmax_scale: float,
    causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    alibi_slopes: Tensor | None,
    deterministic: bool,
    rng_state: Tensor | None = None,
) -> None:
    require_plain(dropout_p=dropout_p)
    check_inputs(q, k, v, dims=4)
    check_backward(dout, q, k, out, dq, dk, dv)
    batch, queries, heads, _ = q.shape
    lse = as_stored(softmax_lse, (batch, heads, queries))
    scoring = Scoring(softmax_scale, window_size_left, window_size_right, softcap, alibi_slopes)
    scoring = with_window(scoring, causal, k.shape[1])
    dq[:], dk[:], dv[:] = _flash_kernel.backward(dout, q, k, v, out, lse, scoring)


def _flash_attn_varlen_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float,
    softmax_scale: float,
    causal: bool,
    window_size_left: int = -1,
    window_size_right: int = -1,
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    return_softmax: bool = False,
    block_table: Tensor | None = None,
    leftpad_k: Tensor | None = None,
    seqused_k: Tensor | None = None,
    zero_tensors: bool = False,
) -> tuple[Tensor, Tensor, None, None]:
    """Tensors are [tokens, heads, dim], and the LSE is [heads, tokens]."""
    require_plain(dropout_p=dropout_p, return_softmax=return_softmax, zero_tensors=zero_tensors)
    require_plain(block_table=block_table, leftpad_k=leftpad_k, seqused_k=seqused_k)
    check_inputs(q, k, v, dims=3)
    scoring = Scoring(softmax_scale, window_size_left, window_size_right, softcap, alibi_slopes)
    scoring = with_window(scoring, causal, max_seqlen_k)

    # FlashAttention leaves rows outside every sequence unwritten. NaN shows if one is used.
    out = torch.full_like(q, torch.nan)
    lse = torch.full((q.shape[1], q.shape[0]), torch.nan, dtype=torch.float32)
    packed = sequences(cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scoring)
    for rows, keys, own_scoring in packed:
        out[None, rows], lse[None, :, rows] = _flash_kernel.forward(
            q[None, rows], k[None, keys], v[None, keys], own_scoring
        )
    return out, lse, None, None


def _flash_attn_varlen_backward(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    softmax_lse: Tensor,
    dq: Tensor,
    dk: Tensor,
    dv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float,
    softmax_scale: float,
    causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    alibi_slopes: Tensor | None,
    deterministic: bool,
    rng_state: Tensor | None = None,
    zero_tensors: bool = False,
) -> None:
    require_plain(dropout_p=dropout_p, zero_tensors=zero_tensors)
    check_inputs(q, k, v, dims=3)
    check_backward(dout, q, k, out, dq, dk, dv)
    lse = as_stored(softmax_lse, (q.shape[1], q.shape[0]))
    scoring = Scoring(softmax_scale, window_size_left, window_size_right, softcap, alibi_slopes)
    scoring = with_window(scoring, causal, max_seqlen_k)

    packed = sequences(cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scoring)
    for rows, keys, own_scoring in packed:
        dq[None, rows], dk[None, keys], dv[None, keys] = _flash_kernel.backward(
            dout[None, rows],
            q[None, rows],
            k[None, keys],
            v[None, keys],
            out[None, rows],
            lse[None, :, rows],
            own_scoring,
        )

"""Causal attention that is correct, but rounds more than a flash kernel does.

Each function takes q, k, v and dout as [batch, heads, tokens, dim], with a KV head for each query
head, and returns the results.
"""

from __future__ import annotations

import torch
from pytorch_attention import attention, converted, differentiated
from saved_run import Tensors
from torch import Tensor
from transformers.models.gpt2.modeling_gpt2 import eager_attention_forward


def prescaled(inputs: Tensors) -> Tensors:
    """Multiplies q by the scale in its own dtype, which rounds unless the scale is a power of 2."""
    found = {}

    def forward(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out: Tensor
        out, found["lse"] = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
            q * q.shape[-1] ** -0.5, k, v, is_causal=True, scale=1.0
        )
        return out

    return differentiated(inputs, forward) | found


def eager(inputs: Tensors) -> Tensors:
    """The eager attention of transformers, which holds the scores in the inputs' dtype."""
    dtype, tokens = inputs["q"].dtype, inputs["q"].shape[2]
    mask = torch.full((tokens, tokens), torch.finfo(dtype).min, dtype=dtype).triu(1)

    def forward(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out: Tensor = eager_attention_forward(torch.nn.Module().eval(), q, k, v, mask)[0]
        return out.transpose(1, 2)

    return differentiated(inputs, forward)


def int8(inputs: Tensors) -> Tensors:
    """Quantises q in blocks of 128 rows and k in blocks of 64, and does the rest in fp32.

    The gradients pass straight through the quantisation.
    """
    wide = converted(inputs, torch.float32)
    wide |= {"q": through_int8(wide["q"], rows=128), "k": through_int8(wide["k"], rows=64)}
    return converted(attention(wide, is_causal=True), inputs["q"].dtype)


def through_int8(tensor: Tensor, rows: int) -> Tensor:
    blocks = tensor.unflatten(2, (-1, rows))
    step = blocks.abs().amax((-2, -1), keepdim=True) / 127
    return ((blocks / step).round().to(torch.int8) * step).flatten(2, 3)


def ring_with_16_bit_sums(inputs: Tensors, ranks: int) -> Tensors:
    """A ring of contiguous shards that rounds its output and gradients to the dtype at each hop.

    One process plays all the ranks, which are the first axis of each tensor. The LSE is in fp32.
    """
    dtype = inputs["q"].dtype
    q, k, v, dout = (
        torch.stack(inputs[n].float().chunk(ranks, 2)) for n in ("q", "k", "v", "dout")
    )
    scale = q.shape[-1] ** -0.5
    future = torch.full((q.shape[3], q.shape[3]), -torch.inf).triu(1)

    # A step is the ranks that have work, the ranks whose keys they hold, and their blocks' mask.
    steps = [(slice(ranks), slice(ranks), future)]
    steps += [(slice(n, ranks), slice(ranks - n), torch.zeros(())) for n in range(1, ranks)]

    def rounded(tensor: Tensor) -> Tensor:
        return tensor.to(dtype).float()

    out, lse = torch.zeros_like(q), torch.full_like(q[..., :1], -torch.inf)
    for here, source, mask in steps:
        scores = scale * q[here] @ k[source].mT + mask
        total = torch.logaddexp(lse[here], scores.logsumexp(-1, keepdim=True))
        block_out = (scores - total).exp() @ v[source]
        out[here] = rounded((lse[here] - total).exp() * out[here] + block_out)
        lse[here] = total

    dq, dk, dv = torch.zeros_like(q), torch.zeros_like(k), torch.zeros_like(v)
    delta = (dout * out).sum(-1, keepdim=True)
    for here, source, mask in steps:
        p = (scale * q[here] @ k[source].mT + mask - lse[here]).exp()
        ds = scale * p * (dout[here] @ v[source].mT - delta[here])
        dq[here] = rounded(dq[here] + ds @ k[source])
        dk[source] = rounded(dk[source] + ds.mT @ q[here])
        dv[source] = rounded(dv[source] + p.mT @ dout[here])

    results = {"out": out, "dq": dq, "dk": dk, "dv": dv}
    whole = {name: torch.cat(tensor.unbind(), 2).to(dtype) for name, tensor in results.items()}
    return whole | {"lse": torch.cat(lse.unbind(), 2).squeeze(-1)}

"""Random inputs, and PyTorch's attention on them with its gradients.

Every tensor here is [batch, heads, tokens, dim], which `ringbench check` calls bhsd.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from saved_run import Tensors
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def drawn(
    batch: int, heads: int, kv_heads: int, tokens: int, dim: int, dtype: torch.dtype, seed: int = 0
) -> Tensors:
    """Standard normal q, k, v and dout."""
    torch.manual_seed(seed)
    counts = {"q": heads, "k": kv_heads, "v": kv_heads, "dout": heads}
    return {name: torch.randn(batch, n, tokens, dim).to(dtype) for name, n in counts.items()}


def converted(tensors: Tensors, dtype: torch.dtype) -> Tensors:
    return {name: tensor.to(dtype) for name, tensor in tensors.items()}


def differentiated(inputs: Tensors, forward: Callable[..., Tensor]) -> Tensors:
    """The output of `forward(q, k, v)`, and the gradients that autograd gives for `dout`."""
    q, k, v = (inputs[name].clone().requires_grad_() for name in "qkv")
    out = forward(q, k, v)
    dq, dk, dv = torch.autograd.grad(out, (q, k, v), inputs["dout"])
    return {"out": out.detach(), "dq": dq, "dk": dk, "dv": dv}


def attention(inputs: Tensors, **options: Any) -> Tensors:
    """The options are those of `scaled_dot_product_attention`."""
    return differentiated(
        inputs, lambda q, k, v: scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)
    )

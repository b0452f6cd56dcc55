"""`ringbench.check` on PyTorch's own tensors, scalars and dtypes."""

import pytest
import torch
from built_package import ringbench
from torch.nn.functional import scaled_dot_product_attention


def attended(dtype, **options):
    """As in a user's test: the tensors are transposed views, and still part of a graph."""
    torch.manual_seed(0)
    q, k, v = (torch.randn(1, 32, 2, 16).to(dtype).transpose(1, 2).requires_grad_() for _ in "qkv")
    out = scaled_dot_product_attention(q, k, v, is_causal=True, **options)
    return {"q": q, "k": k, "v": v, "out": out}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_pytorch_passes_with_its_scalars_as_keywords_and_fails_without(dtype):
    tensors = attended(dtype, scale=0.5)
    flags = {"layout": "bhsd", "dtype": dtype, "causal": torch.tensor(True)}
    scale, documents = torch.tensor(0.5, requires_grad=True), torch.tensor([32])
    ringbench.check(tensors, scale=scale, documents=documents, **flags).assert_passed()
    assert "--scale 0.5" in ringbench.check(tensors, **flags).diagnosis

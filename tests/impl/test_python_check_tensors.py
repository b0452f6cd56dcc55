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


def test_a_latent_fp8_cache_is_checked_and_captured(tmp_path):
    torch.manual_seed(0)
    q = torch.randn(1, 4, 2, 24, dtype=torch.bfloat16, requires_grad=True)
    k = (30 * torch.randn(1, 1, 40, 24)).to(torch.float8_e4m3fn)
    k_scale = torch.tensor(0.037)
    dequantised = (k.float() * k_scale).to(q.dtype)
    sees = torch.ones(2, 40).tril(38).bool()
    out = scaled_dot_product_attention(
        q, dequantised, dequantised[..., :16], attn_mask=sees, enable_gqa=True
    )
    tensors = {"q": q, "k": k, "out": out}
    flags = {"layout": "bhsd", "latent": True, "kv_dtype": k.dtype, "window_size": (-1, 0)}
    ringbench.check(tensors | {"k_scale": k_scale}, causal=False, **flags).assert_passed()
    assert not ringbench.check(tensors, **flags)

    ringbench.capture(tmp_path, q, k, None, out, layout="bhsd", k_scale=k_scale)
    out.sum().backward()
    ringbench.check(tmp_path).assert_passed()
    for dtype in (torch.float8_e5m2, torch.float8_e4m3fnuz):
        with pytest.raises(TypeError, match="the only fp8 that can be judged"):
            ringbench.check(tensors | {"k": k.float().to(dtype)}, **flags)

"""The CPU stand-in for FlashAttention 2 against plain fp64 attention.

A library that runs on the stand-in is blamed for whatever the stand-in gets wrong.
"""

import inspect
import math
import sys
from pathlib import Path

import pytest
import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "tool" / "python"))

from ringbench_rank.adapters import _flash_interface as flash

torch.set_num_threads(1)

PLAIN = {
    "dropout_p": 0.0,
    "softmax_scale": 0.3,
    "causal": False,
    "window_size_left": -1,
    "window_size_right": -1,
    "softcap": 0.0,
    "alibi_slopes": None,
}
SLOPES = torch.tensor([0.5, 0.25, 0.125, 0.0625])
OPTIONS = {
    "plain": {},
    "causal": {"causal": True},
    "causal window": {"causal": True, "window_size_left": 5, "window_size_right": 5},
    "window": {"window_size_left": 5, "window_size_right": 2},
    "soft cap": {"causal": True, "softcap": 1.5},
    "alibi": {"alibi_slopes": SLOPES},
    "alibi of each row": {"alibi_slopes": torch.stack([SLOPES, SLOPES.flip(0)]), "softcap": 2.0},
}


def inputs(queries, keys, dtype=torch.bfloat16, kv_heads=2, batch=2):
    """Returns q, k, v and dout."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(queries, 4), (keys, kv_heads), (keys, kv_heads), (queries, 4)]
    return [torch.randn(batch, *shape, 16, generator=generator).to(dtype) for shape in shapes]


def exact(q, k, v, dout, **options):
    """Returns out, lse, dq, dk and dv in fp64. The gradients are autograd's."""
    o = PLAIN | options
    q, k, v = (x.double().requires_grad_() for x in (q, k, v))
    kv_head = torch.arange(q.shape[2]) // (q.shape[2] // k.shape[2])
    scores = torch.einsum("bihd,bjhd->bhij", q, k[:, :, kv_head]) * o["softmax_scale"]
    if o["softcap"]:
        scores = o["softcap"] * torch.tanh(scores / o["softcap"])
    i = torch.arange(k.shape[1] - q.shape[1], k.shape[1])[:, None]
    j = torch.arange(k.shape[1])
    if o["alibi_slopes"] is not None:
        scores = scores - o["alibi_slopes"][..., None, None] * (i - j).abs()

    weights = scores.exp()
    if o["causal"]:
        weights = weights * (j <= i)
    if o["window_size_left"] >= 0:
        weights = weights * (i - o["window_size_left"] <= j) * (j <= i + o["window_size_right"])
    total = weights.sum(-1)
    weights = weights / torch.where(total > 0, total, 1)[..., None]
    out = torch.einsum("bhij,bjhd->bihd", weights, v[:, :, kv_head])
    gradients = torch.autograd.grad((out * dout).sum(), (q, k, v))
    return out.detach(), torch.where(total > 0, total.log(), math.inf).detach(), *gradients


def forward(q, k, v, **options):
    return flash._flash_attn_forward(q, k, v, return_softmax=False, **PLAIN | options)[:2]


def backward(dout, q, k, v, out, lse, **options):
    buffers = [torch.full_like(x, math.nan) for x in (q, k, v)]
    flash._flash_attn_backward(
        dout, q, k, v, out, lse, *buffers, deterministic=False, **PLAIN | options
    )
    return buffers


def assert_rounded(got, expected, dtype):
    """The error's norm is within two roundoffs, which is one `eps`, of the tensor's."""
    assert (got.dtype, got.shape) == (dtype, expected.shape)
    assert (got.double() - expected).norm() <= torch.finfo(dtype).eps * expected.norm()


def assert_lse(got, expected):
    assert got.dtype == torch.float32
    torch.testing.assert_close(got.double(), expected, rtol=0, atol=2e-5)


# 150 queries fill more than one block. With 20 keys, most of them see no key under a mask.
@pytest.mark.parametrize(("queries", "keys"), [(150, 150), (7, 40), (150, 20)])
@pytest.mark.parametrize(("dtype", "kv_heads"), [(torch.bfloat16, 2), (torch.float16, 4)])
@pytest.mark.parametrize("name", OPTIONS)
def test_both_passes_match_fp64(name, dtype, kv_heads, queries, keys):
    q, k, v, dout = inputs(queries, keys, dtype, kv_heads)
    exact_out, exact_lse, *exact_gradients = exact(q, k, v, dout, **OPTIONS[name])
    out, lse = forward(q, k, v, **OPTIONS[name])
    assert_rounded(out, exact_out, dtype)
    assert_lse(lse, exact_lse)
    for got, expected in zip(backward(dout, q, k, v, out, lse, **OPTIONS[name]), exact_gradients):
        assert_rounded(got, expected, dtype)


@pytest.mark.parametrize("name", OPTIONS)
def test_packed_sequences_match_fp64_one_by_one(name):
    q, k, v, dout = (x[0] for x in inputs(30, 50))
    queries, keys = [0, 19, 30], [0, 12, 50]
    borders = [torch.tensor(x, dtype=torch.int32) for x in (queries, keys)]
    options = PLAIN | OPTIONS[name]
    out, lse, _, _ = flash._flash_attn_varlen_forward(q, k, v, *borders, 19, 38, **options)
    dq, dk, dv = (torch.full_like(x, math.nan) for x in (q, k, v))
    flash._flash_attn_varlen_backward(
        dout, q, k, v, out, lse, dq, dk, dv, *borders, 19, 38, deterministic=False, **options
    )

    for n in range(2):
        rows, columns = slice(*queries[n : n + 2]), slice(*keys[n : n + 2])
        # Both batch rows hold this sequence, so that row n has its slopes.
        sequence = (torch.stack([x, x]) for x in (q[rows], k[columns], v[columns], dout[rows]))
        exact_out, exact_lse, *exact_gradients = (x[n] for x in exact(*sequence, **options))
        assert_rounded(out[rows], exact_out, q.dtype)
        assert_lse(lse[:, rows], exact_lse)
        for got, expected in zip((dq[rows], dk[columns], dv[columns]), exact_gradients):
            assert_rounded(got, expected, q.dtype)


@pytest.mark.parametrize("keys", [0, 2])
def test_a_query_without_keys_gets_zeros_and_an_infinite_lse(keys):
    q, k, v, dout = inputs(5, keys)
    out, lse = forward(q, k, v, causal=True)
    dq, _, _ = backward(dout, q, k, v, out, lse, causal=True)
    assert (lse[:, :, : 5 - keys] == math.inf).all()
    assert not out[:, : 5 - keys].any()
    assert not dq[:, : 5 - keys].any()


def test_causal_alibi_shifts_only_the_lse():
    q, k, v, dout = inputs(7, 20)
    options = {"causal": True, "alibi_slopes": SLOPES}
    exact_out, exact_lse, exact_dq, _, _ = exact(q, k, v, dout, **options)
    out, lse = forward(q, k, v, **options)
    assert_rounded(out, exact_out, q.dtype)
    assert_lse(lse, exact_lse + SLOPES[:, None] * torch.arange(13, 20))
    assert_rounded(backward(dout, q, k, v, out, lse, **options)[0], exact_dq, q.dtype)


def test_a_window_as_wide_as_the_keys_is_no_window():
    q, k, v, dout = inputs(20, 4)
    out, _ = forward(q, k, v, window_size_left=4, window_size_right=4)
    assert_rounded(out, exact(q, k, v, dout)[0], q.dtype)


def test_blocks_of_keys_share_out_the_gradients_of_the_given_output():
    q, k, v, dout = inputs(9, 40)
    out, lse = forward(q, k, v)
    first, second = (
        backward(dout, q, k[:, half], v[:, half], out, lse) for half in (slice(20), slice(20, 40))
    )
    _, _, exact_dq, exact_dk, exact_dv = exact(q, k, v, dout)
    assert_rounded(first[0] + second[0], exact_dq, q.dtype)
    assert_rounded(torch.cat([first[1], second[1]], 1), exact_dk, q.dtype)
    assert_rounded(torch.cat([first[2], second[2]], 1), exact_dv, q.dtype)


def test_gradients_fill_views_of_buffers_and_nothing_else():
    q, k, v, dout = inputs(6, 6)
    out, lse = forward(q, k, v)
    buffers = [torch.full((2, 8, *x.shape[2:]), 7.0, dtype=x.dtype) for x in (q, k, v)]
    views = [x[:, 2:] for x in buffers]
    flash._flash_attn_backward(dout, q, k, v, out, lse, *views, deterministic=False, **PLAIN)
    for buffer, expected in zip(buffers, exact(q, k, v, dout)[2:]):
        assert (buffer[:, :2] == 7).all()
        assert_rounded(buffer[:, 2:], expected, q.dtype)


def test_the_lse_is_read_in_memory_order_as_on_a_gpu():
    q, k, v, dout = inputs(6, 6)
    out, lse = forward(q, k, v)
    transposed = lse.mT.contiguous().mT
    as_read = transposed.mT.reshape(lse.shape)
    assert not torch.equal(as_read, lse)
    assert torch.equal(
        backward(dout, q, k, v, out, transposed)[0], backward(dout, q, k, v, out, as_read)[0]
    )


def test_what_flash_attention_refuses_is_refused():
    q, k, v, dout = inputs(6, 6)
    out, lse = forward(q, k, v)
    with pytest.raises(RuntimeError, match=r"fp16 or bf16, not torch\.float32"):
        forward(q.float(), k.float(), v.float())
    with pytest.raises(RuntimeError, match="that 8 divides, not 12"):
        forward(q[..., :12], k[..., :12], v[..., :12])
    with pytest.raises(RuntimeError, match="v to be"):
        forward(q, k, v[..., :8])
    with pytest.raises(RuntimeError, match="out to be"):
        backward(dout, q, k, v, out.float(), lse)
    with pytest.raises(RuntimeError, match="last stride of 1"):
        backward(dout, q.mT.contiguous().mT, k, v, out, lse)
    with pytest.raises(NotImplementedError, match="dropout_p"):
        forward(q, k, v, dropout_p=0.1)
    borders = torch.tensor([0, 6], dtype=torch.int32)
    with pytest.raises(RuntimeError, match="above max_seqlen 5"):
        flash._flash_attn_varlen_forward(q[0], k[0], v[0], borders, borders, 5, 6, **PLAIN)


def test_the_parameters_are_those_of_flash_attention():
    """ring-flash-attn reads their names, and yunchang passes the backward pass's by position."""
    tensors = "dout q k v out softmax_lse dq dk dv"
    packing = "cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k"
    options = " ".join(PLAIN)
    expected = {
        flash._flash_attn_forward: f"q k v {options} return_softmax",
        flash._flash_attn_backward: f"{tensors} {options} deterministic rng_state",
        flash._flash_attn_varlen_forward: f"q k v {packing} {options} return_softmax block_table "
        "leftpad_k seqused_k zero_tensors",
        flash._flash_attn_varlen_backward: f"{tensors} {packing} {options} deterministic rng_state "
        "zero_tensors",
    }
    for function, names in expected.items():
        assert inspect.getfullargspec(function).args == names.split()

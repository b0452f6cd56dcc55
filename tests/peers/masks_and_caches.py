"""Puts PyTorch's attention under dense masks, and over latent and fp8 caches, before `check`.

Right results must pass, and each planted mistake must be named.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from check_cases import Case, cases_folder, judge
from check_pytorch import is_named
from pytorch_attention import DTYPES, attention, drawn
from saved_run import Tensors
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

TOKENS = 600
QUERY, KEY = torch.arange(TOKENS)[:, None], torch.arange(TOKENS)
CAUSAL = KEY <= QUERY
# Two documents of 250 and 350 tokens. With a cached prefix, their last 30 and 70 are the queries.
DOCUMENTS = "--documents 250,350"
PACKED = (QUERY < 250) == (KEY < 250)
POSITION = torch.where(KEY < 250, KEY, KEY - 250)
UNCACHED = torch.cat([torch.arange(220, 250), torch.arange(530, 600)])


def in_chunks(size: int, position: Tensor = KEY) -> Tensor:
    return CAUSAL & (position[:, None] // size == position // size)


def in_window(left: int, right: int) -> Tensor:
    offset = KEY - QUERY
    return (-left <= offset) & (offset <= right)


def by_blocks(size: int) -> Tensor:
    return KEY // size <= QUERY // size


# The right mask for each of these flags, and wrong ones under a phrase of their diagnoses.
MASKS: dict[str, tuple[Tensor, dict[str, Tensor]]] = {
    "--chunk 150": (
        in_chunks(150),
        {
            "ignores the chunks": CAUSAL,
            "a window, not chunks (--window 150": in_window(149, 0),
            "(--chunk 151)": in_chunks(151),
        },
    ),
    "--window 150": (in_window(149, 0), {"chunks, not a window": in_chunks(150)}),
    f"--chunk 96 {DOCUMENTS}": (
        PACKED & in_chunks(96, POSITION),
        {"counted from the start of the sequence": PACKED & in_chunks(96)},
    ),
    "--block-causal 78": (
        by_blocks(78),
        {"causal by tokens": CAUSAL, "(--block-causal 39)": by_blocks(39)},
    ),
    "--mask none --window-size 100,27": (
        in_window(100, 27),
        {
            "sides of the window swapped": in_window(27, 100),
            "off by one (--window-size 99,26)": in_window(99, 26),
            "(--window-size 100,-1)": in_window(100, TOKENS),
        },
    ),
    "--causal-align top-left": (CAUSAL[:100], {"(--causal-align bottom-right)": CAUSAL[-100:]}),
    f"{DOCUMENTS} --query-documents 30,70": (
        (PACKED & CAUSAL)[UNCACHED],
        {
            "(without --query-documents)": (PACKED & CAUSAL)[-100:],
            "top-left in each document": (PACKED & CAUSAL)[[*range(30), *range(250, 320)]],
            "(--query-documents 31,69)": (PACKED & CAUSAL)[[*range(219, 250), *range(531, 600)]],
        },
    ),
}

# It has the flags, a phrase of the diagnosis or None for a right result, and the tensors.
Planted = tuple[str, "str | None", Tensors]


def masked_cases(dtype: torch.dtype) -> Iterator[Planted]:
    for flags, (right, mistakes) in MASKS.items():
        inputs = drawn(1, 2, 1, TOKENS, 32, dtype)
        inputs |= {name: inputs[name][:, :, : len(right)] for name in ("q", "dout")}
        for phrase, mask in [(None, right), *mistakes.items()]:
            yield flags, phrase, inputs | attention(inputs, attn_mask=mask)


def decoded(q: Tensor, k: Tensor, v: Tensor, scale: float | None = None) -> Tensors:
    """One query's attention over every key, with the LSE that fp32 scores give."""
    scale = scale or q.shape[-1] ** -0.5
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    out = scaled_dot_product_attention(q.to(k.dtype), k, v, scale=scale)
    return {"out": out.to(q.dtype), "lse": (scale * q.float() @ k.float().mT).logsumexp(-1)}


def latent_cases(dtype: torch.dtype) -> Iterator[Planted]:
    inputs = drawn(2, 16, 1, TOKENS, 576, dtype)
    q, k = inputs["q"][:, :, :1], inputs["k"]
    v, scale = k[..., :512], 192**-0.5
    for phrase, results in [
        (None, decoded(q, k, v, scale)),
        ("last 512 columns of K", decoded(q, k, k[..., 64:], scale)),
        ("1/sqrt(head dim)", decoded(q, k, v)),
        ("which are the rotary ones", decoded(q[..., :512], v, v, scale)),
    ]:
        yield f"--latent --scale {scale}", phrase, {"q": q, "k": k} | results


# Kernels multiply stored values by their scale in these ways, given the dtype of the queries.
Dequantise = Callable[[Tensor, Tensor, torch.dtype], Tensor]
DEQUANTISINGS: dict[str, Dequantise] = {
    "in fp32": lambda stored, scale, _: stored.float() * scale,
    "as vLLM's Triton kernels": lambda stored, scale, dtype: (stored.float() * scale).to(dtype),
    "as FlashMLA": lambda stored, scale, dtype: stored.to(dtype) * scale.to(dtype),
}


def fp8_cases(dtype: torch.dtype, dequantise: Dequantise) -> Iterator[Planted]:
    inputs = drawn(2, 8, 2, TOKENS, 128, torch.float32)
    # These are vLLM's calibrated scales, for each head.
    k_scale, v_scale = (
        inputs[name].abs().amax((0, 2, 3), keepdim=True) / most
        for name, most in (("k", 200), ("v", 100))
    )
    k, v = ((inputs[n] / s).to(torch.float8_e4m3fn) for n, s in (("k", k_scale), ("v", v_scale)))
    one = torch.ones(1)
    for phrase, peak, of_keys, of_values in [
        (None, 1, k_scale, v_scale),
        (None, 8, k_scale, v_scale),
        ("without k_scale.", 1, one, v_scale),
        ("without v_scale.", 1, k_scale, one),
        ("swapped", 1, v_scale, k_scale),
        ("k_scale applied twice", 1, k_scale**2, v_scale),
        ("divides by v_scale", 1, k_scale, 1 / v_scale),
        ("first KV head's k_scale", 1, k_scale[:, :1], v_scale),
    ]:
        q = (peak * inputs["q"][:, :, :1]).to(dtype)
        results = decoded(q, dequantise(k, of_keys, dtype), dequantise(v, of_values, dtype))
        yield "", phrase, {"q": q, "k": k, "v": v, "k_scale": k_scale, "v_scale": v_scale} | results


def planted_cases() -> Iterator[Planted]:
    for dtype in DTYPES.values():
        yield from masked_cases(dtype)
        yield from latent_cases(dtype)
        for dequantise in DEQUANTISINGS.values():
            yield from fp8_cases(dtype, dequantise)


def passes(binary: Path, case: Case) -> bool:
    verdict = judge(binary, case)
    if verdict.status != "pass":
        print(f"FALSE ALARM {verdict.dtype} {case.flags}: {verdict.reason}")
    return verdict.status == "pass"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    passed, named = [], []
    with cases_folder() as folder:
        for flags, phrase, tensors in planted_cases():
            case = Case(folder, f"--layout bhsd {flags}").save(tensors)
            if phrase is None:
                passed.append(passes(binary, case))
            else:
                named.append(is_named(binary, case, phrase))
    print(f"Of {len(passed)} right results: {sum(passed)} passed.")
    print(f"Of {len(named)} planted mistakes: {sum(named)} named.")
    return 0 if all(passed + named) else 1


if __name__ == "__main__":
    sys.exit(main())

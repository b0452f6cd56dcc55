"""Turns the keywords of `capture` into the flags of `check`, as a file's metadata records them."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from ._flags import plain_value
from ._tensors import FP8, is_torch_tensor

_LAYOUTS = ("bshd", "bhsd", "sbhd", "thd")
_SHARDS = ("ring", "striped", "zigzag", "head-tail", "partial", "dcp")
_ALIGNMENTS = ("bottom-right", "top-left")
_HALF_DTYPES = {"torch.bfloat16": "bf16", "torch.float16": "fp16"}


def settings_of(
    q_shape: Sequence[int],
    *,
    layout: str | None,
    shards: str | None,
    ring_seq_size: int | None,
    causal: bool | None,
    window_size: Sequence[int] | None,
    causal_align: str | None,
    chunk: int | None,
    block_causal: int | None,
    lengths: Any,
    query_lengths: Any,
    documents: Any,
    query_documents: Any,
    scale: float | None,
    softcap: float | None,
    kv_dtype: Any,
) -> dict[str, str]:
    settings = _mask_settings(causal, window_size, is_block_causal=bool(block_causal))
    if layout is not None:
        settings["layout"] = _layout_setting(layout, q_shape)
    if shards is not None:
        settings["shards"] = _one_of("shards", shards, _SHARDS)
    if causal_align is not None:
        settings["causal-align"] = _one_of("causal_align", causal_align, _ALIGNMENTS)
    counts = {"ring-seq-size": ring_seq_size, "chunk": chunk, "block-causal": block_causal}
    settings |= {flag: str(operator.index(count)) for flag, count in counts.items() if count}
    for keyword, listed, unit in (
        ("lengths", lengths, "batch row"),
        ("query_lengths", query_lengths, "batch row"),
        ("documents", documents, "document"),
        ("query_documents", query_documents, "document"),
    ):
        if listed is not None:
            settings[keyword.replace("_", "-")] = _lengths_setting(keyword, listed, unit)
    if scale is not None:
        settings["scale"] = repr(float(scale))
    if softcap:
        settings["softcap"] = repr(float(softcap))
    if kv_dtype is not None:
        if not is_fp8(kv_dtype):
            raise ValueError(f"kv_dtype is {kv_dtype!r}; use 'fp8' for e4m3, or leave it out")
        settings["kv-dtype"] = "fp8"
    return settings


def is_fp8(dtype: Any) -> bool:
    """Whether this dtype, or name of one, is e4m3. vLLM calls that fp8 or fp8_e4m3."""
    return plain_value(dtype) in ("fp8", "fp8_e4m3", FP8)


def autocast_dtype(tensors: Mapping[str, Any]) -> dict[str, str]:
    """The setting for inputs that autocast narrowed on their way into attention, if it did."""
    out = tensors["out"]
    if not is_torch_tensor(out) or str(out.dtype) not in _HALF_DTYPES:
        return {}
    import torch

    has_wider_input = any(
        getattr(tensors.get(name), "dtype", None) is torch.float32 for name in "qkv"
    )
    if has_wider_input and torch.is_autocast_enabled(out.device.type):
        return {"dtype": _HALF_DTYPES[str(out.dtype)]}
    return {}


def _one_of(keyword: str, value: str, known: Sequence[str]) -> str:
    if value not in known:
        raise ValueError(f"{keyword} is {value!r}; use one of {', '.join(known)}")
    return value


def _layout_setting(layout: str, q_shape: Sequence[int]) -> str:
    if _one_of("layout", layout, _LAYOUTS) != "thd":
        return layout
    if len(q_shape) != 3:
        raise ValueError(
            f"layout is 'thd', but q has the shape {list(q_shape)}; pass [tokens, heads, dim], "
            "or name its layout"
        )
    return "bshd"  # `check` reads three axes as this layout without its batch.


def _lengths_setting(keyword: str, lengths: Any, unit: str) -> str:
    listed = lengths.tolist() if hasattr(lengths, "tolist") else lengths
    try:
        # The last comma keeps 32,768 from being taken for one number.
        return "".join(f"{operator.index(length)}," for length in listed)
    except TypeError:
        raise TypeError(f"{keyword} is {listed!r}; pass an integer for each {unit}") from None


def _mask_settings(
    causal: bool | None, window_size: Sequence[int] | None, is_block_causal: bool
) -> dict[str, str]:
    try:
        left, right = map(operator.index, (-1, -1) if window_size is None else window_size)
    except (TypeError, ValueError):
        raise TypeError(
            f"window_size is {window_size!r}; pass a pair as in FlashAttention, such as (W - 1, 0) "
            "for a causal window of W tokens"
        ) from None
    left, right = max(left, -1), max(right, -1)
    # A window that ends at the query is causal by itself.
    if right == 0:
        causal = True
    elif causal is None and (left, right) != (-1, -1):
        causal = False
    settings = {}
    if causal is not None:
        settings["mask"] = "causal" if causal else "none"
    # --window reaches equally far to both sides, unless a causal edge cuts it.
    if left != right and (is_block_causal or not causal):
        settings["window-size"] = f"{left},{right}"
    elif left >= 0:
        settings["window"] = str(left + 1)
    return settings

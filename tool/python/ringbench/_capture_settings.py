"""Turns the keywords of `capture` into the flags of `check`, as a file's metadata records them."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from ._tensors import is_torch_tensor

_LAYOUTS = ("bshd", "bhsd", "sbhd", "thd")
_SHARDS = ("ring", "striped", "zigzag", "head-tail", "partial")
_HALF_DTYPES = {"torch.bfloat16": "bf16", "torch.float16": "fp16"}


def settings_of(
    q_shape: Sequence[int],
    *,
    layout: str | None,
    shards: str | None,
    ring_seq_size: int | None,
    causal: bool | None,
    window_size: Sequence[int] | None,
    lengths: Any,
    query_lengths: Any,
    scale: float | None,
    softcap: float | None,
) -> dict[str, str]:
    settings = _mask_settings(causal, window_size)
    if layout is not None:
        settings["layout"] = _layout_setting(layout, q_shape)
    if shards is not None:
        settings["shards"] = _one_of("shards", shards, _SHARDS)
    if ring_seq_size:
        settings["ring-seq-size"] = str(operator.index(ring_seq_size))
    if lengths is not None:
        settings["lengths"] = _lengths_setting("lengths", lengths)
    if query_lengths is not None:
        settings["query-lengths"] = _lengths_setting("query_lengths", query_lengths)
    if scale is not None:
        settings["scale"] = repr(float(scale))
    if softcap:
        settings["softcap"] = repr(float(softcap))
    return settings


def autocast_dtype(tensors: Mapping[str, Any]) -> dict[str, str]:
    """The setting for inputs that autocast narrowed on their way into attention, if it did."""
    out = tensors["out"]
    if not is_torch_tensor(out) or str(out.dtype) not in _HALF_DTYPES:
        return {}
    import torch

    has_wider_input = any(getattr(tensors[name], "dtype", None) is torch.float32 for name in "qkv")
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


def _lengths_setting(keyword: str, lengths: Any) -> str:
    listed = lengths.tolist() if hasattr(lengths, "tolist") else lengths
    try:
        # The last comma keeps 32,768 from being taken for one number.
        return "".join(f"{operator.index(length)}," for length in listed)
    except TypeError:
        raise TypeError(f"{keyword} is {listed!r}; pass an integer for each batch row") from None


def _mask_settings(causal: bool | None, window_size: Sequence[int] | None) -> dict[str, str]:
    try:
        left, right = map(operator.index, (-1, -1) if window_size is None else window_size)
    except (TypeError, ValueError):
        raise TypeError(
            f"window_size is {window_size!r}; pass a pair as in FlashAttention, such as (W - 1, 0) "
            "for a causal window of W tokens"
        ) from None
    # A window that ends at the query is causal by itself.
    if right == 0:
        causal = True
    elif right > 0 and causal is None:
        causal = False
    if not causal and max(left, -1) != max(right, -1):
        raise ValueError(
            f"window_size is {(left, right)}, but a window that is not causal must reach equally "
            "far to both sides; add causal=True, or pass the mask as attn_mask"
        )
    settings = {}
    if causal is not None:
        settings["mask"] = "causal" if causal else "none"
    if left >= 0:
        settings["window"] = str(left + 1)
    return settings

"""Dumps the attention of a live job, for `ringbench check`."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Mapping
from typing import Any

from ._capture_file import CaptureFile
from ._capture_ranks import group_of
from ._capture_settings import autocast_dtype, is_fp8, settings_of
from ._tensors import FP8, host_copy, is_torch_tensor

_GRADIENTS = frozenset({"dout", "dq", "dk", "dv", "dsinks"})
_SCALES = frozenset({"k_scale", "v_scale", "k_descale", "v_descale"})
_VALUES = frozenset({"v", "kv", "v_cache", "value_cache"})
_AWAITED = (
    "no backward pass had gone through the captured out; if one has run, capture the very tensor "
    "that the model goes on to use"
)


def capture(
    folder: str | os.PathLike[str],
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    *,
    group: Any = None,
    layout: str | None = None,
    shards: str | None = None,
    ring_seq_size: int | None = None,
    causal: bool | None = None,
    window_size: tuple[int, int] | None = None,
    causal_align: str | None = None,
    chunk: int | None = None,
    block_causal: int | None = None,
    lengths: Any = None,
    query_lengths: Any = None,
    documents: Any = None,
    query_documents: Any = None,
    scale: float | None = None,
    softcap: float | None = None,
    kv_dtype: Any = None,
    **tensors: Any,
) -> None:
    """Writes this rank's attention to `folder`, and adds its gradients when backward runs.

    Call it on every rank of `group`, right after attention, and then run `ringbench check FOLDER`.
    It makes no collective call and changes no tensor. A later call replaces an earlier one's file.

    Args:
        q, k, v, out: This rank's PyTorch tensors or NumPy arrays. For latent attention, v is None.
            For a paged cache, k and v are None beside `k_cache`, `v_cache` and `block_tables`.
        group: The ranks that share the sequence, as a process group or a mesh of one dimension.
            With `shards` or `token_index` the default is the world.
        layout: "bshd", "bhsd", "sbhd" or "thd".
        shards: "ring", "striped", "zigzag", "head-tail", "partial" or "dcp".
        ring_seq_size: The tokens that are dealt to a rank at a time.
        causal: Whether the mask is causal.
        window_size: The keys seen to the left and to the right, as in FlashAttention.
        causal_align, chunk, block_causal, documents, query_documents: As the flags of `check`.
        lengths, query_lengths: The real tokens of each batch row, over all ranks.
        scale, softcap: As in FlashAttention.
        kv_dtype: "fp8", for e4m3 keys and values that are held as uint8 or as wider floats.
        tensors: Any that `check` knows by name, such as `lse`, `cu_seqlens`, `attn_mask`,
            `k_scale`, `sinks` or `token_index`. With NumPy, give `dout`, `dq`, `dk` and `dv`.

    Whatever is None is not recorded, and is left to the flags and defaults of `check`.
    """
    optional = {"k": k, "v": v, **tensors}
    named = {"q": q, "out": out}
    named.update({name: value for name, value in optional.items() if value is not None})
    given = {
        "layout": layout,
        "shards": shards,
        "ring_seq_size": ring_seq_size,
        "causal": causal,
        "window_size": window_size,
        "causal_align": causal_align,
        "chunk": chunk,
        "block_causal": block_causal,
        "lengths": lengths,
        "query_lengths": query_lengths,
        "documents": documents,
        "query_documents": query_documents,
        "scale": scale,
        "softcap": softcap,
        "kv_dtype": kv_dtype,
    }
    # torch.compile must run this as it stands. Importing its machinery takes a second, and nothing
    # is being compiled unless that has been done.
    run = _capture
    if "torch._dynamo" in sys.modules:
        run = sys.modules["torch"].compiler.disable(_capture)
    run(folder, named, group, given)


def _capture(
    folder: str | os.PathLike[str], tensors: dict[str, Any], group: Any, given: dict[str, Any]
) -> None:
    for name, value in tensors.items():
        if isinstance(value, (int, float, str)) and name not in _SCALES:
            raise TypeError(
                f"capture() got {name}={value!r}, which is neither a tensor nor one of its "
                f"settings: group, {', '.join(given)}"
            )
    if isinstance(tensors["out"], tuple):
        raise TypeError("'out' is a tuple; pass the output alone, and the LSE as lse=")
    for name in ("q", "out"):
        if is_fp8(getattr(tensors[name], "dtype", None)):
            raise TypeError(
                f"'{name}' has the dtype {FP8}, which only keys and values may have; convert it to "
                "a wider dtype, and multiply its scale in"
            )
    if not any(map(is_torch_tensor, tensors.values())):
        _file_for(folder, tensors, group, given).write()
        return

    from ._gradients import hidden_from_job

    with hidden_from_job():
        file = _file_for(folder, tensors, group, given)
        if _awaits_gradients(tensors, given):
            _write_and_watch(file, tensors)
        else:
            file.write()


def _awaits_gradients(tensors: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """None can be judged for sharded decode, or for a latent, paged or fp8 cache."""
    if given["shards"] in ("partial", "dcp") or "k" not in tensors or "v" not in tensors:
        return False
    dtypes = (given["kv_dtype"], getattr(tensors["k"], "dtype", None))
    return _GRADIENTS.isdisjoint(tensors) and not any(map(is_fp8, dtypes))


def _file_for(
    folder: str | os.PathLike[str], tensors: Mapping[str, Any], group: Any, given: dict[str, Any]
) -> CaptureFile:
    copies = {name: host_copy(name, value) for name, value in tensors.items()}
    settings = settings_of(copies["q"].shape, **given) | autocast_dtype(tensors)
    if _VALUES.isdisjoint(tensors):
        settings["latent"] = "true"
    ranks = group_of(group, is_sharded="shards" in settings or "token_index" in tensors)
    if ranks.size == 1:
        # One rank holds every token in order, whatever the sharding is called.
        settings.pop("shards", None)
        settings.pop("ring-seq-size", None)
    return CaptureFile(folder, ranks, settings, copies)


def _write_and_watch(file: CaptureFile, tensors: Mapping[str, Any]) -> None:
    from ._gradients import is_in_backward, watch_gradients

    is_watching, omissions = watch_gradients(tensors, file)
    for omission in omissions:
        warnings.warn(f"ringbench.capture: {omission}", stacklevel=4)
    # Activation checkpointing repeats the call during backward. The reentrant kind then sends the
    # gradients through the repeat, and the other kind through the first call, whose file must stay.
    if not is_watching:
        file.write("; ".join(omissions))
    elif not is_in_backward():
        file.write(_AWAITED)

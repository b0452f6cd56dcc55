"""Any case's mask over the whole sequence, for a library that leaves the mask to its caller."""

from __future__ import annotations

from types import SimpleNamespace

import torch
from torch import Tensor

from ._common import visible_keys


def query_positions(case: SimpleNamespace, row: int) -> list[int]:
    """The position among the keys of each real query of a batch row."""
    real_keys = case.lengths[row] if case.lengths else case.seq_len

    def aligned(queries: int, start: int, end: int) -> range:
        first = start if case.causal_align == "top-left" else end - queries
        return range(first, first + queries)

    if case.query_documents:
        positions: list[int] = []
        start = 0
        for queries, keys in zip(case.query_documents, case.documents):
            end = min(start + keys, real_keys)
            positions += aligned(min(queries, end - start), start, end)
            start = end
        return positions
    real_queries = real_keys if case.query_len == case.seq_len else case.query_len
    if case.query_lengths:
        real_queries = case.query_lengths[row]
    return list(aligned(real_queries, 0, real_keys))


def whole_mask(
    case: SimpleNamespace,
    causal: bool,
    window_size: tuple[int, int],
    cu_seqlens: Tensor | None,
    device: torch.device,
) -> Tensor:
    """An `attn_mask` for scaled_dot_product_attention, [batch or 1, 1, queries, keys]."""
    lengths = case.lengths or [case.seq_len]
    shape = (len(lengths), 1, case.query_len, case.seq_len)
    mask = torch.zeros(shape, dtype=torch.bool, device=device)
    has_causal_edge = causal and not case.block_causal
    for row, real_keys in enumerate(lengths):
        queries = torch.tensor(query_positions(case, row), device=device)
        keys = torch.arange(real_keys, device=device)
        borders = None if cu_seqlens is None else cu_seqlens.long().clamp(max=real_keys)
        visible = visible_keys(queries, keys, has_causal_edge, window_size, borders, None)
        # A query sees only keys of its own document, so each key's document gives the runs' start.
        starts = 0 if borders is None else borders[torch.bucketize(keys, borders, right=True) - 1]
        i, j = queries[:, None] - starts, keys - starts
        if case.chunk:
            visible &= j // case.chunk == i // case.chunk
        if case.block_causal:
            visible &= j // case.block_causal <= i // case.block_causal
        mask[row, :, : len(queries), :real_keys] = visible[0]
    return mask

"""Attention functions for `--impl`. `attention` is right in every case, and takes every keyword.

Each rank gathers all the keys and computes every score of its own queries, in fp32.
"""

import itertools

import torch
import torch.distributed as dist


def gathered(value, group):
    values = [None] * dist.get_world_size(group)
    dist.all_gather_object(values, value, group)
    return values


class Gather(torch.autograd.Function):
    """All the ranks' rows, end to end. The shards may differ in length."""

    @staticmethod
    def forward(ctx, tensor, group):
        parts = gathered(tensor.detach().contiguous(), group)
        ctx.group, ctx.rows = group, [part.shape[1] for part in parts]
        return torch.cat(parts, 1)

    @staticmethod
    def backward(ctx, gradient):
        total = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=ctx.group)
        return total.split(ctx.rows, 1)[dist.get_rank(ctx.group)], None


def places(case, row, real_keys, options):
    """For each real query of a batch row: its position, and its document's first key and end."""
    is_top_left = case.causal_align == "top-left"
    documents = []
    if case.documents and options["cu_seqlens"] is not None:
        documents = list(itertools.pairwise(options["cu_seqlens"].clamp(max=real_keys).tolist()))
    if documents and (offsets := options.get("cu_seqlens_q")) is not None:
        for (start, end), count in zip(documents, offsets.diff().tolist()):
            tokens = range(start, end)
            for position in tokens[:count] if is_top_left else tokens[-count:]:
                yield position, start, end
        return
    count = real_keys if case.query_len == case.seq_len else case.query_len
    if case.query_lengths:
        count = case.query_lengths[row]
    for position in range(count) if is_top_left else range(real_keys - count, real_keys):
        around = [(start, end) for start, end in documents if start <= position < end]
        yield position, *(around or [(0, 0 if documents else real_keys)])[0]


def dense_mask(case, causal, queries, keys, options):
    """Whether these queries see these keys, and how far ahead: each is [batch or 1, 1, q, k]."""
    lengths = [case.seq_len] if options["lengths"] is None else options["lengths"].tolist()
    table = torch.zeros(len(lengths), case.query_len, 3, dtype=torch.int64)
    for row, real_keys in enumerate(lengths):
        real = list(places(case, row, real_keys, options))
        table[row, : len(real)] = torch.tensor(real)
    positions, starts, ends = table[:, None, queries, None].unbind(-1)

    ahead = keys - positions
    visible = (starts <= keys) & (keys < ends)
    left, right = options["window_size"]
    if causal and not case.block_causal:
        visible &= ahead <= 0
    if left >= 0:
        visible &= -ahead <= left
    if right >= 0:
        visible &= ahead <= right
    if case.chunk:
        first = positions - (positions - starts) % case.chunk
        visible &= (first <= keys) & (keys < first + case.chunk)
    if case.block_causal:
        visible &= keys < positions - (positions - starts) % case.block_causal + case.block_causal
    return visible, ahead


def attention(q, k, v, *, group, causal, scale, token_index, case, **options):
    queries, keys = token_index if isinstance(token_index, tuple) else (token_index, token_index)
    visible, ahead = dense_mask(case, causal, queries, torch.cat(gathered(keys, group)), options)
    k, v = k.float(), v.float()
    if options.get("k_scale") is not None:
        k, v = k * options["k_scale"][:, None], v * options["v_scale"][:, None]
    repeats = q.shape[2] // k.shape[2]
    k, v = (Gather.apply(each, group).repeat_interleave(repeats, 2) for each in (k, v))
    scores = scale * torch.einsum("bqhd,bkhd->bhqk", q.float(), k)

    if cap := options["softcap"]:
        scores = cap * torch.tanh(scores / cap)
    if (slopes := options["alibi_slopes"]) is not None:
        scores = scores - slopes[:, None, None] * ahead.abs()
    scores = scores.masked_fill(~visible, -1e30)
    lse = scores.logsumexp(-1)
    if (sinks := options["sinks"]) is not None:
        lse = torch.logaddexp(lse, sinks[:, None])
    weights = (scores - lse[..., None]).exp() * visible
    return torch.einsum("bhqk,bkhd->bqhd", weights, v).to(q.dtype), lse

"""Attention functions for `--impl`. `attention` is right in every case, and takes every keyword.

Each rank gathers all the keys and computes every score of its own queries, in fp32.
"""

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


def attention(q, k, v, *, group, causal, scale, token_index, case, **options):
    queries, keys = token_index if isinstance(token_index, tuple) else (token_index, token_index)
    keys = torch.cat(gathered(keys, group))
    repeats = q.shape[2] // k.shape[2]
    k, v = (Gather.apply(each.float(), group).repeat_interleave(repeats, 2) for each in (k, v))
    scores = scale * torch.einsum("bqhd,bkhd->bhqk", q.float(), k)

    real_keys = options["lengths"]
    if real_keys is None:
        real_keys = torch.tensor([case.seq_len])
    real_keys = real_keys[:, None, None, None]
    positions = queries[:, None]
    if case.query_len != case.seq_len:
        positions = positions + real_keys - case.query_len
    distance = positions - keys
    visible = (keys >= 0) & (keys < real_keys) & (distance >= 0 if causal else True)
    left, right = options["window_size"]
    if left >= 0:
        visible = visible & (distance <= left) & (-distance <= right)
    if (offsets := options["cu_seqlens"]) is not None:
        documents = [torch.bucketize(each, offsets, right=True) for each in (positions, keys)]
        visible = visible & (documents[0] == documents[1])

    if cap := options["softcap"]:
        scores = cap * torch.tanh(scores / cap)
    if (slopes := options["alibi_slopes"]) is not None:
        scores = scores - slopes[:, None, None] * distance.abs()
    scores = scores.masked_fill(~visible, -1e30)
    lse = scores.logsumexp(-1)
    if (sinks := options["sinks"]) is not None:
        lse = torch.logaddexp(lse, sinks[:, None])
    weights = (scores - lse[..., None]).exp() * visible
    return torch.einsum("bhqk,bkhd->bqhd", weights, v).to(q.dtype), lse

"""Decode context parallelism for `--impl`, over gloo. Only `attention` is right."""

import torch
import torch.distributed as dist

shards = "dcp"


def gathered(tensor, group):
    parts = [torch.empty_like(tensor) for _ in range(group.size())]
    dist.all_gather(parts, tensor.contiguous(), group)
    return parts


def partial_result(q, k, v, group, token_index, case):
    """Every head's output and LSE over this rank's keys, as [batch, heads, queries, ...]."""
    queries, keys = token_index
    q = torch.cat(gathered(q.float(), group), 2)
    k, v = (each.float().repeat_interleave(q.shape[2] // k.shape[2], 2) for each in (k, v))
    scores = case.scale * torch.einsum("bqhd,bkhd->bhqk", q, k)
    scores = scores.masked_fill(keys > queries[:, None] + case.seq_len - case.query_len, -torch.inf)
    return torch.einsum("bhqk,bkhd->bhqd", scores.softmax(-1).nan_to_num(), v), scores.logsumexp(-1)


def merged(q, k, v, group, token_index, case, *, weighs=True, shift=0):
    out, lse = partial_result(q, k, v, group, token_index, case)
    total = torch.stack(gathered(lse, group)).logsumexp(0)
    if weighs:
        out = out * (lse - total).exp()[..., None]
    out = out.contiguous()
    dist.all_reduce(out, group=group)
    own = (group.rank() + shift) % group.size()
    out, total = (each.chunk(group.size(), 1)[own] for each in (out, total))
    return out.transpose(1, 2).to(q.dtype), total


def attention(q, k, v, *, group, token_index, case):
    return merged(q, k, v, group, token_index, case)


def without_weights(q, k, v, *, group, token_index, case):
    return merged(q, k, v, group, token_index, case, weighs=False)


def next_ranks_heads(q, k, v, *, group, token_index, case):
    return merged(q, k, v, group, token_index, case, shift=1)

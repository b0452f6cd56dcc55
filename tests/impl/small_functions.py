"""Functions for --impl that are right or fail in one way each, on the CPU in a few milliseconds."""

import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.functional import scaled_dot_product_attention

layout = "bhsd"


class Gather(torch.autograd.Function):
    """Every rank's tokens in order. The gradients are summed over the ranks in fp32."""

    @staticmethod
    def forward(ctx, own, group):
        ctx.group = group
        parts = [torch.empty_like(own) for _ in range(group.size())]
        dist.all_gather(parts, own, group)
        return torch.cat(parts, dim=2)

    @staticmethod
    def backward(ctx, gradient):
        total = gradient.contiguous().clone()
        dist.all_reduce(total, group=ctx.group)
        return total.chunk(ctx.group.size(), dim=2)[ctx.group.rank()], None


def setup(case, group):
    """Tells a test which processes there were: this rank and the one that started it."""
    for pid in (os.getpid(), os.getppid()):
        Path(f"{pid}.pid").touch()


def attention(q, k, v, *, group, token_index):
    keys, values = (Gather.apply(own.float().contiguous(), group) for own in (k, v))
    seen = torch.arange(keys.shape[2]) <= token_index[:, None]
    return scaled_dot_product_attention(q.float(), keys, values, seen).to(q.dtype)


def twice(q, k, v, *, group, token_index):
    attention(q, k, v, group=group, token_index=token_index)
    return attention(q, k, v, group=group, token_index=token_index)


def sees_only_its_own_keys(q, k, v):
    out = scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)
    return out.to(q.dtype)


def raises_on_the_last_rank(q, k, v, *, group, token_index):
    if group.rank() == group.size() - 1:
        raise KeyError("planted")
    return attention(q, k, v, group=group, token_index=token_index)


def dies_on_the_last_rank(q, k, v, *, group, token_index):
    if group.rank() == group.size() - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return attention(q, k, v, group=group, token_index=token_index)


def waits_for_ever(q, k, v, *, group):
    dist.recv(torch.empty(1), group=group, group_src=(group.rank() + 1) % group.size())

"""A job of four gloo ranks that captures its attention in several ways, under the given folder."""

import datetime
import multiprocessing
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from built_package import ringbench
from torch.distributed.tensor import DeviceMesh, DTensor, Shard
from torch.nn.functional import scaled_dot_product_attention

WORLD, TOKENS = 4, 32


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, group, sums_gradients):
        ctx.group, ctx.sums_gradients = group, sums_gradients
        parts = [torch.empty_like(x) for _ in range(group.size())]
        dist.all_gather(parts, x.contiguous(), group)
        return torch.cat(parts, 2)

    @staticmethod
    def backward(ctx, gradient):
        gradient = gradient.contiguous().clone()
        if ctx.sums_gradients:
            dist.all_reduce(gradient, group=ctx.group)
        return gradient.chunk(ctx.group.size(), 2)[ctx.group.rank()], None, None


def head_tail(group):
    chunks = torch.arange(TOKENS).chunk(2 * group.size())
    return [torch.cat([chunks[rank], chunks[-1 - rank]]) for rank in range(group.size())]


def attention(group, sums_gradients=True):
    """Returns q, k, v and out of causal attention over head-tail shards."""
    tokens = head_tail(group)
    own = tokens[group.rank()]
    q, k, v = (torch.randn(1, 2, len(own), 8, requires_grad=True) for _ in range(3))
    keys, values = (Gather.apply(x, group, sums_gradients) for x in (k, v))
    sees = own[:, None] >= torch.cat(tokens)
    return q, k, v, scaled_dot_product_attention(q, keys, values, attn_mask=sees)


def step(folder, group, /, captures=True, sums_gradients=True, **changes):
    q, k, v, out = attention(group, sums_gradients)
    settings = {"group": group, "layout": "bhsd", "shards": "head-tail", "causal": True}
    if captures:
        ringbench.capture(folder, q, k, v, out, **(settings | changes))
    (out.square().sum() + k.square().sum()).backward()


def start(folder, rank, name):
    store = f"file://{folder}/{name}.store"
    patience = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", store, patience, WORLD, rank)
    return dist.group.WORLD


def through_dtensors(folder, world):
    """Heads are sharded, and each rank captures its own as a whole sequence, without a group."""
    mesh = DeviceMesh.from_group(world, "cpu")
    q, k, v = (torch.randn(1, 2, TOKENS, 8, requires_grad=True) for _ in range(3))
    sharded = [DTensor.from_local(x, mesh, [Shard(1)]) for x in (q, k, v)]
    weights = (sharded[0] @ sharded[1].transpose(2, 3)).softmax(-1)
    out = (weights @ sharded[2]).to_local()
    ringbench.capture(folder / "no-group", q, k, v, out, layout="bhsd", causal=False, scale=1)
    out.square().sum().backward()
    try:
        ringbench.capture(folder / "dtensor", *sharded, out)
    except TypeError as error:
        (folder / "dtensor.txt").write_text(str(error))


def run(rank, folder):
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    world = start(folder, rank, "first")
    pair = [dist.new_group([first, first + 2]) for first in range(2)][rank % 2]
    step(folder / "one-rank", world, captures=rank == 1)
    for number in range(2):
        step(folder / "loop", world)
        step(folder / f"step{number}", world)
        step(folder / "skipped", world, captures=rank < 3 or number == 0)
    step(folder / "default-group", world, group=None)
    step(folder / "indexed", world, shards=None, token_index=head_tail(world)[rank])
    step(folder / "unsummed", world, sums_gradients=False)
    step(folder / "rerun", world)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            step(folder / "shared", pair)
    (folder / f"warnings{rank}.txt").write_text("\n".join(str(w.message) for w in caught))
    through_dtensors(folder, world)
    dist.barrier()
    dist.destroy_process_group()

    step(folder / "rerun", start(folder, rank, "second"), captures=rank > 0)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    # Forked ranks share one import of PyTorch, and of what DTensors import on first use.
    import torch._dynamo

    fork = multiprocessing.get_context("fork")
    ranks = [
        fork.Process(target=run, args=(rank, Path(sys.argv[1])), daemon=True)
        for rank in range(WORLD)
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))

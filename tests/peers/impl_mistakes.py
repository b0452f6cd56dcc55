"""For `--impl`: each mistake of `check_pytorch.py` as a function, and `attention` without one.

Those mistakes take whole tensors. So the first rank gathers the inputs and computes for all.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from check_pytorch import MISTAKES, RANKS, ring_backward
from saved_run import Tensors
from torch import Tensor

layout = "bhsd"

Compute = Callable[[Tensors], Tensors]


def supports(case: SimpleNamespace) -> bool:
    return bool(case.seq_len % (2 * RANKS) == 0 and case.seq_len % case.ranks == 0)


def computed_whole(compute: Compute, shards: Tensors, group: dist.ProcessGroup) -> Tensors:
    """This rank's rows of each result. Those that `compute` leaves out are right."""
    ranks, first = dist.get_world_size(group), dist.get_global_rank(group, 0)
    gathered: list[Any] = [None] * ranks
    dist.all_gather_object(gathered, {name: t.detach() for name, t in shards.items()}, group)
    results: list[Any] = [None]
    if dist.get_rank() == first:
        inputs = {name: torch.cat([each[name] for each in gathered], 2) for name in shards}
        with torch.enable_grad():
            results[0] = compute(inputs)
        if "dq" not in results[0]:
            results[0] = ring_backward(inputs) | results[0]
    dist.broadcast_object_list(results, first, group)
    return {name: t.chunk(ranks, 2)[dist.get_rank(group)] for name, t in results[0].items()}


class WholeAttention(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, run: Compute) -> tuple[Any, Any]:
        ctx.run = run
        ctx.save_for_backward(q, k, v)
        results = run({"q": q, "k": k, "v": v, "dout": torch.zeros_like(q)})
        return results["out"], results.get("lse")

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        results = ctx.run(dict(zip("qkv", ctx.saved_tensors), dout=gradients[0]))
        return results["dq"], results["dk"], results["dv"], None


def attention(
    q: Tensor, k: Tensor, v: Tensor, *, group: dist.ProcessGroup, compute: Compute = ring_backward
) -> Any:
    function: Any = WholeAttention  # PyTorch gives `apply` no type.
    return function.apply(q, k, v, partial(computed_whole, compute, group=group))


def function_name(phrase: str) -> str:
    return "_".join(re.findall(r"\w+", phrase.lower()))


for phrase, mistake in MISTAKES.items():
    globals()[function_name(phrase)] = partial(attention, compute=mistake)

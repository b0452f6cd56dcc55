"""Makes mistakes with PyTorch's attention in one process, which `ringbench check` must name.

The tensors are whole and in every dtype. `planted_bugs.py` does the like for a real ring's shards.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from check_cases import Case, cases_folder, judge
from pytorch_attention import DTYPES, attention, converted, differentiated, drawn
from saved_run import Tensors
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

RANKS = 4


def ring_backward(inputs: Tensors, own_lse: bool = False, hops: int = RANKS) -> Tensors:
    """Causal attention in fp32, with gradients summed block by block as a ring sums them."""
    q, k, v, dout = (inputs[name].float() for name in ("q", "k", "v", "dout"))
    group, tokens = q.shape[1] // k.shape[1], q.shape[2]
    k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    scale = q.shape[-1] ** -0.5
    scores = (scale * q @ k.mT).masked_fill(torch.ones(tokens, tokens).triu(1) > 0, -math.inf)
    p = scores.softmax(-1)
    out = p @ v
    if own_lse:
        p = torch.cat([block.softmax(-1) for block in scores.chunk(RANKS, -1)], -1).nan_to_num()
    ds = scale * p * (dout @ v.mT - (dout * out).sum(-1, keepdim=True))
    rank = torch.arange(tokens) * RANKS // tokens
    arrives = (rank[:, None] - rank) % RANKS < hops
    dk, dv = (ds * arrives).mT @ q, (p * arrives).mT @ dout
    dk, dv = (gradient.unflatten(1, (-1, group)).sum(2) for gradient in (dk, dv))
    results = {"out": out, "dq": ds @ k, "dk": dk, "dv": dv}
    rounded = {name: tensor.to(inputs["q"].dtype) for name, tensor in results.items()}
    return rounded | {"lse": scores.logsumexp(-1)}


def counted(inputs: Tensors, times: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensors:
    """Attention in which query i counts key j `times(i, j, shard)` times, for shards so long."""
    j = torch.arange(inputs["q"].shape[2])
    counts = times(j[:, None], j, torch.tensor(len(j) // RANKS))
    results = attention(converted(inputs, torch.float32), attn_mask=counts.float().log())
    return converted(results, inputs["q"].dtype)


def changed(inputs: Tensors, names: str, change: Callable[[Tensor], Tensor]) -> Tensors:
    """The right results, but for a change to those that are named."""
    right = ring_backward(inputs)
    return right | {name: change(right[name]) for name in names.split()}


def by_modulo(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    k, v = (each.repeat(1, q.shape[1] // each.shape[1], 1, 1) for each in (k, v))
    out: Tensor = scaled_dot_product_attention(q, k, v, is_causal=True)
    return out


def in_zigzag_order(out: Tensor) -> Tensor:
    chunks = out.chunk(2 * RANKS, 2)
    return torch.cat([chunks[i] for rank in range(RANKS) for i in (rank, -1 - rank)], 2)


def in_striped_order(out: Tensor) -> Tensor:
    return torch.cat([out[:, :, rank::RANKS] for rank in range(RANKS)], 2)


def dk_and_dv_swapped(inputs: Tensors) -> Tensors:
    right = ring_backward(inputs)
    return right | {"dk": right["dv"], "dv": right["dk"]}


def groups_not_summed(inputs: Tensors) -> Tensors:
    heads, kv_heads = inputs["q"].shape[1], inputs["k"].shape[1]
    is_first = torch.arange(heads) % (heads // kv_heads) == 0
    unsummed = ring_backward(inputs | {"dout": inputs["dout"] * is_first[:, None, None]})
    return ring_backward(inputs) | {"dk": unsummed["dk"], "dv": unsummed["dv"]}


def scores_in_the_dtype(inputs: Tensors) -> Tensors:
    """The output of eager attention, which rounds every step to the dtype."""
    q = inputs["q"]
    k, v = (inputs[name].repeat_interleave(q.shape[1] // inputs[name].shape[1], 1) for name in "kv")
    is_later = torch.ones(q.shape[2], q.shape[2]).triu(1) > 0
    scores = (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(is_later, -math.inf)
    return {"out": scores.softmax(-1) @ v}


# Each gives wrong results for causal attention over RANKS contiguous shards. Its key is a phrase of
# its diagnosis.
MISTAKES: dict[str, Callable[[Tensors], Tensors]] = {
    "--mask none": attention,
    "--scale 1)": partial(attention, is_causal=True, scale=1.0),
    "--scale 0.3": partial(attention, is_causal=True, scale=0.317),
    "also sees the next key": partial(counted, times=lambda i, j, _: j <= i + 1),
    "no query sees its own key": partial(counted, times=lambda i, j, _: j < i),
    "--window 50": partial(counted, times=lambda i, j, _: (j <= i) & (i - j < 50)),
    "missing block: rank 1's keys": partial(
        counted, times=lambda i, j, shard: (j <= i) & (j // shard != 1)
    ),
    "missing block: ring step 2": partial(
        counted, times=lambda i, j, shard: (j <= i) & (i // shard - j // shard != 2)
    ),
    "repeated block: ring step 1": partial(
        counted, times=lambda i, j, shard: (j <= i) * (1 + (i // shard - j // shard == 1))
    ),
    "local row numbers": partial(counted, times=lambda i, j, shard: j % shard <= i % shard),
    "modulo": partial(differentiated, forward=by_modulo),
    "k and v swapped": lambda x: attention(x | {"k": x["v"], "v": x["k"]}, is_causal=True),
    "still in zigzag order": partial(changed, names="out", change=in_zigzag_order),
    "still in striped order": partial(changed, names="out", change=in_striped_order),
    "base 2": partial(changed, names="lse", change=lambda lse: lse / math.log(2)),
    "factor of 4": partial(changed, names="dk dv", change=lambda gradient: RANKS * gradient),
    "dk and dv swapped": dk_and_dv_swapped,
    "wrong rank": partial(
        changed, names="dk dv", change=lambda each: each.roll(-each.shape[2] // RANKS, 2)
    ),
    "last hop is missed": partial(ring_backward, hops=RANKS - 1),
    "own LSE": partial(ring_backward, own_lse=True),
    "groups are not summed": groups_not_summed,
    "logic error": partial(changed, names="out", change=lambda out: out.flip(-1)),
    "rounding's size": scores_in_the_dtype,
}


def mistakes(inputs: Tensors) -> Iterator[tuple[str, Tensors]]:
    """Each mistake's phrase, and the tensors that show it."""
    for phrase, mistake in MISTAKES.items():
        if mistake is not scores_in_the_dtype:
            yield phrase, mistake(inputs)
        elif inputs["q"].dtype == torch.bfloat16:
            peaked = {"q": 4 * inputs["q"]}  # Only large scores show their rounding.
            yield phrase, peaked | mistake(inputs | peaked)


def is_named(binary: Path, case: Case, phrase: str) -> bool:
    verdict = judge(binary, case)
    diagnosis = " ".join(verdict.diagnosis)
    unexplained = "no explanation" in diagnosis
    if phrase in diagnosis and unexplained == (phrase == "logic error"):
        return True
    print(f"NOT NAMED {verdict.dtype} {case.flags} '{phrase}': {diagnosis or verdict.reason}")
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    arguments = parser.parse_args()
    named = []
    with cases_folder() as folder:
        for name, dtype in DTYPES.items():
            inputs = drawn(2, 4, 2, 96, 16, dtype)
            ranks = "" if name == "fp16" else f"--ranks {RANKS}"  # In fp16 it has to guess them.
            for phrase, results in mistakes(inputs):
                case = Case(folder, f"--layout bhsd {ranks}", "fail").save(inputs | results)
                named.append(is_named(arguments.binary, case, phrase))
    print(f"Of {len(named)} planted mistakes: {sum(named)} named.")
    return 0 if all(named) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Makes mistakes with PyTorch's attention in one process, which `ringbench check` must name.

The tensors are whole and in every dtype. `planted_bugs.py` does the like for a real ring's shards.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from check_cases import Case, cases_folder, judge
from pytorch_attention import DTYPES, attention, differentiated, drawn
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


def mistakes(inputs: Tensors) -> Iterator[tuple[str, Tensors]]:
    """Wrong results for causal attention over RANKS contiguous shards, each with its diagnosis."""
    dtype, tokens = inputs["q"].dtype, inputs["q"].shape[2]
    group = inputs["q"].shape[1] // inputs["k"].shape[1]
    j = torch.arange(tokens)
    i, rank = j[:, None], j * RANKS // tokens
    step = rank[:, None] - rank
    right = ring_backward(inputs)

    def counted(times: Tensor) -> Tensors:
        wide = {name: tensor.float() for name, tensor in inputs.items()}
        results = attention(wide, attn_mask=times.float().log())
        return {name: tensor.to(dtype) for name, tensor in results.items()}

    def on_keys(change: Callable[[Tensor], Tensor]) -> Tensors:
        return right | {name: change(right[name]) for name in ("dk", "dv")}

    def by_modulo(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k, v = k.repeat(1, group, 1, 1), v.repeat(1, group, 1, 1)
        out: Tensor = scaled_dot_product_attention(q, k, v, is_causal=True)
        return out

    yield "--mask none", attention(inputs)
    yield "--scale 1)", attention(inputs, is_causal=True, scale=1.0)
    yield "--scale 0.3", attention(inputs, is_causal=True, scale=0.317)
    yield "also sees the next key", counted(j <= i + 1)
    yield "no query sees its own key", counted(j < i)
    yield "--window 50", counted((j <= i) & (i - j < 50))
    yield "missing block: rank 1's keys", counted((j <= i) & (rank != 1))
    yield "missing block: ring step 2", counted((j <= i) & (step != 2))
    yield "repeated block: ring step 1", counted((j <= i) * (1 + (step == 1)))
    yield "local row numbers", counted(j % (tokens // RANKS) <= i % (tokens // RANKS))
    yield "modulo", differentiated(inputs, by_modulo)
    yield (
        "k and v swapped",
        attention(inputs | {"k": inputs["v"], "v": inputs["k"]}, is_causal=True),
    )
    chunks = j.chunk(2 * RANKS)
    zigzag = torch.cat([torch.cat([chunks[r], chunks[-1 - r]]) for r in range(RANKS)])
    yield "still in zigzag order", right | {"out": right["out"][:, :, zigzag]}
    yield "still in striped order", right | {"out": right["out"][:, :, j.view(-1, RANKS).T.ravel()]}
    yield "base 2", right | {"lse": right["lse"] / math.log(2)}
    yield "factor of 4", on_keys(lambda gradient: RANKS * gradient)
    yield "dk and dv swapped", right | {"dk": right["dv"], "dv": right["dk"]}
    yield "wrong rank", on_keys(lambda gradient: gradient.roll(-tokens // RANKS, 2))
    yield "last hop is missed", ring_backward(inputs, hops=RANKS - 1)
    yield "own LSE", ring_backward(inputs, own_lse=True)
    first_head = inputs["dout"] * (torch.arange(inputs["q"].shape[1]) % group == 0)[:, None, None]
    unsummed = ring_backward(inputs | {"dout": first_head})
    yield "groups are not summed", right | {"dk": unsummed["dk"], "dv": unsummed["dv"]}
    yield "logic error", right | {"out": right["out"].flip(-1)}
    if dtype == torch.bfloat16:
        q, k, v = (inputs[n].repeat_interleave(1 if n == "q" else group, 1) for n in "qkv")
        eager = (4 * q @ k.mT * q.shape[-1] ** -0.5).masked_fill(j > i, -math.inf).softmax(-1) @ v
        yield "rounding's size", {"q": 4 * q, "out": eager}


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

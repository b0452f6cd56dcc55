"""Holds every mask against PyTorch's attention under a dense mask, forward and backward.

Usage: dense_masks.py BINARY [RANDOM_CASES]

The masks are written out here, a document at a time, and share nothing with the reference's. The
cases run in fp32 and pass ringbench's own check, so this bears out the reference too.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from pytorch_attention import attention
from saved_run import Tensors, saved_run
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right

TOLERANCE = 2e-5  # of a tensor's largest value, or of 1
PREFILL = ("ring", "striped", "zigzag", "allgather", "ulysses", "hybrid")
DECODE = ("tree", "ring-decode", "dcp")


@dataclass
class Problem:
    """One batch row. `tokens` are those before the padding."""

    keys: int
    queries: int
    causal: bool = True
    top_left: bool = False
    window_size: tuple[int, int] = (-1, -1)
    chunk: int = 0
    block_causal: int = 0
    documents: list[int] = field(default_factory=list)
    query_documents: list[int] = field(default_factory=list)
    tokens: int = 0

    def flags(self) -> str:
        masks = ("padding", "padding-causal") if self.tokens else ("none", "causal")
        values = {
            "seq-len": self.keys,
            "query-len": self.queries,
            "mask": masks[self.causal],
            "causal-align": "top-left" if self.top_left else "bottom-right",
            "window-size": ",".join(map(str, self.window_size)),
            "chunk": self.chunk,
            "block-causal": self.block_causal,
            "documents": ",".join(map(str, self.documents)),
            "query-documents": ",".join(map(str, self.query_documents)),
            "lengths": self.tokens,
        }
        return " ".join(f"--{flag}={value}" for flag, value in values.items() if value)

    def key_ranges(self) -> list[range]:
        """The real keys of each document."""
        real = range(self.tokens or self.keys)
        lengths = self.documents or [self.keys]
        return [real[sum(lengths[:n]) : sum(lengths[: n + 1])] for n in range(len(lengths))]

    def positions(self) -> list[int]:
        """The position of each real query."""
        if self.query_documents:
            pairs = zip(self.key_ranges(), self.query_documents)
            return [p for keys, n in pairs for p in (keys[:n] if self.top_left else keys[-n:])]
        keys = self.tokens or self.keys
        count = keys if self.queries == self.keys else self.queries
        return list(range(count) if self.top_left else range(keys - count, keys))

    def sees(self) -> Tensor:
        """[real queries, real keys]"""
        positions = torch.tensor(self.positions())[:, None]
        sees = []
        for keys in self.key_ranges():
            i, j = positions - keys.start, torch.arange(len(keys))
            rules = [torch.ones(len(i), len(j), dtype=torch.bool)]
            left, right = self.window_size
            if self.documents:
                rules.append((i >= 0) & (i < len(keys)))
            if self.block_causal:
                rules.append(j // self.block_causal <= i // self.block_causal)
            elif self.causal:
                rules.append(j <= i)
            if self.chunk:
                rules.append(j // self.chunk == i // self.chunk)
            if left >= 0:
                rules.append(j >= i - left)
            if right >= 0:
                rules.append(j <= i + right)
            sees.append(torch.stack(torch.broadcast_tensors(*rules)).all(0))
        return torch.cat(sees, 1)


def random_problem(draw: random.Random) -> Problem:
    def sometimes(most: int) -> int:
        return draw.randint(1, most) if draw.random() < 0.4 else 0

    documents = [draw.randint(1, 40) for _ in range(sometimes(4))]
    keys = sum(documents) or draw.randint(1, 90)
    own = [draw.randint(1, length) for length in documents] if draw.random() < 0.6 else []
    return Problem(
        keys=keys,
        queries=sum(own) or sometimes(90) or keys,
        causal=draw.random() < 0.5,
        top_left=draw.random() < 0.4,
        window_size=(sometimes(20) - 1, sometimes(20) - 1),
        chunk=sometimes(25),
        block_causal=sometimes(12),
        documents=documents,
        query_documents=own,
        tokens=sometimes(keys),
    )


def real_rows(saved: Tensors, problem: Problem) -> Tensors:
    """The tensors without their padding, as [batch, heads, tokens, dim]."""
    queries, keys = problem.sees().shape
    rows = dict.fromkeys(("q", "out", "dout", "dq"), queries)
    rows |= dict.fromkeys(("k", "v", "dk", "dv"), keys)
    return {n: saved[n][:, :count].transpose(1, 2) for n, count in rows.items() if n in saved}


def agrees(binary: str, problem: Problem, algorithm: str, **options: Any) -> bool:
    """Without options for PyTorch's attention, it gets the dense mask, with ALiBi as its bias."""
    flags = f"--algorithm {algorithm} --ranks 4 --heads 4 --kv-heads 2 {problem.flags()}"
    flags += " --backward" * (algorithm in PREFILL) + " --alibi" * (not options)
    saved = saved_run(binary, f"--device cpu --dtype fp32 --head-dim 8 --pattern random {flags}")
    ours = real_rows(saved, problem)
    if not options:
        sees = problem.sees()
        distance = torch.tensor(problem.positions())[:, None] - torch.arange(sees.shape[1])
        bias = -saved["alibi_slopes"][..., None, None] * distance.abs()
        options = {"attn_mask": bias.double().masked_fill(~sees, -torch.inf)}
    inputs = {name: tensor.double() for name, tensor in ours.items()}
    exact = attention({"dout": inputs["out"], **inputs}, **options)
    errors = [
        (ours[n] - e).abs().max() / max(e.abs().max(), 1) for n, e in exact.items() if n in ours
    ]
    error = float(torch.stack(errors).max())
    print(f"{error:.1e} {flags}")
    return error < TOLERANCE


def verdicts(binary: str, count: int) -> Iterator[bool]:
    # PyTorch's own two alignments, with fewer queries than keys and with more.
    yield agrees(binary, Problem(30, 11, top_left=True), "ring", is_causal=True)
    yield agrees(binary, Problem(11, 30, top_left=True), "zigzag", is_causal=True)
    yield agrees(binary, Problem(30, 11), "striped", attn_mask=causal_lower_right(11, 30))
    draw = random.Random(1)
    algorithms = PREFILL + DECODE
    for n in range(count):
        yield agrees(binary, random_problem(draw), algorithms[n % len(algorithms)])


def main(binary: str, count: str = "400") -> int:
    results = list(verdicts(binary, int(count)))
    print(f"{sum(results)} of {len(results)} cases agree")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

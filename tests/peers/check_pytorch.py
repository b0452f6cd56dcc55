"""Puts PyTorch's attention before `ringbench check`.

Correct results must pass, in every dtype and with gradients, and planted mistakes must be named.
Needs torch, numpy and safetensors:  check_pytorch.py BINARY [--cases N] [--long 32k]
"""

from __future__ import annotations

import argparse
import json
import math
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

Tensors = dict[str, Tensor]  # [batch, heads, tokens, dim]
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
RANKS = 4


def differentiated(inputs: Tensors, forward: Callable[..., Tensor]) -> Tensors:
    q, k, v = (inputs[name].clone().requires_grad_() for name in "qkv")
    out = forward(q, k, v)
    dq, dk, dv = torch.autograd.grad(out, (q, k, v), inputs["dout"])
    return {"out": out.detach(), "dq": dq, "dk": dk, "dv": dv}


def attention(inputs: Tensors, **options: Any) -> Tensors:
    return differentiated(
        inputs, lambda q, k, v: scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)
    )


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


class Trials:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.faults = 0
        self.shares: dict[tuple[str, str], float] = defaultdict(float)

    def check(self, tensors: Tensors, flags: str, npz: bool = False) -> dict[str, Any]:
        path = self.folder / ("t.npz" if npz else "t.safetensors")
        if npz:
            arrays: dict[str, Any] = {n: np.asfortranarray(t.numpy()) for n, t in tensors.items()}
            np.savez_compressed(path, **arrays)
        else:
            save_file({name: t.contiguous().clone() for name, t in tensors.items()}, path)
        command = [str(self.binary), "check", str(path), "--layout", "bhsd", "--json", "-"]
        done = subprocess.run(command + flags.split(), capture_output=True, text=True, check=False)
        if done.returncode > 1:
            sys.exit(done.stderr)
        result: dict[str, Any] = json.loads(done.stdout)["results"][0]
        return result

    def expect_pass(self, what: str, tensors: Tensors, flags: str, npz: bool = False) -> None:
        result = self.check(tensors, flags, npz)
        for check in result["checks"]:
            key = result["case"]["dtype"], check["tensor"]
            self.shares[key] = max(self.shares[key], check["share_of_bound"] or 0)
        if result["status"] != "pass":
            self.faults += 1
            print(f"FALSE ALARM {what} {flags}: {result['reason']}")

    def expect_diagnosis(self, phrase: str, tensors: Tensors, flags: str) -> None:
        diagnosis = " ".join(self.check(tensors, flags)["diagnosis"])
        unexplained = "no explanation" in diagnosis
        if phrase not in diagnosis or unexplained != (phrase in ("logic error", "rounding's size")):
            self.faults += 1
            print(f"NOT NAMED {tensors['q'].dtype} {flags} '{phrase}': {diagnosis}")

    def random_case(self, seed: int) -> None:
        draw = random.Random(seed)
        torch.manual_seed(seed)
        name = list(DTYPES)[seed % len(DTYPES)]
        tokens = draw.choice([1, 7, 64, 190, 301, 513, 767, 1100])
        batch, kv_heads = draw.choice([(1, 1), (1, 2), (2, 1)]) if tokens < 500 else (1, 1)
        heads, dim = kv_heads * draw.choice([1, 1, 2, 4]), draw.choice([1, 8, 16, 64, 128])
        inputs = drawn(batch, heads, kv_heads, tokens, dim, DTYPES[name])
        inputs["q"] *= draw.choice([0, 1, 1, 4, 16])
        inputs["v"] += draw.choice([0, 0, 2])
        distance = torch.arange(tokens)[:, None] - torch.arange(tokens)
        masks: dict[str, dict[str, Any]] = {
            "--mask none": {},
            "--mask causal": {"is_causal": True},
            "--window 33": {"attn_mask": (distance >= 0) & (distance < 33)},
        }
        flags = draw.choice(list(masks))
        what = f"seed {seed}, {name} {list(inputs['q'].shape)}"
        tensors = inputs | attention(inputs, **masks[flags])
        self.expect_pass(what, tensors, flags, npz=name != "bf16" and seed % 2 == 0)

    def round_trip(self, length: str, dtype: str) -> None:
        path = self.folder / "needles.safetensors"
        shape = f"--seq-len {length} --heads 1 --head-dim 64 --dtype {dtype} --layout bhsd"
        command = f"validate --pattern needle --backward {shape} --save-inputs {path}"
        subprocess.run([str(self.binary), *command.split()], check=True)
        inputs = load_file(path)
        self.expect_pass(f"needles {shape}", inputs | attention(inputs, is_causal=True), "")


def drawn(batch: int, heads: int, kv_heads: int, tokens: int, dim: int, dtype: Any) -> Tensors:
    counts = {"q": heads, "k": kv_heads, "v": kv_heads, "dout": heads}
    return {name: torch.randn(batch, n, tokens, dim).to(dtype) for name, n in counts.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--cases", type=int, default=150, help="random correct cases")
    parser.add_argument("--long", nargs="*", default=["16k"], help="lengths with a sparse dout")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(arguments.binary, Path(folder))
        for seed in range(arguments.cases):
            trials.random_case(seed)
        planted = 0
        for name, dtype in DTYPES.items():
            for length in arguments.long:
                trials.round_trip(length, name)
            torch.manual_seed(0)
            inputs = drawn(2, 4, 2, 96, 16, dtype)
            for phrase, results in mistakes(inputs):
                flags = "" if name == "fp16" else f"--ranks {RANKS}"  # else it has to guess them
                trials.expect_diagnosis(phrase, inputs | results, flags)
                planted += 1
    for (name, tensor), share in sorted(trials.shares.items()):
        print(f"{name} {tensor:3}: at most {share:.0%} of the bound")
    correct = arguments.cases + len(DTYPES) * len(arguments.long)
    print(f"{correct} correct cases and {planted} planted mistakes: {trials.faults} misjudged")
    return 1 if trials.faults else 0


if __name__ == "__main__":
    sys.exit(main())

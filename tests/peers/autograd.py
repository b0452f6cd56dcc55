"""Holds ringbench against PyTorch's autograd, with the definitions written out again in PyTorch.

The cases run in fp32 and pass ringbench's own check, so this bears out its reference too.
"""

import sys

import torch
from saved_run import Tensors, saved_run

TOLERANCE = 2e-5  # of a tensor's largest value


def attention(t: Tensors, visible: torch.Tensor, softcap: float = 0) -> torch.Tensor:
    """`visible` is [queries, keys]; queries are the last positions."""
    q = t["q"]
    k, v = (t[name].repeat_interleave(q.shape[2] // t["k"].shape[2], 2) for name in "kv")
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[-1] ** 0.5
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    if "alibi_slopes" in t:
        scores = scores - t["alibi_slopes"][..., None, None] * distance(*visible.shape).abs()
    scores = scores.masked_fill(~visible, -torch.inf)
    if "sinks" in t:
        scores = torch.cat([scores, t["sinks"].view(-1, 1, 1).expand_as(scores[..., :1])], -1)
    return torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1)[..., : k.shape[1]], v)


def distance(queries: int, keys: int) -> torch.Tensor:
    return torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)


def layer(t: Tensors, visible: torch.Tensor, heads: int, kv_heads: int) -> torch.Tensor:
    x = t["x"]
    normed = torch.nn.functional.rms_norm(x, x.shape[-1:], t["norm_gain"], 1e-6)
    projected = (normed @ t["w_qkv"].T).unflatten(-1, (heads + 2 * kv_heads, -1))
    q, k, v = projected.split([heads, kv_heads, kv_heads], 2)
    half = q.shape[-1] // 2
    rates = 10000 ** (-torch.arange(half, dtype=torch.float64) / half)
    turn = torch.exp(1j * torch.arange(x.shape[1])[:, None, None] * rates)

    def rotated(pairs: torch.Tensor) -> torch.Tensor:
        turned = torch.complex(pairs[..., :half], pairs[..., half:]) * turn
        return torch.cat([turned.real, turned.imag], -1)

    return attention({"q": rotated(q), "k": rotated(k), "v": v}, visible).flatten(2) @ t["w_out"].T


def agrees(binary: str, flags: str, visible: torch.Tensor, softcap: float = 0) -> bool:
    shape = "--backward --dtype fp32 --ranks 3 --batch 2 --heads 6 --kv-heads 2 --head-dim 16"
    lengths = f"--query-len {visible.shape[0]} --seq-len {visible.shape[1]}"
    saved = saved_run(binary, f"--device cpu {shape} {lengths} {flags}")
    t = {name: tensor.double().requires_grad_() for name, tensor in saved.items()}
    out = layer(t, visible, 6, 2) if "x" in t else attention(t, visible, softcap)
    out.backward(t["dout"])
    exact = {"out": out.detach(), **{f"d{name}": t[name].grad for name in "qkvx" if name in t}}
    errors = {n: float((saved[n] - e).abs().max() / e.abs().max()) for n, e in exact.items()}
    print(f"{flags}: " + ", ".join(f"{name} {error:.1e}" for name, error in errors.items()))
    return all(error < TOLERANCE for error in errors.values())


def main(binary: str) -> int:
    gap = distance(70, 70)
    document = torch.repeat_interleave(torch.tensor([30, 1, 39]))
    verdicts = [
        agrees(binary, "--algorithm ring --mask none", gap < 70),
        agrees(binary, "--algorithm striped", gap >= 0),
        agrees(binary, "--algorithm ring --value-dim 8", distance(25, 70) >= 0),
        agrees(
            binary, "--algorithm striped --mask none --window 9 --alibi", distance(73, 70).abs() < 9
        ),
        agrees(
            binary,
            "--algorithm ring --documents 30,1,39",
            (gap >= 0) & (document[:, None] == document),
        ),
        agrees(binary, "--algorithm striped --softcap 2 --alibi --sinks", gap >= 0, softcap=2),
        agrees(binary, "--algorithm striped --layer --dim 40 --rotary", gap >= 0),
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

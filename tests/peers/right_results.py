"""Writes right results, from PyTorch and from transformers, as cases for `ringbench check`.

Each function writes one family of cases under `root`, and yields them.
"""

from __future__ import annotations

import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gpt2
import loose_attention
import numpy as np
import torch
import torch.distributed as dist
from check_cases import Case
from gloo_ranks import run_on_ranks, shard_positions
from pytorch_attention import DTYPES, attention, converted, drawn
from safetensors.torch import load_file
from saved_run import Tensors
from torch.nn.attention import SDPBackend, sdpa_kernel

sys.path.append(str(Path(__file__).parents[2] / "tool" / "python"))

from ringbench_rank.adapters import torch as ring

LAYOUT = "--layout bhsd"
BACKENDS = {"flash": SDPBackend.FLASH_ATTENTION, "math": SDPBackend.MATH}
RANKS = 4
LOSS_SCALE = 2.0**16  # PyTorch's GradScaler starts at this scale.


def written(folder: Path, tensors: Tensors, flags: str = "") -> Case:
    return Case(folder, f"{LAYOUT} {flags}").create().save(tensors)


def causal(folder: Path, inputs: Tensors, backend: str = "flash") -> Case:
    with sdpa_kernel(BACKENDS[backend]):
        return written(folder, inputs | attention(inputs, is_causal=True))


def common_inputs() -> dict[str, Tensors]:
    """Random inputs and GPT-2's activations in each dtype, under names like `gpt2-layer4.bf16`."""
    inputs = {f"random.{name}": drawn(1, 4, 2, 1024, 64, dtype) for name, dtype in DTYPES.items()}
    for layer, activations in gpt2.activations().items():
        for name, dtype in DTYPES.items():
            tensors = {key: each.transpose(1, 2).contiguous() for key, each in activations.items()}
            if dtype == torch.float16:
                tensors["dout"] = LOSS_SCALE * tensors["dout"]
            inputs[f"gpt2-layer{layer}.{name}"] = converted(tensors, dtype)
    return inputs


def backends(root: Path, common: dict[str, Tensors]) -> Iterator[Case]:
    for backend in BACKENDS:
        for name, inputs in common.items():
            yield causal(root / f"{backend}.{name}", inputs, backend)


def pytorch_ring(root: Path, common: dict[str, Tensors]) -> Iterator[Case]:
    """PyTorch's context parallelism over gloo, as `--impl torch` runs it."""
    flags = f"{LAYOUT} --shards head-tail"
    cases = {name: Case(root / f"pytorch-ring.{name}", flags).create() for name in common}

    def run_rank() -> None:
        rank = dist.get_rank()
        for name, inputs in common.items():
            rows = shard_positions("head-tail", rank, RANKS, inputs["q"].shape[2])
            shard = {key: tensor[:, :, rows] for key, tensor in inputs.items()}
            cases[name].save(shard | pytorch_ring_results(shard), f"rank{rank}")

    run_on_ranks(RANKS, run_rank)
    yield from cases.values()


def pytorch_ring_results(shard: Tensors) -> Tensors:
    q, k, v = (shard[name].clone().requires_grad_() for name in "qkv")
    out, lse = ring.attention(
        q, k, v, group=dist.group.WORLD, causal=True, scale=q.shape[-1] ** -0.5
    )
    dq, dk, dv = torch.autograd.grad(out, (q, k, v), shard["dout"])
    return {"out": out.detach(), "lse": lse, "dq": dq, "dk": dk, "dv": dv}


def unusual_douts(root: Path) -> Iterator[Case]:
    """The ones that `out.sum().backward()` gives, and values as small as those of training."""
    for name, dtype in DTYPES.items():
        for tokens, heads, kv_heads in ((1024, 4, 2), (8192, 1, 1)):
            inputs = drawn(1, heads, kv_heads, tokens, 64, dtype)
            inputs["dout"] = torch.ones_like(inputs["dout"])
            yield causal(root / f"dout-ones-{tokens // 1024}k.{name}", inputs)
    inputs = drawn(1, 4, 2, 1024, 64, torch.bfloat16)
    inputs["dout"] *= 1e-6
    yield causal(root / "dout-tiny.bf16", inputs)


def dense_dout(root: Path, tokens: int) -> Iterator[Case]:
    for name, dtype in DTYPES.items():
        inputs = drawn(1, 1, 1, tokens, 64, dtype)
        yield causal(root / f"dout-dense-{tokens // 1024}k.{name}", inputs)


def prescaled_queries(root: Path) -> Iterator[Case]:
    inputs = drawn(1, 4, 4, 1024, 128, torch.bfloat16)
    yield written(root / "prescaled-q.bf16", inputs | loose_attention.prescaled(inputs))


def dense_masks(root: Path) -> Iterator[Case]:
    """Causal masks with padding on the left of one batch row, whose queries there see no key."""
    tokens, padding = 384, 50
    visible = torch.ones(2, 1, tokens, tokens, dtype=torch.bool).tril()
    visible[1, :, :, :padding] = False
    for name, dtype in DTYPES.items():
        inputs = drawn(2, 4, 2, tokens, 64, dtype)
        bias = torch.randn(visible.shape).to(dtype)
        lowest = torch.zeros_like(bias).masked_fill(~visible, torch.finfo(dtype).min)
        masks = {"boolean": visible, "bias": bias.masked_fill(~visible, -torch.inf)}
        variants = {kind: inputs | {"attn_mask": mask} for kind, mask in masks.items()}
        unpadded_dout = inputs["dout"] * visible.any(-1, keepdim=True)
        variants["lowest"] = inputs | {"attn_mask": lowest, "dout": unpadded_dout}
        for kind, given in variants.items():
            for backend in BACKENDS:
                yield masked(root / f"mask-{kind}.{backend}.{name}", given, backend)

        # The flash kernel is left out here, because its gradients are wrong in bf16 and fp32. The
        # lowest float absorbs the log of the key count in the LSE of a row that sees no key, so
        # the backward pass gives each of that row's keys a weight of 1.
        given = inputs | {"attn_mask": lowest}
        yield masked(root / f"mask-lowest-dense-dout.math.{name}", given, "math")


def masked(folder: Path, inputs: Tensors, backend: str) -> Case:
    with sdpa_kernel(BACKENDS[backend]):
        return written(folder, inputs | attention(inputs, attn_mask=inputs["attn_mask"]))


def allowances(root: Path, common: dict[str, Tensors]) -> Iterator[Case]:
    """Results that pass under an `--allow`. Those with rounded scores must fail without it."""

    def refused(name: str, tensors: Tensors, allowance: str) -> Case:
        return Case(root / name, LAYOUT, "fail", allowance).create().save(tensors)

    def allowed(name: str, tensors: Tensors, allowance: str) -> Case:
        return written(root / f"{name}.allowed", tensors, f"--allow {allowance}")

    for layer in gpt2.LAYERS:
        name = f"gpt2-layer{layer}.bf16"
        tensors = common[name] | loose_attention.eager(common[name])
        yield allowed(f"eager.{name}", tensors, "16-bit-scores")
        # In layer 11 the error is about that of a flash kernel, so either verdict is right.
        if layer != 11:
            yield refused(f"eager.{name}", tensors, "16-bit-scores")

    quantised = {
        "random.bf16": drawn(1, 4, 4, 1024, 64, torch.bfloat16),
        "random.fp16": drawn(1, 4, 4, 1024, 64, torch.float16),
        "gpt2-layer11.bf16": common["gpt2-layer11.bf16"],
    }
    for name, inputs in quantised.items():
        tensors = inputs | loose_attention.int8(inputs)
        yield allowed(f"int8.{name}", tensors, "8-bit-scores")
        yield refused(f"int8.{name}", tensors, "8-bit-scores")

    inputs = drawn(1, 2, 2, 4096, 64, torch.bfloat16)
    tensors = inputs | loose_attention.ring_with_16_bit_sums(inputs, ranks=128)
    yield allowed("128-hops.bf16", tensors, "16-bit-sums")


def random_shapes(root: Path, count: int) -> Iterator[Case]:
    """Odd shapes, masks and sizes of values. Some are saved by NumPy, in Fortran's order."""
    for seed in range(count):
        draw = random.Random(seed)
        name = list(DTYPES)[seed % len(DTYPES)]
        tokens = draw.choice([1, 7, 64, 190, 301, 513, 767, 1100])
        batch, kv_heads = draw.choice([(1, 1), (1, 2), (2, 1)]) if tokens < 500 else (1, 1)
        heads, dim = kv_heads * draw.choice([1, 1, 2, 4]), draw.choice([1, 8, 16, 64, 128])
        inputs = drawn(batch, heads, kv_heads, tokens, dim, DTYPES[name], seed)
        inputs["q"] *= draw.choice([0, 1, 1, 4, 16])
        inputs["v"] += draw.choice([0, 0, 2])
        distance = torch.arange(tokens)[:, None] - torch.arange(tokens)
        masks: dict[str, dict[str, Any]] = {
            "--mask none": {},
            "--mask causal": {"is_causal": True},
            "--window 33": {"attn_mask": (distance >= 0) & (distance < 33)},
        }
        flags = draw.choice(list(masks))
        tensors = inputs | attention(inputs, **masks[flags])
        case = Case(root / f"shape-{seed:03}.{name}", f"{LAYOUT} {flags}").create()
        if name != "bf16" and seed % 2 == 0:
            arrays: dict[str, Any] = {n: np.asfortranarray(t.numpy()) for n, t in tensors.items()}
            np.savez_compressed(case.folder / "tensors.npz", **arrays)
        else:
            case.save(tensors)
        yield case


def needles(root: Path, binary: Path, length: str) -> Iterator[Case]:
    """The inputs of `validate --save-inputs`, whose `dout` is zero outside a few rows."""
    for name in DTYPES:
        case = Case(root / f"needles-{length}.{name}", LAYOUT).create()
        path = case.folder / "inputs.safetensors"
        shape = f"--seq-len {length} --heads 1 --head-dim 64 --dtype {name} {LAYOUT}"
        command = f"validate --pattern needle --backward {shape} --save-inputs"
        subprocess.run([str(binary), *command.split(), str(path)], check=True, capture_output=True)
        yield case.save(attention(load_file(path), is_causal=True), "results")

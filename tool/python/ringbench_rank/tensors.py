"""Moves tensors between the worker's shared memory and the form that the function takes.

In shared memory every tensor is dense, with the axes [batch, rows, heads, dim].
"""

from __future__ import annotations

import math
import os
from typing import NamedTuple

import torch
from torch import Tensor

from . import descriptors
from .channel import Message

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
INPUT_DTYPES = DTYPES | {"fp8": torch.float8_e4m3fn}

ALIGNMENT = 64


class Output(NamedTuple):
    name: str
    tensor: Tensor
    reading: int = 0  # See RankOutput in tool/impl/messages.hpp.


def view_of(memory: Tensor, entry: Message) -> Tensor:
    dtype = INPUT_DTYPES[entry["dtype"]]
    size = math.prod(entry["shape"]) * dtype.itemsize
    return memory[entry["offset"] :][:size].view(dtype).view(entry["shape"])


def mapped(descriptor: int, shared: bool) -> Tensor:
    size = os.fstat(descriptor).st_size
    return torch.from_file(f"/proc/self/fd/{descriptor}", shared, size, dtype=torch.uint8)


def read_inputs(calls: list[list[Message]]) -> list[dict[str, Tensor]]:
    memory = mapped(descriptors.INPUTS, shared=False)
    return [{entry["name"]: view_of(memory, entry) for entry in call} for call in calls]


def write_outputs(calls: list[list[Output]]) -> list[list[Message]]:
    names = {dtype: name for name, dtype in DTYPES.items()}
    listed: list[list[Message]] = []
    end = 0
    for call in calls:
        listed.append([])
        for name, tensor, reading in call:
            form = {"dtype": names[tensor.dtype], "shape": tensor.shape, "offset": end}
            listed[-1].append({"name": name, "reading": reading, **form})
            end += tensor.nbytes + -tensor.nbytes % ALIGNMENT
    os.ftruncate(descriptors.OUTPUTS, end + ALIGNMENT)  # An empty file cannot be mapped.
    memory = mapped(descriptors.OUTPUTS, shared=True)
    for call, entries in zip(calls, listed):
        for output, entry in zip(call, entries):
            view_of(memory, entry).copy_(output.tensor.detach())
    return listed


def to_layout(tensor: Tensor, layout: str) -> Tensor:
    if layout == "thd":
        return tensor[0]
    return tensor.permute(["bshd".index(axis) for axis in layout])


def from_layout(tensor: Tensor, layout: str) -> Tensor:
    if layout == "thd":
        return tensor[None]
    return tensor.permute([layout.index(axis) for axis in "bshd"])


def are_equal(a: Tensor, b: Tensor) -> bool:
    if a.dtype == b.dtype == torch.float8_e4m3fn:  # Few of PyTorch's operations take fp8.
        a, b = a.view(torch.uint8), b.view(torch.uint8)
    return bool(torch.equal(a, b))


def copy_of(tensor: Tensor, strided: bool) -> Tensor:
    """A copy that autograd follows.

    A strided one is what a fused projection gives: a slice of a wider tensor, here with NaN beside
    it, whose last two axes before the head dim are transposed.
    """
    if not strided:
        return tensor.clone(memory_format=torch.contiguous_format)
    transposed = tensor.transpose(-2, -3)
    dim = tensor.shape[-1]
    wide = tensor.new_full((*transposed.shape[:-1], 2 * dim), math.nan)
    wide[..., :dim] = transposed
    return wide[..., :dim].transpose(-2, -3)

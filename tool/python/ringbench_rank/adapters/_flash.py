"""What the adapters of libraries that are built on FlashAttention 2 share."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
from types import ModuleType, SimpleNamespace

import torch
import torch.distributed as dist

from . import _flash_interface
from ._common import on_gpus
from ._flash_interface import HEAD_DIM_STEP, MAX_HEAD_DIM

LACKS_TORCHSCRIPT = not hasattr(torch.jit, "script")
send_between_ranks = dist.batch_isend_irecv


def put_module(name: str, **attributes: object) -> None:
    """Makes `import name` give a module with these attributes, whatever is installed."""
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    vars(module).update(attributes)
    sys.modules[name] = module


def send_or_copy(operations: list[dist.P2POp]) -> list[dist.Work]:
    """A ring of one rank sends dK and dV to itself, which NCCL can do and gloo cannot."""
    if any(operation.peer != dist.get_rank() for operation in operations):
        return list(send_between_ranks(operations))
    sent = [operation.tensor for operation in operations if operation.op is dist.isend]
    buffers = [operation.tensor for operation in operations if operation.op is dist.irecv]
    for buffer, tensor in zip(buffers, sent):
        buffer.copy_(tensor)
    return []


def import_library(name: str) -> ModuleType:
    """Imports a library that calls flash_attn. On CPUs it finds the stand-in under that name."""
    if not on_gpus():
        put_module(
            "flash_attn",
            __version__=_flash_interface.VERSION,
            flash_attn_interface=_flash_interface,
            flash_attn_func=None,  # yunchang imports it, but its rings do not call it.
        )
        sys.modules["flash_attn.flash_attn_interface"] = _flash_interface
        vars(dist)["batch_isend_irecv"] = send_or_copy
    if LACKS_TORCHSCRIPT:
        vars(torch.jit)["script"] = lambda function: function
    return importlib.import_module(name)


def import_notes() -> list[str]:
    if not LACKS_TORCHSCRIPT:
        return []
    return [
        "The library needs torch.jit.script to import, and this PyTorch has none, so the functions "
        "that it decorates ran uncompiled."
    ]


def kernel_notes() -> list[str]:
    if on_gpus():
        return []
    return [
        "A CPU stand-in in plain PyTorch took the place of FlashAttention 2's CUDA kernels, so "
        "times do not show the library's speed."
    ]


def ring_notes(case: SimpleNamespace, ring_ranks: int) -> list[str]:
    if on_gpus() or ring_ranks > 1 or not case.backward:
        return []
    return ["A ring of one rank sends to itself. gloo cannot do that, so a copy took its place."]


def why_kernel_refuses(case: SimpleNamespace) -> str | None:
    if case.dtype not in ("bf16", "fp16"):
        return "FlashAttention takes only bf16 and fp16"
    if case.head_dim > MAX_HEAD_DIM or case.head_dim % HEAD_DIM_STEP:
        return f"the head dim must be a multiple of {HEAD_DIM_STEP}, up to {MAX_HEAD_DIM}"
    if case.value_dim != case.head_dim:
        return "FlashAttention needs V as wide as K"
    return None


def why_uneven(case: SimpleNamespace) -> str | None:
    """No function of these libraries is told another rank's length, and their tests assert this."""
    if case.seq_len % case.ranks:
        return "it needs shards of one length"
    return None


def why_no_zigzag(case: SimpleNamespace, ring_ranks: int) -> str | None:
    if "causal" not in case.mask:
        return "its zigzag needs a causal mask"
    if any(length % (2 * ring_ranks) for length in case.documents or [case.seq_len]):
        return "its zigzag needs chunks of one length"
    return None

"""yunchang's basic ring over PyTorch's flash kernel (AttnType.TORCH_FLASH), for inference."""

from __future__ import annotations

from types import SimpleNamespace

import torch
import torch.distributed as dist

from . import _flash, _yunchang
from ._common import on_gpus

if not on_gpus():
    _yunchang.library.kernels.attention._scaled_dot_product_flash_attention = (
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    )

distribution = _yunchang.DISTRIBUTION
attention = _yunchang.attention


def supports(case: SimpleNamespace) -> bool | str:
    if case.backward:
        return _yunchang.NO_BACKWARD
    # PyTorch's CUDA kernel is FlashAttention 2, and has its limits.
    return _flash.why_kernel_refuses(case) or _flash.why_uneven(case) or True


def notes(case: SimpleNamespace) -> list[str]:
    if on_gpus():
        return _flash.import_notes()
    return ["PyTorch's CPU flash kernel stood in for its CUDA one.", *_flash.import_notes()]


def setup(case: SimpleNamespace, group: dist.ProcessGroup) -> None:
    _yunchang.make_layer(group, "basic", "TORCH_FLASH")

"""Confirms the defects of yunchang, over PyTorch's CPU kernels on three ranks.

Each lies in the library's Python source, which is the same on a GPU.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any
from unittest import mock

import confirmation
import over_cpu_flash
import torch
import torch.distributed as dist
from confirmation import Defect, failed_tensors
from over_cpu_flash import RANKS, Problem
from torch import Tensor

over_cpu_flash.prepare_imports()

import yunchang  # noqa: E402

KERNELS = "yunchang.kernels.attention"
PYTORCH_FORMS = ("yunchang-torch-flash", "yunchang-torch-math")
WINDOW = 20

# AttnType.TORCH_FLASH names the CUDA kernel.
yunchang.kernels.attention._scaled_dot_product_flash_attention = (
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
)


def layer(kernel: str = "FA", ring_type: str = "basic", ring: int = RANKS) -> Callable[..., Tensor]:
    yunchang.set_seq_parallel_pg(1, ring, dist.get_rank(), RANKS)
    attention: Callable[..., Tensor] = yunchang.LongContextAttention(
        ring_impl_type=ring_type, attn_type=yunchang.kernels.AttnType[kernel]
    )
    return attention


def whole(tokens: Tensor) -> Tensor:
    return tokens


def zigzag(tokens: Tensor) -> Tensor:
    chunks = tokens.chunk(2 * RANKS)
    return torch.cat([chunks[dist.get_rank()], chunks[-1 - dist.get_rank()]])


def unsharded_window_error(kernel: str, ring_type: str = "basic") -> float:
    return Problem(window=WINDOW, shard=whole).error(layer(kernel, ring_type, ring=1))


def ignored_options_error(kernel: str) -> float:
    """One rank is given a soft cap, and then a window. The lesser error is returned."""
    attention = functools.partial(layer(kernel, ring=1), softcap=2)
    return min(Problem(softcap=2, shard=whole).error(attention), unsharded_window_error(kernel))


def grouped_heads_error() -> float:
    try:
        return Problem(kv_heads=2, shard=whole).error(layer("TORCH_MATH", ring=1))
    except RuntimeError as error:
        if "must match the size" not in str(error):
            raise
        return math.inf


def mended_grouped_heads_error() -> float:
    functional = torch.nn.functional
    grouped = functools.partial(functional.scaled_dot_product_attention, enable_gqa=True)
    with mock.patch.object(functional, "scaled_dot_product_attention", grouped):
        return grouped_heads_error()


def is_hybrid_zigzag(result: dict[str, Any]) -> bool:
    return result["case"]["impl"] == "yunchang-hybrid" and "causal" in result["case"]["mask"]


def is_wrong_window(result: dict[str, Any]) -> bool:
    return bool(result["case"]["window"] and failed_tensors(result))


def is_wrong_ring(result: dict[str, Any]) -> bool:
    return bool(result["case"]["ranks"] > 1 and failed_tensors(result))


def is_slightly_wrong_ring(result: dict[str, Any]) -> bool:
    shares = [check["share_of_bound"] for check in result["checks"]]
    return is_wrong_ring(result) and all(share is not None and share < 4 for share in shares)


def is_wrong_option(result: dict[str, Any]) -> bool:
    return is_wrong_window(result) or bool(result["case"]["softcap"] and failed_tensors(result))


def is_crash_of_grouped_heads(result: dict[str, Any]) -> bool:
    return result["outcome"] == "crashed" and "must match the size" in result["reason"]


DEFECTS = [
    Defect(
        impls=("yunchang", "yunchang-hybrid"),
        says="The basic ring applies the window to each block of keys as if the block began where "
        "the queries do, so queries see distant keys and miss near ones.",
        source=("yunchang.ring.ring_flash_attn", "block_out, block_lse = fn("),
        ranks=RANKS,
        measure=lambda: Problem(window=WINDOW).error(layer()),
        control=lambda: unsharded_window_error("FA"),
        explains=lambda result: is_wrong_window(result) and not is_hybrid_zigzag(result),
    ),
    Defect(
        impls=("yunchang-zigzag", "yunchang-hybrid"),
        says="The zigzag ring also counts the window within each block, and not in the sequence. "
        "A query that it leaves without keys in a block gets FlashAttention's LSE of +inf, which "
        "the merge turns into NaN.",
        source=("yunchang.ring.zigzag_ring_flash_attn", "block_out, block_lse = fn("),
        ranks=RANKS,
        measure=lambda: Problem(window=WINDOW, shard=zigzag).error(layer(ring_type="zigzag")),
        control=lambda: unsharded_window_error("FA", "zigzag"),
        explains=lambda result: is_wrong_window(result) and "causal" in result["case"]["mask"],
    ),
    Defect(
        impls=("yunchang", "yunchang-hybrid"),
        says="The basic ring rounds dQ to bf16 whatever the dtype, so an fp16 `dq` loses three "
        "bits. This is looser rounding, which passes with a note.",
        source=("yunchang.ring.ring_flash_attn", "return dq.to(torch.bfloat16)"),
        ranks=RANKS,
        measure=lambda: over_cpu_flash.fp16_dq_error(layer()),
        control=lambda: over_cpu_flash.mended_fp16_dq_error(layer()),
        explains=lambda result: (
            over_cpu_flash.has_only_wrong_fp16_dq(result) and not is_hybrid_zigzag(result)
        ),
    ),
    Defect(
        impls=("yunchang-torch-flash",),
        says="With PyTorch's kernels the LSE is rounded to the inputs' dtype, and is merged in it. "
        "This is looser rounding, which grows with the LSE. In the suite, `--allow 16-bit-sums` "
        "accepts it.",
        source=(KERNELS, "lse = lse.to(q.dtype)"),
        ranks=RANKS,
        measure=lambda: Problem(mean=2).error(layer("TORCH_FLASH")),
        control=lambda: Problem(mean=2).error(layer("FA")),
        explains=is_slightly_wrong_ring,
    ),
    Defect(
        impls=("yunchang-torch-math",),
        says="With the math kernel every block's LSE is 0, so a ring gives each block the same "
        "weight.",
        source=(KERNELS, "# For math backend, LSE is not available"),
        ranks=RANKS,
        measure=lambda: Problem().error(layer("TORCH_MATH")),
        control=lambda: Problem(shard=whole).error(layer("TORCH_MATH", ring=1)),
        explains=is_wrong_ring,
    ),
    Defect(
        impls=PYTORCH_FORMS,
        says="With PyTorch's kernels `window_size` and `softcap` are accepted and ignored.",
        source=(KERNELS, "def pytorch_attn_forward("),
        ranks=RANKS,
        measure=lambda: min(map(ignored_options_error, ("TORCH_FLASH", "TORCH_MATH"))),
        control=lambda: Problem(shard=whole).error(layer("TORCH_FLASH", ring=1)),
        explains=is_wrong_option,
    ),
    Defect(
        impls=("yunchang-torch-math",),
        says="The math kernel is called without `enable_gqa`, so grouped heads raise an error.",
        source=(KERNELS, "SDPBackend.MATH]):"),
        ranks=RANKS,
        measure=grouped_heads_error,
        control=mended_grouped_heads_error,
        explains=is_crash_of_grouped_heads,
    ),
]

if __name__ == "__main__":
    confirmation.main(DEFECTS)

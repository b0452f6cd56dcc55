"""Confirms the defects of ring-flash-attn, over PyTorch's CPU flash kernel on three ranks.

Each lies in the library's Python source, which is the same on a GPU.
"""

from __future__ import annotations

import confirmation
import over_cpu_flash
from confirmation import Defect

over_cpu_flash.prepare_imports()

from ring_flash_attn import ring_flash_attn_func  # noqa: E402

DEFECTS = [
    Defect(
        impls=("ring-flash-attn",),
        says="The basic ring rounds dQ to bf16 whatever the dtype, so an fp16 `dq` loses three "
        "bits. This is looser rounding, which passes with a note.",
        source=("ring_flash_attn.ring_flash_attn", "return dq.to(torch.bfloat16)"),
        ranks=over_cpu_flash.RANKS,
        measure=lambda: over_cpu_flash.fp16_dq_error(ring_flash_attn_func),
        control=lambda: over_cpu_flash.mended_fp16_dq_error(ring_flash_attn_func),
        explains=over_cpu_flash.has_only_wrong_fp16_dq,
    ),
]

if __name__ == "__main__":
    confirmation.main(DEFECTS)

"""For `--impl`: the tests' attention that takes every keyword, and copies that each ignore one."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

sys.path.append(str(Path(__file__).resolve().parents[1] / "impl"))
from functions import attention

# The value of each keyword when its feature is off. That of the scale depends on q.
OFF = {
    "causal": True,
    "scale": None,
    "window_size": (-1, -1),
    "cu_seqlens": None,
    "lengths": None,
    "softcap": 0.0,
    "alibi_slopes": None,
    "sinks": None,
}


def ignoring(*names: str) -> Callable[..., Any]:
    def function(q: Tensor, k: Tensor, v: Tensor, **keywords: Any) -> Any:
        off = OFF | {"scale": q.shape[-1] ** -0.5}
        return attention(q, k, v, **keywords | {name: off[name] for name in names})

    return function


ignores_both_masks = ignoring("window_size", "cu_seqlens")
for keyword in OFF:
    globals()[f"ignores_{keyword}"] = ignoring(keyword)

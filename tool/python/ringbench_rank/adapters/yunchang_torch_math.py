"""yunchang's basic ring over PyTorch's math kernel (AttnType.TORCH_MATH), for inference.

That kernel runs on CPUs too, so nothing stands in for it.
"""

from __future__ import annotations

from types import SimpleNamespace

import torch.distributed as dist

from . import _flash, _yunchang

distribution = _yunchang.DISTRIBUTION
attention = _yunchang.attention


def supports(case: SimpleNamespace) -> bool | str:
    if case.backward:
        return _yunchang.NO_BACKWARD
    return _flash.why_uneven(case) or True


def notes(case: SimpleNamespace) -> list[str]:
    return _flash.import_notes()


def setup(case: SimpleNamespace, group: dist.ProcessGroup) -> None:
    _yunchang.make_layer(group, "basic", "TORCH_MATH")

"""Saves PyTorch tensors and NumPy arrays as safetensors, which the command reads.

PyTorch is optional, so it is imported only once a value has proved to be one of its tensors.
"""

from __future__ import annotations

import os
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

# NumPy and PyTorch give these the same names. NumPy has bfloat16 and fp8 from ml_dtypes.
FP8 = "float8_e4m3fn"
_DTYPES = frozenset(
    ["bool", FP8, "bfloat16", "float16", "float32", "float64"]
    + [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
)


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def host_copy(name: str, value: Any) -> Any:
    """A contiguous copy in host memory, outside autograd: a tensor for a tensor, else an array.

    Raises TypeError for a value that a file cannot hold faithfully.
    """
    if is_torch_tensor(value):
        return _copy_of_tensor(name, value)
    return _copy_of_array(name, value)


def write_tensors(
    path: str | os.PathLike[str],
    tensors: Mapping[str, Any],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes tensors, arrays and lists of numbers to `path`, which appears whole or not at all."""
    write_host_copies(
        path, {name: host_copy(name, value) for name, value in tensors.items()}, metadata
    )


def write_host_copies(
    path: str | os.PathLike[str],
    copies: Mapping[str, Any],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """As `write_tensors`, for what `host_copy` returned."""
    from safetensors import SafetensorError

    target = Path(path)
    # The name is hidden and has another suffix, so that no glob for results finds half a file.
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        _save(str(partial), copies, dict(metadata) if metadata else None)
        partial.replace(target)
    except SafetensorError as error:
        raise OSError(f"cannot write {target}: {error}") from error
    finally:
        partial.unlink(missing_ok=True)


def _save(path: str, copies: Mapping[str, Any], metadata: dict[str, str] | None) -> None:
    if any(is_torch_tensor(value) for value in copies.values()):
        import safetensors.torch

        tensors = {name: _as_tensor(value) for name, value in copies.items()}
        safetensors.torch.save_file(tensors, path, metadata)
    else:
        import safetensors.numpy

        safetensors.numpy.save_file(dict(copies), path, metadata)


def _copy_of_tensor(name: str, tensor: Any) -> Any:
    import torch

    if hasattr(tensor, "to_local"):
        raise TypeError(f"'{name}' is a DTensor; pass its .to_local() or its .full_tensor()")
    if tensor.is_nested:
        raise TypeError(
            f"'{name}' is a nested tensor; pass its .values(), with its .offsets() as cu_seqlens"
        )
    if tensor.layout != torch.strided:
        raise TypeError(f"'{name}' has the layout {tensor.layout}; pass its .to_dense()")
    if tensor.is_meta:
        raise TypeError(f"'{name}' is on the meta device and has no values; pass a real tensor")
    _require_dtype(name, str(tensor.dtype).removeprefix("torch."))
    copy = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    # A wrapper that only defers its values, as a collective's result does, has given them by now.
    if type(copy).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(
            f"'{name}' is a {type(tensor).__name__}, whose memory does not hold its values; "
            "pass a plain tensor"
        )
    return copy


def _copy_of_array(name: str, value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"'{name}' is a masked array; pass its .filled(0), and the mask by itself")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"'{name}' is not an array of numbers: {error}") from error
    if array.dtype.kind in "OSU":
        raise TypeError(
            f"'{name}' is a {type(value).__name__} that does not hold numbers; "
            "pass a PyTorch tensor, a NumPy array or a list of numbers"
        )
    _require_dtype(name, array.dtype.name)
    if array.dtype.isnative:
        return array.copy(order="C")
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _require_dtype(name: str, dtype: str) -> None:
    if dtype.startswith("float8") and dtype != FP8:
        raise TypeError(
            f"'{name}' has the dtype {dtype}, but the only fp8 that can be judged is {FP8}; "
            "convert it to the dtype of the output, and multiply its scale in"
        )
    if dtype not in _DTYPES:
        raise TypeError(
            f"'{name}' has the dtype {dtype}; pass bfloat16, float16, float32 or float64, "
            "or bool or integers for a mask or ids"
        )


def _as_tensor(copy: Any) -> Any:
    import torch

    if is_torch_tensor(copy):
        return copy
    if copy.dtype.name == "bfloat16":
        return torch.from_numpy(copy.view(np.int16)).view(torch.bfloat16)
    if copy.dtype.name == FP8:
        return torch.from_numpy(copy.view(np.uint8)).view(torch.float8_e4m3fn)
    return torch.from_numpy(copy)

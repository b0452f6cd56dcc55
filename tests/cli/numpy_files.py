"""Writes .npy and .npz files as NumPy does, without NumPy."""

import io
import itertools
import struct
import zipfile
from unittest import mock

from harness import Tensor

CODES = {"BF16": "V2", "F16": "f2", "F32": "f4", "F64": "f8", "I32": "i4", "I64": "i8"}


def transposed(tensor, axes):
    strides = [1] * len(axes)
    for axis in reversed(range(len(axes) - 1)):
        strides[axis] = strides[axis + 1] * tensor.shape[axis + 1]
    offsets = [range(0, tensor.shape[a] * strides[a], strides[a]) for a in axes]
    values = (tensor.values[sum(parts)] for parts in itertools.product(*offsets))
    return Tensor([tensor.shape[axis] for axis in axes], values, tensor.dtype)


def npy_header(descr, shape, fortran=False, version=1):
    text = f"{ {'descr': descr, 'fortran_order': fortran, 'shape': tuple(shape)} }  \n".encode()
    length = struct.pack("<H" if version == 1 else "<I", len(text))
    return b"\x93NUMPY" + bytes([version, 0]) + length + text


def npy_bytes(tensor, big_endian=False, fortran=False, version=1):
    axes = range(len(tensor.shape))
    data = (transposed(tensor, axes[::-1]) if fortran else tensor).pack()
    code = CODES[tensor.dtype]
    if big_endian:
        width = int(code[1])
        data = b"".join(data[i : i + width][::-1] for i in range(0, len(data), width))
    return npy_header((">" if big_endian else "<") + code, tensor.shape, fortran, version) + data


def npz_bytes(tensors, compression=zipfile.ZIP_STORED, huge=False):
    """With `huge`, sizes and offsets are written as they are beyond 4 GB."""
    content = io.BytesIO()
    limit = mock.patch("zipfile.ZIP64_LIMIT", 1 if huge else zipfile.ZIP64_LIMIT)
    with limit, zipfile.ZipFile(content, "w") as archive:
        for name, tensor in tensors.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = compression
            with archive.open(entry, "w", force_zip64=True) as member:
                member.write(tensor if isinstance(tensor, bytes) else npy_bytes(tensor))
    return content.getvalue()

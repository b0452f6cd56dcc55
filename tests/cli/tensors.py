"""Tensors for tests, as NumPy arrays, and the bytes of the files that hold them."""

import io
import json
import math
import struct
import zipfile
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import safetensors.numpy

# Importing ml_dtypes also teaches NumPy, and through it safetensors, this type.
bfloat16 = ml_dtypes.bfloat16
e4m3 = ml_dtypes.float8_e4m3fn

SAFETENSORS_TYPES = {
    "BF16": bfloat16,
    "F16": np.float16,
    "F32": np.float32,
    "F8_E4M3": e4m3,
    "I32": np.int32,
}


def wave(shape, rate, dtype=np.float32):
    """Values between -1 and 1 that do not repeat, and differ with the rate."""
    i = np.arange(math.prod(shape))
    return np.sin(rate * i * i + i).reshape(shape).astype(dtype)


def load_tensors(path):
    """Reads what ringbench saves. safetensors' own reader for NumPy lacks fp8."""
    return {
        name: np.frombuffer(t["data"], SAFETENSORS_TYPES[t["dtype"]]).reshape(t["shape"])
        for name, t in safetensors.deserialize(Path(path).read_bytes())
    }


def safetensors_bytes(tensors, metadata=None):
    # safetensors asks for contiguous arrays, which a transposed view is not.
    contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, metadata)


def with_false_entry(content, name, **fields):
    """A safetensors file whose header says these things of one tensor, whatever the data is."""
    end = 8 + struct.unpack("<Q", content[:8])[0]
    header = json.loads(content[8:end])
    header[name].update(fields)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + content[end:]


def npy_bytes(tensor, big_endian=False, fortran=False, version=1):
    if big_endian:
        tensor = tensor.byteswap().view(tensor.dtype.newbyteorder(">"))
    content = io.BytesIO()
    ordered = np.asarray(tensor, order="F" if fortran else "C")
    np.lib.format.write_array(content, ordered, version=(version, 0))
    return content.getvalue()


def npy_header(descr, shape):
    """The start of a .npy file, for a type or a shape that NumPy would not write by itself."""
    content = io.BytesIO()
    fields = {"descr": descr, "fortran_order": False, "shape": tuple(shape)}
    np.lib.format.write_array_header_1_0(content, fields)
    return content.getvalue()


def npz_bytes(tensors, compressed=False, huge=False):
    """With `huge`, sizes and offsets are written as they are beyond 4 GB."""
    content = io.BytesIO()
    save = np.savez_compressed if compressed else np.savez
    with mock.patch("zipfile.ZIP64_LIMIT", 1 if huge else zipfile.ZIP64_LIMIT):
        save(content, **tensors)
    return content.getvalue()

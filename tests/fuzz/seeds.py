"""Writes a small sound file of each kind into a folder, for the fuzzer to start from."""

import pickle
import sys
import zipfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))

from harness import safetensors_bytes, wave
from numpy_files import npy_bytes, npz_bytes

tensors = {"q": wave([1, 2, 1, 2], 1, "BF16"), "k": wave([2, 3], 2, "F64")}
seeds = [
    safetensors_bytes(tensors, lambda header: header.update(__metadata__={"layout": "bhsd"})),
    npy_bytes(wave([2, 1, 3], 1, "F16")),
    npy_bytes(wave([3, 2], 1), big_endian=True, fortran=True, version=2),
    npz_bytes(tensors),
    npz_bytes(tensors, zipfile.ZIP_DEFLATED),
    npz_bytes(tensors, zipfile.ZIP_DEFLATED, huge=True),
    pickle.dumps({"q": [1.0]}),
]
for number, seed in enumerate(seeds):
    Path(sys.argv[1], str(number)).write_bytes(seed)

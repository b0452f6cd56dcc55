"""Writes small sound inputs of each kind into a folder, for the fuzzer to start from."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))

import numpy as np
from captures import metadata_of
from harness import BUILD, ROOT
from tensors import bfloat16, npy_bytes, npz_bytes, safetensors_bytes, wave


def compact(text):
    return json.dumps(json.loads(text), separators=(",", ":")).encode()


def built_in(folder):
    return [compact(file.read_text()) for file in sorted(ROOT.glob(f"configs/{folder}/*.json"))]


def results_of(command):
    words = [BUILD / "ringbench", *command.split(), "--json", "-"]
    return compact(subprocess.run(words, capture_output=True, check=True).stdout)


tensors = {"q": wave([1, 2, 1, 2], 1, bfloat16), "k": wave([2, 3], 2, np.float64)}
# Only the headers of these are read at first, because they are longer than 1,024 bytes.
long_members = {"q": wave([1, 40, 2, 4], 1), "attn_mask": np.zeros([600, 600], bool)}
long_header = {"note": np.zeros(2, [(f"field{i}", "<f4") for i in range(80)])}
tensor_files = [
    safetensors_bytes(tensors, metadata={"layout": "bhsd"}),
    safetensors_bytes(tensors, metadata_of(0, 1, mask="none", lengths="2,", scale="0.5")),
    safetensors_bytes(tensors, metadata_of(1, 2, shards="zigzag", window="3", note="a")),
    npy_bytes(wave([2, 1, 3], 1, np.float16)),
    npy_bytes(wave([3, 2], 1), big_endian=True, fortran=True, version=2),
    npz_bytes(tensors),
    npz_bytes(tensors, compressed=True),
    npz_bytes(tensors, compressed=True, huge=True),
    npz_bytes({"q": long_members["q"]}),
    npz_bytes(long_members, compressed=True),
    npz_bytes(long_members, compressed=True, huge=True),
    npz_bytes(long_header, compressed=True),
    npz_bytes({"q": np.zeros([0, 3], np.float32)}, compressed=True),
    npy_bytes(np.array({"q": 1})),
    pickle.dumps({"q": [1.0]}),
]
flags = [
    b"--seq-len 1k:4k,8_192:24k:8k --ranks=3 --heads 6 --kv-heads 2 --window 1m --scale 1e-3",
    b"--documents 2x7,90 --dropout 0.5 --algorithm hybrid --ulysses-size 2 --ranks 4 --backward",
    b"--documents random:3:50 --seed 7 --page-size 16 --ring-seq-size 4 --dtype half",
    b"--lengths 5,9 --query-lengths 2,3 --query-len 3 --softcap 30 --head-dim 1:4",
    b"--lengths random --batch 3 --layer --dim 24 --rotary --causal=false",
]
tiny = "--device cpu --algorithm ring --heads 1 --head-dim 4 --seq-len 8 --pattern random"
results = [
    results_of(f"sweep {tiny} --ranks 1,2 --samples 2 --breakdown"),
    results_of(f"validate {tiny} --ranks 2 --backward"),
    results_of("advise 2 64k --heads 8 --hardware h200"),
    results_of("advise 1 16k --model llama-3.2-1b --framework megatron"),
]

doctor = json.loads((ROOT / "tests/cli/released/96ece24/doctor.json").read_text())
doctor["doctor"] = {
    "ranks": [{"host": host, "device": "cpu", "cpus": [0], "tflops": 2} for host in "aab"],
    "pairs": [{"from": 0, "to": to, "gb_per_s": 3, "latency_us": 4} for to in (1, 2)],
    "outliers": ["rank 1 is slow."],
    "expect": {"profile": "h200", "shortfalls": ["rank 0 is slow."]},
}
results.append(compact(json.dumps(doctor)))
profiles = [*built_in("hardware"), results[-1]]

# In the order of kParsers in parsers.cpp.
kinds = [tensor_files, flags, *map(built_in, ("suites", "models")), profiles, results]
for parser, seeds in enumerate(kinds):
    assert seeds, parser
    for number, seed in enumerate(seeds):
        Path(sys.argv[1], f"{parser}-{number}").write_bytes(bytes([parser]) + seed)

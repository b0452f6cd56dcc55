"""Runs the binaries in a scratch folder, and reads and writes the files that they use."""

import json
import math
import os
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RINGBENCH_BUILD", ROOT / "build"))
PACKING = {"F16": "e", "F32": "f", "F64": "d", "I32": "i", "I64": "q", "BF16": "H"}


class Tensor:
    def __init__(self, shape, values, dtype="F32"):
        self.shape = list(shape)
        count = math.prod(shape)
        self.values = [values(i) for i in range(count)] if callable(values) else list(values)
        self.dtype = dtype

    def pack(self):
        values = self.values
        if self.dtype == "BF16":
            values = [struct.unpack("<I", struct.pack("<f", v))[0] >> 16 for v in values]
        return struct.pack(f"<{len(values)}{PACKING[self.dtype]}", *values)

    def tokens(self):
        """The values of a [1, tokens, ...] tensor, a list for each token."""
        width = len(self.values) // self.shape[1]
        return [self.values[i : i + width] for i in range(0, len(self.values), width)]


def column(values, dtype="F32"):
    """One batch row and one head of dimension 1."""
    values = list(values)
    return Tensor([1, len(values), 1, 1], values, dtype)


def wave(shape, rate, dtype="F32"):
    return Tensor(shape, lambda i: math.sin(rate * i * i + i), dtype)


def safetensors_bytes(tensors, edit=None):
    header, data = {}, b""
    for name, tensor in tensors.items():
        raw = tensor.pack()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
        data += raw
    if edit:
        edit(header)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def load_tensors(path):
    content = Path(path).read_bytes()
    start = 8 + struct.unpack("<Q", content[:8])[0]
    tensors = {}
    for name, entry in json.loads(content[8:start]).items():
        if name == "__metadata__":
            continue
        first, last = entry["data_offsets"]
        layout = f"<{math.prod(entry['shape'])}{PACKING[entry['dtype']]}"
        values = struct.unpack(layout, content[start + first : start + last])
        if entry["dtype"] == "BF16":
            values = [struct.unpack("<f", struct.pack("<I", v << 16))[0] for v in values]
        tensors[name] = Tensor(entry["shape"], values, entry["dtype"])
    return tensors


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.01)
    return value


class CliTest(unittest.TestCase):
    """Commands run on the CPU even where there is a GPU."""

    binary = "ringbench"
    environment = (("CUDA_VISIBLE_DEVICES", ""),)

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def start(self, command, **variables):
        environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
        environment.update(self.environment)
        environment.update({name: str(value) for name, value in variables.items()})
        words = command.split() if isinstance(command, str) else command
        process = subprocess.Popen(
            [BUILD / self.binary, *words],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def run_command(self, command, code=0, **variables):
        """Returns standard output and standard error."""
        process = self.start(command, **variables)
        out, err = process.communicate(timeout=600)
        self.assertEqual(process.returncode, code, f"{command}\n{out}{err}")
        return out, err

    def report(self, command, code=0, **variables):
        return strict_json(self.run_command(f"{command} --json -", code, **variables)[0])

    def passes(self, flags, **variables):
        """Validates, and returns the results, all of which have run and passed."""
        results = self.report(f"validate {flags}", **variables)["results"]
        self.assertEqual({result["status"] for result in results}, {"pass"})
        return results

    def refused(self, command, *phrases, code=2, **variables):
        out, err = self.run_command(command, code, **variables)
        self.assertEqual(out, "")
        self.assertEqual(len(err.splitlines()), 1, err)
        for phrase in phrases:
            self.assertIn(phrase, err)

    def write(self, name, content):
        if isinstance(content, dict):
            tensors = name.endswith(".safetensors")
            content = safetensors_bytes(content) if tensors else json.dumps(content)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def saved(self, flags, inputs=None):
        """The tensors of a passing case, whose inputs are given or generated."""
        if inputs:
            flags += f" --inputs {self.write('in.safetensors', inputs)}"
        self.passes(f"{flags} --save out.safetensors")
        return load_tensors(self.folder / "out.safetensors")


class SimulatedTest(CliTest):
    binary = "ringbench-sim"
    environment = (("RINGBENCH_SIM_GPUS", "4"),)

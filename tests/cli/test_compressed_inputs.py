"""Small .npz files that inflate to much: what is inflated, how often, and within which limit."""

import os
import re
import signal
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from broken_runs import workers_of
from harness import CliTest, wait_for
from tensors import npy_bytes, npy_header, wave

MIB = 1 << 20
GIB = 1 << 30
SHAPE = "--seq-len 9 --heads 2 --head-dim 4 --dtype fp32"


def deflated(content, flush=zlib.Z_FINISH):
    stream = zlib.compressobj(9, wbits=-15)
    return stream.compress(content) + stream.flush(flush)


def member(tensor):
    """Its packed bytes, its size and its checksum."""
    content = npy_bytes(tensor)
    return deflated(content), len(content), zlib.crc32(content)


def zeros(descr, shape, true_bytes=None):
    """A member that repeats one packed MiB, so it is quick to make. Its checksum is wrong, which
    shows if it is inflated to its end."""
    header = npy_header(descr, shape)
    size = np.dtype(descr).itemsize * int(np.prod(shape))
    body = deflated(bytes(MIB), zlib.Z_FULL_FLUSH) * ((true_bytes or size) // MIB)
    return deflated(header, zlib.Z_FULL_FLUSH) + body + deflated(b""), len(header) + size, 0


def archive(members):
    body = directory = b""
    for stem, value in members.items():
        packed, size, checksum = value if isinstance(value, tuple) else member(value)
        name = f"{stem}.npy".encode()
        fields = struct.pack("<5H3I2H", 20, 0, 8, 0, 0, checksum, len(packed), size, len(name), 0)
        directory += b"PK\1\2\0\0" + fields + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name
        body += b"PK\3\4" + fields + name + packed
    counts = [len(members)] * 2
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *counts, len(directory), len(body), 0)
    return body + directory + end


def inflated_mappings(pid):
    """The addresses, the offset and the inode of each member that the process has mapped."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return [line.split()[:5] for line in lines if "memfd:ringbench-tensors" in line]


class CompressedInputs(CliTest):
    def test_unused_members_are_not_inflated(self):
        unused = {
            "hidden": zeros("<f4", [GIB // 2]),
            "counts": zeros("|i1", [2 * GIB]),
            "attn_mask": zeros("|b1", [1 << 15, 1 << 16]),
        }
        self.write("t.npz", archive(self.saved(SHAPE) | unused))
        result = self.report("check t.npz --ignore attn_mask")["results"][0]
        assert result["ignored"] == sorted(unused)
        self.write("t.npz", archive(self.saved(SHAPE) | unused | {"out": unused["hidden"]}))
        self.passes("--inputs t.npz --ignore attn_mask --algorithm ring --ranks 2")

    def test_check_still_sees_the_shape_of_an_unknown_member(self):
        self.write("t.npz", archive(self.saved(SHAPE) | {"bias": zeros("<f4", [9, 1 << 26])}))
        self.refused("check t.npz", "'bias' in 't.npz' is not a known tensor", "[9, 67108864]")

    @pytest.mark.parametrize("command", ["check", "validate --inputs", "sweep --dry-run --inputs"])
    def test_members_that_pass_the_limit_together_are_refused_before_any_is_inflated(self, command):
        half = zeros("<f4", [1, 1 << 20, 2, 64])
        self.write("t.npz", archive(dict.fromkeys(["q", "k", "v", "out"], half)))
        self.refused(
            f"{command} t.npz",
            ".npy' in 't.npz' would inflate to 512",
            "the limit is 1.0 GiB plus 16 times",
            "numpy.savez",
        )

    @pytest.mark.parametrize(("rows", "true_bytes"), [(1 << 15, 2 * GIB), (1 << 16, MIB)])
    def test_a_member_must_have_the_size_that_it_claims(self, rows, true_bytes):
        liar = zeros("<f4", [1, rows, 2, 4], true_bytes)
        self.write("t.npz", archive(dict.fromkeys("qkv", liar)))
        self.refused("validate --inputs t.npz", "'q.npy' in 't.npz' is damaged", "claims")

    def test_a_member_that_is_used_has_its_checksum_verified(self):
        self.write("t.npz", archive(dict.fromkeys("qkv", zeros("<f4", [1, 1 << 15, 2, 4]))))
        self.refused("validate --inputs t.npz", "'q.npy' in 't.npz' is damaged", "checksum")

    def test_a_header_has_a_limit(self):
        start = b"\x93NUMPY\2\0" + struct.pack("<I", GIB)
        packed = deflated(start, zlib.Z_FULL_FLUSH) + zeros("|i1", [GIB])[0]
        self.write("t.npz", archive({"q": (packed, GIB + len(start), 0)}))
        self.refused("check t.npz", "'q.npy' in 't.npz' claims a header", "limit of 65535")

    @pytest.mark.parametrize("name", ["cu_seqlens", "position_ids"])
    def test_a_list_far_longer_than_the_tokens_is_not_copied(self, name):
        self.write("t.npz", archive(self.saved(SHAPE) | {name: np.zeros(2 * MIB, np.int8)}))
        for command in ("check t.npz", "validate --inputs t.npz"):
            self.refused(command, f"'{name}' in 't.npz'", "far too long for 9 tokens")

    def test_a_run_inflates_each_member_once_for_all_its_processes_and_cases(self):
        self.write("t.npz", archive({name: wave([1, 64, 2, 16], ord(name)) for name in "qkv"}))
        suite = {"inputs": "t.npz", "cases": [{"window": size} for size in range(1, 2000)]}
        flags = f"--config {self.write('suite.json', suite)} --algorithm ring --ranks 3"
        process = self.start(f"validate {flags} --json r.json")
        results = self.folder / "r.json"
        wait_for(lambda: results.exists() and len(re.findall('"pass"', results.read_text())) > 2)
        process.send_signal(signal.SIGSTOP)
        places = [
            sorted((offset, inode) for _, _, offset, _, inode in inflated_mappings(pid))
            for pid in (process.pid, *workers_of(process))
        ]
        assert len(places[0]) == 3
        assert places == [places[0]] * 4

    def test_ctrl_c_ends_the_inflating(self):
        tensors = self.saved("--seq-len 32k --heads 1 --head-dim 1 --dtype fp32 --window 1")
        self.write("t.npz", archive(tensors | {"attn_mask": zeros("|b1", [1 << 15, 1 << 15])}))
        process = self.start("check t.npz")
        wait_for(lambda: len(inflated_mappings(process.pid)) == 4)  # q, k, v and the mask
        os.kill(process.pid, signal.SIGINT)
        _, err = process.communicate(timeout=60)
        assert process.returncode == 130, err

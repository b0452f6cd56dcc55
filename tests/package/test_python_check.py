"""`ringbench.check` on NumPy arrays and files. tests/impl has its tests with PyTorch."""

import os
import signal
import stat
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from built_package import ringbench
from dense_attention import (
    CAUSAL,
    TOKENS,
    attend,
    ids_of,
    only,
    random_inputs,
    same_document,
    shard,
    zigzag,
)
from harness import ROOT, CliTest, wait_for

RIGHT = attend(random_inputs(), CAUSAL)
UNMASKED = attend(random_inputs())


def case_of(verdict):
    verdict.assert_passed()
    (result,) = verdict.json["results"]
    return result["case"]


class Checking(CliTest):
    @pytest.fixture(autouse=True)
    def leave_nothing_behind(self, tmp_path, monkeypatch):
        self.temporary = tmp_path / "temporary"
        self.temporary.mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(self.temporary))
        monkeypatch.chdir(tmp_path)
        yield
        assert list(self.temporary.iterdir()) == []


class Verdicts(Checking):
    def test_a_pass(self):
        verdict = ringbench.check(RIGHT)
        assert verdict
        assert verdict.passed is True
        assert verdict.diagnosis == ""
        assert repr(verdict) == "<Verdict: out, lse, dq, dk, dv passed>"
        verdict.assert_passed()

    def test_a_failure(self):
        verdict = ringbench.check(only(UNMASKED))
        assert not verdict
        assert verdict.passed is False
        assert "--mask none" in verdict.diagnosis
        assert repr(verdict).startswith("<Verdict: out, lse FAILED. out and lse are wrong in")
        assert "\n" not in repr(verdict)
        with pytest.raises(AssertionError, match=r"(?s)--mask none.*Read as.*2 failed"):
            verdict.assert_passed()

    def test_it_holds_what_the_command_writes_and_prints(self):
        name = self.write("wrong.safetensors", UNMASKED)
        verdict = ringbench.check(name)
        assert verdict.json["results"] == self.report(f"check {name}", code=1)["results"]
        assert verdict.diagnosis.splitlines() == verdict.json["results"][0]["diagnosis"]
        assert f"{verdict}\n" == self.run_command(f"check {name}", code=1)[0]
        in_a_notebook = []
        verdict._repr_pretty_(SimpleNamespace(text=in_a_notebook.append), cycle=False)
        assert in_a_notebook == [str(verdict)]

    @pytest.mark.parametrize(
        ("tensors", "flags", "message"),
        [
            (only(RIGHT, "qkv"), {}, "^there is nothing to judge"),
            (RIGHT, {"windw": 4}, "^unknown flag.*--window"),
            (RIGHT, {"window": -4}, "^--window"),
            (RIGHT, {"help": True}, "^unknown flag"),
            (RIGHT, {"layout": "--help"}, "^--layout"),
            ("missing.safetensors", {}, "missing.safetensors"),
            ([], {}, "needs the files"),
        ],
    )
    def test_what_the_command_refuses_is_no_verdict(self, tensors, flags, message):
        with pytest.raises(ringbench.InputError, match=message):
            ringbench.check(tensors, **flags)

    @pytest.mark.parametrize(
        ("script", "message"),
        [
            ("echo 'ringbench: error: out of memory' >&2; exit 3", "exit code 3.*\nout of memory"),
            ("kill -9 $$", "signal 9"),
            ("exit 0", "exit code 0"),
            ("exit 1", "exit code 1"),
        ],
    )
    def test_a_binary_that_breaks_gives_no_verdict(self, monkeypatch, script, message):
        (self.folder / self.write("ringbench", f"#!/bin/sh\n{script}\n")).chmod(0o700)
        monkeypatch.setattr(ringbench, "__path__", [str(self.folder), *ringbench.__path__])
        with pytest.raises(RuntimeError, match=message):
            ringbench.check(RIGHT)


class Keywords(Checking):
    def test_false_turns_a_switch_off_and_none_leaves_it_out(self):
        assert case_of(ringbench.check(UNMASKED, causal=False, alibi=False))["mask"] == "none"
        verdict = ringbench.check(RIGHT, causal=None, window=None, allow=[], json=None)
        assert case_of(verdict)["mask"] == "causal"

    @pytest.mark.parametrize("kind", [list, tuple, np.array, lambda items: [*np.array(items)]])
    def test_lists(self, kind):
        packed = attend(random_inputs(), CAUSAL & same_document(ids_of([10, 14])))
        allow = kind(["16-bit-sums", "dirty-padding"])
        verdict = ringbench.check(packed, documents=kind([10, 14]), allow=allow)
        assert case_of(verdict)["documents"] == [10, 14]
        assert "--allow 16-bit-sums and --allow dirty-padding" in str(verdict)

    def test_a_list_that_looks_like_one_number(self):
        documents = [8, 192]
        packed = attend(random_inputs(queries=200, keys=200), same_document(ids_of(documents)))
        verdict = ringbench.check(packed, causal=False, documents=documents)
        assert case_of(verdict)["documents"] == documents

    def test_numpy_scalars(self):
        windowed = attend(random_inputs(), CAUSAL & ~np.tri(TOKENS, k=-5, dtype=bool))
        scale = np.float32(8**-0.5)
        case = case_of(ringbench.check(windowed, window=np.int64(5), scale=scale, causal=np.True_))
        assert (case["window"], case["scale"]) == (5, float(scale))

    @pytest.mark.parametrize("dtype", ["bf16", ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16)])
    def test_dtypes(self, dtype):
        def rounded(tensors):
            return {n: t.astype(ml_dtypes.bfloat16).astype(np.float32) for n, t in tensors.items()}

        widened = rounded(only(attend(rounded(random_inputs()), CAUSAL), ("q", "k", "v", "out")))
        assert case_of(ringbench.check(widened, dtype=dtype))["dtype"] == "bf16"

    @pytest.mark.parametrize(
        "flags",
        [{"documents": [[10, 14]]}, {"documents": [10, None]}, {"scale": 1j}, {"json": "a"}],
    )
    def test_a_value_that_is_no_flag_is_refused(self, flags):
        with pytest.raises(TypeError, match=next(iter(flags))):
            ringbench.check(RIGHT, **flags)


class Sources(Checking):
    def test_arrays_that_are_not_contiguous(self):
        transposed = {name: t.swapaxes(1, 2) for name, t in RIGHT.items() if name != "lse"}
        assert ringbench.check(transposed, layout="bhsd")

    @pytest.mark.parametrize("name", ["-a", "--help", "-", "a b,c=d", os.fsdecode(b"\xff")])
    def test_any_path(self, name):
        (self.folder / self.write("right.safetensors", RIGHT)).rename(name)
        assert ringbench.check(name)
        assert ringbench.check(Path(name))

    def test_inputs_in_a_file_and_results_in_a_dict(self):
        inputs = self.write("inputs.safetensors", only(RIGHT, "qkv"))
        assert ringbench.check([inputs, {"out": RIGHT["out"]}])
        assert not ringbench.check([inputs, {"out": UNMASKED["out"]}])

    def test_a_dict_or_a_file_for_each_of_more_than_ten_ranks(self):
        ranks = [shard(RIGHT, own) for own in zigzag([TOKENS], 12)]
        assert case_of(ringbench.check(ranks, shards="zigzag"))["ranks"] == 12
        assert not ringbench.check(ranks[::-1], shards="zigzag")
        for rank, tensors in enumerate(ranks):
            self.write(f"rank{rank}.safetensors", tensors)
        assert ringbench.check(self.folder.glob("rank*"), shards="zigzag")

    def test_whole_inputs_and_then_a_dict_for_each_rank(self):
        ranks = [shard(only(RIGHT, ["out"]), own) for own in zigzag([TOKENS], 3)]
        verdict = ringbench.check([only(RIGHT, "qkv"), *ranks], shards="zigzag")
        assert case_of(verdict)["ranks"] == 3

    @pytest.mark.parametrize("tensors", [None, RIGHT["q"], list(RIGHT.values()), b"path"])
    def test_anything_else_is_refused(self, tensors):
        with pytest.raises(TypeError, match="pass a dict"):
            ringbench.check(tensors)

    def test_a_missing_gradient_is_not_passed_over(self):
        with pytest.raises(TypeError, match="'dk'"):
            ringbench.check(RIGHT | {"dk": None})

    @pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    def test_the_files_are_private_and_do_not_outlive_a_stopped_check(self, ending):
        script = """
import signal, numpy
from built_package import ringbench
signal.signal(signal.SIGINT, signal.default_int_handler)
rows = numpy.random.default_rng(0).standard_normal((1 << 19, 1, 8), "f4")
ringbench.check(dict.fromkeys(["q", "k", "v", "out"], rows), rows="all")
"""
        self.binary = sys.executable
        variables = {"TMPDIR": self.temporary, "PYTHONPATH": ROOT / "tests/cli"}
        process = self.start(["-B", "-c", script], **variables)
        (saved,) = wait_for(lambda: list(self.temporary.glob("*/*.safetensors")))
        assert stat.S_IMODE(saved.parent.stat().st_mode) == 0o700
        process.send_signal(ending)
        assert process.wait(timeout=600) == -ending
        wait_for(lambda: not saved.parent.exists())

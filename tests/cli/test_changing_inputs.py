"""Tensor files that change while they are in use, and ranks whose copies differ."""

import mmap
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import CliTest, strict_json, wait_for
from launchers import Launchers
from tensors import npy_bytes, npz_bytes, safetensors_bytes, wave

FORMS = ["t.safetensors", "stored.npz", "deflated.npz", "arrays"]


def truncate(path):
    os.truncate(path, 10)


def rewrite(path):
    """Changes the second half in place, and sets the file's times back."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(b"\xff" * (before.st_size // 2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    shutil.copy(path, path.with_name("new"))
    path.with_name("new").replace(path)


CHANGES = {
    truncate: "was truncated",
    rewrite: "changed",
    replace: "was replaced",
    os.remove: "was deleted",
}


class TensorFiles:
    """For a CliTest."""

    def write_as(self, form, tensors):
        """Returns the file that holds k."""
        if form.endswith("arrays"):
            (self.folder / form).mkdir()
            for name, tensor in tensors.items():
                self.write(f"{form}/{name}.npy", npy_bytes(tensor))
            return self.folder / form / "k.npy"
        if form.endswith(".npz"):
            self.write(form, npz_bytes(tensors, compressed="deflated" in form))
        else:
            self.write(form, safetensors_bytes(tensors))
        return self.folder / form

    def inputs(self, tokens=64):
        return {name: wave([1, tokens, 2, 16], rate) for rate, name in enumerate("qkv", 1)}

    def map_for_writing(self, path):
        """Gives a function that gives k new bytes without changing the file's times, as a write
        within one tick of the clock would. Only the first write to a mapped page sets them."""
        with path.open("r+b") as file:
            mapping = self.cleanups.enter_context(mmap.mmap(file.fileno(), 0))
        where = mapping.find(self.inputs()["k"].tobytes()[:64])
        where = where if where >= 0 else len(mapping) // 2
        mapping[where] = mapping[where]

        def change():
            count = int.from_bytes(mapping[where : where + 2], "little")
            mapping[where : where + 2] = ((count + 1) % 65536).to_bytes(2, "little")

        return change

    def results(self):
        path = self.folder / "r.json"
        return strict_json(path.read_text())["results"] if path.exists() else []

    def many_cases(self):
        """The flags of so many cases that a run never ends by itself within a test."""
        self.write("suite.json", {"cases": [{"window": size} for size in range(1, 2000)]})
        return "--algorithm ring --ranks 2 --config suite.json --json r.json"

    def await_a_result(self, process):
        wait_for(lambda: self.results() or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()

    def assert_run_ends(self, process, message):
        _, err = process.communicate(timeout=120)
        assert process.returncode == 2, err
        assert re.search(message, err), err
        *finished, last = self.results()
        assert {result["status"] for result in finished} == {"pass"}
        assert last["status"] == "error"
        assert all(check["passed"] for check in last["checks"])
        assert not strict_json((self.folder / "r.json").read_text())["complete"]


class Runs(TensorFiles, CliTest):
    @pytest.mark.parametrize("change", CHANGES)
    @pytest.mark.parametrize("form", FORMS)
    def test_a_change_ends_the_run_and_finished_cases_stay(self, form, change):
        path = self.write_as(form, self.inputs())
        process = self.start(f"validate --inputs {form} {self.many_cases()}")
        self.await_a_result(process)
        change(path)
        self.assert_run_ends(process, f"{path.name}' {CHANGES[change]}")

    @pytest.mark.parametrize("form", FORMS)
    def test_a_change_that_leaves_the_times_alone_is_found(self, form):
        path = self.write_as(form, self.inputs())
        change = self.map_for_writing(path)
        process = self.start(f"sweep --inputs {form} {self.many_cases()} --samples 1")
        self.await_a_result(process)
        change()
        self.assert_run_ends(process, f"{path.name}' changed")


class Checks(TensorFiles, CliTest):
    def start_check(self, form, tokens):
        """All rows are compared, which takes long beside a test's next step."""
        inputs = self.inputs(tokens)
        path = self.write_as(form, inputs | {"out": np.zeros_like(inputs["q"])})
        change = self.map_for_writing(path)
        process = self.start(f"check {form} --rows all --json r.json")
        wait_for(lambda: str(path) in Path(f"/proc/{process.pid}/maps").read_text())
        return process, path, change

    def assert_no_verdict(self, process, message):
        out, err = process.communicate(timeout=120)
        assert (process.returncode, out) == (2, ""), err
        assert message in err
        assert self.results() == []

    @pytest.mark.parametrize("change", CHANGES)
    @pytest.mark.parametrize("form", ["t.safetensors", "arrays"])
    def test_a_change_gives_no_verdict(self, form, change):
        process, path, _ = self.start_check(form, 1 << 16)
        change(path)
        self.assert_no_verdict(process, f"{path.name}' {CHANGES[change]}")

    def test_a_change_that_leaves_the_times_alone_is_found(self):
        process, _, change = self.start_check("t.safetensors", 4096)
        wait_for(lambda: change() or process.poll() is not None)
        self.assert_no_verdict(process, "'t.safetensors' changed")

    def test_a_bus_error_of_another_cause_still_ends_the_process(self):
        process, _, _ = self.start_check("t.safetensors", 1 << 16)
        process.send_signal(signal.SIGBUS)
        assert process.wait(timeout=60) == -signal.SIGBUS


class OtherHosts(TensorFiles, Launchers, CliTest):
    """Rank 1 works in another folder, and so has a copy of its own, as on another host."""

    def start_with_copy(self, form, flags):
        each = f"{{}} validate --inputs {form} {flags}"
        return self.start_mpirun(f"-n 1 {each} : -n 1 --wdir {self.folder}/other {each}")

    def write_both(self, form, other):
        (self.folder / "other").mkdir()
        self.write_as(form, self.inputs())
        return self.write_as(f"other/{form}", other)

    @pytest.mark.parametrize(
        ("form", "change"), [("t.safetensors", truncate), ("deflated.npz", os.remove)]
    )
    def test_a_copy_serves_until_it_changes(self, form, change):
        path = self.write_both(form, self.inputs())
        process = self.start_with_copy(form, self.many_cases())
        self.await_a_result(process)
        change(path)
        self.assert_run_ends(process, f"rank 1 on .*'{form}' {CHANGES[change]}")

    def test_a_change_of_a_copy_that_leaves_the_times_alone_is_found(self):
        change = self.map_for_writing(self.write_both("arrays", self.inputs()))
        process = self.start_with_copy("arrays", self.many_cases())
        self.await_a_result(process)
        change()
        self.assert_run_ends(process, "rank 1 on .*'arrays/k.npy' changed")

    @pytest.mark.parametrize(
        ("other", "words"),
        [
            ({"k": wave([1, 64, 2, 16], 9)}, "the bytes of k"),
            ({"q": wave([1, 8, 2, 16], 1)}, "the shape or type of q"),
            ({"dout": wave([1, 64, 2, 16], 1)}, "the tensors that it holds"),
        ],
    )
    def test_a_copy_that_differs_is_refused(self, other, words):
        self.write_both("t.safetensors", self.inputs() | other)
        process = self.start_with_copy("t.safetensors", "--algorithm ring --backward")
        _, err = process.communicate(timeout=120)
        assert process.returncode == 2, err
        assert re.search(f"rank 1 on .*'t.safetensors' differs in {words}", err)

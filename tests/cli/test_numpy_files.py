""".npy and .npz files, sound and damaged, through `check` and `--inputs`."""

import pickle
import struct
import zipfile

from harness import CliTest, Tensor, safetensors_bytes, wave
from numpy_files import npy_bytes, npy_header, npz_bytes

SHAPE = "--seq-len 9 --batch 2 --heads 4 --kv-heads 2 --head-dim 3 --value-dim 5"


class SoundFiles(CliTest):
    def write_folder(self, tensors, **form):
        (self.folder / "arrays").mkdir(exist_ok=True)
        return [self.write(f"arrays/{n}.npy", npy_bytes(t, **form)) for n, t in tensors.items()]

    def test_every_form_gives_the_same_verdict(self):
        for dtype in ("bf16", "fp16", "fp32"):
            tensors = self.saved(f"{SHAPE} --backward --dtype {dtype}")

            def checks(paths):
                return self.report(f"check {paths}")["results"][0]["checks"]

            clean = checks("out.safetensors")
            for form in ({"version": 3}, {"fortran": True}, {"big_endian": True, "version": 2}):
                self.assertEqual(checks(" ".join(self.write_folder(tensors, **form))), clean, form)
                self.assertEqual(checks("arrays"), clean, form)
            extras = {
                "flags": npy_header("|b1", [1]) + b"\1",
                "note": npy_header([("a", "<f4")], [0]),
            }
            for compression in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                for huge in (False, True):
                    content = npz_bytes(tensors | extras, compression, huge)
                    self.assertEqual(checks(self.write("t.npz", content)), clean)
        wide = {name: Tensor(t.shape, t.values, "F64") for name, t in tensors.items()}
        self.assertEqual(checks(self.write("t.npz", npz_bytes(wide))), clean)

    def test_inputs_take_them_too(self):
        tensors = self.saved(f"{SHAPE} --dtype fp16 --page-size 2")
        self.write("t.npz", npz_bytes(tensors, zipfile.ZIP_DEFLATED))
        self.write_folder({n: t for n, t in tensors.items() if n not in "kv"}, fortran=True)
        for path in ("t.npz", "arrays --seq-len 9"):
            self.assertEqual(self.saved(f"--inputs {path}")["out"].values, tensors["out"].values)

    def test_headers_that_numpy_reads_but_no_longer_writes(self):
        tensors = {name: wave([1, 6, 2, 4], rate) for rate, name in enumerate("qkv")}
        header = npy_header("float32", [1, 6, 2, 4]).replace(b"1, 6, 2, 4", b"1L,6L,2L,4")
        files = {name: header + tensor.pack() for name, tensor in tensors.items()}
        old = self.saved(f"--inputs {self.write('t.npz', npz_bytes(files))}")
        self.assertEqual(old["out"].values, self.saved("", tensors)["out"].values)

    def test_a_member_may_inflate_to_many_times_its_size(self):
        tensors = self.saved(SHAPE) | {"zeros": npy_header("<f4", [1 << 20]) + bytes(4 << 20)}
        self.run_command(f"check {self.write('t.npz', npz_bytes(tensors, zipfile.ZIP_DEFLATED))}")

    def test_a_safetensors_header_may_begin_like_a_pickle(self):
        tensors = self.saved(SHAPE)
        size = struct.unpack("<Q", safetensors_bytes(tensors)[:8])[0]
        padding = {"": "x" * (0x280 - size - len(', "__metadata__": {"": ""}'))}
        content = safetensors_bytes(tensors, lambda header: header.update(__metadata__=padding))
        self.assertEqual(content[:2], b"\x80\x02")
        self.run_command(f"check {self.write('t.safetensors', content)}")


class DamagedFiles(CliTest):
    def refused_file(self, name, content, *phrases):
        self.refused(f"check {self.write(name, content)}", *phrases)

    def test_pickles_get_the_line_that_converts_them(self):
        self.refused_file("old.pt", pickle.dumps({"q": [1.0]}, 2), "torch.load('old.pt'")
        with zipfile.ZipFile(self.folder / "t.pt", "w") as archive:
            archive.writestr("t/data.pkl", pickle.dumps({}))
        self.refused("validate --inputs t.pt", "pickle", "save_file", "'t.safetensors'")
        self.refused_file("t.npy", npy_header("|O", []) + pickle.dumps({"q": 1}), "np.savez")

    def test_npy(self):
        whole = npy_bytes(wave([1, 6, 2, 4], 1))
        for size in (7, 9, 30, len(whole) - 1):
            self.refused_file("q.npy", whole[:size], "truncated")
        self.refused_file("q.npy", npy_header("<f4", [2**62, 4]), "does not fit")
        self.refused_file("q.npy", npy_header("<f4", [-1]), "no valid 'shape'")
        self.refused_file("q.npy", whole.replace(b"False", b"Maybe"), "'fortran_order'")
        self.refused_file("q.npy", whole + whole, "several arrays")
        self.refused("check absent.npy", "No such file")
        (self.folder / "empty").mkdir()
        self.refused("check empty", "without .npy files")

    def test_npz(self):
        tensors = {"q": wave([1, 6, 2, 4], 1)}
        stored, deflated = npz_bytes(tensors), npz_bytes(tensors, zipfile.ZIP_DEFLATED, huge=True)
        self.refused_file("t.npz", stored[:-30], "truncated")
        self.refused_file("t.npz", stored[:200] + b"????" + stored[204:], "checksum")
        self.refused_file("t.npz", deflated[:55] + b"\xff" * 9 + deflated[64:], "inflated")
        size = struct.pack("<Q", len(npy_bytes(tensors["q"])))
        for claim in (3, 2**60, 2**64 - 1):
            self.refused_file("t.npz", deflated.replace(size, struct.pack("<Q", claim)), "claims")
        self.refused_file("t.npz", npz_bytes(tensors | {"a/q": tensors["q"]}), "twice")
        self.refused_file("t.npz", npz_bytes(tensors, zipfile.ZIP_BZIP2), "method 12")

""".npy and .npz files, sound and damaged, through `check` and `--inputs`."""

import io
import pickle
import struct
import zipfile

import numpy as np
from harness import CliTest
from tensors import npy_bytes, npy_header, npz_bytes, safetensors_bytes, wave

SHAPE = "--seq-len 9 --batch 2 --heads 4 --kv-heads 2 --head-dim 3 --value-dim 5"


def zipped(files, method=zipfile.ZIP_STORED):
    """An archive of members, or with a method of compression, that np.savez would not write."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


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
                assert checks(" ".join(self.write_folder(tensors, **form))) == clean, form
                assert checks("arrays") == clean, form
            extras = {"flags": np.array([True]), "note": np.zeros(0, [("a", "<f4")])}
            for compressed in (False, True):
                for huge in (False, True):
                    content = npz_bytes(tensors | extras, compressed, huge)
                    assert checks(self.write("t.npz", content)) == clean
        wide = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
        assert checks(self.write("t.npz", npz_bytes(wide))) == clean

    def test_inputs_take_them_too(self):
        tensors = self.saved(f"{SHAPE} --dtype fp16 --page-size 2")
        self.write("t.npz", npz_bytes(tensors, compressed=True))
        self.write_folder({n: t for n, t in tensors.items() if n not in "kv"}, fortran=True)
        for path in ("t.npz", "arrays --seq-len 9"):
            assert np.array_equal(self.saved(f"--inputs {path}")["out"], tensors["out"])

    def test_headers_that_numpy_reads_but_no_longer_writes(self):
        tensors = {name: wave([1, 6, 2, 4], rate) for rate, name in enumerate("qkv")}
        header = npy_header("float32", [1, 6, 2, 4])
        files = {f"{name}.npy": header + tensor.tobytes() for name, tensor in tensors.items()}
        old = self.saved(f"--inputs {self.write('t.npz', zipped(files))}")
        assert np.array_equal(old["out"], self.saved("", tensors)["out"])

    def test_a_member_may_inflate_to_many_times_its_size(self):
        tensors = self.saved(SHAPE) | {"zeros": np.zeros(1 << 20, np.float32)}
        self.run_command(f"check {self.write('t.npz', npz_bytes(tensors, compressed=True))}")

    def test_an_archive_may_have_been_written_to_a_pipe(self):
        """Its sizes and checksums then follow each member, and are 0 in the member's header."""

        class Pipe(io.BytesIO):
            def seek(self, *_):
                raise OSError

        tensors = self.saved(SHAPE)
        for save in (np.savez, np.savez_compressed):
            save(pipe := Pipe(), **tensors)
            self.run_command(f"check {self.write('t.npz', pipe.getvalue())}")

    def test_a_safetensors_header_may_begin_like_a_pickle(self):
        tensors = self.saved(SHAPE)
        # The metadata fills the header to 0x280 bytes, and the file opens with that number.
        size = struct.unpack("<Q", safetensors_bytes(tensors, {"": ""})[:8])[0]
        content = safetensors_bytes(tensors, {"": "x" * (0x280 - size)})
        assert content[:2] == b"\x80\x02"
        self.run_command(f"check {self.write('t.safetensors', content)}")


class DamagedFiles(CliTest):
    def refused_file(self, name, content, *phrases):
        self.refused(f"check {self.write(name, content)}", *phrases)

    def test_pickles_get_the_line_that_converts_them(self):
        self.refused_file("old.pt", pickle.dumps({"q": [1.0]}, 2), "torch.load('old.pt'")
        with zipfile.ZipFile(self.folder / "t.pt", "w") as archive:
            archive.writestr("t/data.pkl", pickle.dumps({}))
        self.refused("validate --inputs t.pt", "pickle", "save_file", "'t.safetensors'")
        self.refused_file("t.npy", npy_bytes(np.array({"q": 1})), "np.savez")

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
        stored, deflated = npz_bytes(tensors), npz_bytes(tensors, compressed=True, huge=True)
        self.refused_file("t.npz", stored[:-30], "truncated")
        self.refused_file("t.npz", stored[:200] + b"????" + stored[204:], "checksum")
        self.refused_file("t.npz", deflated[:55] + b"\xff" * 9 + deflated[64:], "inflated")
        size = struct.pack("<Q", len(npy_bytes(tensors["q"])))
        for claim in (3, 2**60, 2**64 - 1):
            self.refused_file("t.npz", deflated.replace(size, struct.pack("<Q", claim)), "claims")
        self.refused_file("t.npz", npz_bytes(tensors | {"a/q": tensors["q"]}), "twice")
        bzipped = zipped({"q.npy": npy_bytes(tensors["q"])}, zipfile.ZIP_BZIP2)
        self.refused_file("t.npz", bzipped, "method 12")

    def test_an_npz_whose_directory_is_wrong(self):
        whole = zipped({"q.npy": npy_bytes(wave([1, 60, 2, 4], 1))})
        start, end = whole.rindex(b"PK\1\2"), whole.rindex(b"PK\5\6")

        def with_field(offset, form, value):
            content = bytearray(whole)
            struct.pack_into(form, content, start + offset, value)
            return bytes(content)

        flags, packed_size, header_offset = 8, 20, 42
        self.refused_file("t.npz", with_field(flags, "<H", 1), "'q.npy' in 't.npz' is encrypted")
        self.refused_file("t.npz", with_field(packed_size, "<I", 1 << 31), "past the end")
        self.refused_file("t.npz", with_field(header_offset, "<I", 1 << 31), "past the end")
        self.refused_file("t.npz", with_field(0, "<I", 0), "a zip record")

        entries = whole[start:end] + whole[start:end].replace(b"q.npy", b"k.npy")
        closing = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 2, 2, len(entries), start, 0)
        self.refused_file("t.npz", whole[:start] + entries + closing, "overlap")

    def test_an_empty_npz_is_not_called_damaged(self):
        _, err = self.run_command(f"check {self.write('t.npz', zipped({}))}", 2)
        assert "damaged" not in err
        assert "truncated" not in err

"""The wheel, built by pip from an sdist and installed where there is no PyTorch and no checkout.

Its build is configured, linked and installed for real. Only compiling, which takes minutes, is
replaced: the objects are copied from the main build. full_installs.py compiles them too.
"""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BUILD, ROOT, CliTest, strict_json, wait_for
from installing import Environment, make_sdist, make_wheel, output_of

HAS_MPI = (BUILD / "libringbench-mpi.so").exists()
SMALL = "--device cpu --algorithm ring --seq-len 16 --heads 1 --head-dim 8 --pattern random"


def settings_of_the_main_build():
    """pip's flags and variables for a build with the main one's tools, libraries and objects."""
    cache = dict(re.findall(r"(?m)^(\w+):\w+=(.*)", (BUILD / "CMakeCache.txt").read_text()))
    shared = r"RINGBENCH_(CUDA|MPI|DOWNLOAD_ALL)|CUDAToolkit_ROOT|(CMAKE|MPI)_(CXX|CUDA)_COMPILER"
    defines = {name: value for name, value in cache.items() if re.fullmatch(shared, name)}
    for folder in BUILD.glob("_deps/*-src"):
        defines[f"FETCHCONTENT_SOURCE_DIR_{folder.name.removesuffix('-src').upper()}"] = folder
    for language in ("CXX", "CUDA"):
        defines[f"CMAKE_{language}_COMPILER_LAUNCHER"] = Path(__file__).with_name("reuse_object.sh")
    flags = [f"--config-settings=cmake.define.{name}={value}" for name, value in defines.items()]
    return flags, {"CMAKE_EXECUTABLE": cache["CMAKE_COMMAND"], "RINGBENCH_BUILD": str(BUILD)}


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("with space ")
    sdist = make_sdist(ROOT, scratch)
    output_of("tar", "-xzf", sdist, "-C", scratch)
    source = scratch / sdist.name.removesuffix(".tar.gz")
    (source / "build").mkdir()
    (source / "build/CMakeCache.txt").write_text("CMake would refuse this\n")

    flags, variables = settings_of_the_main_build()
    before = files_in(source)
    wheel = make_wheel(source, scratch, "--no-index", "--no-build-isolation", *flags, **variables)
    changed = before.items() ^ files_in(source).items()
    shutil.rmtree(source)

    environment = Environment(scratch / "environment")
    environment.borrow("numpy*")
    environment.borrow("safetensors*")
    environment.install("--no-index", wheel)
    return SimpleNamespace(sdist=sdist, wheel=wheel, changed=changed, environment=environment)


@pytest.fixture(scope="module")
def version():
    return output_of(BUILD / "ringbench", "--version").split()[1]


def test_the_sdist_holds_every_source_and_no_other_folder(made):
    with tarfile.open(made.sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    folders = {"cmake", "configs", "kernels", "reference", "tool"}
    assert {name for name in names if "/" in name} == {
        str(path.relative_to(ROOT))
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and path.parent.name != "__pycache__"
    }


def test_pip_leaves_the_sources_and_their_build_alone(made):
    assert made.changed == set()


def test_one_wheel_serves_every_python(made, version):
    assert made.wheel.name == f"ringbench-{version}-py3-none-linux_{platform.machine()}.whl"


def test_the_wheel_holds_the_binaries_and_the_package_and_nothing_else(made):
    with zipfile.ZipFile(made.wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = {path.name for path in (ROOT / "tool/python/ringbench").glob("*.py")}
    expected |= {"py.typed", "ringbench"} | ({"libringbench-mpi.so"} if HAS_MPI else set())
    assert names == {f"ringbench/{name}" for name in expected}


class Installed(CliTest):
    environment = (*CliTest.environment, ("RINGBENCH_PYTHON", ""))

    @pytest.fixture(autouse=True)
    def use_the_wheel(self, made):
        self.installed = made.environment
        self.binary = made.environment.command

    def python(self, *words):
        return output_of(self.installed.python, *words, cwd=self.folder)

    @pytest.mark.parametrize("words", [["--version"], ["completion", "bash"], ["check", "--help"]])
    def test_the_command_and_the_module_print_what_the_binary_prints(self, words):
        expected = output_of(BUILD / "ringbench", *words)
        assert self.run_command(words)[0] == expected
        assert self.python("-m", "ringbench", *words) == expected

    def test_exit_codes_and_words_pass_through(self):
        self.passes(f"{SMALL} --ranks 2 --save tensors.safetensors")
        name = os.fsdecode(b"not \xff text.safetensors")
        (self.folder / "tensors.safetensors").rename(self.folder / name)
        self.run_command(["check", name, "--mask", "none"], code=1)
        self.refused("validate --ranks 0", "--ranks")

    def test_a_closed_pipe_ends_it_as_it_ends_the_binary(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.cleanups.callback(os.close, writer)
        for program in (BUILD / "ringbench", self.binary):
            assert subprocess.call([program, "--help"], stdout=writer) == -signal.SIGPIPE

    @pytest.mark.parametrize("chosen", ["", "/another/python"])
    def test_it_becomes_the_binary_names_its_python_and_stops_on_ctrl_c(self, chosen):
        process = self.start(
            "validate --device cpu --algorithm ring --ranks 1 --seq-len 1m --heads 1 --head-dim 8",
            RINGBENCH_PYTHON=chosen,
        )
        entry = Path(f"/proc/{process.pid}")
        wait_for(lambda: (entry / "exe").resolve().name == "ringbench")
        variable = f"RINGBENCH_PYTHON={chosen or self.installed.python}"
        wait_for(lambda: self.catches_ctrl_c(entry))
        assert variable.encode() in (entry / "environ").read_bytes().split(b"\0")
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=600)
        assert process.returncode == 130
        assert "Traceback" not in err

    @staticmethod
    def catches_ctrl_c(entry):
        caught = re.search(r"SigCgt:\s*(\w+)", (entry / "status").read_text())[1]
        return int(caught, 16) >> (signal.SIGINT - 1) & 1

    @pytest.mark.skipif(not HAS_MPI, reason="built without MPI")
    def test_it_runs_under_mpirun(self):
        launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
        words = f"validate {SMALL} --json -".split()
        (result,) = strict_json(output_of(*launcher, self.binary, *words, cwd=self.folder))[
            "results"
        ]
        assert (result["status"], result["case"]["transport"]) == ("pass", "mpi")

    def test_a_function_is_run_by_the_python_that_holds_the_package(self):
        self.write("mine.py", "def attention(q, k, v): return q\n")
        _, err = self.run_command("validate --impl mine.py --ranks 1", code=2)
        assert re.search("environment/bin/python.* has no PyTorch", err)

    def test_the_command_starts_without_the_rest_of_the_package(self, version):
        script = (
            "import sys, ringbench.__main__\n"
            "print(*sorted(name for name in sys.modules if name.startswith(('ringb', 'numpy'))))\n"
            "print(ringbench.__version__)"
        )
        assert self.python("-c", script).splitlines() == [
            "ringbench ringbench.__main__ ringbench._binary",
            version,
        ]

    def test_numpy_arrays_are_judged_without_pytorch_and_under_dash_o(self):
        script = """
import importlib.util, numpy, ringbench
print(importlib.util.find_spec("torch"))
zeros, v = numpy.zeros((4, 1, 8), "f4"), numpy.arange(32, dtype="f4").reshape(4, 1, 8)
tensors = {"q": zeros, "k": zeros, "v": v, "out": zeros + v.mean(0)}
print(repr(ringbench.check(tensors, causal=False)))
try:
    ringbench.check(tensors, causal=True).assert_passed()
except AssertionError as error:
    print(error)
"""
        lines = self.python("-O", "-c", script).splitlines()
        assert lines[:2] == ["None", "<Verdict: out passed>"]
        assert lines[2].startswith("<Verdict: out FAILED.")

    def test_a_package_without_its_binary_says_so_and_gives_no_verdict(self):
        self.binary = sys.executable
        sources = ROOT / "tool/python"
        self.refused("-B -m ringbench validate", "install", code=3, PYTHONPATH=sources)

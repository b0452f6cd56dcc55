"""The package, unpacked far from the sources and the build, as a stranger would use it."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, ROOT, CliTest
from installing import output_of

CMAKE = Path(shutil.which(os.environ.get("CMAKE", "cmake")))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The folder of the unpacked package, whose path has a space in it."""
    scratch = tmp_path_factory.mktemp("with space ")
    made = scratch / "made"
    output_of(CMAKE.with_name("cpack"), "-B", made, cwd=BUILD)
    (archive,) = made.glob("ringbench-*.tar.gz")
    output_of("tar", "-xzf", archive, "-C", scratch)
    shutil.rmtree(made)
    (unpacked,) = scratch.iterdir()
    return unpacked


class Package(CliTest):
    @pytest.fixture(autouse=True)
    def use_the_package(self, prefix):
        self.prefix = prefix
        self.binary = prefix / "bin/ringbench"

    def test_it_runs_a_built_in_suite(self):
        self.passes("--config smoke --ranks 2 --pattern random")

    def test_it_needs_only_the_c_library(self):
        needed = re.findall(r"NEEDED.*\[(.*?)\.so", output_of("readelf", "-d", self.binary))
        assert "libc" in needed
        for library in needed:
            assert re.search(r"^(libc|libm|libdl|librt|libpthread|libgcc_s|libomp|ld-.*)$", library)

    def test_nothing_that_is_read_leads_back_to_the_sources(self):
        for file in (self.prefix / "lib/cmake/ringbench").iterdir():
            assert f"{ROOT}/" not in file.read_text()
        for file in (self.binary, *self.prefix.glob("lib/ringbench/*.so")):
            assert f"{BUILD}" not in output_of("readelf", "-d", file)

    def test_it_brings_its_manual_and_completions(self):
        share = self.prefix / "share"
        for pattern in ("docs/**/*", "schema/*", "results/*.md"):
            for file in ROOT.glob(pattern):
                assert (share / "doc/ringbench" / file.relative_to(ROOT)).exists(), file
        script = (share / "bash-completion/completions/ringbench").read_text()
        assert script == self.run_command("completion bash")[0]

    @pytest.mark.skipif(not (BUILD / "libringbench-mpi.so").exists(), reason="built without MPI")
    def test_it_finds_its_mpi_module_through_a_link(self):
        (self.folder / "link").symlink_to(self.binary)
        flags = "validate --device cpu --algorithm ring --seq-len 9 --json -"
        launcher = "mpirun --allow-run-as-root --oversubscribe -n 2"
        out = output_of(*f"{launcher} ./link {flags}".split(), cwd=self.folder)
        assert '"transport": "mpi"' in out

    def test_another_project_calls_the_layer_and_tree_decode(self):
        source = shutil.copytree(Path(__file__).with_name("consumer"), self.folder / "source")
        output_of(CMAKE, "-S", source, "-B", self.folder, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        output_of(CMAKE, "--build", self.folder)
        assert output_of(self.folder / "consumer").splitlines() == [
            "layer 1.000 1.000 0.333 0.500",
            "decode 5.000",
            "refused with 2",
        ]

    def test_it_installs_only_what_the_calls_need(self):
        installed = {file.name for file in self.prefix.rglob("*")}
        assert not installed & {"executor.hpp", "plan.hpp", "case.hpp", "attention.hpp", "fmt"}
        archives = {file.name for file in self.prefix.rglob("*.a")} - {
            "libringbench_cuda_kernels.a"
        }
        assert archives == {"libringbench_core.a", "libringbench_cpu_kernels.a"}

    def test_a_program_may_have_headers_with_the_names_of_its_inner_ones(self):
        documented = [
            "tool/problem/errors.hpp",
            "tool/run/ring_attention.hpp",
            "tool/run/tree_attn_decode.hpp",
            "tool/transport/nccl_transport.hpp",
            "tool/transport/shm_transport.hpp",
        ]
        include = self.prefix / "include/ringbench"
        inner = {str(file.relative_to(include)) for file in include.rglob("*.hpp")} - {*documented}
        for name in (*inner, "kernels/attention.hpp", "fmt/core.h"):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text("#error the library included the program's header\n")
        compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-x", "c++", "-"]
        for name in documented:
            output_of(*compiler, f"-I{self.folder}", f"-I{include}", input=f'#include "{name}"')


class Commit(CliTest):
    def commit_of(self, source):
        """What the build would record, and when that file was last written."""
        output = self.folder / "commit.cpp"
        script = source / "cmake/commit.cmake"
        output_of(CMAKE, f"-DSOURCE={source}", f"-DOUTPUT={output}", "-P", script)
        return re.search(r'= "(.*)";', output.read_text())[1], output.stat().st_mtime_ns

    @pytest.mark.skipif(not shutil.which("git"), reason="there is no git")
    def test_a_checkout_an_archive_and_a_plain_copy(self):
        clone, unpacked = self.folder / "clone", self.folder / "clone/unpacked"
        (clone / "cmake").mkdir(parents=True)
        shutil.copy(ROOT / ".gitattributes", clone)
        script = (ROOT / "cmake/commit.cmake").read_text()
        script = re.sub(r'"[0-9a-f]{40}"', '"$Format:%H$"', script)  # if these are an archive
        (clone / "cmake/commit.cmake").write_text(script)
        assert self.commit_of(clone)[0] == "unknown"

        git = ("git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com")
        for command in ("init", "add .", "commit --no-gpg-sign -m first", "archive -o a.tar HEAD"):
            output_of(*git, *command.split())
        commit = output_of(*git, "rev-parse", "HEAD")[:10]
        first = self.commit_of(clone)
        assert first[0] == commit
        assert self.commit_of(clone) == first

        (clone / ".gitattributes").write_text("")
        assert self.commit_of(clone)[0] == f"{commit}, modified"
        shutil.unpack_archive(clone / "a.tar", unpacked)
        assert self.commit_of(unpacked)[0] == commit

"""Runs that lack disk, descriptors, memory or a reader, or that share a folder.

- A full disk gives exit 3. The file keeps the cases that fitted, and the table goes to stderr.
- If standard output is a closed pipe, validate and sweep write their files and exit 3. The other
  commands end by SIGPIPE.
- A `ulimit -n`, `-v` or `-f` that is too low gives exit 3 with the cause. Shared memory counts as a
  file, from 2 MiB for one rank to 1 GiB for 256.
- Under a container's or Slurm's quota, the threads follow the CPU quota, and a case that cannot fit
  is skipped. The tests imitate control groups with files of their own.
- If several runs write the same file, even from containers, it holds one run's whole result.
"""

import os
import re
import shlex
import subprocess

import pytest
from harness import BUILD, CliTest, strict_json

RINGBENCH = shlex.quote(str(BUILD / "ringbench"))
TINY = "--device cpu --algorithm ring --heads 1 --head-dim 8 --pattern random"
OWN_NAMESPACES = "unshare --map-root-user --mount --pid --fork --mount-proc"

needs_namespaces = pytest.mark.skipif(
    subprocess.run(
        f"{OWN_NAMESPACES} true", shell=True, capture_output=True, check=False
    ).returncode
    != 0,
    reason="this user cannot make namespaces",
)


class Scarcity(CliTest):
    def shell(self, script, within="", **options):
        """Runs it in bash, where $R is the program."""
        return subprocess.run(
            [*within.split(), "bash", "-c", f"R={RINGBENCH}; {script}"],
            cwd=self.folder,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            text=True,
            timeout=120,
            check=False,
        )

    def assert_broke(self, done, pattern):
        assert done.returncode == 3, done.stderr
        assert re.search(f"^ringbench: error: .*({pattern})", done.stderr.splitlines()[-1])

    @needs_namespaces
    def test_a_disk_that_fills_keeps_the_finished_cases(self):
        done = self.shell(
            "mkdir small; mount -t tmpfs -o size=32k none small;"
            f"$R validate {TINY} --seq-len 1:40:1 --json small/r.json; code=$?;"
            "cp -r small/. .; exit $code",
            OWN_NAMESPACES,
        )
        self.assert_broke(done, "small/r.json.*No space left")
        report = strict_json((self.folder / "r.json").read_text())
        assert not report["complete"]
        assert report["results"][0]["status"] == "pass"
        assert "pass" in done.stderr  # the table, which is all that is left of the last case
        assert sorted(os.listdir(self.folder)) == ["r.json", "small"]

    def test_every_command_tells_of_output_that_it_cannot_write(self):
        for command in (f"validate {TINY}", "advise 8 128k", "plan", "--help", "completion zsh"):
            self.assert_broke(self.shell(f"$R {command} >/dev/full"), "No space left")
        done = self.shell("ulimit -f 1; $R plan --json p.json")
        self.assert_broke(done, "File too large")
        assert os.listdir(self.folder) == []

    def test_a_replaced_file_keeps_its_link_and_its_mode(self):
        done = self.shell(
            "mkdir real; : >real/p.json; chmod 664 real/p.json; ln -s real/p.json link;"
            "umask 077; $R plan --json link"
        )
        assert done.returncode == 0, done.stderr
        assert (self.folder / "link").is_symlink()
        (file,) = (self.folder / "real").iterdir()
        assert strict_json(file.read_text())["command"] == "plan"
        assert file.stat().st_mode & 0o777 == 0o664

    def test_a_named_pipe_is_written_and_not_replaced(self):
        done = self.shell("mkfifo pipe; $R plan --json pipe >/dev/null & cat pipe; wait")
        assert strict_json(done.stdout)["command"] == "plan"
        assert (self.folder / "pipe").is_fifo()

    def test_a_closed_pipe_costs_no_result(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.cleanups.callback(os.close, writer)
        command = f"exec $R validate {TINY} --json r.json"
        self.assert_broke(self.shell(command, stdout=writer), "standard output.*Broken pipe")
        assert strict_json((self.folder / "r.json").read_text())["complete"]
        assert self.shell(command, stderr=writer).returncode == 0
        assert self.shell(f"{command} <&- >&- 2>&-").returncode == 0

    def test_each_descriptor_limit_gives_a_pass_or_the_cause(self):
        codes = set()
        for limit in range(4, 16):
            done = self.shell(f"ulimit -n {limit}; exec $R validate {TINY} --json r.json")
            codes.add(done.returncode)
            if done.returncode != 0:
                self.assert_broke(done, "Too many open files.*ulimit -n")
        assert codes == {0, 3}

    def test_each_memory_limit_gives_a_pass_or_the_cause(self):
        codes = set()
        for megabytes in (32, 40, 48, 64, 80, 96, 128, 4096):
            done = self.shell(
                f"ulimit -v {megabytes * 1024};"
                f"exec $R validate {TINY} --ranks 2 --threads 2 --seq-len 64 --batch 512"
            )
            codes.add(done.returncode)
            if done.returncode != 0:
                assert done.returncode == 3, done.stderr
                assert re.search("memory|Thread creation failed", done.stderr)
        assert codes == {0, 3}

    @needs_namespaces
    def test_a_containers_quota_sets_the_cores_and_refuses_what_cannot_fit(self):
        container = (
            "mount -t tmpfs none /sys/fs/cgroup; echo 100000 100000 >/sys/fs/cgroup/cpu.max;"
            f"echo {200 << 20} >/sys/fs/cgroup/memory.max; $R validate {TINY} --ranks 1"
        )
        report = strict_json(self.shell(f"{container} --json -", OWN_NAMESPACES).stdout)
        assert report["context"]["cores"] == 1
        assert report["results"][0]["case"]["threads"] == 1
        done = self.shell(f"{container} --seq-len 16m", OWN_NAMESPACES)
        assert done.returncode == 2
        assert "200 MiB is free" in done.stderr

    def runs_at_once(self, within):
        """Each rewrites a file of its own and then one that all share, case after case."""
        run = f"{within} $R validate {TINY} --ranks 1 --seq-len 1:20:1 --seed $n --json"
        done = self.shell(
            f"for n in 1 2 3 4; do {run} $n.json && {run} all.json || echo $n >&2 & done; wait"
        )
        assert done.stderr == ""
        seeds = {}
        for file in self.folder.iterdir():
            results = strict_json(file.read_text())["results"]
            assert len(results) == 20
            (seeds[file.stem],) = {result["case"]["seed"] for result in results}
        assert seeds.pop("all") in seeds.values()
        assert seeds == {"1": 1, "2": 2, "3": 3, "4": 4}

    def test_runs_at_once_in_one_folder(self):
        self.runs_at_once("")

    @needs_namespaces
    def test_containers_at_once_in_one_folder_all_with_one_process_id(self):
        self.runs_at_once(OWN_NAMESPACES)

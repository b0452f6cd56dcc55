"""The completion scripts, each run by its own shell, and --version."""

import re
import shlex
import shutil
import subprocess

import pytest
from harness import CliTest


class Completes:
    shell = None

    @pytest.fixture(autouse=True)
    def completion_script(self):
        self.write("script", self.run_command(f"completion {self.shell}")[0])

    def in_shell(self, program):
        done = subprocess.run(
            [self.shell, "-c", program],
            cwd=self.folder,
            env={"HOME": str(self.folder), "PATH": "/usr/bin:/bin", "TERM": "dumb"},
            executable=shutil.which(self.shell),
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert done.stderr == ""
        return done.stdout

    def test_commands(self):
        assert self.offered("ringbench va") == {"validate"}

    def test_each_command_has_the_flags_of_its_help(self):
        commands = re.findall(r"(?m)^  ([a-z]+)  ", self.run_command("--help")[0])
        assert "doctor" in commands
        for command in commands:
            usage = self.run_command(f"{command} --help-all")[0]
            flags = set(re.findall(r"(?:\n  |;\s+also\s+)(--[a-z-]+)", usage))
            offered = self.offered(f"ringbench {command} --")
            assert offered == flags | {"--help", "--help-all"}, command

    def test_names_and_files(self):
        self.write("small.json", "{}")
        assert self.offered("ringbench sweep --algorithm zi") == {"zigzag"}
        assert self.offered("ringbench validate --config sm") == {"smoke", "small.json"}
        assert self.offered("ringbench check sm") == {"small.json"}
        assert self.offered("ringbench sweep --ranks sm") == set()


class Bash(Completes, CliTest):
    shell = "bash"

    def offered(self, line):
        words = f"COMP_WORDS=({line}) COMP_CWORD={len(line.split()) - 1}"
        return set(
            self.in_shell(f'. ./script; {words}; _ringbench; echo "${{COMPREPLY[@]}}"').split()
        )

    def test_lists_and_equals_signs(self):
        assert self.offered("ringbench sweep --dtype = fp16,b") == {"fp16,bf16"}


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
class Fish(Completes, CliTest):
    shell = "fish"

    def offered(self, line):
        lines = self.in_shell(f"source script; complete -C {shlex.quote(line)}").splitlines()
        return {line.split("\t")[0] for line in lines}


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
class Zsh(Completes, CliTest):
    shell = "zsh"

    # Completion runs only in the line editor, so Tab is typed at a terminal. It inserts them all.
    def offered(self, line):
        self.write(
            "start",
            "autoload compinit; compinit -D -u; source ./script; unsetopt list_ambiguous\n"
            "all() { _main_complete; compstate[insert]=all\n"
            "  (( compstate[nmatches] )) || compadd -U none }\n"
            "zle -C all complete-word all; bindkey '^I' all\n"
            "ringbench() { print -l -- $@ >offered; exit }\n",
        )
        typed = shlex.quote(f"{line}\t")
        self.in_shell(
            "zmodload zsh/zpty; zpty z zsh -fi; zpty -w z 'source ./start; echo re$?ady'\n"
            f"zpty -r z seen '*re0ady*'; zpty -w z {typed}; zpty -r z"
        )
        words = (self.folder / "offered").read_text().split()[len(line.split()) - 2 :]
        return {word.rstrip("=,") for word in words} - {"none"}


class Program(CliTest):
    def test_an_unknown_shell_is_refused(self):
        self.refused("completion csh", "bash, zsh or fish")
        self.refused("completion", "bash, zsh or fish")

    def test_the_version_names_the_commit_and_the_options(self):
        first, *options = self.run_command("--version")[0].splitlines()
        assert re.search(
            r"^ringbench [\d.]+ \(commit ([0-9a-f]{10}|unknown)(, modified)?\)$", first
        )
        assert [line.split(":")[0] for line in options] == ["Build", "CUDA", "MPI"]

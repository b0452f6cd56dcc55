"""The completion scripts, each run by its own shell, and --version."""

import re
import shlex
import shutil
import subprocess

import pytest
from harness import CliTest
from help_pages import COMMANDS, explained_flags, offered_names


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

    def assert_offers(self, expected):
        """`expected` maps the words after the program's name to what Tab offers for the last."""
        found = self.offered([f"ringbench {words}" for words in expected])
        assert dict(zip(expected, found)) == expected

    def test_each_command_has_the_flags_of_its_help(self):
        expected = {"va": {"validate"}}
        for command in COMMANDS:
            usage = self.run_command(f"{command} --help-all")[0]
            aliases = re.findall(r"Also\s+(--[a-z-]+)", usage)
            expected[f"{command} --"] = {*explained_flags(usage), *aliases, "--help", "--help-all"}
        self.assert_offers(expected)

    def test_names_lists_and_files(self):
        self.write("small.json", "{}")
        names = offered_names(self.run_command("completion bash")[0])
        self.assert_offers(
            {
                "sweep --kernel ": set(names["sweep"]["--kernel"]),
                "validate --pattern ": {"random", "peaked", "needle", "uniform", "all"},
                "validate --pattern needle,r": {"needle,random"},
                "sweep --kernel portable,a": set(),
                "sweep --algorithm n": {"naive", "none"},
                "plan --algorithm n": {"naive"},
                "advise --mask ": {"none", "causal"},
                "validate --config sm": {"smoke", "small.json"},
                "sweep --impl torch,sm": {"torch,small.json"},
                "sweep --impl small.json,to": {"small.json,torch"},
                "check sm": {"small.json"},
                "advise sm": set(),
                "sweep --ranks sm": set(),
                "plan --kernel p": set(),
                "sweep --json report --cs": set(),
            }
        )


class Bash(Completes, CliTest):
    shell = "bash"

    def offered(self, lines):
        program = ". ./script"
        for line in lines:
            words = line.split(" ")
            program += f"\nCOMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}"
            program += '; _ringbench; echo "${COMPREPLY[@]}"'
        return [set(line.split()) for line in self.in_shell(program).splitlines()]

    def test_equals_signs(self):
        self.assert_offers({"sweep --dtype = fp16,b": {"fp16,bf16"}})


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
class Fish(Completes, CliTest):
    shell = "fish"

    # fish also offers words that merely contain what was typed.
    def offered(self, lines):
        program = "".join(f"; complete -C {shlex.quote(line)}; echo END" for line in lines)
        answers = self.in_shell(f"source script{program}").split("END\n")
        return [
            set(re.findall(rf"(?m)^{re.escape(line.split(' ')[-1])}\S+", answer))
            for line, answer in zip(lines, answers)
        ]

    def test_equals_signs(self):
        self.assert_offers({"sweep --dtype=fp16,b": {"--dtype=fp16,bf16"}})


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
class Zsh(Completes, CliTest):
    shell = "zsh"

    # Completion runs only in the line editor, so Tab is typed at a terminal. It inserts them all.
    def offered(self, lines):
        self.write(
            "start",
            "autoload compinit; compinit -D -u; source ./script; unsetopt list_ambiguous\n"
            "all() { _main_complete; compstate[insert]=all\n"
            "  (( compstate[nmatches] )) || compadd -U NOTHING }\n"
            "zle -C all complete-word all; bindkey '^I' all\n"
            "ringbench() { print -- $@ >>offered; echo re$?ady }\n",
        )
        program = "zmodload zsh/zpty; zpty z zsh -fi"
        for typed in ["source ./start; echo re$?ady", *(f"{line}\t" for line in lines)]:
            program += f"\nzpty -w z {shlex.quote(typed)}; zpty -r z seen '*re0ady*'"
        self.in_shell(program)
        answers = (self.folder / "offered").read_text().splitlines()
        return [
            {word.rstrip("=,") for word in answer.split()[line.count(" ") - 1 :]} - {"NOTHING"}
            for line, answer in zip(lines, answers)
        ]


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

    def test_a_build_without_cuda_says_why_when_it_runs_since_pip_hides_that(self):
        cuda = re.search(r"CUDA: +(.*)", self.run_command("--version")[0])[1]
        note = self.run_command("validate --dry-run")[1]
        assert ("built without CUDA" in note) == cuda.startswith("off")
        if cuda.startswith("off"):
            assert f"without CUDA, as {cuda.removeprefix('off, as ')}; for GPUs, " in note

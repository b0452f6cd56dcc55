"""The help and completion say what is true: each flag, default and name is given to its command."""

import re

import numpy as np
import pytest
from harness import CliTest, strict_json
from help_pages import COMMANDS, explained_flags, offered_names

# These command lines read all their flags, and start no rank.
QUICK = {
    "validate": "validate --dry-run",
    "sweep": "sweep --dry-run",
    "plan": "plan",
    "advise": "advise 2 1k",
    "check": "check tensors.safetensors",
}

NAME_TAKERS = ("validate", "plan", "advise", "check")  # sweep reads its names as validate does.
# A name may be understood, and need what these tests lack: a GPU, a launcher or other tensors.
LACKING = "cannot use CUDA|needs several ranks from mpirun|every rank's file|but the tensors have"


class Help(CliTest):
    def test_the_first_page_lists_the_commands_and_uses_both_names_of_the_field(self):
        page = self.run_command("--help")[0]
        assert tuple(re.findall(r"(?m)^  ([a-z]+)  ", page)) == COMMANDS
        assert "context parallelism" in page
        assert "sequence parallelism" in page

    @pytest.mark.parametrize("command", COMMANDS)
    def test_every_flag_is_common_or_named_in_its_group(self, command):
        page = self.run_command(f"{command} --help")[0]
        whole = self.run_command(f"{command} --help-all")[0]
        assert len(page.splitlines()) <= 36
        assert max(len(line) for line in (page + whole).splitlines()) <= 100
        assert "{" not in whole

        common = explained_flags(page)
        assert 2 <= len(common) <= 8
        assert common.keys() <= explained_flags(whole).keys()
        groups = {}
        for title, lines in re.findall(r"(?m)^([A-Z][a-z ]+):\n((?:  --.*\n(?:   .*\n)*)+)", whole):
            groups[title] = [flag for flag in explained_flags(lines) if flag not in common]
        named = re.findall(r"(?m)^  ([A-Z][a-z ]+?)  +(--.*(?:\n {10,}--.*)*)", page)
        assert {title: flags.split() for title, flags in named} == {
            title: flags for title, flags in groups.items() if flags
        }
        assert len(common) + sum(map(len, groups.values())) == len(explained_flags(whole))

    @pytest.mark.parametrize("command", ["validate", "sweep"])
    def test_a_run_s_first_flag_is_impl_and_its_examples_parse(self, command):
        self.write("mine.py", "")
        page = self.run_command(f"{command} --help")[0]
        assert next(iter(explained_flags(page))) == "--impl"
        examples = re.findall(r"(?m)^  ringbench (.*)", page)
        assert examples
        for example in examples:
            self.run_command(f"{example} --dry-run")

    def test_a_flag_is_shown_as_each_command_takes_it(self):
        assert "--head-dim N,.." in self.run_command("sweep --help-all")[0]
        lists = re.findall(r"--(\S+) \S+,\.\.", self.run_command("advise --help-all")[0])
        assert sorted(lists) == ["documents", "offload", "query-documents"]
        assert re.search(r"--ranks N +The ranks that computed", self.run_command("check --help")[0])

    @pytest.mark.parametrize("command", ["validate", "sweep", "plan", "advise"])
    def test_giving_the_stated_defaults_changes_nothing(self, command):
        given = ""
        for flag, words in explained_flags(self.run_command(f"{command} --help-all")[0]).items():
            default = re.search(r"\(default: (?!searched)(-?\w[\w,:%-]*)(\)|, or )", words)
            # A case takes only one of the two flags for a window.
            if default and flag != "--window-size":
                given += f" {flag} {default[1]}"
        assert given.count(" --") >= 15

        def answer(flags):
            report = strict_json(self.run_command(f"{QUICK[command]} --json -{flags}")[0])
            for advice in report.get("recommendations", []):
                del advice["assumptions"], advice["warnings"]
            # Whether a dry run skips a case depends on the machine's speed and free memory.
            cases = [result["case"] for result in report.get("results", [])]
            return {**report, "context": None, "results": cases}

        assert answer(given) == answer("")


class OfferedNames(CliTest):
    @pytest.fixture(autouse=True)
    def files_and_names(self):
        self.write("mine.py", "")
        ones = np.ones((1, 4, 1, 8), np.float32)
        self.write("tensors.safetensors", dict.fromkeys(("q", "k", "v", "out"), ones))
        self.names = offered_names(self.run_command("completion bash")[0])

    @staticmethod
    def companions(command, flag, name):
        """The other flags without which the name makes no sense."""
        if flag == "--kv-dtype":
            if command == "advise" and name == "fp8":
                return "--phase decode"
            return "" if name == "fp8" else f"--dtype {name}"
        if flag == "--model-layer":
            return "--model " + ("llama-4-scout" if name == "chunked" else "gpt-oss-20b")
        if flag == "--mask" and name.startswith("padding"):
            return "--lengths 4"
        if flag == "--inject":
            return "--backward"
        if flag == "--dim":
            return "--layer"
        for_function = (
            flag == "--allow" or name == "gloo" or (flag, name) == ("--algorithm", "none")
        )
        return "--impl mine.py" if for_function and command != "check" else ""

    @pytest.mark.parametrize("command", NAME_TAKERS)
    def test_each_name_that_is_offered_is_accepted(self, command):
        for flag, names in self.names[command].items():
            # The long lists are of presets and faults, which their own tests try one by one.
            for name in names if len(names) <= 12 else (names[0], names[-1]):
                companions = self.companions(command, flag, name)
                process = self.start(f"{QUICK[command]} {flag} {name} {companions}")
                err = process.communicate(timeout=60)[1]
                assert process.returncode in (0, 1) or re.search(LACKING, err), (flag, name, err)

    @pytest.mark.parametrize("command", NAME_TAKERS)
    def test_each_name_that_a_refusal_lists_is_offered_unless_it_cannot_be_used(self, command):
        lists = 0
        for flag, names in self.names[command].items():
            if not names or flag == "--impl":
                continue
            err = self.run_command(f"{QUICK[command]} {flag} x", 2)[1]
            if listed := re.search(rf"{flag} is (.*), not 'x'", err):
                for name in set(re.split(", | or ", listed[1].lower())) - set(names):
                    process = self.start(f"{QUICK[command]} {flag} {name}")
                    assert process.wait(timeout=60) in (2, 3), (flag, name)
                lists += 1
        assert lists >= 5

    def test_each_kernel_and_pattern_that_is_offered_runs_and_no_other_does(self):
        tiny = "validate --algorithm ring --ranks 1 --seq-len 8 --heads 1 --head-dim 8"
        for pattern in self.names["validate"]["--pattern"]:
            self.run_command(f"{tiny} --pattern {pattern}")
        words = explained_flags(self.run_command("validate --help-all")[0])["--kernel"]
        kernels = re.split(", | or ", re.search(r": (.*?) \(", words)[1])
        offered = self.names["validate"]["--kernel"]
        assert {"auto", "portable"} <= set(offered) < set(kernels)
        has_cuda = "CUDA:  off" not in self.run_command("--version")[0]
        for kernel in kernels:
            if kernel.endswith("mma"):
                assert (kernel in offered) == has_cuda
            else:
                self.run_command(f"{tiny} --kernel {kernel}", 0 if kernel in offered else 2)

    def test_a_word_is_offered_only_to_the_commands_that_take_it(self):
        assert {"all", "none"} <= set(self.names["sweep"]["--algorithm"])
        self.run_command("sweep --impl mine.py --algorithm none --transport gloo --dry-run")
        assert "gloo" in self.names["sweep"]["--transport"]
        assert "gloo" not in self.names["doctor"]["--transport"]
        assert self.names["check"]["--chunk"] == ["none"]

"""Names stay text in a terminal, and in the commands that ringbench suggests."""

import html
import re
import subprocess
import sys

import numpy as np
import pytest
from harness import CliTest

TINY = "--algorithm ring --ranks 1 --heads 1 --head-dim 8 --seq-len 16"
CONTROLS = "\x1b[2J\x9b\u202e"
AWKWARD = ["two words", "it's", "$(echo no); `true` $HOME", "a'; echo no; '", f"x{CONTROLS}y", "é"]


class TerminalText(CliTest):
    def words_in_bash(self, command):
        bash = ["bash", "-c", f"printf '%s\\0' {command}"]
        return subprocess.check_output(bash, cwd=self.folder, text=True).split("\0")[:-1]

    def test_no_message_holds_a_control_character(self):
        name = f"a{CONTROLS}b"
        for code, command in (
            (0, f"validate {TINY} --json {name}"),
            (0, f"validate {TINY} --json {name} --dry-run"),
            (2, f"validate {TINY} --save {name}"),
            (2, f"check {name}"),
            (2, f"validate --{name}"),
            (2, f"advise 8 128k --model {name}"),
            (3, f"plan --json missing/{name}"),
        ):
            shown = "".join(self.run_command(command.split(" "), code))
            assert r"a\x1b[2J\u009b\u202eb" in shown, command
            assert not set(shown) & set("\x1b\x9b\u202e"), command

    @pytest.mark.parametrize("name", AWKWARD)
    def test_the_command_in_a_report_can_be_pasted(self, name):
        words = ["validate", *TINY.split(), "--json", name]
        self.run_command(words)
        page, _ = self.run_command(["report", name, "--html", "-"])
        (command,) = re.findall(r">ringbench (validate [^<]*)<", page)
        assert self.words_in_bash(html.unescape(command)) == words

    @pytest.mark.parametrize("name", [*AWKWARD, "a,b", "--json"])
    def test_a_suggested_ignore_flag_can_be_pasted(self, name):
        ones = np.ones((1, 5, 1, 8), np.float32)
        self.write("t.safetensors", dict.fromkeys(["q", "k", "v", "out", name], ones))
        _, err = self.run_command("check t.safetensors", 2)
        flag = err.split("leave it out with ")[1]
        self.run_command(["check", "t.safetensors", *self.words_in_bash(flag)])

    @pytest.mark.parametrize("name", [*AWKWARD, "back\\slash"])
    def test_a_suggested_conversion_can_be_pasted(self, name):
        np.save(self.folder / f"{name}.npy", {"q": np.ones(3)})
        _, err = self.run_command(["check", f"{name}.npy"], 2)
        code = err.split("convert it with: ")[1]
        subprocess.run([sys.executable, "-c", code], cwd=self.folder, check=True)
        assert list(np.load(self.folder / f"{name}.npz")) == ["q"]

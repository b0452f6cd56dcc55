"""Runs the binary on functions that the tests write, with the PyTorch that runs the tests."""

import contextlib
import sys
import textwrap
from pathlib import Path

from harness import CliTest

HERE = Path(__file__).resolve().parent


class ImplTest(CliTest):
    environment = (*CliTest.environment, ("RINGBENCH_PYTHON", sys.executable))

    def write_module(self, name, source):
        return self.write(name, textwrap.dedent(source))


def shared_report(folder, command, cases, code):
    """The JSON of one run of these cases, for a fixture that several tests share."""
    test = ImplTest()
    test.folder = folder
    with contextlib.ExitStack() as test.cleanups:
        suite = test.write("suite.json", {"cases": cases})
        return test.report(f"{command} --config {suite}", code)

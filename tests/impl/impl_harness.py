"""Runs the binary on functions that the tests write, with the PyTorch that runs the tests."""

import sys
import textwrap

from harness import CliTest


class ImplTest(CliTest):
    environment = (*CliTest.environment, ("RINGBENCH_PYTHON", sys.executable))

    def write_module(self, name, source):
        return self.write(name, textwrap.dedent(source))

"""The Python package from the sources, with the binary of the build under test."""

import sys

from harness import BUILD, ROOT

sys.path.insert(0, str(ROOT / "tool/python"))

import ringbench

ringbench.__path__.append(str(BUILD))  # as in an editable install

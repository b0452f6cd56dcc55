"""Finds the executable that the package holds."""

import os
import sys


def binary_path() -> str:
    # An editable install has two folders: the sources, and what was built from them.
    folders = sys.modules["ringbench"].__path__
    for folder in folders:
        path = os.path.join(folder, "ringbench")
        if os.path.isfile(path):
            return path
    raise FileNotFoundError(
        f"the ringbench executable is not in {' or '.join(folders)}; "
        "install the package with pip, which builds it"
    )

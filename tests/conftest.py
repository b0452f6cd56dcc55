"""What pytest does for every Python test."""

import contextlib
import os

import pytest

# The tests' arrays are tiny, and the threads that NumPy would start take a third of its import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# pytest shows the values in a failed assertion only in test modules and in those named here.
pytest.register_assert_rewrite(
    "broken_runs", "harness", "known_cases", "launchers", "planted_faults", "stress"
)


@pytest.fixture(autouse=True)
def scratch_folder(request, tmp_path):
    """Gives a CliTest an empty folder, and afterwards ends the processes that it started."""
    with contextlib.ExitStack() as cleanups:
        if request.instance is not None:
            request.instance.folder = tmp_path
            request.instance.cleanups = cleanups
        yield

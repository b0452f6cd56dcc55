"""What pytest does for every Python test."""

import contextlib

import pytest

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

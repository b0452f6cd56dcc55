"""Steps that the tests of the packages share."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("platlib"))


def output_of(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    if done.returncode != 0:
        raise AssertionError(f"{words} exited with {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def make_sdist(checkout, folder):
    script = "import sys, scikit_build_core.build as backend; backend.build_sdist(sys.argv[1])"
    output_of(sys.executable, "-c", script, folder, cwd=checkout)
    (sdist,) = folder.glob("ringbench-*.tar.gz")
    return sdist


def make_wheel(source, folder, *flags, **variables):
    words = (sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", "-w", folder)
    output_of(*words, *flags, source, env=os.environ | variables)
    (wheel,) = folder.glob("ringbench-*.whl")
    return wheel


class Environment:
    """A new virtual environment that holds nothing, not even pip."""

    def __init__(self, folder):
        output_of(sys.executable, "-m", "venv", "--without-pip", folder)
        self.python = folder / "bin/python"
        self.command = folder / "bin/ringbench"
        (self.packages,) = folder.glob("lib/python*/site-packages")

    def borrow(self, pattern):
        """Links packages of the tests' own environment into this one, which needs no network."""
        for entry in PACKAGES.glob(pattern):
            (self.packages / entry.name).symlink_to(entry)

    def install(self, *words, **options):
        output_of(
            sys.executable, "-m", "pip", "--python", self.python, "install", *words, **options
        )

"""The first of tests/peers/dense_masks.py's cases, three for each algorithm."""

import subprocess
import sys

from harness import BUILD, ROOT


def test_masks_agree_with_pytorch_under_a_dense_mask():
    script = ROOT / "tests/peers/dense_masks.py"
    command = [sys.executable, "-B", script, BUILD / "ringbench", "27"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.endswith("30 of 30 cases agree\n")

"""Measures what the harness adds to a sample of `sweep --impl`. The target is under 1 ms.

The function below does the least that is right, so its whole time counts as the harness's. Run this
with a Python that has PyTorch, on an idle machine. Prints Markdown, and exits 1 if a median misses.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

TARGET_MS = 1.0
# The cases take short turns, and each keeps its best: turns.py gives the reasons.
ROUNDS = 3


def attention(q: Any, k: Any, v: Any, *, window_size: tuple[int, int]) -> Any:
    """Under --window 1 a token sees only itself, so the output is v and no rank needs another."""
    assert window_size == (0, 0)
    return v + 0 * (q + k)


def timed_cases(binary: Path, *flags: str) -> list[dict[str, Any]]:
    command: list[str | Path] = [binary, "sweep", "--impl", __file__, "--python", sys.executable]
    command += ["--algorithm", "none", "--device", "cpu", "--ranks", "1,2", "--threads", "1"]
    command += ["--seq-len", "16", "--heads", "1", "--head-dim", "16", "--window", "1"]
    command += ["--samples", "200", "--json", "-", *flags]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(run.stderr)
    results: list[dict[str, Any]] = json.loads(run.stdout)["results"]
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    rounds = [timed_cases(binary) + timed_cases(binary, "--backward") for _ in range(ROUNDS)]
    results = [min(turns, key=lambda turn: turn["timing"]["median_ms"]) for turns in zip(*rounds)]
    print("| Pass | Ranks | Median, ms | Least, ms |\n|---|---|---|---|")
    for result in results:
        case, timing = result["case"], result["timing"]
        passes = "forward and backward" if case["backward"] else "forward"
        print(
            f"| {passes} | {case['ranks']} | {timing['median_ms']:.3f} | {timing['min_ms']:.3f} |"
        )
    return int(any(result["timing"]["median_ms"] >= TARGET_MS for result in results))


if __name__ == "__main__":
    sys.exit(main())

"""Counts how often `doctor` names a rank whose core is busy, and how often it blames an idle one.

It needs an idle machine with two cores or more. Prints Markdown, and exits 1 if any run was wrong.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

Doctor = dict[str, Any]  # The "doctor" object of the JSON.


def run_doctor(binary: Path, output: Path, *flags: str | Path) -> Doctor:
    command: list[str | Path] = [binary, "doctor", "--device", "cpu", "--ranks", "2"]
    command += ["--threads", "1", "--json", output, *flags]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode not in (0, 1):
        sys.exit(run.stderr)
    doctor: Doctor = json.loads(output.read_text())["doctor"]
    if not doctor["ranks"] or not doctor["ranks"][0]["cpus"]:
        sys.exit(f"doctor did not measure two ranks on cores of their own:\n{run.stdout}")
    return doctor


@contextmanager
def two_busy_loops(cpu: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(2):
            command = ["taskset", "--cpu-list", str(cpu), "sh", "-c", "while :; do :; done"]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def names_only(sentences: list[str], rank: int) -> bool:
    return len(sentences) == 1 and sentences[0].startswith(f"rank {rank} ")


def slower_share(doctor: Doctor) -> float:
    slower, faster = sorted(float(rank["tflops"]) for rank in doctor["ranks"])
    return slower / faster


def show(machine: str, runs: list[Doctor], by_peers: int, by_expect: int) -> bool:
    """Prints one row, given the counts of right answers. Returns whether all were right."""
    shares = [slower_share(run) for run in runs]
    counts = f"{by_peers} of {len(runs)} | {by_expect} of {len(runs)}"
    print(f"| {machine} | {counts} | {min(shares):.0%} to {max(shares):.0%} |", flush=True)
    return by_peers == by_expect == len(runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--runs", type=int, default=10, help="for each row")
    options = parser.parse_args()
    binary = options.binary.resolve()
    with tempfile.TemporaryDirectory() as folder:
        earlier, output = Path(folder, "earlier.json"), Path(folder, "now.json")
        first = run_doctor(binary, earlier)

        def repeat() -> list[Doctor]:
            return [run_doctor(binary, output, "--expect", earlier) for _ in range(options.runs)]

        print("| Machine | `outliers` right | `--expect` right | Slower rank over faster |")
        print("|---|---|---|---|")
        runs = repeat()
        by_peers = sum(not run["outliers"] for run in runs)
        right = [show("Idle", runs, by_peers, sum(run["expect"]["met"] for run in runs))]
        for rank in (0, 1):
            with two_busy_loops(first["ranks"][rank]["cpus"][0]):
                runs = repeat()
            by_peers = sum(names_only(run["outliers"], rank) for run in runs)
            by_expect = sum(names_only(run["expect"]["shortfalls"], rank) for run in runs)
            right.append(show(f"Two busy loops on rank {rank}'s core", runs, by_peers, by_expect))
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())

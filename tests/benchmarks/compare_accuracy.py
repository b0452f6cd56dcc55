"""Measures how often `compare` finds a slowdown, and how often it reports one that is not there.

`record` repeats some sweeps by turns, and adds their results to a folder. `evaluate` draws old and
new runs from that folder, plants slowdowns in the new ones, and prints a Markdown table of the exit
codes. Whoever changes the factors in tool/compare/noise.cpp needs two folders: one to tune on, and
one that is recorded and evaluated only afterwards.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from turns import processor

Document = dict[str, Any]

COMMON_FLAGS = "--device cpu --pattern random --max-time 0.2"
RUNS_ON_A_SIDE = (1, 5)
FACTORS = (1.1, 1.3, 1.7)
EXIT_CODES = (1, 4, 0)


@dataclass(frozen=True)
class Sweep:
    name: str
    flags: str
    heads: int
    # If this is set, the sweep is also run with this many heads, which really takes longer.
    more_heads: Optional[int] = None

    def folder(self, root: Path, heads: int) -> Path:
        return root / f"{self.name}-{heads}-heads"


SWEEPS = (
    Sweep("mixed", "--algorithm ring,striped,tree --ranks 1,2 --seq-len 512,1k", 4),
    Sweep("decode", "--algorithm tree --ranks 1,2 --seq-len 4k,16k", 10, more_heads=13),
    Sweep("backward", "--algorithm zigzag --ranks 2 --seq-len 512 --backward", 10, more_heads=13),
)


def record(binary: str, root: Path, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for sweep in SWEEPS:
            for heads in filter(None, (sweep.heads, sweep.more_heads)):
                folder = sweep.folder(root, heads)
                folder.mkdir(parents=True, exist_ok=True)
                words = f"sweep {sweep.flags} --heads {heads} {COMMON_FLAGS} --json -".split()
                run = subprocess.run([binary, *words], stdout=subprocess.PIPE, check=True)
                (folder / f"{time.time_ns()}.json").write_bytes(run.stdout)


def load_runs(folder: Path) -> list[Document]:
    runs = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    needed = 2 * max(RUNS_ON_A_SIDE)
    if len(runs) < needed:
        raise SystemExit(f"{folder} has {len(runs)} runs; record until it has {needed} or more")
    return runs


def with_rates_divided(timing: Document, factor: float) -> Document:
    rates = ("tflops", "kv_gb_per_s", "share_of_limit")
    return timing | {name: timing[name] / factor for name in rates if timing[name]}


def slowed(run: Document, factor: float, only_case: Optional[int]) -> Document:
    """Multiplies the samples and the times, and divides the rates. The machine's peak stays."""
    results = list(run["results"])
    for i, result in enumerate(results):
        if only_case in (None, i):
            timing = with_rates_divided(result["timing"], factor)
            timing |= {name: factor * timing[name] for name in ("median_ms", "min_ms", "iqr_ms")}
            timing["samples_ms"] = [factor * sample for sample in timing["samples_ms"]]
            results[i] = result | {"timing": timing}
    return run | {"results": results}


def relabelled(run: Document, heads: int) -> Document:
    """Passes a run off as one with fewer heads that wasted the other work. Its times stay."""
    results = []
    for result in run["results"]:
        timing = with_rates_divided(result["timing"], result["case"]["heads"] / heads)
        case = result["case"] | {"heads": heads, "kv_heads": heads}
        results.append(result | {"case": case, "timing": timing})
    return run | {"results": results}


@dataclass(frozen=True)
class Change:
    name: str
    # The trials take these in turn. Each has a new run for every old one, from the same round.
    variants: list[list[Document]]


def changes_of(sweep: Sweep, root: Path, runs: list[Document]) -> Iterator[Change]:
    cases = range(len(runs[0]["results"]))
    yield Change("None", [runs])
    for factor in FACTORS:
        yield Change(f"All cases {factor}x", [[slowed(run, factor, None) for run in runs]])
        if len(cases) > 1:
            variants = [[slowed(run, factor, case) for run in runs] for case in cases]
            yield Change(f"One case {factor}x", variants)
    if sweep.more_heads:
        longer = load_runs(sweep.folder(root, sweep.more_heads))
        name = f"Real: {sweep.more_heads} heads for {sweep.heads}"
        yield Change(name, [[relabelled(run, sweep.heads) for run in longer]])


def exit_code(binary: str, old: list[Document], new: list[Document]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        for side, runs in (("old", old), ("new", new)):
            Path(scratch, side).mkdir()
            for i, run in enumerate(runs):
                Path(scratch, side, f"{i}.json").write_text(json.dumps(run))
        command = [binary, "compare", f"{scratch}/old", f"{scratch}/new"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in EXIT_CODES:
        raise SystemExit(f"compare exited {done.returncode}: {done.stderr}")
    return done.returncode


def exit_shares(binary: str, runs: list[Document], change: Change, size: int, trials: int) -> str:
    """The percentage of the trials with each exit code. No round is on both sides of a trial."""
    draw = random.Random(0)
    codes: Counter[int] = Counter()
    for trial in range(trials):
        changed = change.variants[trial % len(change.variants)]
        rounds = draw.sample(range(min(len(runs), len(changed))), 2 * size)
        old, new = [runs[i] for i in rounds[:size]], [changed[i] for i in rounds[size:]]
        codes[exit_code(binary, old, new)] += 1
    return " / ".join(f"{100 * codes[code] / trials:.1f}".removesuffix(".0") for code in EXIT_CODES)


def evaluate(binary: str, root: Path, trials: int) -> None:
    headings = " | ".join(f"{size} against {size}" for size in RUNS_ON_A_SIDE)
    print(f"Each cell is the percentage of {trials} trials that exit 1 / 4 / 0.\n")
    print(f"| Sweep | Slowdown | {headings} |\n|---|---|{'---|' * len(RUNS_ON_A_SIDE)}")
    for sweep in SWEEPS:
        runs = load_runs(sweep.folder(root, sweep.heads))
        label = f"{sweep.name}, {len(runs)} runs"
        for change in changes_of(sweep, root, runs):
            cells = [exit_shares(binary, runs, change, size, trials) for size in RUNS_ON_A_SIDE]
            print(f"| {label} | {change.name} | {' | '.join(cells)} |", flush=True)
            label = ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("record", "evaluate"))
    parser.add_argument("binary")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=270, help="how long to record for")
    parser.add_argument("--trials", type=int, default=200, help="comparisons for each cell")
    arguments = parser.parse_args()
    if arguments.trials < 1:
        parser.error(f"--trials is {arguments.trials}; use 1 or more")
    if arguments.action == "record":
        print(processor())
        record(arguments.binary, arguments.folder, arguments.seconds)
    else:
        evaluate(arguments.binary, arguments.folder, arguments.trials)


if __name__ == "__main__":
    main()

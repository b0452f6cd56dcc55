"""Measures the CPU path's scaling, latency and memory targets through the ringbench binary.

Prints a Markdown table, and exits 1 if a target is missed. Run it on an idle machine. The kernels'
own rates are in tests/peers/speed.py.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Row = tuple[str, str, str, bool]  # what, measured, target, whether it was met
ROUNDS = 3  # of each sweep. A disturbance only adds time, so a case keeps its best.
DECODE = "--algorithm tree --seq-len 128k --heads 32 --kv-heads 8"


class Targets:
    def __init__(self, binary: str) -> None:
        self.binary = binary

    def command(self, words: str) -> list[str]:
        return [self.binary, *words.split(), "--device", "cpu"]

    def sweep(self, flags: str, threads: int = 1) -> list[dict[str, Any]]:
        command = self.command(f"sweep --threads {threads} --json - {flags}")
        rounds = [
            json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["results"]
            for _ in range(ROUNDS)
        ]
        return [
            min((result["timing"] for result in results), key=lambda timing: timing["median_ms"])
            for results in zip(*rounds)
        ]

    def slower_of_two(self, flags: str) -> float:
        """The time of a sweep's one case, while a copy runs on another core."""
        command = self.command(f"sweep --threads 1 --json - {flags}")
        cores = sorted(os.sched_getaffinity(0))[:2]

        def median_ms(core: int) -> float:
            run = subprocess.run(
                ["taskset", "-c", str(core), *command], capture_output=True, check=True
            )
            return float(json.loads(run.stdout)["results"][0]["timing"]["median_ms"])

        with ThreadPoolExecutor(2) as pool:
            return min(max(pool.map(median_ms, cores)) for _ in range(ROUNDS))

    def seconds(self, words: str) -> float:
        start = time.monotonic()
        subprocess.run(self.command(words), capture_output=True, check=True)
        return time.monotonic() - start

    def scaling(self) -> Iterator[Row]:
        case = "--algorithm striped --seq-len 8k"
        one, ranks = self.sweep(f"{case} --ranks 1,2")
        (threads,) = self.sweep(f"{case} --ranks 1", threads=2)
        for what, two, least in (("ranks", ranks, 1.8), ("threads", threads, 1.9)):
            gain = one["median_ms"] / two["median_ms"]
            yield (
                f"two {what} against one, 8k causal",
                f"{gain:.2f} times",
                f"{least}",
                gain >= least,
            )
        gain = 2 * one["median_ms"] / self.slower_of_two(f"{case} --ranks 1")
        yield "for comparison: two unrelated runs, a core each", f"{gain:.2f} times", "", True

    def window(self) -> Iterator[Row]:
        case = "--algorithm ring --seq-len 32k --heads 1 --ranks 1 --max-time 1"
        cost = self.sweep(f"{case} --window 1k")[0]["median_ms"] / self.sweep(case)[0]["median_ms"]
        yield "1k window at 32k against full causal", f"{cost:.3f} of the time", "0.1", cost < 0.1

    def pages(self) -> Iterator[Row]:
        case = f"{DECODE} --ranks 2 --max-time 1.5"
        cost = (
            self.sweep(f"{case} --page-size 16")[0]["median_ms"] / self.sweep(case)[0]["median_ms"]
        )
        what = "decode of 128k keys from pages of 16 against contiguous"
        yield what, f"{cost:.2f} of the time", "1.15", cost <= 1.15

    def algorithms(self) -> Iterator[Row]:
        names = ("ring", "striped", "zigzag")
        timings = self.sweep(
            f"--algorithm {','.join(names)} --seq-len 16k --heads 1 --ranks 1,2 --max-time 1.5"
        )
        for name, one, two in zip(names, timings[::2], timings[1::2]):
            least = 0.95 * two["efficiency_ceiling"] if name == "ring" else 0.92
            efficiency = one["median_ms"] / two["median_ms"] / 2
            what = f"{name} on two ranks, 16k causal, 1 head"
            yield what, f"{efficiency:.1%} efficient", f"{least:.1%}", efficiency >= least
        tree, ring = self.sweep(f"{DECODE.replace('tree', 'tree,ring-decode')} --ranks 2")
        gain = ring["median_ms"] / tree["median_ms"]
        yield "tree against ring-decode, 128k keys, two ranks", f"{gain:.1f} times", "1", gain > 1

    def memory(self) -> Iterator[Row]:
        case = "--algorithm striped --seq-len 128k --heads 1 --head-dim 64 --ranks 4"
        command = self.command(f"validate {case} --pattern random")
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)  # the peak covers the workers too
        peak = usage.ru_maxrss / 1024
        what = "largest process, 128k tokens, 1 head of 64, 4 ranks"
        yield what, f"{peak:.0f} MiB", "150 MiB", status == 0 and peak < 150

    def reference(self) -> Iterator[Row]:
        # As many rows as a sample has at the least, each of which sees nearly every key.
        case = "--algorithm tree --query-len 24 --seq-len 1m --heads 1 --head-dim 64 --ranks 2"
        seconds = self.seconds(f"validate {case}")
        what = "checking 24 rows of 1M keys under four patterns, ranks included"
        yield what, f"{seconds:.1f} s", "10 s", seconds < 10

    def validate(self) -> Iterator[Row]:
        seconds = self.seconds("validate")
        yield "`validate` with no flags", f"{seconds:.1f} s", "3 s", seconds < 3
        seconds = self.seconds("validate --ranks 64")
        yield "`validate --ranks 64`", f"{seconds:.1f} s", "30 s", seconds < 30


def main() -> int:
    groups: dict[str, Callable[[Targets], Iterator[Row]]] = {
        group.__name__: group
        for group in (
            Targets.scaling,
            Targets.window,
            Targets.pages,
            Targets.algorithms,
            Targets.memory,
            Targets.reference,
            Targets.validate,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    arguments = parser.parse_args()
    print("| What | Measured | Target | |\n|---|---|---|---|")
    missed = 0
    for name in arguments.only:
        for what, measured, target, met in groups[name](Targets(arguments.binary)):
            verdict = "" if not target else "met" if met else "MISSED"
            print(f"| {what} | {measured} | {target} | {verdict} |", flush=True)
            missed += not met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())

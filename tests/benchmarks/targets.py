"""Measures the CPU path's targets and the advisor's speed, through the ringbench binary.

Prints a Markdown table, and exits 1 unless every target is met. Run it on an idle machine. The
kernels' own rates are in tests/peers/speed.py.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from turns import MET, ROUNDS, Figure, Rate, Shortest, processor, take_turns, typical

PRESETS = Path(__file__).parents[2] / "configs/models"
ON_CPU = "--device cpu"
# Checking a second pattern would take longer than timing the case.
SWEEP = "sweep --pattern random --max-time 0.4 --json -"
DECODE = "--seq-len 128k --heads 32 --kv-heads 8 --ranks 2"
LATENT = "--algorithm tree --latent --kv-heads 1 --head-dim 576 --value-dim 512 --ranks 1"
MASKS = (
    "--chunk 2k",
    "--window-size 1024,0",
    "--window-size 1024,1024 --mask none",
    "--block-causal 2k",
)
TIMES, SHARE, SECONDS = "{:.2f} times", "{:.1%}", "{:.1f} s"


class Targets:
    def __init__(self, binary: str) -> None:
        self.binary = binary
        self.shortest = Shortest()
        self.rates: dict[str, list[Rate]] = {}

    def command(self, words: str) -> list[str]:
        return [self.binary, *f"{words} {ON_CPU}".split()]

    def sweep(self, flags: str, threads: int = 1) -> list[dict[str, Any]]:
        """Each case's timing, whose `min_ms` covers the earlier turns too."""
        words = f"{SWEEP} --threads {threads} {flags}"
        run = subprocess.run(self.command(words), capture_output=True, check=True)
        timings = [result["timing"] for result in json.loads(run.stdout)["results"]]
        for i, timing in enumerate(timings):
            timing["min_ms"] = self.shortest.add((words, i), timing["min_ms"])
        return timings

    def slower_of_two(self, flags: str) -> float:
        """The time of a sweep's one case, while a copy runs on another core."""
        command = self.command(f"{SWEEP} --threads 1 {flags}")

        def min_ms(core: int) -> float:
            run = subprocess.run(
                ["taskset", "-c", str(core), *command], capture_output=True, check=True
            )
            timing = json.loads(run.stdout)["results"][0]["timing"]
            return self.shortest.add((flags, core), timing["min_ms"])

        with ThreadPoolExecutor(2) as pool:
            return max(pool.map(min_ms, sorted(os.sched_getaffinity(0))[:2]))

    def seconds(self, words: str) -> float:
        """The shortest time that the command has taken, now that it has run once more."""
        start = time.monotonic()
        subprocess.run([self.binary, *words.split()], capture_output=True, check=True)
        return self.shortest.add(words, time.monotonic() - start)

    def scaling(self) -> Iterator[Figure]:
        case = "--algorithm striped --seq-len 8k --heads 2"
        one, ranks = self.sweep(f"{case} --ranks 1,2")
        (threads,) = self.sweep(f"{case} --ranks 1", threads=2)
        for what, two, aim in (("ranks", ranks, 1.8), ("threads", threads, 1.9)):
            gain = one["min_ms"] / two["min_ms"]
            yield Figure(f"two {what} against one, 8k causal, 2 heads", gain, TIMES, aim, ceiling=2)
        gain = 2 * one["min_ms"] / self.slower_of_two(f"{case} --ranks 1")
        yield Figure("for comparison: two unrelated runs, a core each", gain, TIMES)

    def window(self) -> Iterator[Figure]:
        case = "--algorithm ring --seq-len 32k --heads 1 --ranks 1"
        (window,), (full,) = self.sweep(f"{case} --window 1k"), self.sweep(case)
        flops = [timing["tflops"] * timing["median_ms"] for timing in (window, full)]
        yield Figure(
            "time of a 1k window at 32k against full causal",
            window["min_ms"] / full["min_ms"],
            SHARE,
            aim=0.1,
            ceiling=flops[0] / flops[1],
            lower_is_better=True,
        )

    def masks(self) -> Iterator[Figure]:
        def ms_per_flop(flags: str) -> float:
            (timing,) = self.sweep(f"--algorithm ring --seq-len 16k --heads 1 --ranks 1 {flags}")
            return float(timing["min_ms"] / (timing["tflops"] * timing["median_ms"]))

        causal = ms_per_flop("")
        for flags in MASKS:
            what = f"time for each visible pair at 16k with `{flags}` against plain causal"
            cost = ms_per_flop(flags) / causal
            # The two must agree within a fifth, either way.
            yield Figure(what, cost, SHARE, aim=1.2, ceiling=0.8, lower_is_better=True)

    def fp8(self) -> Iterator[Figure]:
        case = "--algorithm tree --seq-len 128k --kv-dtype bf16,fp8"
        for flags, aim in (
            ("--ranks 1", 1.3),
            ("--ranks 2", 1.3),
            ("--ranks 1 --page-size 16", 1.3),
            # Arithmetic bounds grouped heads, and fp8 spares none of it.
            ("--ranks 1 --heads 32 --kv-heads 8", None),
            ("--ranks 1 --heads 8 --kv-heads 1", None),
        ):
            bf16, fp8 = self.sweep(f"{case} {flags}")
            what = f"fp8 against bf16, decoding 128k keys with `{flags}`"
            yield Figure(what, bf16["min_ms"] / fp8["min_ms"], TIMES, aim, ceiling=2)

    def latent(self) -> Iterator[Figure]:
        for flags, aim in (
            ("--heads 16 --seq-len 256k", 0.5),
            ("--heads 16 --seq-len 256k --kv-dtype fp8", None),
            ("--heads 128 --seq-len 32k", None),
        ):
            (timing,) = self.sweep(f"{LATENT} {flags}")
            rates = self.rates.setdefault(flags, [])
            rates.append(Rate(timing["tflops"], timing["tflops"] / timing["share_of_limit"]))
            rate = typical(rates)
            what = f"latent decode as a share of its roofline, with `{flags}`"
            yield Figure(what, rate.value / rate.peak, SHARE, aim, ceiling=1)

    def decode(self) -> Iterator[Figure]:
        (paged,) = self.sweep(f"--algorithm tree {DECODE} --page-size 16")
        tree, ring = self.sweep(f"--algorithm tree,ring-decode {DECODE}")
        yield Figure(
            "time to decode 128k keys from pages of 16 against contiguous",
            paged["min_ms"] / tree["min_ms"],
            SHARE,
            aim=1.15,
            ceiling=0.95,  # both read the same bytes, but in different orders
            lower_is_better=True,
        )
        gain = ring["min_ms"] / tree["min_ms"]
        yield Figure("tree against ring-decode, 128k keys, two ranks", gain, TIMES, aim=1)

    def algorithms(self) -> Iterator[Figure]:
        names = ("ring", "striped", "zigzag")
        timings = self.sweep(f"--algorithm {','.join(names)} --seq-len 16k --heads 1 --ranks 1,2")
        # On one rank the three do the same work, so they share a baseline.
        one_ms = min(timing["min_ms"] for timing in timings[::2])
        for name, two in zip(names, timings[1::2]):
            ceiling = two["efficiency_ceiling"]
            aim = 0.95 * ceiling if name == "ring" else 0.92
            what = f"efficiency of {name} on two ranks, 16k causal, 1 head"
            yield Figure(what, one_ms / two["min_ms"] / 2, SHARE, aim, ceiling)

    def rehearsal(self) -> Iterator[Figure]:
        case = "--algorithm zigzag --seq-len 16k --heads 1"
        (one,) = self.sweep(f"{case} --ranks 1")
        (eight,) = self.sweep(f"{case} --ranks 8 --rehearse")
        what = "eight times a rehearsal of eight zigzag ranks against one rank, 16k causal, 1 head"
        cost = 8 * eight["min_ms"] / one["min_ms"]
        # The work is the same, so the two must agree within a quarter, either way.
        yield Figure(what, cost, SHARE, aim=1.25, ceiling=0.75, lower_is_better=True)

    def validate(self) -> Iterator[Figure]:
        for words, aim in (("validate", 3), ("validate --ranks 64", 30)):
            seconds = self.seconds(f"{words} {ON_CPU}")
            yield Figure(f"`{words}`", seconds, SECONDS, aim, lower_is_better=True)

    def memory(self) -> Iterator[Figure]:
        case = "--algorithm striped --seq-len 128k --heads 1 --head-dim 64 --ranks 4"
        command = self.command(f"validate {case} --pattern random")
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)  # the peak covers the workers too
        if status != 0:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        what = "largest process, 128k tokens, 1 head of 64, 4 ranks"
        yield Figure(what, usage.ru_maxrss / 1024, "{:.0f} MiB", aim=150, lower_is_better=True)

    def reference(self) -> Iterator[Figure]:
        # As many rows as a sample has at the least, each of which sees nearly every key.
        case = "--algorithm tree --query-len 24 --seq-len 1m --heads 1 --head-dim 64 --ranks 2"
        what = "checking 24 rows of 1M keys under four patterns, ranks included"
        seconds = self.seconds(f"validate {case} {ON_CPU}")
        yield Figure(what, seconds, SECONDS, aim=10, lower_is_better=True)

    def sizing(self) -> Iterator[Figure]:
        ranks = "--ranks 1:256 --heads 8 --kv-heads 2 --head-dim 1:50:1"
        cases = f"--dry-run --algorithm all {ranks} --documents random:20000:64"
        for flags, name in ((cases, "forward"), (f"{cases} --backward", "backward")):
            what = f"a dry run of 4,050 cases with 20,000 documents on 1 to 256 ranks, {name}"
            seconds = self.seconds(f"validate {flags} {ON_CPU}")
            yield Figure(what, seconds, SECONDS, aim=10, lower_is_better=True)
        case = "--algorithm zigzag --ranks 1024 --seq-len 1m --heads 1 --backward"
        seconds = self.seconds(f"sweep --rehearse --dry-run {case} {ON_CPU}")
        what = "sizing a rehearsal of 1,024 zigzag ranks, backward"
        yield Figure(what, seconds, SECONDS, aim=2, lower_is_better=True)
        rings = "--algorithm ring,striped,zigzag --ranks 512 --seq-len 10m --documents random:100"
        for mask in ("--block-causal 4", "--chunk 8k"):
            what = f"planning three rings of 512 ranks, 10M tokens and 100 documents, `{mask}`"
            seconds = self.seconds(f"plan {rings} --backward {mask}")
            yield Figure(what, seconds, SECONDS, aim=2, lower_is_better=True)

    def advise(self) -> Iterator[Figure]:
        def slowest(what: str, questions: Iterable[str]) -> Figure:
            def so_far(words: str) -> float:
                return self.shortest.times.get(words, math.inf)

            # After the first turn, only the slowest few can still decide the figure.
            commands = sorted((f"advise {words}" for words in questions), key=so_far, reverse=True)
            for i, words in enumerate(commands):
                if i < 5 or so_far(words) == math.inf:
                    self.seconds(words)
            words = max(commands, key=so_far)
            what = f"the slowest of {len(commands)} {what}: `{words}`"
            return Figure(what, so_far(words), "{:.2f} s", aim=1, lower_is_better=True)

        models = [f"--model {path.stem}" for path in sorted(PRESETS.glob("*.json"))]
        # A diffusion transformer does not decode.
        decoders = [model for model in models if "flux" not in model and "wan" not in model]
        searches = [
            f"16384 {length} {model} --phase {phase}"
            for phase, of_phase in (("train", models), ("prefill", models), ("decode", decoders))
            for model in of_phase
            for length in ("8k", "1m", "16m")
        ]
        yield slowest("searches", searches)
        packed = [f"16384 1m {model} --documents random:65536" for model in models]
        yield slowest("searches with the most documents", packed)
        yield slowest("pages", [f"16384 1m {model} --html -" for model in models])


RATIOS = ("scaling", "window", "masks", "decode", "fp8", "latent", "algorithms", "rehearsal")
# A whole command takes seconds, and its aim leaves room, so these get fewer turns.
COMMANDS, COMMAND_ROUNDS = ("validate", "reference", "sizing", "advise"), 3
NOT_TIMED = ("memory",)
ALL = RATIOS + COMMANDS + NOT_TIMED


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--only", nargs="+", choices=ALL, default=ALL)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error(f"--rounds is {arguments.rounds}; use 1 or more")
    targets = Targets(arguments.binary)
    print(f"{processor()}\n\n| What | Measured | Target | Ceiling | |\n|---|---|---|---|---|")
    all_met = True
    for names, rounds in (
        (RATIOS, arguments.rounds),
        (COMMANDS, min(arguments.rounds, COMMAND_ROUNDS)),
        (NOT_TIMED, 1),
    ):
        chosen = [getattr(targets, name) for name in names if name in arguments.only]
        for figures in take_turns(chosen, rounds):
            for figure in figures:
                numbers = map(figure.text, (figure.value, figure.aim, figure.ceiling))
                print(f"| {figure.what} | {' | '.join(numbers)} | {figure.verdict} |", flush=True)
                all_met &= figure.verdict in ("", MET)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())

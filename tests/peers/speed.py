"""Times ringbench beside the machine's peaks and its peers, by short turns, and prints Markdown.

The peers are PyTorch's attention and the ring-attention-pytorch package, on the same cores or GPUs.
Run it on an idle machine.
"""

import argparse
import json
import math
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

sys.path.append(str(Path(__file__).resolve().parents[1] / "benchmarks"))
from turns import ROUNDS, Figure, Rate, Shortest, processor, take_turns, typical

TORCH, RING = "pytorch", "ring-attention-pytorch"
PAIRED = "avx512-bf16"
DECODE = "--algorithm tree --seq-len 128k --heads 32 --kv-heads 8 --max-time 1"
# One head keeps a CPU's samples near 0.1 s. It would leave most of a GPU idle.
HEADS = {"cpu": 1, "cuda": 8}


@dataclass(frozen=True)
class Case:
    name: str
    flags: str  # these override 8k causal bf16 tokens, with heads of 128, on one rank
    share: Optional[float] = None  # the aims, on the CPU: of the peak,
    gain: Optional[float] = None  # and against the fastest peer
    peers: tuple[str, ...] = (TORCH,)
    devices: tuple[str, ...] = ("cpu", "cuda")
    gain_needs: str = ""  # the only kernel that the aim against the peers is set for


CASES = (
    Case("bf16", "", 0.80, 4, gain_needs=PAIRED),
    Case("fp32", "--dtype fp32", 0.82, 1.25, devices=("cpu",)),
    Case("bf16, forward and backward", "--backward true", 0.75, 3),
    Case("bf16 decode, 128k keys, 32:8 heads", DECODE, 0.85, 2, (TORCH, RING)),
    Case("bf16, 8 heads", "--heads 8", 0.80, peers=(), devices=("cpu",)),
    Case("bf16, no mask", "--mask none", 0.85, 4, gain_needs=PAIRED),
    Case("bf16, head dim 64", "--head-dim 64", 0.70),
    Case("bf16, 32k tokens", "--seq-len 32k", 0.78, peers=()),
    Case("fp16", "--dtype fp16", peers=()),
    Case("fp32, AVX2", "--dtype fp32 --kernel avx2", 0.80, peers=(), devices=("cpu",)),
    Case("fp32, striped on two ranks", "--dtype fp32 --ranks 2", peers=(RING,), devices=("cpu",)),
    # The package's ring takes bf16 only on a GPU.
    Case("bf16, striped on two ranks", "--ranks 2", peers=(RING,), devices=("cuda",)),
)


class Build:
    """A Python with PyTorch, which times peers on request (time_peer.py)."""

    def __init__(self, python: str, stack: ExitStack) -> None:
        command = [python, "-B", str(Path(__file__).with_name("time_peer.py"))]
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        )

    def time(self, peer: str, case: Any) -> Any:
        """The peer's name and milliseconds, or None after the process has shown why not."""
        assert self.process.stdin
        assert self.process.stdout
        try:
            self.process.stdin.write(json.dumps([peer, case]).encode() + b"\n")
        except BrokenPipeError:
            return None
        return json.loads(self.process.stdout.readline() or "null")


def fast_builds(builds: list[Build], case: Any) -> list[Build]:
    """Builds can differ fortyfold, so a short case drops those that are far behind."""
    if len(builds) == 1:
        return builds
    tokens = 4096 if case["query_len"] == 1 else 512
    short = case | {"seq_len": tokens, "query_len": min(case["query_len"], tokens)}
    answers = [build.time(TORCH, short) for build in builds]
    times = [answer["ms"] if answer else math.inf for answer in answers]
    return [build for build, ms in zip(builds, times) if ms <= 3 * min(times)]


class Contest:
    """One case, with what the turns so far have measured of ringbench and of each peer."""

    def __init__(self, arguments: argparse.Namespace, case: Case, builds: list[Build]) -> None:
        self.arguments = arguments
        self.case = case
        self.builds = builds
        self.builds_for = {RING: builds[:1]}
        self.peers = Shortest()
        self.ms_of: dict[tuple[str, Build], float] = {}  # each peer's shortest time in each build
        self.broken = False
        self.kernel = self.unit = ""
        self.ms = math.inf
        self.rates: list[Rate] = []
        self.has_peak = True  # a GPU has none, and nor have ranks that share cores

    def sweep(self) -> Any:
        """The case's result, or None after showing why there is none."""
        device = self.arguments.device
        words = f"--algorithm striped --seq-len 8k --heads {HEADS[device]} --ranks 1"
        # Checking a second pattern would take longer than timing the case.
        words += f" --pattern random --max-time 0.3 --device {device} --json - {self.case.flags}"
        if device == "cpu":
            words += f" --threads {self.arguments.threads}"
        flags = dict(zip(words.split()[::2], words.split()[1::2]))
        command = [self.arguments.binary, "sweep", *(f"{k}={v}" for k, v in flags.items())]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.returncode == 0:
            return json.loads(run.stdout)["results"][0]
        print(f"{' '.join(command)} failed:\n{run.stderr[-1000:]}", file=sys.stderr)
        return None

    def add(self, result: Any) -> None:
        timing = result["timing"]
        median_rate, self.unit = timing["tflops"] * 1e3, "GFLOP/s"
        if result["case"]["query_len"] == 1:
            median_rate, self.unit = timing["kv_gb_per_s"], "GB/s"
        self.kernel = result["case"]["kernel"]
        self.ms = min(self.ms, timing["min_ms"])
        share = timing.get("share_of_limit")
        self.has_peak &= bool(share)
        self.rates.append(Rate(median_rate, median_rate / (share or 1)))

    def is_far_behind(self, peer: str, build: Build) -> bool:
        """A neighbour takes about a third of a rate, so more turns would not close the gap."""
        ms = self.ms_of.get((peer, build))
        return ms is not None and ms > 2 * min(self.ms_of.values())

    def time_peers(self, case: Any) -> None:
        for peer in self.case.peers if self.builds else ():
            if peer not in self.builds_for:
                self.builds_for[peer] = fast_builds(self.builds, case)
            for build in self.builds_for[peer]:
                if self.is_far_behind(peer, build):
                    continue
                if answer := build.time(peer, case):
                    self.ms_of[peer, build] = self.peers.add(answer["name"], answer["ms"])
                else:
                    self.broken = True

    def share(self) -> Optional[Figure]:
        if not self.rates or not self.has_peak:
            return None
        rate = typical(self.rates)
        return Figure("of the peak", rate.value / rate.peak, "{:.1%}", self.case.share, ceiling=1)

    def gain(self) -> Optional[Figure]:
        if not self.peers.times or self.broken:
            return None
        has_aim = self.arguments.device == "cpu" and self.case.gain_needs in ("", self.kernel)
        aim = self.case.gain if has_aim else None
        return Figure("speed-up", min(self.peers.times.values()) / self.ms, "{:.2f}", aim)

    def take_turn(self) -> list[Figure]:
        if self.broken:
            return []
        if result := self.sweep():
            self.add(result)
            self.time_peers(result["case"])
        else:
            self.broken = True
        return [figure for figure in (self.share(), self.gain()) if figure]

    def row(self) -> str:
        rate = typical(self.rates)
        cells = [self.case.name, self.kernel, f"{rate.value:.1f} {self.unit}"]
        cells += [f"{rate.peak:.1f}" if self.has_peak else "", with_verdict(self.share())]
        cells.append(f"{self.ms:.4g}")
        cells.append("; ".join(f"{name}: {ms:.4g}" for name, ms in self.peers.times.items()))
        cells.append(with_verdict(self.gain()))
        return f"| {' | '.join(cells)} |"


def with_verdict(figure: Optional[Figure]) -> str:
    if figure is None:
        return ""
    remarks = ", ".join(filter(None, (figure.text(figure.aim), figure.verdict)))
    return figure.text(figure.value) + (f" ({remarks})" if remarks else "")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="for each CPU rank")
    parser.add_argument(
        "--python",
        nargs="*",
        default=[sys.executable],
        help="an interpreter for each PyTorch build",
    )
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument(
        "--only",
        nargs="+",
        default=[""],
        metavar="REGEX",
        help="the cases whose names match any of these, as in '^bf16$' decode",
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error(f"--rounds is {arguments.rounds}; use 1 or more")
    cases = [case for case in CASES if arguments.device in case.devices]
    arguments.cases = [c for c in cases if any(re.search(only, c.name) for only in arguments.only)]
    if not arguments.cases:
        names = "; ".join(case.name for case in cases)
        parser.error(f"--only {' '.join(arguments.only)} matches no case; they are: {names}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    with ExitStack() as stack:
        builds = [Build(python, stack) for python in arguments.python]
        contests = [Contest(arguments, case, builds) for case in arguments.cases]
        take_turns([contest.take_turn for contest in contests], arguments.rounds)
    print(f"{processor()}\n")
    print("| Case | Kernel | Rate | Peak | Of it (aim) | ms | Peers, ms | Speed-up (aim) |")
    print("|---" * 8 + "|")
    for contest in contests:
        if contest.rates:
            print(contest.row())
    return 1 if any(contest.broken for contest in contests) else 0


if __name__ == "__main__":
    sys.exit(main())

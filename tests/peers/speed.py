"""Times ringbench beside the machine's limits and its peers, case by case, and prints Markdown.

The peers are PyTorch's attention and the ring-attention-pytorch package, on the same cores or GPUs.
Run it on an idle machine.
"""

import argparse
import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

TORCH, RING = "pytorch", "ring-attention-pytorch"
DECODE = "--algorithm tree --seq-len 128k --heads 32 --kv-heads 8"


@dataclass(frozen=True)
class Trial:
    name: str
    flags: str  # these override 8k causal bf16 tokens, 8 heads of 128, on one rank
    share: Optional[float] = None  # the aims, on the CPU: of the limit,
    gain: Optional[float] = None  # and against the fastest peer
    peers: tuple[str, ...] = (TORCH,)
    devices: tuple[str, ...] = ("cpu", "cuda")


TRIALS = (
    Trial("bf16, no mask", "--mask none", 0.85, 4),
    Trial("bf16", "", 0.80, 4),
    Trial("fp32", "--dtype fp32", 0.82, 1.25, devices=("cpu",)),
    Trial("fp32, AVX2", "--dtype fp32 --kernel avx2", 0.80, peers=(), devices=("cpu",)),
    Trial("fp16", "--dtype fp16", peers=()),
    Trial("bf16, forward and backward", "--backward true", 0.65, 2.5),
    Trial("bf16, head dim 64", "--head-dim 64", 0.70),
    Trial("bf16, 64k tokens, 1 head", "--seq-len 64k --heads 1", 0.78, peers=()),
    Trial("bf16 decode, 128k keys, 32:8 heads", DECODE, 0.80, 1.5, (TORCH, RING)),
    Trial("fp32, striped on two ranks", "--dtype fp32 --ranks 2", peers=(RING,), devices=("cpu",)),
    # The package's ring takes bf16 only on a GPU.
    Trial("bf16, striped on two ranks", "--ranks 2", peers=(RING,), devices=("cuda",)),
)


def output_of(command: list[str]) -> Any:
    """The command's JSON, or None after showing why there is none."""
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode == 0:
        return json.loads(run.stdout)
    print(f"{' '.join(command[:3])} failed:\n{run.stderr[-1000:]}", file=sys.stderr)
    return None


def sweep(arguments: argparse.Namespace, trial: Trial) -> Any:
    words = f"--algorithm striped --seq-len 8k --ranks 1 {trial.flags}".split()
    flags = dict(zip(words[::2], words[1::2])) | {"--device": arguments.device, "--json": "-"}
    if arguments.device == "cpu":
        flags["--threads"] = arguments.threads
    return output_of([arguments.binary, "sweep", *(f"{k}={v}" for k, v in flags.items())])


def time_peer(python: str, peer: str, case: Any) -> Any:
    script = str(Path(__file__).with_name("time_peer.py"))
    return output_of([python, "-B", script, peer, json.dumps(case)])


def fastest_build(builds: list[str], case: Any) -> str:
    """Builds can differ fortyfold, so a short case decides."""

    def short_ms(python: str) -> float:
        short = case | {"seq_len": 512, "query_len": min(case["query_len"], 512)}
        answer = time_peer(python, TORCH, short)
        return answer["ms"] if answer else math.inf

    return min(builds, key=short_ms) if builds[1:] else builds[0]


def measure(arguments: argparse.Namespace, trial: Trial) -> tuple[Any, dict[str, float]]:
    """Times them by turns. A disturbance only adds time, so each keeps its best round."""
    results = []
    peers: dict[str, float] = {}
    pythons = {RING: arguments.python[0]} if arguments.python else {}
    for _ in range(arguments.rounds):
        if not (report := sweep(arguments, trial)):
            return None, {}
        results.append(report["results"][0])
        case = results[0]["case"]
        for peer in trial.peers if arguments.python else ():
            pythons[peer] = pythons.get(peer) or fastest_build(arguments.python, case)
            if answer := time_peer(pythons[peer], peer, case):
                peers[answer["name"]] = min(peers.get(answer["name"], math.inf), answer["ms"])
    return min(results, key=lambda result: result["timing"]["median_ms"]), peers


def against(value: float, aim: Optional[float], form: str) -> str:
    verdict = "" if aim is None else f" ({'met' if value >= aim else 'missed'}: {aim:{form}})"
    return f"{value:{form}}{verdict}"


def row(trial: Trial, result: Any, peers: dict[str, float]) -> str:
    timing, on_cpu = result["timing"], result["case"]["device"] == "cpu"
    rate, unit = timing["tflops"] * 1e3, "GFLOP/s"
    if result["case"]["query_len"] == 1:
        rate, unit = timing["kv_gb_per_s"], "GB/s"
    cells = [
        trial.name,
        result["case"]["kernel"],
        f"{timing['median_ms']:.4g}",
        f"{rate:.1f} {unit}",
    ]
    share = timing.get("share_of_limit")
    cells += [f"{rate / share:.1f}", against(share, trial.share, ".0%")] if share else ["", ""]
    cells.append("; ".join(f"{name}: {ms:.0f}" for name, ms in peers.items()))
    gain = min(peers.values(), default=0) / timing["median_ms"]
    cells.append(against(gain, trial.gain if on_cpu else None, ".2f") if peers else "")
    return f"| {' | '.join(cells)} |"


def main() -> int:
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
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="the cases whose names contain this")
    arguments = parser.parse_args()
    print("| Case | Kernel | ms | Rate | Limit | Of it (aim) | Peers, ms | Speed-up (aim) |")
    print("|---" * 8 + "|")
    broken = 0
    for trial in TRIALS:
        if arguments.only not in trial.name or arguments.device not in trial.devices:
            continue
        result, peers = measure(arguments, trial)
        if result:
            print(row(trial, result, peers), flush=True)
        broken += not result or (bool(arguments.python) and len(peers) < len(trial.peers))
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())

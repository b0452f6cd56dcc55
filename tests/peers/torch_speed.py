"""Times PyTorch's attention on the plain one-rank cases of sweep results, on the same device."""

import json
import sys
from pathlib import Path

from time_peer import median_ms, name_of

BEYOND_PYTORCH = ("lengths", "documents", "window", "softcap", "alibi", "sinks", "dropout", "layer")


def main(paths: list[str]) -> None:
    print("| Algorithm | Tokens | dtype | Backward | ringbench ms | Peer | Its ms | Speed-up |")
    print("|---" * 8 + "|")
    for path in paths:
        for result in json.loads(Path(path).read_text())["results"]:
            case, timing = result["case"], result["timing"]
            plain = case["query_len"] in (1, case["seq_len"]) and not any(
                case[key] for key in BEYOND_PYTORCH
            )
            if not timing or case["ranks"] > 1 or not plain:
                continue
            ours, theirs = timing["median_ms"], median_ms("pytorch", case)
            cells = [str(case[key]) for key in ("algorithm", "seq_len", "dtype", "backward")]
            cells += [f"{ours:.3f}", name_of("pytorch", case["device"]), f"{theirs:.3f}"]
            print(f"| {' | '.join(cells)} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Times PyTorch's attention on the plain one-rank cases of sweep results, on the same device."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch.utils.benchmark import Timer

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
BEYOND_PYTORCH = ("lengths", "documents", "window", "softcap", "alibi", "sinks", "dropout", "layer")


def milliseconds(case: dict[str, Any]) -> float:
    def random(heads: str, rows: str, dim: str) -> torch.Tensor:
        shape = (case["batch"], case[heads], case[rows], case[dim])
        dtype, device = DTYPES[case["dtype"]], case["device"]
        return torch.randn(shape, dtype=dtype, device=device, requires_grad=case["backward"])

    q, dout = random("heads", "query_len", "head_dim"), random("heads", "query_len", "value_dim")
    k, v = random("kv_heads", "seq_len", "head_dim"), random("kv_heads", "seq_len", "value_dim")
    causal = case["mask"] == "causal" and case["query_len"] > 1
    grouped = case["heads"] != case["kv_heads"]

    def run() -> None:
        out = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=causal, enable_gqa=grouped
        )
        if case["backward"]:
            torch.autograd.grad(out, (q, k, v), dout)

    run()
    timer = Timer("run()", globals={"run": run}, num_threads=case["threads"] or 1)
    return float(timer.blocked_autorange(min_run_time=0.3).median) * 1e3


def main(paths: list[str]) -> None:
    print(f"PyTorch {torch.__version__}\n")
    print("| Algorithm | Tokens | dtype | Backward | ringbench ms | PyTorch ms | Speed-up |")
    print("|---" * 7 + "|")
    for path in paths:
        for result in json.loads(Path(path).read_text())["results"]:
            case, timing = result["case"], result["timing"]
            plain = case["query_len"] in (1, case["seq_len"]) and not any(
                case[key] for key in BEYOND_PYTORCH
            )
            if not timing or case["ranks"] > 1 or not plain:
                continue
            ours, theirs = timing["median_ms"], milliseconds(case)
            label = " | ".join(
                str(case[key]) for key in ("algorithm", "seq_len", "dtype", "backward")
            )
            print(f"| {label} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Times peers on request: each line of input is [PEER, CASE] in JSON, with a result's `case`.

Each answer is a line of JSON with the peer's name and its shortest time in milliseconds, or null
after a failure. One process serves a whole run, because importing PyTorch takes longer than a turn.
Inputs are random, and with several ranks a sample is the slowest rank's time, as in `sweep`.
"""

import importlib.metadata
import json
import math
import os
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.fx.experimental.symbolic_shapes  # or autograd imports it again in every forked rank
from torch.multiprocessing.spawn import ProcessException
from torch.nn.functional import scaled_dot_product_attention

Case = dict[str, Any]
Call = Callable[[], torch.Tensor]
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
TURN_SECONDS, MOST_SAMPLES = 0.2, 100


def random(case: Case, *shape: int) -> torch.Tensor:
    """Repeats a million random numbers, as drawing a whole KV cache would take seconds."""
    count = case["batch"] * math.prod(shape)
    drawn = torch.randn(min(count, 1_000_003), dtype=DTYPES[case["dtype"]], device=case["device"])
    values = drawn.repeat(math.ceil(count / len(drawn)))[:count]
    return values.view(case["batch"], *shape).requires_grad_(case["backward"])


def head_first_inputs(case: Case) -> list[torch.Tensor]:
    """One rank's. A decode's query group becomes rows of its KV head, which reads keys once."""
    heads, rows = case["heads"], case["query_len"]
    if rows == 1:
        heads, rows = case["kv_heads"], heads // case["kv_heads"]
    keys = (case["kv_heads"], case["seq_len"] // case["ranks"])
    return [
        random(case, heads, rows, case["head_dim"]),
        random(case, *keys, case["head_dim"]),
        random(case, *keys, case["value_dim"]),
    ]


def pytorch(case: Case) -> tuple[Call, list[torch.Tensor]]:
    q, k, v = inputs = head_first_inputs(case)
    causal = case["mask"] == "causal" and case["query_len"] > 1
    grouped = q.shape[1] != k.shape[1]
    return (
        lambda: scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=grouped),
        inputs,
    )


def ring_attention_pytorch(case: Case) -> tuple[Call, list[torch.Tensor]]:
    import ring_attention_pytorch as package

    if case["query_len"] == 1:
        inputs = head_first_inputs(case)
        return lambda: package.tree_attn_decode(*inputs, shard_kv_seq=False), inputs
    rows = case["seq_len"] // case["ranks"]
    heads = (case["heads"], case["kv_heads"], case["kv_heads"])
    inputs = [random(case, rows, count, case["head_dim"]) for count in heads]
    attend = package.ring_flash_attn
    if case["device"] == "cuda":
        from ring_attention_pytorch.ring_flash_attention_cuda import ring_flash_attn_cuda

        attend = ring_flash_attn_cuda
    options = {
        "causal": case["mask"] == "causal",
        "bucket_size": rows if case["device"] == "cuda" else 512,
        "ring_reduce_col": case["ranks"] > 1,
        "striped_ring_attn": case["algorithm"] == "striped" and case["ranks"] > 1,
    }
    return lambda: attend(*inputs, **options), inputs


PEERS = {"pytorch": pytorch, "ring-attention-pytorch": ring_attention_pytorch}


def sampler(peer: str, case: Case) -> Callable[[], float]:
    """A function that runs the case once, and returns the seconds that it took."""
    torch.set_num_threads(case["threads"] or 1)
    call, inputs = PEERS[peer](case)
    dout = torch.randn_like(call()) if case["backward"] else None

    def sample() -> float:
        start = time.perf_counter()
        out = call()
        if case["backward"]:
            torch.autograd.grad(out, inputs, dout)
        if out.is_cuda:
            torch.cuda.synchronize()
        seconds = torch.tensor(time.perf_counter() - start, device=out.device)
        if dist.is_initialized():
            dist.all_reduce(seconds, dist.ReduceOp.MAX)  # which also lines the ranks up
        return float(seconds)

    return sample


def samples_ms(sample: Callable[[], float], seconds: float) -> list[float]:
    samples: list[float] = []
    while sum(samples) < seconds and len(samples) < MOST_SAMPLES:
        samples.append(sample())
    return [1e3 * each for each in samples]


def median_ms(peer: str, case: Case) -> float:
    sample = sampler(peer, case)
    sample()  # the warm-up
    return statistics.median(samples_ms(sample, 1.0))


def name_of(peer: str, device: str) -> str:
    if peer != "pytorch":
        return f"{peer} {importlib.metadata.version(peer)}"
    blas = "MKL" if torch.backends.mkl.is_available() else "OpenBLAS"
    return f"PyTorch {torch.__version__.split('+')[0]}" + (f", {blas}" if device == "cpu" else "")


def run_rank(rank: int, peer: str, case: Case, folder: str) -> None:
    if case["device"] == "cuda":
        torch.cuda.set_device(rank)
    else:
        cores, threads = sorted(os.sched_getaffinity(0)), case["threads"]
        os.sched_setaffinity(0, cores[rank * threads : (rank + 1) * threads] or cores)
    backend = "nccl" if case["device"] == "cuda" else "gloo"
    dist.init_process_group(backend, f"file://{folder}/ranks", rank=rank, world_size=case["ranks"])
    sample = sampler(peer, case)
    warm_up_ms = 1e3 * sample()
    ms = min(warm_up_ms, *samples_ms(sample, TURN_SECONDS))
    if rank == 0:
        answer = {"name": name_of(peer, case["device"]), "ms": ms}
        Path(folder, "answer").write_text(json.dumps(answer))
    dist.destroy_process_group()


def answer(peer: str, case: Case) -> str:
    if peer != "pytorch":
        importlib.import_module("ring_attention_pytorch")  # once, and not in every rank
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(
            run_rank, (peer, case, folder), case["ranks"], start_method="fork"
        )
        return Path(folder, "answer").read_text()


def main() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # Whatever the libraries print must not be taken for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    for line in sys.stdin:
        try:
            print(answer(*json.loads(line)), file=answers, flush=True)
        except (ImportError, ProcessException):
            traceback.print_exc()
            print("null", file=answers, flush=True)


if __name__ == "__main__":
    main()

"""Times one peer on one case: time_peer.py PEER CASE, where CASE is a result's `case` as JSON.

Prints the peer's name and its median time in milliseconds, as JSON. Inputs are random, the first
call is a warm-up, and with several ranks a sample is the slowest rank's time, as in `sweep`.
"""

import importlib.metadata
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.functional import scaled_dot_product_attention

Case = dict[str, Any]
Call = Callable[[], torch.Tensor]
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
SECONDS, MOST_SAMPLES = 1.0, 100


def random(case: Case, *shape: int) -> torch.Tensor:
    dtype = DTYPES[case["dtype"]]
    return torch.randn(
        case["batch"], *shape, dtype=dtype, device=case["device"], requires_grad=case["backward"]
    )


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


def median_ms(peer: str, case: Case) -> float:
    torch.set_num_threads(case["threads"] or 1)
    call, inputs = PEERS[peer](case)
    dout = torch.randn_like(call())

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

    if case["backward"] or case["device"] == "cuda":
        sample()
    samples: list[float] = []
    while sum(samples) < SECONDS and len(samples) < MOST_SAMPLES:
        samples.append(sample())
    return statistics.median(samples) * 1e3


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
    ms = median_ms(peer, case)
    if rank == 0:
        print(json.dumps({"name": name_of(peer, case["device"]), "ms": ms}), flush=True)
    dist.destroy_process_group()


def main(peer: str, case: Case) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(
            run_rank, (peer, case, folder), case["ranks"], start_method="fork"
        )


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))

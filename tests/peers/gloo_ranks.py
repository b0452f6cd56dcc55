"""Starts ranks that talk over gloo on the loopback interface, and says which tokens each holds."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.fx.experimental.symbolic_shapes  # Autograd would import it again in every rank.
from torch import Tensor


def run_on_ranks(ranks: int, work: Callable[[], None]) -> None:
    """Calls `work` in each of so many processes, and raises if any of them does.

    The processes are forked, so they inherit the caller's tensors and need not import PyTorch.
    """
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"

    def run_rank(rank: int, store: str) -> None:
        torch.set_num_threads(1)
        timeout = timedelta(minutes=5)
        dist.init_process_group("gloo", store, timeout=timeout, rank=rank, world_size=ranks)
        work()
        dist.barrier()
        dist.destroy_process_group()

    with tempfile.TemporaryDirectory() as folder:
        store = f"file://{folder}/ranks"
        torch.multiprocessing.start_processes(run_rank, (store,), ranks, start_method="fork")


def shard_positions(shards: str, rank: int, ranks: int, tokens: int) -> Tensor:
    """The positions in the whole sequence of a rank's rows, as `--shards` defines them."""
    chunks_per_rank = {"ring": 1, "head-tail": 2}[shards]
    if tokens % (chunks_per_rank * ranks):
        raise ValueError(f"{tokens} tokens do not divide into {shards} shards for {ranks} ranks")
    chunks = torch.arange(tokens).view(chunks_per_rank * ranks, -1)
    if shards == "ring":
        return chunks[rank]
    return torch.cat([chunks[rank], chunks[-1 - rank]])

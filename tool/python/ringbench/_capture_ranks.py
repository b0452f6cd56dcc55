"""Finds who takes part in a capture, and names the run, without a collective call.

A collective would hang a job that captures on only some ranks. The ranks agree through the job's
key-value store instead, in calls that never wait for another rank.
"""

from __future__ import annotations

import os
import sys
import uuid
import warnings
import weakref
from dataclasses import dataclass
from typing import Any

_PROCESS_RUN = uuid.uuid4().hex

# The name of the run, for the default process group. A process may start several in turn.
_runs: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Group:
    run: str
    rank: int = 0
    size: int = 1
    world: int = 1
    # The job's ranks that form the group. If the call named none, this is empty, and `rank` and
    # `size` are the job's: each rank may hold a shard or a whole sequence, and `check` asks which.
    members: tuple[int, ...] = ()

    def claims(self, folder_key: str) -> bool:
        """Whether no other group of its size, as under data parallelism, has taken the folder."""
        if self.size == self.world:
            return True
        own = ",".join(map(str, self.members))
        try:
            return _first_value(f"{self.run}/{folder_key}/{self.size}", own) == own
        except RuntimeError as error:
            _warn_of_store(error)
            return True


def group_of(group: Any, is_sharded: bool) -> Group:
    dist = sys.modules.get("torch.distributed")
    if dist is None or not dist.is_available() or not dist.is_initialized():
        return _lone_process(group, is_sharded)
    run, world = _name_of_run(dist), dist.get_world_size()
    if group is None and not is_sharded:
        return Group(run, rank=dist.get_rank(), size=world, world=world)
    if group is None:
        group = dist.group.WORLD
    if hasattr(group, "get_group"):
        group = group.get_group()
    if not isinstance(group, dist.ProcessGroup):
        raise TypeError(f"group is {group!r}; pass a process group that this rank belongs to")
    members = tuple(dist.get_process_group_ranks(group))
    return Group(run, rank=dist.get_rank(group), size=len(members), world=world, members=members)


def _lone_process(group: Any, is_sharded: bool) -> Group:
    if group is not None:
        raise ValueError(
            f"group is {group!r}, but torch.distributed is not initialised; leave it out"
        )
    if is_sharded:
        warnings.warn(
            "ringbench.capture: torch.distributed is not initialised, so these tensors are taken "
            "as the whole sequence; if other processes hold shards of it, save a file for each "
            "and give them to check --shards",
            stacklevel=2,
        )
    return Group(f"{_PROCESS_RUN}-{os.getpid()}")


def _name_of_run(dist: Any) -> str:
    world = dist.group.WORLD
    if world not in _runs:
        try:
            # The store outlives workers that torchrun restarts, so each rank counts its lives.
            life = _store().add(f"ringbench/lives/{dist.get_rank()}", 1)
            _runs[world] = _first_value(f"run/{life}", uuid.uuid4().hex)
        except RuntimeError as error:
            _warn_of_store(error)
            _runs[world] = uuid.uuid4().hex
    return _runs[world]


def _store() -> Any:
    return sys.modules["torch.distributed"].distributed_c10d._get_default_store()


def _first_value(key: str, own: str) -> str:
    """The value of whichever rank was the first to offer one for the key."""
    return bytes(_store().compare_set(f"ringbench/{key}", "", own)).decode()


# Rank 0 serves the store, and may have ended before this rank.
def _warn_of_store(error: RuntimeError) -> None:
    warnings.warn(
        f"ringbench.capture cannot reach the job's store, so check may refuse the files: {error}",
        stacklevel=2,
    )

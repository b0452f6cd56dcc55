"""A rank: it joins the others, loads the function, and runs the cases that the worker sends."""

from __future__ import annotations

import datetime
import os
import socket
import sys
import time
import warnings
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from . import tensors, tracebacks
from .call import Call, Malformed, mask_keywords
from .channel import Channel, Message
from .implementation import Implementation, Refusal

# It is for the coordinator to say when the ranks have hung.
NO_TIMEOUT = datetime.timedelta(days=7)

# Some functions need these, which take a second to import. The server then imports them for the
# ranks that follow. It does not for a GPU's, since a fork cannot use CUDA if an import has done so.
SLOW_IMPORTS = ("torch._dynamo", "torch.distributed.tensor")

# Going through this much memory takes other data out of a processor's or a GPU's cache.
EVICTING_BYTES = 256 << 20


def join_world(place: Message, listener: socket.socket | None) -> torch.device:
    """Starts torch.distributed as torchrun would, and returns this rank's device."""
    os.environ.update(place["variables"])
    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if int(os.environ["LOCAL_WORLD_SIZE"]) == world_size:
        # No port is then open to the network.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    if place["cpus"]:
        os.sched_setaffinity(0, place["cpus"])
    torch.set_num_threads(place["threads"])
    store = dist.TCPStore(
        os.environ["MASTER_ADDR"],
        int(os.environ["MASTER_PORT"]),
        world_size,
        is_master=rank == 0,
        timeout=NO_TIMEOUT,
        wait_for_workers=False,
        master_listen_fd=listener.detach() if listener else None,
        # Before 2.8, the default kind of store cannot take a socket that is already open.
        **({} if torch.__version__ >= "2.8" else {"use_libuv": False}),
    )
    world = {"store": store, "rank": rank, "world_size": world_size, "timeout": NO_TIMEOUT}
    if place["gpu"] is None:
        dist.init_process_group("gloo", **world)
        return torch.device("cpu")
    device = torch.device("cuda", place["gpu"])
    torch.cuda.set_device(device)
    # With `device_id`, PyTorch would keep single sends from overlapping other transfers.
    dist.init_process_group("nccl", **world)
    dist.all_reduce(torch.zeros(1, device=device))  # If NCCL cannot start, that shows now.
    torch.cuda.synchronize()
    return device


def own_group(groups: int) -> Any:
    """The groups take the world's ranks in turn, as those of a job with tensor parallelism do."""
    if groups == 1:
        return dist.group.WORLD
    members = [list(range(first, dist.get_world_size(), groups)) for first in range(groups)]
    return dist.new_subgroups_by_enumeration(members, timeout=NO_TIMEOUT)[0]


def token_lists(returned: Any) -> list[list[int]]:
    """The tokens of the queries and of the keys, from what token_index() returned."""
    is_pair = isinstance(returned, tuple) and len(returned) == 2
    if not is_pair or not all(hasattr(side, "__len__") for side in returned):
        returned = (returned, returned)
    lists = []
    for side in returned:
        tokens = torch.as_tensor(side)
        holds_integers = not tokens.is_floating_point() and tokens.dtype != torch.bool
        if tokens.ndim != 1 or not (holds_integers or len(tokens) == 0):
            raise Malformed(
                "token_index",
                f"token_index(case, rank) returned {tokens.dtype} of the shape "
                f"{list(tokens.shape)}, but must return a list of integers, or a pair of lists",
            )
        lists.append(tokens.tolist())
    return lists


class Rank:
    """Each public method answers the command of its name."""

    def __init__(self, listener: socket.socket | None) -> None:
        self._listener = listener
        self._calls: list[Call] = []
        self._is_set_up = False
        self._own_barrier: Any = None

    def load(self, message: Message) -> Message:
        self._device = join_world(message["place"], self._listener)
        self._group = own_group(message["groups"])
        self._implementation = Implementation(
            os.fsdecode(bytes(message["source"])), message["is_built_in"], message["function"]
        )
        return self._implementation.description()

    def prepare(self, message: Message) -> Message:
        self._calls = []
        self._is_set_up = False
        self._case = SimpleNamespace(**message["case"])
        if reason := self._implementation.why_unsupported(self._case):
            return {"reason": reason}
        reply: Message = {"notes": self._implementation.notes(self._case)}
        if token_index := self._implementation.hooks.get("token_index"):
            returned = token_index(self._case, dist.get_rank(self._group))
            reply["queries"], reply["keys"] = token_lists(returned)
        return reply

    def fill(self, message: Message) -> Message:
        self._calls = []
        implementation, case = self._implementation, self._case
        if not self._is_set_up and "setup" in implementation.hooks:
            implementation.hooks["setup"](case, self._group)
        self._is_set_up = True
        for inputs in tensors.read_inputs(message["calls"]):
            keywords = mask_keywords(case, implementation.layout, self._device)
            keywords.update(group=self._group, token_index=self._token_index(message))
            call = Call(implementation, case, inputs, keywords, self._device, message["timed"])
            self._calls.append(call)
        return {}

    def _token_index(self, message: Message) -> Tensor | tuple[Tensor, Tensor]:
        queries, keys = (
            torch.tensor(message[side], dtype=torch.int64, device=self._device)
            for side in ("queries", "keys")
        )
        if self._case.query_len == self._case.seq_len and torch.equal(queries, keys):
            return queries
        return queries, keys

    def run(self, _: Message) -> Message:
        calls = self._calls
        with torch.set_grad_enabled(self._case.backward):
            results = [call.results_in(call.forward()) for call in calls]
        self._backward([out for out, _ in results])
        return {
            "calls": tensors.write_outputs([c.outputs(*each) for c, each in zip(calls, results)]),
            "changed": sorted({name for call in calls for name in call.changed_inputs()}),
            "without_gradient": sorted({n for c in calls for n in c.inputs_without_gradient()}),
        }

    def _backward(self, outs: list[Tensor]) -> None:
        if not self._case.backward:
            return
        pairs = [(out, call.dout) for out, call in zip(outs, self._calls) if out.requires_grad]
        if pairs:
            torch.autograd.backward(*zip(*pairs))

    def time(self, message: Message) -> Message:
        if self._own_barrier is None:
            self._own_barrier = dist.new_group(backend="gloo", timeout=NO_TIMEOUT)
        # A server reads each layer's keys once between many other things, never from a cache.
        size = EVICTING_BYTES if message["evicts"] else 0
        other_data = torch.zeros(size, dtype=torch.uint8, device=self._device)
        with torch.set_grad_enabled(self._case.backward):
            return {"samples": [self._sample(other_data) for _ in range(message["samples"])]}

    def _sample(self, other_data: Tensor) -> float:
        """The milliseconds of one run."""
        for call in self._calls:
            call.forget_gradients()
        other_data.add_(1)
        self._finish()
        dist.barrier(self._own_barrier)
        start = time.perf_counter()
        returned = [call.forward() for call in self._calls]
        results = [[each] if isinstance(each, Tensor) else each for each in returned]
        self._backward([result[0] for result in results])
        for call, result in zip(self._calls, results):
            for tensor in (*result, *call.gradients()):
                # A functional collective may still be under way until its result is used.
                if wait := getattr(tensor, "trigger_wait", None):
                    wait()
        self._finish()
        return 1e3 * (time.perf_counter() - start)

    def _finish(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize()


def reply_to(rank: Rank, message: Message) -> Message:
    try:
        return {"state": "done", **getattr(rank, message["command"])(message)}
    except Refusal as refusal:
        return {"state": "refused", "reason": str(refusal)}
    except Malformed as malformed:
        return {"state": "malformed", "reason": str(malformed), "symptom": malformed.symptom}
    except torch.cuda.OutOfMemoryError as error:
        return {"state": "out_of_memory", "reason": tracebacks.headline_of(error)}
    except BaseException as error:
        place = tracebacks.place_of(tracebacks.frames_of(error))
        return {
            "state": "raised",
            "reason": f"raised {tracebacks.headline_of(error)}",
            "symptom": type(error).__name__ + place,
            "traceback": tracebacks.traceback_of(error),
        }


def serve(channel: Channel, listener: socket.socket | None) -> NoReturn:
    """A rank stays after an exception. Its end would give the others errors that hide the cause."""
    rank = Rank(listener)
    # Every new rank gives the same warnings, so it is for the coordinator to show each once.
    given: list[str] = []
    warnings.showwarning = lambda *warning: given.append(warnings.formatwarning(*warning[:4]))
    while True:
        reply = reply_to(rank, channel.receive())
        reply["warnings"] = given.copy()
        given.clear()
        if dist.is_initialized() and dist.get_backend() == "gloo":
            reply["slow_imports"] = [name for name in SLOW_IMPORTS if name in sys.modules]
        channel.send(reply)

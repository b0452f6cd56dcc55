"""The process that a worker starts. It imports PyTorch once, and forks each new rank.

Importing takes seconds and forking takes milliseconds, so a crash or a hang costs little. The
server runs none of the user's code and never touches a GPU, which keeps it safe to fork. It answers
each message of the worker at once, or within the seconds that it gives (tool/impl/messages.hpp).
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import platform
import signal
import socket
import sys
from typing import NoReturn

from . import descriptors, processes
from .channel import Channel, Message
from .rank_process import RankProcess
from .tracebacks import headline_of

# The first backward pass imports this, which would take each new rank half a second.
NEEDED_BY_AUTOGRAD = "torch.fx.experimental.symbolic_shapes"


def why_pytorch_is_unusable(device: str) -> str | None:
    """Imports PyTorch. The reason is printed after the interpreter's name."""
    try:
        import torch.distributed
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            return "has no PyTorch; install it there, or choose an interpreter with --python"
        return f"cannot import PyTorch: {headline_of(error)}"
    if not torch.distributed.is_available():
        return "has a PyTorch without torch.distributed; choose another with --python"
    if device == "cuda" and not torch.distributed.is_nccl_available():
        return "has a PyTorch without CUDA; add --device cpu, or choose another with --python"
    importlib.import_module(NEEDED_BY_AUTOGRAD)
    return None


class Server:
    def __init__(self) -> None:
        self._rank: RankProcess | None = None
        self._listener: socket.socket | None = None
        self._worth_importing: list[str] = []

    def answer(self, message: Message) -> Message:
        command = message["command"]
        if command == "start":
            return self._start(message["device"])
        if command == "listen":
            # The listener is rank 0's store. On one host nothing else may reach it.
            self._listener = socket.create_server(("127.0.0.1" if message["local"] else "", 0))
            return {"state": "done", "port": self._listener.getsockname()[1]}
        if command == "stop":
            self._stop_rank()
            return {"state": "done"}
        if command == "load":
            for name in self._worth_importing:
                importlib.import_module(name)
            gc.freeze()  # A rank's collector then leaves the pages that it shares with this alone.
            self._rank = RankProcess(self._listener)
            if self._listener:
                self._listener.close()
                self._listener = None
        assert self._rank is not None
        if command == "locate":
            return self._rank.locate()
        if command != "wait":
            self._rank.send(message)
        reply = self._rank.wait(message["seconds"])
        self._worth_importing = reply.pop("slow_imports", self._worth_importing)
        return reply

    @staticmethod
    def _start(device: str) -> Message:
        if reason := why_pytorch_is_unusable(device):
            return {"state": "refused", "reason": reason}
        versions = {"python": platform.python_version(), "torch": sys.modules["torch"].__version__}
        return {"state": "done", "versions": versions}

    def _stop_rank(self) -> None:
        processes.kill_descendants()
        if self._rank:
            self._rank.close()
        self._rank = None


def leave(*_: object) -> NoReturn:
    processes.kill_descendants()
    os._exit(0)


def main() -> NoReturn:
    processes.die_with_parent(signal.SIGTERM)
    processes.adopt_orphans()
    worker = Channel(socket.socket(fileno=descriptors.WORKER_SOCKET))
    server = Server()
    with contextlib.suppress(EOFError, ConnectionError):
        # Until PyTorch is imported there is no rank, and a handler would only delay the end.
        worker.send(server.answer(worker.receive()))
        signal.signal(signal.SIGTERM, leave)
        while True:
            worker.send(server.answer(worker.receive()))
    leave()

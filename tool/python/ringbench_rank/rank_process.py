"""The server's hold on one forked rank: its messages, its output, its stack and its death."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import select
import signal
import socket
import time
import traceback
from typing import NoReturn

from . import descriptors, processes, tracebacks
from .channel import Channel, Message

# Libraries take the usual signals for themselves.
LOCATE_SIGNAL = signal.SIGRTMIN + 7

MOST_OUTPUT_BYTES = 1 << 20

# Gloo prints this whenever a group is made.
GLOO_GREETING = "[Gloo] Rank "


class RankProcess:
    def __init__(self, listener: socket.socket | None) -> None:
        ours, theirs = socket.socketpair()
        self._output_pipe, output_end = os.pipe()
        self._dump = processes.file_in_memory()
        self._pid = os.fork()
        if self._pid == 0:
            ours.close()
            self._become_rank(Channel(theirs), output_end, listener)
        theirs.close()
        os.close(output_end)
        os.set_blocking(self._output_pipe, False)
        self._channel = Channel(ours)
        self._output = b""
        self._sleep = processes.SleepWatch(self._pid)

    def _become_rank(
        self, channel: Channel, output: int, listener: socket.socket | None
    ) -> NoReturn:
        try:
            processes.die_with_parent(signal.SIGKILL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.close(descriptors.WORKER_SOCKET)
            os.dup2(output, 1)
            os.dup2(output, 2)
            faulthandler.enable(self._dump)
            faulthandler.register(LOCATE_SIGNAL, self._dump)
            from .rank import serve

            serve(channel, listener)
        except BaseException:  # Nothing may return from here into the server's loop.
            with contextlib.suppress(BaseException):
                traceback.print_exc()
        os._exit(1)

    def close(self) -> None:
        self._channel.connection.close()
        os.close(self._output_pipe)
        os.close(self._dump)

    def send(self, message: Message) -> None:
        self._sleep.reset()
        with contextlib.suppress(ConnectionError):  # wait() then finds that it has died.
            self._channel.send(message)

    def wait(self, seconds: float) -> Message:
        """The rank's reply or its death, if either comes within `seconds`."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            ready = select.select(
                [self._channel.connection.fileno(), self._output_pipe], [], [], left
            )[0]
            self._read_output()
            if self._channel.connection.fileno() in ready:
                try:
                    return {**self._channel.receive(), "output": self._take_output()}
                except (EOFError, ConnectionError):
                    time.sleep(0.002)  # It is ending.
            # A process that it has forked may keep the socket open, so that alone would not tell.
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            if pid:
                return self._death(os.waitstatus_to_exitcode(status))
        return {"state": "running", "asleep": self._sleep.is_asleep()}

    def locate(self) -> Message:
        """Where a rank that has not replied is now."""
        os.kill(self._pid, LOCATE_SIGNAL)
        deadline = time.monotonic() + 2
        dump, earlier = b"", b""
        while (not dump or dump != earlier) and time.monotonic() < deadline:
            time.sleep(0.02)
            dump, earlier = self._read_dump(), dump
        frames = tracebacks.dumped_frames(dump)
        return {
            "state": "done",
            "symptom": tracebacks.place_of(frames).strip(),
            "traceback": tracebacks.stack_text(frames),
            "output": self._take_output(),
        }

    def _death(self, code: int) -> Message:
        how = f"exited with status {code}"
        if code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        frames = tracebacks.dumped_frames(self._read_dump())
        return {
            "state": "died",
            "reason": how + tracebacks.place_of(frames),
            # Gloo aborts from a thread of its own, wherever the function then happens to be.
            "symptom": how.removeprefix("was "),
            "traceback": tracebacks.stack_text(frames),
            "output": self._take_output(),
        }

    def _read_dump(self) -> bytes:
        return os.pread(self._dump, MOST_OUTPUT_BYTES, 0)

    def _read_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._output += os.read(self._output_pipe, MOST_OUTPUT_BYTES)
        self._output = self._output[-MOST_OUTPUT_BYTES:]

    def _take_output(self) -> str:
        self._read_output()
        lines = self._output.decode(errors="replace").splitlines(keepends=True)
        self._output = b""
        return "".join(line for line in lines if GLOO_GREETING not in line)

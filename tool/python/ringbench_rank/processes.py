"""Watches and ends the processes below this one, including those that a user's code has started."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

MFD_CLOEXEC = 1
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def die_with_parent(by: signal.Signals) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(by))


def adopt_orphans() -> None:
    """A descendant whose parent ends becomes a child of this process, and so can still be found."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def file_in_memory() -> int:
    """conda's builds of Python have no os.memfd_create."""
    return int(ctypes.CDLL(None).memfd_create(b"ringbench", MFD_CLOEXEC))


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    is_working: bool  # Its main thread can run, or is waiting for a disk.
    cpu_seconds: float  # It includes the children that have ended.


def look_at(pid: int) -> Process:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return Process(
        pid=pid,
        parent=int(fields[1]),
        is_working=fields[0] in (b"R", b"D"),
        cpu_seconds=sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"),
    )


def descendants() -> list[Process]:
    by_parent: dict[int, list[Process]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):  # It has just ended, or is hidden from this user.
            process = look_at(int(name))
            by_parent.setdefault(process.parent, []).append(process)
    found = by_parent.pop(os.getpid(), [])
    for process in found:
        found.extend(by_parent.pop(process.pid, []))
    return found


def kill_descendants() -> None:
    """Returns when all have ended."""
    with contextlib.suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for process in descendants():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            os.wait()


class SleepWatch:
    """Tells whether a rank and all that it has started have been waiting without working."""

    # Gloo's threads wake many times a second even while they wait, and use about 1% of a core.
    BUSY_SHARE = 0.1
    # The kernel counts CPU time in hundredths of a second, so a shorter look would say nothing.
    SHORTEST_LOOK_SECONDS = 0.2

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self.reset()

    def reset(self) -> None:
        self._looked_at = time.monotonic()
        self._own_seconds = look_at(self._pid).cpu_seconds
        self._others_seconds = 0.0
        self._asleep = False

    def is_asleep(self) -> bool:
        elapsed = time.monotonic() - self._looked_at
        if elapsed < self.SHORTEST_LOOK_SECONDS:
            return self._asleep
        self._looked_at += elapsed
        busy_seconds = self.BUSY_SHARE * elapsed

        own = look_at(self._pid)
        self._asleep = not own.is_working and own.cpu_seconds - self._own_seconds < busy_seconds
        self._own_seconds = own.cpu_seconds
        # Listing the machine's processes would disturb a rank that is being timed.
        if self._asleep:
            others = [process for process in descendants() if process.pid != self._pid]
            seconds = sum(process.cpu_seconds for process in others)
            is_working = any(process.is_working for process in others)
            self._asleep = not is_working and seconds - self._others_seconds < busy_seconds
            self._others_seconds = seconds
        return self._asleep

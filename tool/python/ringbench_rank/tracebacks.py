"""Says where a rank crashed or is waiting, without the frames of ringbench's own code."""

from __future__ import annotations

import itertools
import os
import re
import traceback
from collections.abc import Iterable
from traceback import FrameSummary

PACKAGE_FOLDER = os.path.dirname(__file__)

# A line of faulthandler's output, in which a character outside ASCII is an escape.
DUMPED_FRAME = re.compile(rb'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


def is_pytorchs(frame: FrameSummary) -> bool:
    import torch  # The server imports this module first, to say why PyTorch cannot be imported.

    return frame.filename.startswith(torch.__path__[0] + os.sep)


def users_frames(frames: Iterable[FrameSummary]) -> list[FrameSummary]:
    """An adapter's frames count as a user's. Of a run of PyTorch's, the first and last are kept."""
    outside = (
        frame
        for frame in frames
        if os.path.dirname(frame.filename) != PACKAGE_FOLDER
        and not frame.filename.startswith(("<string>", "<frozen "))
    )
    kept: list[FrameSummary] = []
    for in_pytorch, group in itertools.groupby(outside, is_pytorchs):
        run = list(group)
        kept += [run[0], run[-1]] if in_pytorch and len(run) > 2 else run
    return kept


def place_of(frames: list[FrameSummary]) -> str:
    """The innermost line outside PyTorch and Python's own library, such as " at mine.py:12"."""
    for frame in reversed(frames):
        in_library = frame.filename.startswith(os.path.dirname(os.__file__))
        is_standard = in_library and "-packages" not in frame.filename
        if not is_standard and not is_pytorchs(frame):
            return f" at {os.path.basename(frame.filename)}:{frame.lineno}"
    return ""


def headline_of(error: BaseException) -> str:
    """The exception's type and the first line of its message."""
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])


def frames_of(error: BaseException) -> list[FrameSummary]:
    return users_frames(traceback.extract_tb(error.__traceback__))


def traceback_of(error: BaseException) -> str:
    summary = traceback.TracebackException.from_exception(error)
    summary.stack = traceback.StackSummary.from_list(users_frames(summary.stack))
    return "".join(summary.format())


def dumped_frames(dump: bytes) -> list[FrameSummary]:
    """The frames of faulthandler's dump, with the innermost last.

    On a GPU the backward pass has a thread of its own. Its frames follow the main thread's, as if
    that had called them. Threads that `threading` started are left out, unless one has crashed.
    """
    frames: list[FrameSummary] = []
    for thread in reversed(dump.split(b"\n\n")):
        found = [
            FrameSummary(file.decode("unicode_escape"), int(line), name.decode("unicode_escape"))
            for file, line, name in reversed(DUMPED_FRAME.findall(thread))
        ]
        if found and (found[0].name != "_bootstrap" or thread.startswith(b"Current thread")):
            frames += users_frames(found)
    return frames


def stack_text(frames: list[FrameSummary]) -> str:
    if not frames:
        return ""
    return "".join(["Traceback (most recent call last):\n", *traceback.format_list(frames)])

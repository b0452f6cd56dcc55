"""Hands tensors to `ringbench check`, which alone judges them."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Union

from ._binary import binary_path
from ._flags import flag_words
from ._verdict import Verdict

Source = Union[Mapping[str, Any], str, "os.PathLike[str]"]

# The command's exit codes.
_PASSED, _FAILED, _BAD_INPUT = 0, 1, 2


class InputError(ValueError):
    """The tensors or the keywords cannot be judged, so there is no verdict (exit code 2)."""


def check(tensors: Source | Iterable[Source], /, **flags: Any) -> Verdict:
    """Judges attention that something else computed, and names the likely bug.

    `tensors` is a dict of PyTorch tensors or NumPy arrays ("q", "k", "v", "out", and any other
    name that the command reads), a path, or a list of those, such as one dict for each rank.

    The keywords are the flags of `ringbench check --help-all`: `layout="bhsd"`, `causal=False`,
    `window_size=(63, 0)`, `documents=[3, 5]`, `shards="zigzag"`. None leaves a flag out.

    Raises InputError if the command refuses the input, TypeError for a value that cannot be given
    to it, and RuntimeError if it breaks.
    """
    if flags.get("json") is not None:
        raise TypeError("check takes no json keyword; the verdict's .json holds the results")
    command = [binary_path(), "check", *flag_words(flags), "--json=-"]
    sources = _sources_in(tensors)
    if not any(isinstance(source, Mapping) for source in sources):
        return _run([*command, *map(_path_word, sources)])
    with _private_folder() as folder:
        return _run([*command, *_saved(sources, folder)])


def _sources_in(tensors: Any) -> list[Any]:
    kinds = (Mapping, str, os.PathLike)
    is_list = isinstance(tensors, Iterable) and not isinstance(tensors, (*kinds, bytes))
    sources = list(tensors) if is_list and not hasattr(tensors, "shape") else [tensors]
    for source in sources:
        if not isinstance(source, kinds):
            raise TypeError(
                f"check cannot take a value of type {type(source).__name__}; pass a dict such as "
                '{"q": q, "k": k, "v": v, "out": out}, a path, or a list of those'
            )
    return sources


def _path_word(path: str | os.PathLike[str]) -> str:
    word = os.fsdecode(path)
    return f"./{word}" if word.startswith("-") else word


def _saved(sources: list[Source], folder: str) -> Iterator[str]:
    """A path for each source. Dicts are numbered from 0, which gives the order of their ranks."""
    from ._tensors import write_tensors

    dicts = 0
    for source in sources:
        if isinstance(source, Mapping):
            path = os.path.join(folder, f"dict{dicts}.safetensors")
            write_tensors(path, source)
            dicts += 1
            yield path
        else:
            yield _path_word(source)


@contextmanager
def _private_folder() -> Iterator[str]:
    """A folder that only this user can read, and that does not outlive this process.

    A process that is killed, as by a scheduler or a notebook's restart, cannot tidy up. So a shell
    in a session of its own removes the folder once it reads a line, or the pipe closes.
    """
    with tempfile.TemporaryDirectory(prefix="ringbench-") as folder:
        remover = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line; command -p rm -rf -- "$0"', folder],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            yield folder
        finally:
            remover.communicate(b"\n")


def _run(command: list[str]) -> Verdict:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    )
    message = done.stderr.strip().removeprefix("ringbench: error: ")
    if done.returncode == _BAD_INPUT:
        raise InputError(message)
    if done.returncode in (_PASSED, _FAILED) and done.stdout.startswith("{"):
        return Verdict(json=json.loads(done.stdout), summary=message)
    ending = (
        f"exit code {done.returncode}" if done.returncode >= 0 else f"signal {-done.returncode}"
    )
    raise RuntimeError(
        f"ringbench check ended with {ending}, and gave no verdict\n{message}".strip()
    )

"""One rank's file of one capture. tool/check/reading/capture_record.hpp explains its metadata."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from ._capture_ranks import Group
from ._tensors import write_host_copies

_VERSION_KEY = "ringbench_capture"

# The files that this process has written, with each group and to each of the group's folders.
_group_calls: Counter[Group] = Counter()
_folder_calls: Counter[tuple[Group, str]] = Counter()
_claims: dict[tuple[Group, str], bool] = {}


class CaptureFile:
    """It holds its tensors only until they are written, so a waiting capture takes no memory."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        group: Group,
        settings: Mapping[str, str],
        copies: Mapping[str, Any],
    ) -> None:
        absolute = Path(os.path.realpath(folder))
        self._group = group
        self._folder_key = hashlib.sha256(os.fsencode(absolute)).hexdigest()[:16]
        self._path = self._own_folder(absolute) / f"rank{group.rank}.safetensors"
        self._settings = settings
        self.lost_gradients: list[
            str
        ] = []  # The job needs these, and attention does not give them.
        self._forward_names = list(copies)
        self._unwritten = dict(copies)
        self._call: dict[str, str] = {}  # What tells this call from any other, once it is written.

    def write(self, note: str = "") -> None:
        """Writes the forward pass. The note says why gradients are missing."""
        self._write({}, backward=0, note=note)

    def is_current(self) -> bool:
        """Whether no later call has replaced the file, and nobody has removed it."""
        if not self._call:
            return True
        return self._call.items() <= _metadata_of(self._path).items()

    def add_gradients(self, gradients: Mapping[str, Any], backward: int, note: str) -> None:
        """Puts these in place of any earlier ones. `backward` counts the passes from 1."""
        if self.is_current():
            self._write(gradients, backward, note)

    def _write(self, gradients: Mapping[str, Any], backward: int, note: str) -> None:
        if self._call:
            from safetensors.torch import load_file

            stored = load_file(self._path)
            forward = {name: stored[name] for name in self._forward_names}
        else:
            self._call = self._count_call()
            forward, self._unwritten = self._unwritten, {}
            self._make_room()
        metadata = {**self._call, **self._settings, "backward": str(backward), "note": note}
        metadata["lost_gradients"] = ",".join(self.lost_gradients)
        write_host_copies(self._path, {**forward, **gradients}, metadata)

    def _count_call(self) -> dict[str, str]:
        group = self._group
        _group_calls[group] += 1
        _folder_calls[group, self._folder_key] += 1
        now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        return {
            _VERSION_KEY: "1",
            "rank": str(group.rank),
            "ranks": str(group.size),
            "world": str(group.world),
            "group": ",".join(map(str, group.members)),
            "run": group.run,
            "folder": self._folder_key,
            "call": str(_folder_calls[group, self._folder_key]),
            "group_call": str(_group_calls[group]),
            "time": now.replace("+00:00", "Z"),
        }

    def _make_room(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(self._path) and _VERSION_KEY not in _metadata_of(self._path):
            raise FileExistsError(
                f"{self._path} is not a capture, so it was not replaced; capture to another "
                "folder, or remove it first"
            )

    def _own_folder(self, folder: Path) -> Path:
        """Groups that share a folder would overwrite one another, so all but one move aside."""
        key = (self._group, self._folder_key)
        is_new = key not in _claims
        if is_new:
            _claims[key] = self._group.claims(self._folder_key)
        if _claims[key]:
            return folder
        aside = folder / f"group-of-rank{self._group.members[0]}"
        if is_new and self._group.rank == 0:
            warnings.warn(
                f"ringbench.capture: another group writes to {folder}, so this one uses {aside}",
                stacklevel=6,
            )
        return aside


def _metadata_of(path: Path) -> dict[str, str]:
    """It is empty unless the path is a safetensors file."""
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        return {}
    try:
        with safe_open(path, framework="numpy") as file:
            return dict(file.metadata() or {})
    except SafetensorError:
        return {}

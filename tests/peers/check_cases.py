"""Cases for `ringbench check`, each a folder of tensor files, and its verdicts on them.

A folder also holds `case.json`, so that a case can be judged again without PyTorch:

    {"flags": ["--shards", "ring"], "expect": "fail", "name": "a regular expression, or null"}
"""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from saved_run import Tensors


@dataclass(frozen=True)
class Case:
    folder: Path
    flags: str
    expect: str = "pass"
    name: str | None = None  # A regular expression that the diagnosis of a failure should fit.

    def create(self) -> Case:
        """Makes the folder and its `case.json`. The caller adds the tensor files."""
        self.folder.mkdir(parents=True, exist_ok=True)
        description = {"flags": self.flags.split(), "expect": self.expect, "name": self.name}
        (self.folder / "case.json").write_text(json.dumps(description) + "\n")
        return self

    def save(self, tensors: Tensors, stem: str = "tensors") -> Case:
        # Safetensors refuses tensors that are strided or that share memory.
        copies = {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}
        save_file(copies, self.folder / f"{stem}.safetensors")
        return self

    def files(self) -> list[Path]:
        return sorted([*self.folder.glob("*.safetensors"), *self.folder.glob("*.npz")])


@dataclass(frozen=True)
class Verdict:
    status: str  # It is "pass" or "fail", or "error" if `check` gave no verdict.
    reason: str
    dtype: str = ""
    diagnosis: list[str] = field(default_factory=list)
    checks: list[dict[str, Any]] = field(default_factory=list)

    def causes(self) -> list[str]:
        """The sentences of the diagnosis that name a cause."""
        return [
            sentence
            for sentence in self.diagnosis
            if (" match " in sentence or " matches " in sentence)
            and "no explanation" not in sentence
        ]


def judge(binary: Path, case: Case) -> Verdict:
    command = [str(binary), "check", *map(str, case.files()), *case.flags.split(), "--json", "-"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        return Verdict("error", f"exit code {done.returncode}: {' '.join(done.stderr.split())}")
    result = json.loads(done.stdout)["results"][0]
    return Verdict(
        status=result["status"],
        reason=result.get("reason") or "",
        dtype=result["case"]["dtype"],
        diagnosis=result.get("diagnosis") or [],
        checks=result["checks"],
    )


@contextmanager
def cases_folder(keep: Path | None = None) -> Iterator[Path]:
    """The folder to keep, or else a temporary one."""
    if keep:
        yield keep
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)

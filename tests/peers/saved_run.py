"""Runs a case through ringbench and returns the tensors that it saved."""

import subprocess
import tempfile
from pathlib import Path
from typing import Optional

import torch
from safetensors.torch import load_file, save_file

Tensors = dict[str, torch.Tensor]


def saved_run(binary: str, flags: str, inputs: Optional[Tensors] = None) -> Tensors:
    """Raises, showing the verdict, unless the case passes."""
    with tempfile.TemporaryDirectory() as folder:
        given, saved = Path(folder, "in.safetensors"), Path(folder, "out.safetensors")
        command = [binary, "validate", *flags.split(), "--save", str(saved)]
        if inputs:
            save_file({name: t.contiguous() for name, t in inputs.items()}, given)
            command += ["--inputs", str(given)]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.returncode != 0:
            raise RuntimeError(f"{flags} exited with {run.returncode}\n{run.stdout}{run.stderr}")
        return {name: tensor.clone() for name, tensor in load_file(saved).items()}


def worst_row_error(actual: torch.Tensor, exact: torch.Tensor) -> float:
    """The largest norm of a row's error over the norm of the row."""
    return float(((actual.double() - exact).norm(dim=-1) / exact.norm(dim=-1)).max())

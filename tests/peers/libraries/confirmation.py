"""Confirms a library's defects without ringbench and without its adapter.

Each confirm_LIBRARY.py lists its defects and ends in `main`. Run alone, it prints two figures for
each: the library's error against fp64 attention, and the same error with the cause removed.
conformance.py also gives it result files, and learns which failures each defect explains.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import math
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

sys.path.append(str(Path(__file__).parents[1]))

from gloo_ranks import run_on_ranks

# A defect is confirmed if removing its cause divides the error by more than this.
LEAST_RATIO = 4


@dataclass(frozen=True)
class Defect:
    impls: tuple[str, ...]  # The adapters that show it.
    says: str  # One sentence of Markdown for the page.
    source: tuple[str, str]  # The module at fault, and text that only the guilty line holds.
    ranks: int
    # These run on each of `ranks` fresh ranks and return an error, of which the largest counts.
    # `measure` calls the library as it is, and `control` calls it with the cause removed.
    measure: Callable[[], float]
    control: Callable[[], float]
    explains: Callable[[dict[str, Any]], bool]  # Whether it accounts for this failed result.


def relative_error(got: Tensor, want: Tensor) -> float:
    """The norm of the difference over that of `want`. A NaN counts as an infinite error."""
    error = float((got.detach().double() - want).norm() / want.norm())
    return math.inf if math.isnan(error) else error


def failed_tensors(result: dict[str, Any]) -> set[str]:
    return {check["tensor"] for check in result["checks"] if not check["passed"]}


def largest_over_ranks(ranks: int, error: Callable[[], float]) -> float:
    errors = multiprocessing.RawArray("d", ranks)

    def run_rank() -> None:
        errors[dist.get_rank()] = error()

    run_on_ranks(ranks, run_rank)
    return float(max(errors))


def located(module: str, text: str) -> str:
    """The file and line that hold `text`. The module is not imported, since some cannot be."""
    package = importlib.util.find_spec(module.split(".")[0])
    if package is None or package.origin is None:
        raise ModuleNotFoundError(f"{module} is not installed")
    path = module.replace(".", "/") + ".py"
    lines = (Path(package.origin).parents[1] / path).read_text().splitlines()
    numbers = [number for number, line in enumerate(lines, 1) if text in line]
    if len(numbers) != 1:
        raise ValueError(f"{len(numbers)} lines of {path} hold {text!r}; give text that one holds")
    return f"{path}:{numbers[0]}"


def tried(defect: Defect, results: list[dict[str, Any]]) -> dict[str, Any]:
    error = largest_over_ranks(defect.ranks, defect.measure)
    control = largest_over_ranks(defect.ranks, defect.control)
    return {
        "impls": defect.impls,
        "says": defect.says,
        "source": located(*defect.source),
        "error": error,
        "control": control,
        "confirmed": error > LEAST_RATIO * control,
        "explains": [
            index
            for index, result in enumerate(results)
            if result["case"]["impl"] in defect.impls and defect.explains(result)
        ],
    }


def main(defects: Sequence[Defect]) -> None:
    """Exits with 1 if a defect is not confirmed."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--failures", type=Path, help="a JSON list of ringbench's failed results")
    parser.add_argument("--json", type=Path, help="write what was found here")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    results = json.loads(arguments.failures.read_text()) if arguments.failures else []
    findings = [tried(defect, results) for defect in defects]
    for found in findings:
        verdict = "Confirmed" if found["confirmed"] else "NOT CONFIRMED"
        print(f"{verdict} at {found['source']}: {found['says']}")
        print(f"  The error is {found['error']:.2g}, and {found['control']:.2g} without the cause.")
    if arguments.json:
        arguments.json.write_text(json.dumps(findings))
    sys.exit(0 if all(found["confirmed"] for found in findings) else 1)

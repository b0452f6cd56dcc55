"""What `check` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Verdict:
    """The answer of `ringbench check`. It is true only if the tensors passed."""

    json: dict[str, Any]
    """What the command writes with `--json`."""

    summary: str
    """What the command prints: how it read the tensors, their errors and the diagnosis."""

    @property
    def passed(self) -> bool:
        return {result["status"] for result in self.json["results"]} == {"pass"}

    @property
    def diagnosis(self) -> str:
        """What is wrong and the likely bug, with a line for each finding. Empty for a pass."""
        return "\n".join(line for result in self.json["results"] for line in result["diagnosis"])

    def assert_passed(self) -> None:
        """Raises AssertionError, with the summary, unless the tensors passed."""
        __tracebackhide__ = True  # pytest then shows the caller's line.
        if not self.passed:
            raise AssertionError(f"{self!r}\n\n{self.summary}")

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.summary

    def __repr__(self) -> str:
        """One line, since pytest shows no more of a value."""
        checks = [check for result in self.json["results"] for check in result["checks"]]
        if self.passed:
            return f"<Verdict: {', '.join(check['tensor'] for check in checks)} passed>"
        failed = ", ".join(check["tensor"] for check in checks if not check["passed"])
        sentences = [f"{failed} FAILED.", *self.diagnosis.splitlines()]
        return f"<Verdict: {' '.join(sentences)}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython and Jupyter show the whole summary."""
        printer.text(self.summary)

"""Writes the conformance page from ringbench's result files and the confirmed defects."""

from __future__ import annotations

import json
import math
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
OUTCOMES = ("right", "wrong", "crashed", "hung", "unsupported")

INTRODUCTION = """\
# Libraries against the conformance suite

`make conformance` wrote this page on {date}. It ran `ringbench validate --impl NAME` on each
[built-in adapter](../docs/impl.md), with ringbench {version} and PyTorch {torch}.
The ranks ran on {device}.
Each library's section says what stood in for its kernels.

A failure counts as confirmed when a script in `tests/peers/libraries/` shows its cause without
ringbench and without the adapter. The script calls the library and measures the relative error
against fp64 attention. It then removes the cause and measures again.

To run a command from this page, add `--python build/deps/conformance/bin/python`."""


class Library:
    """`files` has the result file of each adapter. The first adapter has the library's name."""

    def __init__(self, name: str, files: dict[str, Path]) -> None:
        self.name, self.files = name, files
        reports = {impl: json.loads(path.read_text()) for impl, path in files.items()}
        self.context: Json = reports[name]["context"]
        self.title = f"{name} {self.context['libraries'][name]}"
        self.results: dict[str, list[Json]] = {i: each["results"] for i, each in reports.items()}
        self.failures = [
            result
            for results in self.results.values()
            for result in results
            if result["status"] in ("fail", "error")
        ]
        self.defects: list[Json] = []  # Their `explains` are indices of `failures`.

    def causes(self, failure: Json) -> list[int]:
        """The numbers of the defects that explain it."""
        index = self.failures.index(failure)
        return [n for n, defect in enumerate(self.defects, 1) if index in defect["explains"]]


def plain(message: str) -> str:
    """A message as one line of Markdown, without the folders of this machine."""
    message = re.sub(r"(?<![\w.])/(?:[\w.+-]+/)+", "", " ".join(message.split()))
    return re.sub(r"([\\`*_<>\[\]|])", r"\\\1", message)


def row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def counts_table(libraries: list[Library]) -> str:
    headings = ["Library", "`--impl`", *map(str.capitalize, OUTCOMES), "Failures not confirmed"]
    lines = [row(headings), "|---" * len(headings) + "|"]
    for library in libraries:
        for impl, results in library.results.items():
            counts = Counter(result["outcome"] for result in results)
            unconfirmed = sum(not library.causes(r) for r in results if r in library.failures)
            lines.append(
                row([library.title, f"`{impl}`", *(counts[each] for each in OUTCOMES), unconfirmed])
            )
    return "\n".join(lines)


def feature_table(binary: Path, columns: dict[str, Path]) -> str:
    """The table that `ringbench report` makes of these files, under these headings."""
    command = [str(binary), "report", *map(str, columns.values()), "--markdown", "-"]
    report = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    section = report.split("\n## Features\n")[1].split("\n## ")[0]
    heading, rest = section[section.index("\n|") :].strip().split("\n", 1)
    # The table of a single file ends in a column of reasons, which has no heading.
    cells = heading.split("|")[1:-1]
    return row(["Feature", *columns, *cells[len(columns) + 1 :]]) + "\n" + rest


def notes(library: Library) -> Iterator[str]:
    impls_by_note: dict[str, list[str]] = {}
    for impl, results in library.results.items():
        for note in dict.fromkeys(note for result in results for note in result.get("notes", [])):
            impls_by_note.setdefault(note, []).append(f"`{impl}`")
    for note, impls in impls_by_note.items():
        where = "" if len(impls) == len(library.results) else f" ({', '.join(impls)})"
        yield f"- {plain(note)}{where}"


def defects(library: Library) -> Iterator[str]:
    for number, defect in enumerate(library.defects, 1):
        figures = f"The error is {defect['control']:.2g} without the cause"
        if math.isfinite(defect["error"]):
            figures += f", and {defect['error']:.2g} with it"
        tolerated = "" if defect["explains"] else " No case of the suite fails because of it."
        yield f"{number}. {defect['says']} {figures} (`{defect['source']}`).{tolerated}"


def failure_kind(library: Library, failures: list[Json]) -> str:
    first = failures[0]
    causes = sorted({number for failure in failures for number in library.causes(failure)})
    unconfirmed = sum(not library.causes(failure) for failure in failures)
    words = f"- **`{first['case']['impl']}`: {first['outcome']} ({plain(first['symptom'])})**"
    words += f" in {len(failures)} of {len(library.results[first['case']['impl']])} cases."
    if all(failure["case"]["backward"] for failure in failures):
        words += " All of them have a backward pass."
    if causes:
        words += f" See {' and '.join(f'defect {number}' for number in causes)}."
    if unconfirmed:
        words += f" **Not confirmed without ringbench: {unconfirmed} of them.**"
    said = " ".join(first["diagnosis"]) if first["outcome"] == "wrong" else first["reason"]
    command = first["smallest"]["command"]
    return f"{words} ringbench says: {plain(said)}\n\n  ```text\n  {command}\n  ```"


def section(binary: Path, library: Library) -> Iterator[str]:
    yield f"## {library.title}"
    yield "\n".join(notes(library)) or "No stand-in was used."
    other_adapters = {f"`{i}`": path for i, path in library.files.items() if i != library.name}
    if other_adapters:
        yield "### Its other adapters"
        yield feature_table(binary, other_adapters)
    if library.defects:
        yield "### Defects confirmed without ringbench"
        yield "\n".join(defects(library))
    kinds: dict[tuple[str, int], list[Json]] = {}
    for failure in library.failures:
        kinds.setdefault((failure["case"]["impl"], failure["kind"]), []).append(failure)
    yield "### Each kind of failure, with its smallest case" if kinds else "No case failed."
    yield from (failure_kind(library, failures) for failures in kinds.values())


def device(library: Library) -> str:
    cases = [r["case"] for r in library.results[library.name] if r["outcome"] == "right"]
    if cases[0]["device"] == "cpu":
        return f"CPUs ({library.context['cpu']}), over gloo, so no CUDA kernel was judged"
    return f"GPUs ({library.context['devices'][0]['name']}), over NCCL"


def page(binary: Path, libraries: list[Library]) -> str:
    context = libraries[0].context
    blocks = [
        INTRODUCTION.format(
            date=context["date"][: len("2000-01-01")],
            version=context["version"],
            torch=context["libraries"]["torch"],
            device=device(libraries[0]),
        ),
        counts_table(libraries),
        "## Features",
        "Each column is the adapter that has the library's name. An unsupported case is one that "
        "the library refuses, or that the adapter has no argument for. It was not judged.",
        feature_table(binary, {each.title: each.files[each.name] for each in libraries}),
    ]
    for library in libraries:
        blocks.extend(section(binary, library))
    return "\n\n".join(blocks) + "\n"

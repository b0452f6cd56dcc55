"""Runs the default suite of `validate --impl` on functions with planted bugs.

A bug is caught if its function is wrong in a case that the same function without the bug passes.
Every bug must be caught, the command of every smallest case must fail again, and the functions
without a bug must not fail. It also counts the bugs that the first diagnosis names.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import impl_keywords
import impl_mistakes
from check_cases import Verdict
from check_pytorch import MISTAKES
from planted_bugs import NAMES
from ring_bugs import EVERY_BUG, Bug, CallBug

Result = dict[str, Any]

# The diagnosis has no hypothesis for the other bugs of this kind.
CALL_BUG_NAMES = {
    CallBug.INPUT_CHANGED: r"writes into k\b",
    CallBug.FP16_GRADIENTS: r"only fp16 numbers",
}

KEYWORD_NAMES = {
    "causal": r"--mask (padding-)?causal",
    "scale": r"--scale",
    "window_size": r"window.*ignored|ignor.*window",
    "cu_seqlens": NAMES[Bug.DOCUMENTS_IGNORED],
    "lengths": r"padding.*ignored|ignor.*padding",
    "softcap": r"soft ?cap",
    "alibi_slopes": r"alibi",
    "sinks": r"sinks",
}


@dataclass(frozen=True)
class Planted:
    file: str  # Its `attention` is the same function without the bug.
    function: str
    name: str | None  # A regular expression for the diagnosis, in either case of letters.

    def impl(self) -> str:
        return f"{self.file}:{self.function}"


def all_planted() -> list[Planted]:
    planted = []
    for file in ("impl_ring.py", "impl_head_tail.py"):
        for bug in EVERY_BUG:
            name = NAMES[bug] if isinstance(bug, Bug) else CALL_BUG_NAMES.get(bug)
            planted.append(Planted(file, bug.name.lower(), name))
    for phrase in MISTAKES:
        function = impl_mistakes.function_name(phrase)
        planted.append(Planted("impl_mistakes.py", function, re.escape(phrase)))
    for keyword in impl_keywords.OFF:
        planted.append(Planted("impl_keywords.py", f"ignores_{keyword}", KEYWORD_NAMES[keyword]))
    return planted


def results_of(binary: Path, arguments: list[str]) -> list[Result]:
    command = [str(binary), *arguments, "--json", "-"]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, check=False
    )
    if done.returncode not in (0, 1, 3):
        sys.exit(f"{shlex.join(command)} exited with {done.returncode}\n{done.stderr}")
    results: list[Result] = json.loads(done.stdout)["results"]
    return results


def run_suite(binary: Path, impls: list[str]) -> dict[str, list[Result]]:
    """Each function's results, in the suite's order. One run imports PyTorch once for them all."""
    arguments = ["validate", "--impl", ",".join(impls), "--python", sys.executable]
    results = results_of(binary, arguments)
    return {impl: [each for each in results if each["case"]["impl"] == impl] for impl in impls}


def commands_that_pass(binary: Path, shrunk: list[Result]) -> list[str]:
    """Runs the commands of the smallest cases. Those that differ only in --impl share a run."""
    by_flags = defaultdict(list)
    for failure in shrunk:
        _, command, flag, impl, *flags = shlex.split(failure["smallest"]["command"])
        by_flags[(command, *flags, flag)].append((impl, failure))
    passed = []
    for arguments, failures in by_flags.items():
        impls = ",".join(impl for impl, _ in failures)
        results = results_of(binary, [*arguments, impls, "--no-shrink"])
        outcomes = {result["case"]["impl"]: result["outcome"] for result in results}
        passed += [
            failure["smallest"]["command"]
            for impl, failure in failures
            if outcomes[impl] != failure["outcome"]
        ]
    return passed


def shortened(case: dict[str, Any]) -> str:
    return "ranks {ranks}, tokens {seq_len}, heads {heads}:{kv_heads}".format(**case)


@dataclass(frozen=True)
class Catch:
    wrong_cases: int
    kinds: int
    smallest: str
    is_named: bool
    cause: str


def catch_of(planted: Planted, results: dict[str, list[Result]]) -> Catch | None:
    own = results[planted.impl()]
    wrong = [
        result
        for result, control in zip(own, results[planted.file])
        if result["outcome"] == "wrong" and control["outcome"] == "right"
    ]
    if not wrong:
        return None
    smallest = wrong[0].get("smallest") or wrong[0]
    diagnosis = wrong[0]["diagnosis"] + smallest["diagnosis"]
    causes = Verdict("fail", "", diagnosis=diagnosis).causes() or diagnosis
    return Catch(
        wrong_cases=len(wrong),
        kinds=sum(bool(result.get("smallest")) for result in own),
        smallest=shortened(smallest["case"]),
        is_named=bool(planted.name and re.search(planted.name, " ".join(diagnosis), re.I)),
        cause=causes[0],
    )


def print_table(catches: dict[Planted, Catch | None]) -> None:
    print("| Function | Wrong cases | Kinds | Smallest case | Named | First diagnosis |")
    print("|---" * 6 + "|")
    for planted, catch in catches.items():
        cells = [planted.impl(), *(astuple(catch) if catch else ["NOT CAUGHT"])]
        print("| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--only", default="", metavar="REGEX", help="run the functions that fit")
    arguments = parser.parse_args()
    chosen = [each for each in all_planted() if re.search(arguments.only, each.impl())]
    if not chosen:
        parser.error(f"no function fits {arguments.only}")
    files = sorted({each.file for each in chosen})
    results: dict[str, list[Result]] = {}
    for file in files:
        impls = [each.impl() for each in chosen if each.file == file]
        results.update(run_suite(arguments.binary, [file, *impls]))

    catches = {planted: catch_of(planted, results) for planted in chosen}
    print_table(catches)
    caught = [catch for catch in catches.values() if catch]
    named = sum(catch.is_named for catch in caught)
    print(f"\nOf {len(chosen)} planted bugs: {len(caught)} caught, {named} named.")

    outcomes = [result["outcome"] for file in files for result in results[file]]
    right = outcomes.count("right")
    false_alarms = len(outcomes) - right - outcomes.count("unsupported")
    print(f"Without a bug: {right} cases were right, and {false_alarms} failed.", flush=True)

    shrunk = [result for own in results.values() for result in own if result.get("smallest")]
    passed = commands_that_pass(arguments.binary, shrunk)
    for command in passed:
        print(f"DID NOT FAIL AGAIN {command}")
    print(f"Of {len(shrunk)} smallest cases: {len(shrunk) - len(passed)} failed again.")
    return 0 if len(caught) == len(chosen) and not false_alarms and not passed else 1


if __name__ == "__main__":
    sys.exit(main())

"""Puts right results before `ringbench check`, and counts its false alarms.

PyTorch's attention and PyTorch's ring must pass, forward and backward, in every dtype. Attention
with rounded scores must fail with the name of the `--allow` that accepts it, and pass under that.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import right_results
import torch
from check_cases import Case, Verdict, cases_folder, judge

FIGURES = ("share_of_bound", "rms_roundings")


def all_cases(root: Path, arguments: argparse.Namespace) -> Iterator[Case]:
    common = right_results.common_inputs()
    yield from right_results.backends(root, common)
    yield from right_results.pytorch_ring(root, common)
    yield from right_results.unusual_douts(root)
    yield from right_results.prescaled_queries(root)
    yield from right_results.dense_masks(root)
    yield from right_results.allowances(root, common)
    yield from right_results.random_shapes(root, arguments.cases)
    yield from right_results.dense_dout(root, 8192)
    if arguments.dense_32k:
        yield from right_results.dense_dout(root, 32768)
    for length in arguments.long:
        yield from right_results.needles(root, arguments.binary, length)


def print_largest_figures(verdicts: dict[Case, Verdict]) -> None:
    """Prints the largest of each figure for each dtype and tensor, with the case that has it."""
    rows: dict[tuple[str, str], dict[str, list[tuple[float, str]]]] = {}
    for case, verdict in verdicts.items():
        for check in verdict.checks:
            row = rows.setdefault((verdict.dtype, check["tensor"]), {key: [] for key in FIGURES})
            for figure in FIGURES:
                if check.get(figure) is not None:
                    row[figure].append((check[figure], case.folder.name))
    print("| dtype | Tensor | Largest `share_of_bound` | Largest `rms_roundings` |")
    print("|---" * 4 + "|")
    for (dtype, tensor), row in sorted(rows.items()):
        cells = [dtype, tensor]
        for figure in FIGURES:
            value, name = max(row[figure], default=(0.0, ""))
            cells.append(f"{value:.2f} ({name})" if name else "")
        print(f"| {' | '.join(cells)} |")


def is_as_expected(case: Case, verdict: Verdict) -> bool:
    if verdict.status != case.expect:
        return False
    return case.name is None or bool(re.search(case.name, " ".join(verdict.diagnosis)))


def report(binary: Path, cases: list[Case]) -> bool:
    """Prints each misjudged case, the figures and the counts. Returns whether all went well."""
    verdicts = {}
    false_alarms = misjudged = 0
    for case in cases:
        verdict = verdicts[case] = judge(binary, case)
        if is_as_expected(case, verdict):
            continue
        if case.expect == "pass":
            false_alarms += 1
            print(f"FALSE ALARM {case.folder.name}: {verdict.reason}", flush=True)
        else:
            misjudged += 1
            said = " ".join([f"{verdict.status}.", *verdict.diagnosis])
            print(f"SHOULD FAIL AND NAME {case.name} {case.folder.name}: {said}", flush=True)

    right = {case: verdict for case, verdict in verdicts.items() if case.expect == "pass"}
    allowed = {case: verdict for case, verdict in right.items() if "--allow" in case.flags}
    print("\nWithout `--allow`:\n")
    print_largest_figures({case: right[case] for case in right if case not in allowed})
    print("\nUnder `--allow`:\n")
    print_largest_figures(allowed)
    print(f"\nOf {len(right)} results that must pass: {false_alarms} false alarms.")
    print(f"Of {len(cases) - len(right)} that must fail and name an --allow: {misjudged} did not.")
    return not false_alarms and not misjudged


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="leave a folder for each case here"
    )
    parser.add_argument("--cases", type=int, default=150, help="cases of random shapes")
    parser.add_argument("--long", nargs="*", default=["16k"], help="lengths with a sparse dout")
    parser.add_argument("--dense-32k", action="store_true", help="add a dense dout at 32k tokens")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with cases_folder(arguments.keep) as root:
        # Every case is written before any is judged, so that a kept folder is always complete.
        cases = list(all_cases(root, arguments))
        return 0 if report(arguments.binary, cases) else 1


if __name__ == "__main__":
    sys.exit(main())

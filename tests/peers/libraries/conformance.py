"""Runs the conformance suite on every built-in adapter, and writes a page of the results.

Run it with the interpreter that holds the libraries of requirements.txt. A library that is wrong is
a finding. One that cannot be run, or a defect that is no longer confirmed, stops the script.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from conformance_page import Library, page

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
ADAPTERS = ROOT / "tool/python/ringbench_rank/adapters"
EXITS_WITH_RESULTS = (0, 1, 3)  # All right; some wrong; some crashed or hung.


def adapters_by_library() -> dict[str, list[str]]:
    """An adapter's name begins with its library's, which requirements.txt pins."""
    pinned = re.findall(r"^([\w-]+)==", (HERE / "requirements.txt").read_text(), re.M)
    adapters: dict[str, list[str]] = {name: [] for name in pinned}
    for impl in sorted(path.stem.replace("_", "-") for path in ADAPTERS.glob("[a-z]*.py")):
        owners = [name for name in pinned if impl.startswith(name)]
        if not owners:
            sys.exit(f"error: requirements.txt pins no library for --impl {impl}")
        adapters[owners[0]].append(impl)
    return {name: impls for name, impls in adapters.items() if impls}


def run_suite(binary: Path, impl: str, device: str, path: Path) -> None:
    print(f"Running the suite on {impl}", flush=True)
    path.unlink(missing_ok=True)
    # A --python would put this machine's path into the smallest commands.
    environment = {**os.environ, "RINGBENCH_PYTHON": sys.executable}
    command = [str(binary), "validate", "--impl", impl, "--device", device, "--json", str(path)]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    if run.returncode not in EXITS_WITH_RESULTS or not path.exists():
        sys.exit(f"{run.stderr}error: --impl {impl} could not be run (exit {run.returncode})")
    report = json.loads(path.read_text())
    is_judged = any(result["outcome"] in ("right", "wrong") for result in report["results"])
    if not report["complete"] or not is_judged:
        sys.exit(f"{run.stdout}error: --impl {impl} did not finish, or no case of it was judged")


def confirm(library: Library, folder: Path) -> None:
    script = HERE / f"confirm_{library.name.replace('-', '_')}.py"
    if not script.exists():
        return
    failures, found = folder / "failures.json", folder / "defects.json"
    failures.write_text(json.dumps(library.failures))
    command = [sys.executable, str(script), "--failures", str(failures), "--json", str(found)]
    if subprocess.run(command).returncode != 0:
        sys.exit(f"error: {script.name} did not confirm every defect that it lists")
    library.defects = json.loads(found.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="each adapter's JSON is left here")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--page", type=Path, default=ROOT / "results/conformance.md")
    arguments = parser.parse_args()
    binary, folder = arguments.binary.resolve(), arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    libraries = []
    for name, impls in adapters_by_library().items():
        files = {impl: folder / f"{impl}.json" for impl in impls}
        for impl, path in files.items():
            run_suite(binary, impl, arguments.device, path)
        libraries.append(Library(name, files))
        confirm(libraries[-1], folder)
    arguments.page.write_text(page(binary, libraries))
    print(f"Wrote {arguments.page}")


if __name__ == "__main__":
    main()

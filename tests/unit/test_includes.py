"""Includes run one way, so that each folder can be read knowing only those before it."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = re.findall(r"^\w+$", (ROOT / "tool/folders.txt").read_text(), re.MULTILINE)


def may_include(source, header):
    """Both are paths from the project's root, as lists of their parts."""
    if source[0] != "tool":
        return header[0] == source[0]
    if header[0] != "tool":
        return header[0] in ("kernels", "reference")
    return FOLDERS.index(header[1]) <= FOLDERS.index(source[1])


def forbidden_includes(root):
    found = []
    for top in ("kernels", "reference", "tool"):
        for file in sorted((root / top).rglob("*")):
            if file.suffix not in (".cpp", ".hpp", ".cu", ".cuh"):
                continue
            source = file.relative_to(root)
            for name in re.findall(r'^\s*#\s*include "(.*)"', file.read_text(), re.MULTILINE):
                # The installed headers name one another by relative paths.
                path = source.parent / name if (file.parent / name).exists() else name
                if not may_include(source.parts, Path(os.path.normpath(path)).parts):
                    found.append(f"{source} includes {name}")
    return found


def test_every_cpp_folder_of_tool_has_a_place_in_the_order():
    folders = [path.name for path in (ROOT / "tool").iterdir() if any(path.rglob("*.[ch]pp"))]
    assert sorted(folders) == sorted(FOLDERS)


def test_the_architecture_page_lists_them_in_that_order():
    page = (ROOT / "docs/maintainers/architecture.md").read_text()
    listed = re.findall(r"^\| `tool/(\w+)/` \|", page, re.MULTILINE)
    assert [folder for folder in listed if folder != "python"] == FOLDERS


def test_no_file_includes_a_later_folder():
    assert forbidden_includes(ROOT) == []


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("tool/launch/local/a.cpp", "tool/cases/b.hpp"),
        ("tool/run/a.hpp", "../cases/b.hpp"),
        ("tool/cli/a.cpp", "tests/support/b.hpp"),
        ("kernels/cuda/a.cu", "reference/b.hpp"),
        ("reference/a.cpp", "kernels/b.hpp"),
    ],
)
def test_such_an_include_is_found(tmp_path, source, name):
    for path in (source, "tool/cases/b.hpp"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    (tmp_path / source).write_text(f'#include "{name}"\n')
    assert forbidden_includes(tmp_path) == [f"{source} includes {name}"]

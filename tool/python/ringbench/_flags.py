"""Spells Python keywords as the command's flags. The command alone decides which are valid."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

_LISTS = (list, tuple, range, set, frozenset)


def flag_words(flags: Mapping[str, Any]) -> list[str]:
    """A word for each keyword that is neither None nor an empty list."""
    words = []
    for keyword, given in flags.items():
        value = plain_value(given)
        if value is None:
            continue
        items = value if isinstance(value, _LISTS) else [value]
        if items:
            spelt = ",".join(_spelt(keyword, plain_value(item)) for item in items)
            # The last comma keeps 32,768 from being taken for one number, which a pair never is.
            is_list = isinstance(value, _LISTS) and keyword != "window_size"
            if is_list and re.fullmatch(r"\d+(,\d+)+", spelt):
                spelt += ","
            # With `=`, a value that begins with a dash cannot be taken for another flag.
            words.append(f"--{keyword.replace('_', '-')}={spelt}")
    return words


def plain_value(value: Any) -> Any:
    """Turns the scalars, arrays and dtypes of NumPy and PyTorch into Python's own values."""
    if isinstance(value, type):  # numpy.float16
        return value.__name__
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "itemsize"):  # torch.float16, or an array's dtype
        return str(value).removeprefix("torch.")
    return value


def _spelt(keyword: str, value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (int, float)):
        return repr(value)
    if isinstance(value, (str, os.PathLike)):
        return os.fsdecode(value)
    raise TypeError(
        f"{keyword} cannot take a value of type {type(value).__name__}; "
        "pass a bool, a number, a string, a path or a flat list of those"
    )

"""The ring of `gloo_ring.py` as functions for `--impl`: one that is right, and one for each bug."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import gloo_ring
from ring_bugs import EVERY_BUG


def functions(shards: str) -> dict[str, Callable[..., Any]]:
    """The right one is `attention`, and the others have their bugs' names in lower case."""
    bugs = {"attention": None} | {bug.name.lower(): bug for bug in EVERY_BUG}
    return {
        name: partial(gloo_ring.attention, shards=shards, bug=bug) for name, bug in bugs.items()
    }


def supports(case: SimpleNamespace) -> bool | str:
    return case.seq_len % (2 * case.ranks) == 0 or "twice the ranks must divide the length"

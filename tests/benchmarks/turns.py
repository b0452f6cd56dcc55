"""Measures figures on a noisy host, and judges them against their aims.

A disturbance only adds time, and can last for minutes. So every comparison takes many short turns,
spread over the whole run, and each of its times is the shortest that any turn has seen. A share of
the machine's peak is that of a typical turn.
"""

import math
import os
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

ROUNDS = 5
MET, MISSED, IMPOSSIBLE = "met", "MISSED", "NOT JUDGED: beyond its ceiling"


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    form: str  # for str.format, with the unit
    aim: Optional[float] = None
    # The best that the value can truly be. One beyond it was compared with a disturbed baseline.
    ceiling: Optional[float] = None
    lower_is_better: bool = False

    def is_better(self, first: float, second: float) -> bool:
        return first < second if self.lower_is_better else first > second

    @property
    def verdict(self) -> str:
        if self.ceiling is not None and self.is_better(self.value, self.ceiling):
            return IMPOSSIBLE
        if self.aim is None:
            return ""
        if self.value == self.aim or self.is_better(self.value, self.aim):
            return MET
        return MISSED

    def text(self, value: Optional[float]) -> str:
        return "" if value is None else self.form.format(value)


class Shortest:
    """The shortest time so far of each thing that is timed."""

    def __init__(self) -> None:
        self.times: dict[Hashable, float] = {}

    def add(self, key: Hashable, time: float) -> float:
        self.times[key] = min(time, self.times.get(key, math.inf))
        return self.times[key]


@dataclass(frozen=True)
class Rate:
    """A kernel's rate in one turn, with the peak that was measured just before it."""

    value: float
    peak: float


def typical(rates: Sequence[Rate]) -> Rate:
    """Of the faster half of the turns, the one with the median share of its peak.

    The clock follows the host's load, so a rate is only compared with the peak of its own turn. The
    slower half was disturbed, and the median passes over a turn whose peak alone was disturbed.
    """
    faster = sorted(rates, key=lambda rate: rate.value)[len(rates) // 2 :]
    return sorted(faster, key=lambda rate: rate.value / rate.peak)[(len(faster) - 1) // 2]


# Times each of its sides once more, and returns its figures from all the turns so far.
Comparison = Callable[[], Iterable[Figure]]


def take_turns(comparisons: Sequence[Comparison], rounds: int) -> list[list[Figure]]:
    """Each comparison's figures. While one is beyond its ceiling, it gets extra turns."""
    figures: list[list[Figure]] = [[] for _ in comparisons]
    for round_index in range(3 * rounds):
        for i, comparison in enumerate(comparisons):
            if round_index < rounds or any(each.verdict == IMPOSSIBLE for each in figures[i]):
                figures[i] = list(comparison())
    return figures


def processor() -> str:
    """Virtual machines often hide the model's name, so the family and model numbers go with it."""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = facts.get("model name", os.uname().machine)
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    return f"{name}, {len(os.sched_getaffinity(0))} logical cores"

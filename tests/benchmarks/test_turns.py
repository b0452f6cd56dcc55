"""The benchmarks' rules for noisy hosts, on made-up times."""

import itertools
import math
from collections.abc import Iterator

from turns import IMPOSSIBLE, MET, MISSED, Comparison, Figure, Rate, Shortest, take_turns, typical


def speed_up(one_rank: Iterator[float], two_ranks: Iterator[float]) -> Comparison:
    shortest = Shortest()

    def turn() -> Iterator[Figure]:
        gain = shortest.add(1, next(one_rank)) / shortest.add(2, next(two_ranks))
        yield Figure("speed-up", gain, "{}", aim=1.8, ceiling=2)

    return turn


def test_comparisons_alternate() -> None:
    order: list[str] = []

    def named(name: str) -> Comparison:
        def turn() -> list[Figure]:
            order.append(name)
            return [Figure(name, 1, "{}", aim=2)]

        return turn

    take_turns([named("a"), named("b")], 3)
    assert "".join(order) == "ababab"


def test_each_side_keeps_its_own_best_turn() -> None:
    ((figure,),) = take_turns([speed_up(iter([19, 30, 25]), iter([15, 14, 10]))], 3)
    assert (figure.value, figure.verdict) == (1.9, MET)


def test_a_figure_beyond_its_ceiling_is_measured_again() -> None:
    ((figure,),) = take_turns([speed_up(iter([30, 30, 30, 17]), itertools.repeat(10))], 2)
    assert (figure.value, figure.verdict) == (1.7, MISSED)


def test_a_figure_that_stays_beyond_its_ceiling_is_never_met() -> None:
    ((figure,),) = take_turns([speed_up(itertools.repeat(21), itertools.repeat(10))], 2)
    assert figure.verdict == IMPOSSIBLE


def test_a_rate_is_set_beside_the_peak_of_its_own_turn() -> None:
    disturbed_kernel = [Rate(200, 410), Rate(210, 350)]
    disturbed_peak = Rate(320, 250)
    rates = [*disturbed_kernel, disturbed_peak, Rate(300, 360), Rate(310, 380)]
    assert typical(rates) == Rate(300, 360)
    assert typical([disturbed_peak]) == disturbed_peak


def test_verdicts_where_lower_is_better() -> None:
    for value, verdict in ((0.8, IMPOSSIBLE), (1, MET), (1.2, MISSED), (math.nan, MISSED)):
        figure = Figure("cost", value, "{}", aim=1.15, ceiling=0.95, lower_is_better=True)
        assert figure.verdict == verdict

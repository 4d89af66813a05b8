"""Measuring a call for the side-by-side comparisons."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def median_seconds(call: Callable[[], object], budget: float = 1.0, at_least: int = 3) -> float:
    """Repeat for about `budget` seconds. Warm the call up first."""
    times: list[float] = []
    while len(times) < at_least or sum(times) < budget:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def projected_seconds(
    run: Callable[[np.ndarray], object],
    items: np.ndarray,
    budget: float = 1.0,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The time of ``run(items)``, scaled up from as many of them as take about `budget` seconds.

    What a call without items would take is counted once. The items must be in random order.
    """

    def seconds(count: int) -> float:
        started = clock()
        run(items[:count])
        return clock() - started

    fixed, count = min(seconds(1), seconds(1)), min(16, len(items))
    while (spent := seconds(count)) < budget / 2 + 2 * fixed and count < len(items):
        count = min(3 * count, len(items))
    if count == len(items):
        return min(spent, seconds(count))
    return fixed + (spent - fixed) * (len(items) - 1) / (count - 1)


class Comparison(NamedTuple):
    """One job, timed with PPRGAT and with a peer in one run, after checking that the results are of equal quality."""

    job: str
    case: str
    peer: str
    our_seconds: float
    their_seconds: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.their_seconds / self.our_seconds

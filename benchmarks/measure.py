"""Measuring a call for the side-by-side comparisons."""

import statistics
import time
from collections.abc import Callable


def median_seconds(call: Callable[[], object], budget: float = 1.0, at_least: int = 3) -> float:
    """Repeat for about `budget` seconds. Warm the call up first."""
    times: list[float] = []
    while len(times) < at_least or sum(times) < budget:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)

"""The Python threads that drive the kernels, which release the GIL."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from pprcore import checks


def permitted_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def worker_count(workers: int | None) -> int:
    """All permitted cores for None or -1. More threads than cores would only cost memory."""
    if workers is None or workers == -1:
        return permitted_cores()
    return min(checks.integer("workers", workers, 1), permitted_cores())


@cache
def shared_pool() -> ThreadPoolExecutor:
    """For calls too short to start threads of their own."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="pprcore")


# A forked child inherits the pool but not its threads.
os.register_at_fork(after_in_child=shared_pool.cache_clear)

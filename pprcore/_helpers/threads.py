"""The Python threads that drive the kernels, which release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from threading import Event

from pprcore._helpers import checks


def permitted_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def worker_count(workers: int | None) -> int:
    """All permitted cores for None or -1. More threads than cores would only cost memory."""
    if workers is None or workers == -1:
        return permitted_cores()
    return min(checks.integer("workers", workers, 1), permitted_cores())


def in_order[Result](tasks: Iterable[Callable[[Event], Result]], workers: int) -> Generator[Result, None, None]:
    """Yield each ``task(cancelled)``, running a few ahead. Closing the generator sets `cancelled`."""
    cancelled = Event()
    if workers == 1:
        yield from (task(cancelled) for task in tasks)
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="pprcore")
    try:
        for task in tasks:
            pending.append(pool.submit(task, cancelled))
            if len(pending) > 8 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


@cache
def shared_pool() -> ThreadPoolExecutor:
    """For calls too short to start threads of their own."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="pprcore")


# A forked child inherits the pool but not its threads.
os.register_at_fork(after_in_child=shared_pool.cache_clear)

"""Which threads run the CPU kernels, and how they share the cores with other programs.

After each op, the threads of torch's OpenMP runtime (libgomp) spin for milliseconds. That is fastest on an idle
machine, but on a busy one they take the cores from the threads that they wait for. The spin count cannot be set
once torch is imported, but libgomp cuts it to almost nothing while it has more threads than cores. So while the
cores are contended we keep a few more asleep. The working threads stay the same, and so does every result.
"""

import ctypes
import os
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import TYPE_CHECKING

import torch

from backends.torch import _compat
from pprcore._helpers.threads import permitted_cores
from pprcore.kernels.fused import run_on_threads

if TYPE_CHECKING:
    from pprcore.kernels.attention import KernelCall

CHECK_SECONDS, HOLD_SECONDS = 0.1, 3.0
#: In a second. A thread that shares its core is preempted over a hundred times, and one that does not a few times.
CONTENDED_PREEMPTIONS = 70

_parallel_region = _compat.openmp_entry()


def _leave_openmp() -> None:
    global _parallel_region
    _parallel_region = None


# libgomp hangs in a forked child.
os.register_at_fork(after_in_child=_leave_openmp)


def _preemptions() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw


def _hold_spare_threads(region: int, count: int) -> None:
    """A team's threads sleep between regions, and end with the thread that started them."""
    start_team = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)(region)
    start_team(ctypes.CDLL(None).free, None, count + 1, 0)  # each calls free(NULL), which does nothing
    time.sleep(HOLD_SECONDS)


class _SpinBrake:
    """Stops the spinning for `HOLD_SECONDS` whenever the cores are seen contended."""

    def __init__(self) -> None:
        self.checked_at, self.preemptions, self.holding = time.monotonic(), _preemptions(), False
        self.holder = Thread()

    def check(self, threads: int) -> None:
        now = time.monotonic()
        if now < self.checked_at + CHECK_SECONDS or threads == 1 or not _parallel_region:
            return
        preemptions = _preemptions()
        contended = preemptions - self.preemptions > CONTENDED_PREEMPTIONS * (now - self.checked_at)
        if contended and not self.holding:  # threads that sleep and wake also preempt each other
            spares = max(permitted_cores() - threads, 0) + 1
            self.holder = holder = Thread(target=_hold_spare_threads, args=(_parallel_region, spares), daemon=True)
            holder.start()
        self.checked_at, self.preemptions, self.holding = now, preemptions, self.holder.is_alive()


_brake = _SpinBrake()


def run(call: "KernelCall") -> None:
    """Borrow torch's own threads: they spin after every op, and would compete with ours for the cores."""
    threads = torch.get_num_threads()
    _brake.check(threads)
    if call.chunks == 1 or threads == 1:
        call.work()
    elif _parallel_region:
        call.work_in_region(_parallel_region, threads)
    else:
        run_on_threads(call, threads)


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Watch for contended cores throughout the block, and not only when one of our kernels runs."""
    done, threads = Event(), torch.get_num_threads()

    def watch() -> None:
        while not done.wait(CHECK_SECONDS):
            _brake.check(threads)

    Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()

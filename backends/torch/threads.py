"""Which threads run the CPU kernels."""

import os
from typing import Any

import torch

from backends.torch import _compat
from pprcore.kernels.fused import run_on_threads

_parallel_region = _compat.openmp_entry()


def _leave_openmp() -> None:
    global _parallel_region
    _parallel_region = None


# libgomp hangs in a forked child.
os.register_at_fork(after_in_child=_leave_openmp)


def run(call: Any) -> None:
    """Borrow torch's own threads: they spin after every op, and would compete with ours for the cores."""
    threads = torch.get_num_threads()
    if call.chunks == 1 or threads == 1:
        call.work()
    elif _parallel_region:
        call.work_in_region(_parallel_region, threads)
    else:
        run_on_threads(call, threads)

"""Checks of arguments that several functions take. Every error names the argument."""

import os
import resource
from collections.abc import Collection, Iterator
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_NODES = 2**31 - 2
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, not {value}")
    return float(value)


def integer(name: str, value: Any, low: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < low:
        raise ValueError(f"{name} must be at least {low}, not {value}")
    return int(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def alpha(value: Any) -> float:
    # The work grows as 1 / alpha.
    return number("alpha", value, 1e-4, 1)


def array(name: str, value: Any) -> NDArray[Any]:
    """A NumPy view of an array, a sequence or a framework's tensor on any device."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value  # NumPy has no bfloat16
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error


def in_range(name: str, ids: NDArray[Any], num_nodes: int) -> None:
    if not ids.size:
        return
    if ids.dtype in (np.int32, np.int64) and num_nodes <= MAX_NODES:
        inside = ids.view(f"u{ids.itemsize}").max() < num_nodes  # a negative index reads as huge: one pass, not two
    else:
        inside = ids.min() >= 0 and ids.max() < num_nodes
    if not inside:
        outside = ids[(ids < 0) | (ids >= num_nodes)][0]
        raise ValueError(f"{name} holds node {outside}, which is out of range for {num_nodes} nodes")


def nodes(name: str, value: Any, num_nodes: int) -> NDArray[np.int32]:
    """Node indices in the order given. None means all nodes."""
    if value is None:
        return np.arange(num_nodes, dtype=np.int32)
    ids = np.atleast_1d(array(name, value))
    if ids.dtype == bool:
        raise TypeError(f"{name} must hold node indices, not a mask: pass numpy.flatnonzero(mask)")
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a flat sequence of integers, not {ids.dtype} of shape {ids.shape}")
    in_range(name, ids, num_nodes)
    return ids.astype(np.int32)


@cache
def memory_bytes() -> int:
    """The machine's memory, or the lowest limit that a container, Slurm, systemd or ``ulimit`` sets on this process."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits = [limit for limit in limits if limit != resource.RLIM_INFINITY]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits, *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """Those of the process's group and of the groups above it. A container may show only the topmost."""
    for line in _read(OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):  # version 2 names none
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            texts = (_read(CGROUPS / controllers / folder / name) for folder in (own, *own.parents))
            yield from (int(text) for text in texts if text.isdigit())


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""


def fits_memory(size: float, what: str) -> None:
    """Refuse up front what the system would otherwise end by killing the process."""
    if size > memory_bytes():
        raise MemoryError(
            f"{what} needs about {size / 2**30:,.1f} GiB, and this machine has {memory_bytes() / 2**30:,.1f} GiB"
        )

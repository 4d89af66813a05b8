# Every build of push.pyx. The docstrings are there.

from collections.abc import Callable
from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pprcore.graph.incoming import Incoming

def instruction_sets() -> list[str]: ...

@disjoint_base
class Pusher:
    def __init__(
        self,
        indptr: NDArray[np.int64],
        indices: NDArray[np.int32],
        weights: NDArray[np.float64] | None,
        out_weights: NDArray[np.float64] | None,
        alpha: float,
        eps: float,
        compact: bool,
    ) -> None: ...
    @property
    def alpha(self) -> float: ...
    @property
    def eps(self) -> float: ...
    def rows(
        self,
        sources: NDArray[np.int32],
        k: int,
        scale: NDArray[np.float64] | None,
        lengths: NDArray[np.int64],
        indices: NDArray[np.int32],
        scores: NDArray[np.float32],
        poll: Callable[[], object],
        places: NDArray[np.int64] | None = None,
        seeds: tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float64]] | None = None,
        factors: NDArray[np.float32] | None = None,
    ) -> tuple[int, int]: ...

@final
class Settler(Pusher):
    def __init__(
        self,
        indptr: NDArray[np.int64],
        indices: NDArray[np.int32],
        weights: NDArray[np.float64] | None,
        out_weights: NDArray[np.float64] | None,
        alpha: float,
        eps: float,
        incoming: Incoming,
    ) -> None: ...

def walk_order(
    indptr: NDArray[np.int64], indices: NDArray[np.int32], sources: NDArray[np.int32]
) -> NDArray[np.uint32]: ...
def pack_rows(lengths: NDArray[np.int64], indices: NDArray[np.int32], scores: NDArray[np.float32], k: int) -> int: ...
def copy_sorted_edges(
    sources: NDArray[np.int32 | np.int64],
    targets: NDArray[np.int32 | np.int64],
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    start: int,
    stop: int,
) -> int: ...
def close_empty_rows(indptr: NDArray[np.int64]) -> None: ...
def longest_row(indptr: NDArray[np.int64]) -> int: ...
def is_symmetric(indptr: NDArray[np.int64], indices: NDArray[np.int32]) -> bool: ...
def walk_step(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    out_weights: NDArray[np.float64] | None,
    held: NDArray[np.float64],
    flows: NDArray[np.float32] | None,
) -> NDArray[np.float64]: ...

"""Top-k personalized PageRank by the push kernel: options, threads and the output."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import checks, kernels
from pprcore.graph import Graph, as_graph
from pprcore.progress import progress_bar
from pprcore.sparse import csr_from_arrays
from pprcore.threads import worker_count

NORMALIZATIONS = ("row", "sym", "col")
ENTRY_BYTES = 8
CHUNK_ENTRIES = 2**16
# In units of 1 / (alpha eps), which bounds the edges that one source visits.
CHUNK_WORK = 2e7
THREAD_WORK = 2e6


class Rows(NamedTuple):
    """Consecutive rows of the result, end to end."""

    lengths: NDArray[np.int64]
    indices: NDArray[np.int32]
    scores: NDArray[np.float32]


@dataclass(frozen=True)
class Push:
    """A graph and checked options: everything that a row's bits depend on."""

    graph: Graph
    alpha: float
    eps: float
    k: int
    normalization: str

    @classmethod
    def checked(cls, graph: Graph, alpha: float, eps: float, k: int | None, normalization: str) -> "Push":
        k = graph.num_nodes if k is None else min(checks.integer("k", k, 1), graph.num_nodes)
        return cls(
            graph,
            checks.alpha(alpha),
            checks.number("eps", eps, 1e-15, 1),
            max(k, 1),
            checks.choice("normalization", normalization, NORMALIZATIONS),
        )

    def rows(self, sources: NDArray[np.int32], cancelled: Event | None = None) -> list[Rows]:
        """Compute on this thread, for checked sources."""

        def poll() -> None:  # entering Python code also lets the main thread see Ctrl-C
            if cancelled is not None and cancelled.is_set():
                raise CancelledError

        pusher, scale, parts = self._borrow_pusher(), self._scale(), []
        while len(sources):
            room = min(len(sources) * self.k, CHUNK_ENTRIES + self.k)
            part = Rows(np.empty(len(sources), np.int64), np.empty(room, np.int32), np.empty(room, np.float32))
            done, entries = pusher.rows(sources, self.alpha, self.k, scale, *part, poll)
            parts.append(Rows(part.lengths[:done], part.indices[:entries], part.scores[:entries]))
            sources = sources[done:]
            if scale is not None and np.isinf(parts[-1].scores).any():
                raise ValueError(f"normalization={self.normalization!r} overflows float32 with these weights")
        self.graph.idle_pushers.append(pusher)
        return parts

    def stream(self, sources: NDArray[np.int32], workers: int) -> Generator[Rows, None, None]:
        """Yield all rows in order, holding a few chunks at a time."""
        work = 1 / (self.alpha * self.eps)
        size = max(1, int(min(CHUNK_WORK / work, CHUNK_ENTRIES / min(self.k, work), len(sources) / workers / 4)))
        if len(sources) * work < THREAD_WORK:
            size = len(sources) + 1
        chunks = (sources[start : start + size] for start in range(0, len(sources), size))
        if workers == 1 or len(sources) <= size:
            for chunk in chunks:
                yield from self.rows(chunk)
            return

        _ = self._scale(), self.graph.steps  # fill the graph's caches once, not in every thread
        cancelled = Event()
        pending: deque[Future[list[Rows]]] = deque()
        pool = ThreadPoolExecutor(workers, thread_name_prefix="pprcore")
        try:
            for chunk in chunks:
                pending.append(pool.submit(self.rows, chunk, cancelled))
                if len(pending) > 8 * workers:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)

    def _scale(self) -> NDArray[np.float64] | None:
        if self.normalization == "row":
            return None
        return self.graph.root_degrees if self.normalization == "sym" else self.graph.degrees

    def _borrow_pusher(self) -> Any:
        graph = self.graph
        try:
            pusher = graph.idle_pushers.pop()
            if pusher.eps == self.eps:
                return pusher
        except IndexError:
            pass
        return kernels.push.Pusher(graph.indptr, graph.indices, graph.steps, self.eps)


def approx_ppr_topk(
    graph: Any,
    alpha: float = 0.25,
    eps: float = 1e-4,
    k: int | None = 32,
    sources: Any = None,
    normalization: str = "row",
    weights: Any = None,
    num_nodes: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> sp.csr_array:
    """The k largest personalized PageRank estimates of each source.

    Parameters
    ----------
    graph, weights, num_nodes
        See :class:`Graph`.
    alpha
        The teleport probability, from 1e-4 to 1.
    eps
        From 1e-15 to 1. The push stops when every residual is below eps × max(1, out-edge count).
    k
        Entries per row; None keeps all. Equal estimates go to the lower index.
    sources
        Node indices, one per row of the result. By default, all nodes.
    normalization
        ``"row"`` gives π_ij, ``"sym"`` π_ij √(d_i / d_j) and ``"col"`` π_ij d_i / d_j.
    workers
        Threads; by default, all permitted cores. The result does not depend on it.
    progress
        Show a bar on standard error.

    Returns
    -------
    A float32 ``csr_array`` of shape (sources, nodes), with sorted indices.
    """
    push = Push.checked(as_graph(graph, weights, num_nodes), alpha, eps, k, normalization)
    sources = checks.nodes("sources", sources, push.graph.num_nodes)
    workers = worker_count(workers)
    capacity = _expected_entries(push, sources, workers)
    with closing(push.stream(sources, workers)) as parts:
        return _assemble(parts, (len(sources), push.graph.num_nodes), capacity, progress)


def _check_output(entries: float) -> None:
    checks.fits_memory(entries * ENTRY_BYTES, "The output (lower k, raise eps or pass fewer sources)")


def _expected_entries(push: Push, sources: NDArray[np.int32], workers: int) -> int:
    """All rows full or, where that would fill the memory, the size projected from a sample."""
    entries = len(sources) * push.k
    if entries * ENTRY_BYTES > checks.memory_bytes() / 2:
        sample = sources[:: len(sources) // 16 + 1].copy()
        lengths = np.concatenate([part.lengths for part in push.stream(sample, workers)])
        entries = int(np.median(lengths)) * len(sources)  # one hub in the sample must not decide
        _check_output(entries)
    return entries


def _assemble(parts: Iterable[Rows], shape: tuple[int, int], capacity: int, progress: bool) -> sp.csr_array:
    """Fill one pair of arrays, resized in place: joining the parts at the end would double the memory."""
    indptr = np.zeros(shape[0] + 1, np.int64)
    indices, scores = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    row = filled = 0

    def resize(size: int) -> None:
        indices.resize(size, refcheck=False)
        scores.resize(size, refcheck=False)

    with progress_bar("PPR", shape[0], progress) as advance:
        for part in parts:
            end = filled + len(part.scores)
            if end > len(scores):
                _check_output(end * 1.125)
                resize(end + end // 8)
            indices[filled:end], scores[filled:end] = part.indices, part.scores
            indptr[row + 1 : row + 1 + len(part.lengths)] = part.lengths
            row, filled = row + len(part.lengths), end
            advance(len(part.lengths))
    resize(filled)
    return csr_from_arrays(scores, indices, indptr.cumsum(out=indptr), shape[1])

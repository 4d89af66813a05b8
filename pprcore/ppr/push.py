"""Top-k personalized PageRank by the push kernel: options and threads."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pprcore import kernels
from pprcore._helpers import checks
from pprcore._helpers.threads import in_order, permitted_cores
from pprcore.graph import Graph

NORMALIZATIONS = ("row", "sym", "col")
CHUNK_ENTRIES = 2**16
# In units of 1 / (alpha eps), which bounds the edges that one source visits.
CHUNK_WORK = 2e7
THREAD_WORK = 2e6  # less is not worth a task
# Smaller graphs take a few milliseconds either way. Rows' bits depend on it: see `Push.compact`.
LARGE_GRAPH = 2**10
# Sources are reordered within windows, in which each row has room for k entries.
WINDOW_ENTRIES = 2**20
WINDOW_WORK = 64 * CHUNK_WORK
WINDOW_K = 512
SPARE_PUSHERS = 3  # kept for other values of alpha and eps, besides one per core


class Rows(NamedTuple):
    """Consecutive rows of the result, end to end."""

    lengths: NDArray[np.int64]
    indices: NDArray[np.int32]
    scores: NDArray[np.float32]

    @classmethod
    def empty(cls, rows: int, entries: int) -> "Rows":
        return cls(np.empty(rows, np.int64), np.empty(entries, np.int32), np.empty(entries, np.float32))


Task = Callable[[Event], Iterable[Rows]]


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

    @property
    def compact(self) -> bool:
        """Whether mass is counted in 32 bits, in units of 2⁻³⁰, which halves the bytes that a walk moves.

        A push loses less than 2 units on each edge. The bounds on the error leave room for alpha × eps an edge,
        at least 512 units here: several times what a node's pushes add up to. A hub's edges must still carry mass.
        """
        graph, alpha = self.graph, self.alpha
        return (
            graph.num_nodes >= LARGE_GRAPH
            and graph.weights is None
            and 0.05 <= alpha <= 0.9
            and alpha * alpha * self.eps >= 2**-21
            and alpha * (1 - alpha) * 2**30 >= 256 * graph.max_degree
        )

    def rows(self, sources: NDArray[np.int32], cancelled: Event | None = None) -> list[Rows]:
        """Compute on this thread, for checked sources."""
        scale, parts = self._scale(), []
        with self._pusher() as pusher:
            while len(sources):
                part = Rows.empty(len(sources), min(len(sources) * self.k, CHUNK_ENTRIES + self.k))
                done, entries = pusher.rows(sources, self.k, scale, *part, _poll(cancelled))
                parts.append(self._finished(part, done, entries))
                sources = sources[done:]
        return parts

    def stream(self, sources: NDArray[np.int32], workers: int) -> Generator[Rows, None, None]:
        """Yield all rows in order, holding a few chunks at a time."""
        work = 1 / (self.alpha * self.eps)
        if len(sources) <= 1 or len(sources) * work < THREAD_WORK:
            yield from self.rows(sources)
            return

        size = max(1, int(min(CHUNK_WORK / work, CHUNK_ENTRIES / min(self.k, work), len(sources) / workers / 4)))
        _ = self._scale(), self.compact, self._out_weights()  # fill the graph's caches once, not in every thread
        tasks: Iterator[Task]
        if self.k <= WINDOW_K:
            length = max(1, int(min(WINDOW_ENTRIES / self.k, WINDOW_WORK / work)))
            tasks = self._window_tasks(sources, length, min(size, CHUNK_ENTRIES // self.k), workers)
        else:
            tasks = (partial(self.rows, sources[start : start + size]) for start in range(0, len(sources), size))
        with closing(in_order(tasks, workers)) as results:
            for parts in results:
                yield from parts

    def _window_tasks(self, sources: NDArray[np.int32], length: int, size: int, workers: int) -> Iterator[Task]:
        """Tasks that compute nearby nodes, and twins that can share a walk, one after the other."""
        graph, k, fewest = self.graph, self.k, max(1, int(THREAD_WORK * self.alpha * self.eps))
        for first in range(0, len(sources), length):
            window = sources[first : first + length]
            order = np.argsort(kernels.push.walk_order(graph.indptr, graph.indices, window))
            rows, start = Rows.empty(len(window), len(window) * k), 0
            while start < len(window):
                # The last chunks shrink, so that the threads finish together.
                end = start + min(size, max((len(sources) - first - start) // (2 * workers), fewest))
                yield partial(self._fill, window, order[start:end], rows, end >= len(window))
                start = end

    def _fill(
        self, window: NDArray[np.int32], places: NDArray[np.int64], rows: Rows, last: bool, cancelled: Event
    ) -> Iterable[Rows]:
        with self._pusher() as pusher:
            pusher.rows(window[places], self.k, self._scale(), *rows, _poll(cancelled), places)
        return self._packed(rows) if last else ()

    def _packed(self, rows: Rows) -> Iterator[Rows]:
        """A generator: it runs when its turn comes, which is after all of the window's tasks."""
        k, size = self.k, CHUNK_ENTRIES // self.k
        for start in range(0, len(rows.lengths), size):
            entries = slice(start * k, (start + size) * k)
            part = Rows(rows.lengths[start : start + size], rows.indices[entries], rows.scores[entries])
            yield self._finished(part, len(part.lengths), kernels.push.pack_rows(*part, k))

    def _finished(self, rows: Rows, count: int, entries: int) -> Rows:
        if self.normalization != "row" and np.isinf(rows.scores[:entries]).any():
            raise ValueError(f"normalization={self.normalization!r} overflows float32 with these weights")
        return Rows(rows.lengths[:count], rows.indices[:entries], rows.scores[:entries])

    def _scale(self) -> NDArray[np.float64] | None:
        if self.normalization == "row":
            return None
        return self.graph.root_degrees if self.normalization == "sym" else self.graph.degrees

    def _out_weights(self) -> NDArray[np.float64] | None:
        return None if self.graph.weights is None else self.graph.out_weights

    @contextmanager
    def _pusher(self) -> Iterator[Any]:
        """Borrow scratch from the graph. After an exception it is dirty, and is not given back."""
        pusher, idle = self._idle_pusher() or self._new_pusher(), self.graph.idle_pushers
        yield pusher
        idle.append(pusher)
        if len(idle) > SPARE_PUSHERS:
            del idle[: -SPARE_PUSHERS - permitted_cores()]

    def _idle_pusher(self) -> Any:
        idle = self.graph.idle_pushers
        for pusher in idle[::-1]:
            if pusher.alpha == self.alpha and pusher.eps == self.eps:
                with suppress(ValueError):  # another thread was faster
                    idle.remove(pusher)
                    return pusher
        return None

    def _new_pusher(self) -> Any:
        arrays = self.graph.indptr, self.graph.indices, self.graph.weights, self._out_weights()
        return kernels.push.Pusher(*arrays, self.alpha, self.eps, self.compact)


def _poll(cancelled: Event | None) -> Callable[[], None]:
    def poll() -> None:  # entering Python code also lets the main thread see Ctrl-C
        if cancelled is not None and cancelled.is_set():
            raise CancelledError

    return poll

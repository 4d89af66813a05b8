"""Top-k personalized PageRank by the push kernel: options and threads."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pprcore import kernels
from pprcore._helpers import checks
from pprcore._helpers.threads import in_order, permitted_cores
from pprcore.graph import Graph
from pprcore.ppr.seeds import SeedSets
from pprcore.store.format import Eps, Settings

if TYPE_CHECKING:
    from pprcore.kernels.push import Pusher

NORMALIZATIONS = ("row", "sym", "col")
#: What ``eps="auto"`` means with ``k=None``, where no top has to be settled.
WHOLE_ROW_EPS = 1e-4
CHUNK_ENTRIES = 2**16
# In units of `Push.work`.
CHUNK_WORK = 2e7
THREAD_WORK = 2e6  # less is not worth a task
# Smaller graphs take a few milliseconds either way. Rows' bits depend on it: see `Push.compact`.
LARGE_GRAPH = 2**10
# Sources are reordered within windows, in which each row has room for k entries.
WINDOW_ENTRIES = 2**20
WINDOW_WORK = 64 * CHUNK_WORK
WINDOW_K = 512
SPARE_PUSHERS = 3  # kept for other values of alpha and eps, besides one per core


class Chunk(NamedTuple):
    """Consecutive rows of the result, end to end."""

    lengths: NDArray[np.int64]
    indices: NDArray[np.int32]
    scores: NDArray[np.float32]

    @classmethod
    def empty(cls, rows: int, entries: int) -> "Chunk":
        return cls(np.empty(rows, np.int64), np.empty(entries, np.int32), np.empty(entries, np.float32))


Task = Callable[[Event], Iterable[Chunk]]


@dataclass(frozen=True)
class Push:
    """A graph and checked options: everything that a row's bits depend on."""

    graph: Graph
    alpha: float
    eps: Eps
    k: int
    normalization: str
    #: If there are seed sets, a source is the number of one.
    seeds: SeedSets | None = None
    #: For `related`, what each node's score is multiplied by. It needs ``eps="auto"``, and no store knows of it.
    factors: NDArray[np.float32] | None = None

    @classmethod
    def checked(
        cls, graph: Graph, alpha: float, eps: Eps, k: int | None, normalization: str, seeds: SeedSets | None = None
    ) -> "Push":
        if not isinstance(eps, str):
            eps = checks.number("eps", eps, 1e-15, 1)
        elif eps != "auto":
            raise ValueError(f"eps must be 'auto' or a number, not {eps!r}")
        elif k is None:
            eps = WHOLE_ROW_EPS
        k = graph.num_nodes if k is None else min(checks.integer("k", k, 1), graph.num_nodes)
        if checks.choice("normalization", normalization, NORMALIZATIONS) != "row" and seeds is not None:
            raise ValueError(f"normalization={normalization!r} needs a source's degree, so seed sets take only 'row'")
        return cls(graph, checks.alpha(alpha), eps, max(k, 1), normalization, seeds)

    @property
    def settings(self) -> Settings:
        return Settings(self.alpha, self.eps, self.k, self.normalization, self.seeds.digest() if self.seeds else None)

    @property
    def work(self) -> float:
        """The edges that one source visits: a bound for a numeric eps, and else a guess. It sizes the tasks."""
        if self.eps != "auto":
            return 1 / (self.alpha * self.eps)
        return max(10, self.graph.num_edges / max(self.graph.num_nodes, 1)) * max(1000, 4 * self.k) / self.alpha

    @property
    def compact(self) -> bool:
        """Whether mass is counted in 32 bits, in units of 2⁻³⁰, which halves the bytes that a walk moves.

        A push loses less than 2 units on each edge. The bounds on the error leave room for alpha × eps an edge,
        at least 512 units here: several times what a node's pushes add up to. A hub's edges must still carry mass.
        """
        graph, alpha = self.graph, self.alpha
        return (
            self.eps != "auto"
            and graph.num_nodes >= LARGE_GRAPH
            and graph.weights is None
            and 0.05 <= alpha <= 0.9
            and alpha * alpha * self.eps >= 2**-21
            and alpha * (1 - alpha) * 2**30 >= 256 * graph.max_degree
        )

    def rows(self, sources: NDArray[np.int32], cancelled: Event | None = None) -> list[Chunk]:
        """Compute on this thread, for checked sources."""
        scale, parts = self._scale(), []
        with self._pusher() as pusher:
            while len(sources):
                part = Chunk.empty(len(sources), min(len(sources) * self.k, CHUNK_ENTRIES + self.k))
                done, entries = pusher.rows(
                    sources, self.k, scale, *part, _poll(cancelled), None, self.seeds, self.factors
                )
                parts.append(self._finished(part, done, entries))
                sources = sources[done:]
        return parts

    def stream(self, sources: NDArray[np.int32], workers: int) -> Generator[Chunk, None, None]:
        """Yield all rows in order, holding a few chunks at a time."""
        work = self.work
        if len(sources) <= 1 or len(sources) * work < THREAD_WORK:
            yield from self.rows(sources)
            return

        size = max(1, int(min(CHUNK_WORK / work, CHUNK_ENTRIES / min(self.k, work), len(sources) / workers / 4)))
        with self._pusher():  # fill the graph's caches once, not in every thread
            self._scale()
        tasks: Iterator[Task]
        if self.k <= WINDOW_K and self.seeds is None:
            length = max(1, int(min(WINDOW_ENTRIES / self.k, WINDOW_WORK / work)))
            tasks = self._window_tasks(sources, length, min(size, CHUNK_ENTRIES // self.k), workers)
        else:
            tasks = (partial(self.rows, sources[start : start + size]) for start in range(0, len(sources), size))
        with closing(in_order(tasks, workers)) as results:
            for parts in results:
                yield from parts

    def _window_tasks(self, sources: NDArray[np.int32], length: int, size: int, workers: int) -> Iterator[Task]:
        """Tasks that compute nearby nodes, and twins that can share a walk, one after the other."""
        graph, k, fewest = self.graph, self.k, max(1, int(THREAD_WORK / self.work))
        for first in range(0, len(sources), length):
            window = sources[first : first + length]
            order = np.argsort(kernels.push.walk_order(graph.indptr, graph.indices, window))
            rows, start = Chunk.empty(len(window), len(window) * k), 0
            while start < len(window):
                # The last chunks shrink, so that the threads finish together.
                end = start + min(size, max((len(sources) - first - start) // (2 * workers), fewest))
                yield partial(self._fill, window, order[start:end], rows, end >= len(window))
                start = end

    def _fill(
        self, window: NDArray[np.int32], places: NDArray[np.int64], rows: Chunk, last: bool, cancelled: Event
    ) -> Iterable[Chunk]:
        with self._pusher() as pusher:
            pusher.rows(window[places], self.k, self._scale(), *rows, _poll(cancelled), places, None, self.factors)
        return self._packed(rows) if last else ()

    def _packed(self, rows: Chunk) -> Iterator[Chunk]:
        """A generator: it runs when its turn comes, which is after all of the window's tasks."""
        k, size = self.k, CHUNK_ENTRIES // self.k
        for start in range(0, len(rows.lengths), size):
            entries = slice(start * k, (start + size) * k)
            part = Chunk(rows.lengths[start : start + size], rows.indices[entries], rows.scores[entries])
            yield self._finished(part, len(part.lengths), kernels.push.pack_rows(*part, k))

    def _finished(self, rows: Chunk, count: int, entries: int) -> Chunk:
        if self.normalization != "row" and np.isinf(rows.scores[:entries]).any():
            raise ValueError(f"normalization={self.normalization!r} overflows float32 with these weights")
        return Chunk(rows.lengths[:count], rows.indices[:entries], rows.scores[:entries])

    def _scale(self) -> NDArray[np.float64] | None:
        if self.normalization == "row":
            return None
        return self.graph.root_degrees if self.normalization == "sym" else self.graph.degrees

    @contextmanager
    def _pusher(self) -> Iterator["Pusher"]:
        """Borrow scratch from the graph. After an exception it is dirty, and is not given back."""
        pusher, idle = self._idle_pusher() or self._new_pusher(), self.graph.idle_pushers
        yield pusher
        idle.append(pusher)
        if len(idle) > SPARE_PUSHERS:
            del idle[: -SPARE_PUSHERS - permitted_cores()]

    @property
    def _in_stages(self) -> bool:
        return self.eps == "auto" or self.seeds is not None

    @property
    def _kernel_eps(self) -> float:
        return 0 if self.eps == "auto" else self.eps

    def _idle_pusher(self) -> "Pusher | None":
        idle, wanted = self.graph.idle_pushers, (self.alpha, self._kernel_eps, self._in_stages)
        for pusher in idle[::-1]:
            if (pusher.alpha, pusher.eps, isinstance(pusher, kernels.push.Settler)) == wanted:
                with suppress(ValueError):  # another thread was faster
                    idle.remove(pusher)
                    return pusher
        return None

    def _new_pusher(self) -> "Pusher":
        graph = self.graph
        arrays = graph.indptr, graph.indices, graph.weights, None if graph.weights is None else graph.out_weights
        if self._in_stages:
            return kernels.push.Settler(*arrays, self.alpha, self._kernel_eps, graph.incoming)
        return kernels.push.Pusher(*arrays, self.alpha, self._kernel_eps, self.compact)


def _poll(cancelled: Event | None) -> Callable[[], None]:
    def poll() -> None:  # entering Python code also lets the main thread see Ctrl-C
        if cancelled is not None and cancelled.is_set():
            raise CancelledError

    return poll

"""`approx_ppr_topk`: the push's rows as one matrix."""

import shutil
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from pprcore._helpers import checks
from pprcore._helpers.progress import progress_bar
from pprcore._helpers.sparse import csr_from_arrays
from pprcore._helpers.threads import worker_count
from pprcore.graph import GraphLike, as_graph
from pprcore.graph.inputs import check_numbering
from pprcore.ppr.push import Chunk, Push
from pprcore.ppr.seeds import Personalization, checked_starts
from pprcore.ppr.signature import push_signature, sample_of
from pprcore.store.format import Eps, Folder
from pprcore.store.reader import matrix_of
from pprcore.store.writer import Writer

if TYPE_CHECKING:
    from distributed import Client

ENTRY_BYTES = 8


def approx_ppr_topk(
    graph: GraphLike,
    alpha: float = 0.25,
    eps: Eps = "auto",
    k: int | None = 32,
    sources: ArrayLike | None = None,
    normalization: str = "row",
    weights: ArrayLike | None = None,
    num_nodes: int | None = None,
    workers: int | None = None,
    progress: bool = False,
    out: Folder | None = None,
    client: "Client | None" = None,
    *,
    personalization: Personalization | None = None,
) -> sp.csr_array:
    """Each source's k nodes of highest personalized PageRank, with lower bounds on their scores.

    Parameters
    ----------
    graph, weights, num_nodes
        See :class:`Graph`.
    alpha
        The teleport probability, from 1e-4 to 1.
    eps
        ``"auto"`` spends on each source what its top k need, and with ``k=None`` means 1e-4. With a number, from
        1e-15 to 1, the push stops when every residual is below eps × max(1, out-edge count).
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
    out
        A folder to stream the rows to: new, empty, or the store of the same call, which is resumed or reused.
        The result is then read-only and memory-mapped, as from :func:`open_ppr`.
    client
        A ``dask.distributed.Client``, whose workers compute the rows. The result does not depend on it.
    personalization
        Seed sets, in place of `sources`: a dense or sparse matrix of shape (queries, nodes). The walks of a row
        start from and jump back to its nodes, in proportion to their weights.

    Returns
    -------
    A float32 ``csr_array`` of shape (sources, nodes), with sorted indices.

    Examples
    --------
    >>> path = [[0, 1, 2, 3], [1, 2, 3, 4]]
    >>> approx_ppr_topk(path, alpha=0.5, k=2, sources=[0, 3]).indices
    array([0, 1, 3, 4], dtype=int32)
    >>> approx_ppr_topk(path, alpha=0.5, k=3, personalization=[[1, 0, 0, 3, 0]]).indices
    array([0, 3, 4], dtype=int32)
    """
    check_numbering(graph, sources=sources, personalization=personalization)
    graph = as_graph(graph, weights, num_nodes, workers)
    sources, seeds = checked_starts(sources, personalization, graph.num_nodes)
    push = Push.checked(graph, alpha, eps, k, normalization, seeds)
    return compute(push, sources, worker_count(workers), progress, out, client)


def compute(
    push: Push,
    sources: NDArray[np.int32],
    workers: int,
    progress: bool = False,
    out: Folder | None = None,
    client: "Client | None" = None,
    names: dict[str, list[str]] | None = None,
) -> sp.csr_array:
    """`approx_ppr_topk` for checked arguments. A store keeps `names`: see `Writer`."""
    stream: Callable[[NDArray[np.int32]], Generator[Chunk, None, None]] = partial(push.stream, workers=workers)
    if client is not None:
        from pprcore.ppr.cluster import ClusterPush  # Dask is optional, and slow to import

        stream = ClusterPush(push, client).stream

    @contextmanager
    def rows_from(start: int) -> Iterator[Iterable[Chunk]]:
        with progress_bar("PPR", len(sources) - start, progress) as advance, closing(stream(sources[start:])) as parts:
            yield _counted(parts, advance)

    if out is None:
        capacity = _expected_entries(push, sources, workers, checks.memory_bytes() / 2)
        _check_output(capacity)
        with rows_from(0) as parts:
            return _assemble(parts, (len(sources), push.graph.num_nodes), capacity)

    writer = Writer(Path(out), push.graph, push.settings, sources, names or {})
    with writer.opened(lambda: push_signature(push, sample_of(sources))):
        if not writer.header.finished:
            _check_disk(writer.folder, push, sources[writer.header.rows :], workers)
            with rows_from(writer.header.rows) as parts:
                writer.write(parts)
    return matrix_of(writer.folder, writer.header)


def _counted(parts: Iterable[Chunk], advance: Callable[[int], None]) -> Iterator[Chunk]:
    for part in parts:
        yield part
        advance(len(part.lengths))


def _check_output(entries: float) -> None:
    checks.fits_memory(entries * ENTRY_BYTES, "The output (pass out=, lower k, raise eps or pass fewer sources)")


def _check_disk(folder: Path, push: Push, sources: NDArray[np.int32], workers: int) -> None:
    free = shutil.disk_usage(folder).free
    entries = _expected_entries(push, sources, workers, free / 2)
    size = entries * (ENTRY_BYTES if entries < 2**31 else ENTRY_BYTES + 4)
    if size > free:
        raise OSError(
            f"The PPR store {folder} needs about {size / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB are free"
        )


def _expected_entries(push: Push, sources: NDArray[np.int32], workers: int, ample_bytes: float) -> int:
    """All rows full or, where that would take more than `ample_bytes`, the size projected from a sample."""
    entries = len(sources) * push.k
    if entries * ENTRY_BYTES > ample_bytes:
        sample = sources[:: len(sources) // 16 + 1].copy()
        lengths = np.concatenate([part.lengths for part in push.stream(sample, workers)])
        entries = int(np.median(lengths)) * len(sources)  # one hub in the sample must not decide
    return entries


def _assemble(parts: Iterable[Chunk], shape: tuple[int, int], capacity: int) -> sp.csr_array:
    """Fill one pair of arrays, resized in place: joining the parts at the end would double the memory."""
    indptr = np.zeros(shape[0] + 1, np.int64)
    indices, scores = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    row = filled = 0

    def resize(size: int) -> None:
        indices.resize(size, refcheck=False)
        scores.resize(size, refcheck=False)

    for part in parts:
        end = filled + len(part.scores)
        if end > len(scores):
            _check_output(end * 1.125)
            resize(end + end // 8)
        indices[filled:end], scores[filled:end] = part.indices, part.scores
        indptr[row + 1 : row + 1 + len(part.lengths)] = part.lengths
        row, filled = row + len(part.lengths), end
    resize(filled)
    return csr_from_arrays(scores, indices, indptr.cumsum(out=indptr), shape[1])

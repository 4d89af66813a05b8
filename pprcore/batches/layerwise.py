"""Outputs for all nodes, one layer at a time and in chunks, so that no node is transformed twice.

Only the messages of a layer are held for all nodes at once. A node's own input is written and read in
order, so it waits in a temporary file once there is much of it.
"""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers import checks
from pprcore._helpers.rows import take_rows
from pprcore._helpers.sparse import csr_from_arrays
from pprcore.batches import renumbered
from pprcore.neighbors.lazy import LazyNeighbors

Array = NDArray[Any]

#: A chunk's rows, and the feature cells that make it shorter.
MOST_ROWS, FEWEST_ROWS, CHUNK_CELLS = 2**15, 2**11, 2**24
#: The messages gathered at once, which should stay in cache.
GATHERED_CELLS = 2**21
#: The shares of the machine's memory above which a layer's messages, and what waits in order, go to disk.
TABLE_SHARE, SPOOL_SHARE = 1 / 4, 1 / 32


class Hop(NamedTuple):
    """A layer that reads the neighbours, cut in two."""

    #: From some nodes' inputs to their messages.
    send: Callable[[Any], Array]
    #: From the messages of some targets and their neighbours, a targets-first block and their inputs, to their outputs.
    receive: Callable[[Array, sp.csr_array, Any], Array]
    #: Whether `receive` reads those inputs. If not, they are not kept, and it gets None.
    reads_inputs: bool


#: Any other step maps each row by itself.
Step = Hop | Callable[[Any], Array]


def layer_by_layer(steps: Sequence[Step], features: Any, neighbors: Any) -> Iterator[Array]:
    """The last step's outputs for consecutive nodes. Each row of `LazyNeighbors` is computed once."""
    count, size = features.shape[0], min(max(CHUNK_CELLS // features.shape[1], FEWEST_ROWS), MOST_ROWS)

    def rows_of(matrix: Any) -> Iterator[Any]:
        for start in range(0, max(count, 1), size):
            yield take_rows(matrix, np.arange(start, min(start + size, count), dtype=np.int32))

    hops, computed = sum(isinstance(step, Hop) for step in steps), None
    if hops > 1 and isinstance(neighbors, LazyNeighbors) and neighbors.stored is None:
        computed = _Spool()
        for rows in rows_of(neighbors):
            computed.keep(rows)
    chunks = rows_of(features)
    for index, step in enumerate(steps):
        if not isinstance(step, Hop):
            chunks = map(step, chunks)
            continue
        again: Iterable[Any] = repeat(None)
        if step.reads_inputs and index == 0:
            again = rows_of(features)
        elif step.reads_inputs:
            again = spool = _Spool()
            chunks = map(spool.keep, chunks)
        chunks = _hop(step, chunks, again, computed or rows_of(neighbors), count)
    return chunks


def joined(chunks: Iterable[Array], count: int, allocate: Callable[..., Array] = np.empty) -> Array:
    """`count` rows in one array, without holding the chunks as well."""
    whole, start = None, 0
    for chunk in chunks:
        whole = allocate((count, *chunk.shape[1:]), chunk.dtype) if whole is None else whole
        whole[start : start + len(chunk)] = chunk
        start += len(chunk)
    assert whole is not None
    return whole


def _hop(
    hop: Hop, inputs: Iterable[Any], again: Iterable[Any], neighbors: Iterable[Any], count: int
) -> Iterator[Array]:
    table, first = joined(map(hop.send, inputs), count, _table), 0
    for rows, own in zip(neighbors, again, strict=False):
        outputs = []
        for start, stop in _cuts(rows, table):
            entries = slice(rows.indptr[start], rows.indptr[stop])
            indptr = rows.indptr[start : stop + 1] - entries.start
            part = csr_from_arrays(rows.data[entries], rows.indices[entries], indptr, count)
            nodes, block = renumbered(part, np.arange(first + start, first + stop, dtype=np.int32))
            outputs.append(hop.receive(take_rows(table, nodes), block, None if own is None else own[start:stop]))
        first += rows.shape[0]
        yield np.concatenate(outputs)


def _cuts(rows: sp.csr_array, table: Array) -> Iterable[tuple[int, int]]:
    """Ranges of rows with a bounded number of entries. A small table bounds what is gathered by itself."""
    if table.size <= 2 * GATHERED_CELLS:
        return [(0, rows.shape[0])]
    marks = np.arange(0, rows.nnz, max(GATHERED_CELLS // table.shape[1], 1), dtype=rows.indptr.dtype)
    return pairwise(np.unique([0, *rows.indptr.searchsorted(marks), rows.shape[0]]).tolist())


def _table(shape: tuple[int, int], dtype: np.dtype[Any]) -> Array:
    size = shape[0] * shape[1] * dtype.itemsize
    if size <= TABLE_SHARE * checks.memory_bytes():
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        for start in range(0, size, CHUNK_CELLS):  # a full disk raises here, and would crash a write to the map
            file.write(bytes(min(CHUNK_CELLS, size - start)))
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


class _Spool:
    """Items that are kept, then read in order."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(max(int(SPOOL_SHARE * checks.memory_bytes()), 1))  # noqa: SIM115
        self.count = 0

    def keep(self, item: Any) -> Any:
        pickle.dump(item, self.file, pickle.HIGHEST_PROTOCOL)
        self.count += 1
        return item

    def __iter__(self) -> Iterator[Any]:
        self.file.seek(0)
        for _ in range(self.count):
            yield pickle.load(self.file)

    def __del__(self) -> None:
        self.file.close()

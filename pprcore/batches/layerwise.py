"""Outputs for all nodes, one layer at a time and in chunks, so that no node is transformed twice.

Only the messages of a layer are held for all nodes at once. A node's own input is written and read in
order, so it waits in a temporary file once there is much of it.
"""

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore import kernels
from pprcore._helpers import checks
from pprcore._helpers.rows import Rows, take_rows
from pprcore.batches.routes import Route
from pprcore.batches.turns import ALONE, Turns
from pprcore.neighbors.lazy import LazyNeighbors

Array = NDArray[Any]

#: A chunk's rows, and the feature cells that make it shorter.
MOST_ROWS, FEWEST_ROWS, CHUNK_CELLS = 2**15, 2**11, 2**24
#: The messages gathered at once, which should stay in cache.
GATHERED_CELLS = 2**21
#: The shares of the machine's memory above which a layer's messages, and what waits in order, go to disk.
TABLE_SHARE, SPOOL_SHARE = 1 / 4, 1 / 32


class Hop(NamedTuple):
    """A layer that reads the neighbours, cut in two. It has one kind of message for each matrix that it reads."""

    #: From some nodes' inputs to their messages.
    send: Callable[[Any], Sequence[Any]]
    #: From the messages, the targets-first blocks whose columns they belong to, and the targets' inputs, to outputs.
    receive: Callable[[Sequence[Any], Sequence[Any], Any], Any]
    #: Whether `receive` reads those inputs. If not, they are not kept, and it gets None.
    reads_inputs: bool


class Join(NamedTuple):
    """A layer that takes one of the model's `NamedInputs` beside its own input."""

    apply: Callable[[Any, Any], Any]
    part: str


#: Any other step maps each row by itself.
Step = Hop | Join | Callable[[Any], Any]


def layer_by_layer(steps: Sequence[Step], features: Any, route: Route, turns: Turns = ALONE) -> Iterator[Array]:
    """The last step's outputs for consecutive nodes. Each row of `LazyNeighbors` is computed once.

    With `turns`, each process computes its own chunks of every layer, and gets all the messages and outputs.
    """
    count, size = features.shape[0], min(max(CHUNK_CELLS // features.shape[1], FEWEST_ROWS), MOST_ROWS)
    starts = turns.starts(count, size)

    def rows_of(matrix: Any) -> Iterator[Any]:
        for start in starts:
            yield take_rows(matrix, np.arange(start, min(start + size, count), dtype=np.int32))

    uses, computed = Counter(id(matrix) for layer in route for matrix in layer), dict[int, _Spool]()
    for matrix in (matrix for layer in route for matrix in layer):
        if uses.pop(id(matrix), 0) > 1 and isinstance(matrix, LazyNeighbors) and matrix.stored is None:
            computed[id(matrix)] = _Spool()
            for rows in rows_of(matrix):
                computed[id(matrix)].keep(rows)
    chunks, layers = rows_of(features), iter(route)
    for index, step in enumerate(steps):
        if isinstance(step, Join):
            chunks = map(step.apply, chunks, rows_of(features.parts[step.part]))
        elif isinstance(step, Hop):
            again: Iterable[Any] = repeat(None)
            if step.reads_inputs and index == 0:
                again = rows_of(features)
            elif step.reads_inputs:
                again = spool = _Spool()
                chunks = map(spool.keep, chunks)
            matrices = [computed.get(id(matrix)) or rows_of(matrix) for matrix in next(layers)]
            chunks = _hop(step, turns.exchanged(map(step.send, chunks)), again, matrices, starts, count)
        else:
            chunks = map(step, chunks)
    return turns.exchanged(chunks)


def joined(chunks: Iterable[Array], count: int) -> Array:
    """`count` rows in one array, without holding the chunks as well."""
    return _joined_each(([chunk] for chunk in chunks), count, np.empty)[0]


def _joined_each(chunks: Iterable[Sequence[Array]], count: int, allocate: Callable[..., Array]) -> list[Array]:
    wholes, start = list[Array](), 0
    for parts in chunks:
        wholes = wholes or [allocate((count, *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[start : start + len(part)] = part
        start += len(parts[0])
    return wholes


def _hop(
    hop: Hop, sent: Iterable[Any], again: Iterable[Any], matrices: Sequence[Iterable[Any]], starts: range, count: int
) -> Iterator[Array]:
    tables = _joined_each(sent, count, _table)
    for first, *chunk, own in zip(starts, *matrices, again, strict=False):
        outputs = []
        for start, stop in _cuts(np.sum([rows.indptr for rows in chunk], 0, np.int64), tables[0]):
            targets = np.arange(first + start, first + stop, dtype=np.int32)
            fields = [_renumbered(rows, start, stop, targets) for rows in chunk]
            messages = [take_rows(table, nodes) for table, (nodes, _) in zip(tables, fields, strict=True)]
            blocks = [block for _, block in fields]
            outputs.append(hop.receive(messages, blocks, None if own is None else own[start:stop]))
        yield np.concatenate(outputs)


def _renumbered(rows: sp.csr_array, start: int, stop: int, targets: NDArray[np.int32]) -> tuple[Array, Rows]:
    """The `targets` and the other nodes that their rows use; and those rows, with these nodes as columns."""
    entries = slice(rows.indptr[start], rows.indptr[stop])
    nodes, columns = kernels.batch.renumber(targets, rows.indices[entries].astype(np.int32, copy=False), rows.shape[1])
    indptr = rows.indptr[start : stop + 1].astype(np.int64) - entries.start
    return nodes, Rows(rows.data[entries], columns, indptr, len(nodes))


def _cuts(indptr: Array, table: Array) -> Iterable[tuple[int, int]]:
    """Ranges of rows with a bounded number of entries. A small table bounds what is gathered by itself."""
    if table.size <= 2 * GATHERED_CELLS:
        return [(0, len(indptr) - 1)]
    marks = np.arange(0, indptr[-1], max(GATHERED_CELLS // table.shape[1], 1))
    return pairwise(np.unique([0, *indptr.searchsorted(marks), len(indptr) - 1]).tolist())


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

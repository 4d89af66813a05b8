"""The validated graph that everything else takes."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from pprcore import kernels
from pprcore._helpers import checks
from pprcore._helpers.rows import locate_rows
from pprcore._helpers.sparse import BLOCK, blocks, check_compressed, csr_from_arrays, is_canonical
from pprcore._helpers.threads import worker_count
from pprcore.graph import files as graph_files
from pprcore.graph.edits import edited
from pprcore.graph.incoming import Incoming, incoming_edges
from pprcore.graph.inputs import GraphArrays, canonical_arrays, check_node_count

if TYPE_CHECKING:
    import networkx

#: Any form of a graph that :class:`Graph` takes.
type GraphLike = Graph | sp.sparray | sp.spmatrix | ArrayLike | networkx.Graph


class Graph:
    """A directed, weighted graph, validated once and accepted wherever a graph is.

    Parameters
    ----------
    graph
        A SciPy sparse matrix or a dense square array in which ``A[i, j]`` is the weight of the
        edge i → j; a (2, E) or (E, 2) integer array or tensor of edges, source first; or a
        NetworkX graph, whose nodes are numbered in the order of ``graph.nodes``. It is copied,
        except for a canonical CSR matrix over read-only memory maps.
    weights
        One weight per edge of an edge array. Parallel edges add up, and 0 is no edge.
    num_nodes
        The node count of an edge array. By default, the largest index plus one.
    workers
        Threads for reading a large edge array; by default, all permitted cores.

    Examples
    --------
    >>> Graph([[0, 1, 2], [1, 2, 0]], weights=[1, 2, 4], num_nodes=4)
    Graph(num_nodes=4, num_edges=3, weighted=True)
    """

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    #: Relative to the largest weight; None when all weights are equal.
    weights: NDArray[np.float64] | None
    #: As it was given, so that added edges can be weighted in the same unit. NaN if a saved graph lacks it.
    largest_weight: float
    #: Per-thread scratch between calls, so that a small query never pays for the whole graph.
    idle_pushers: list[Any]

    def __init__(
        self,
        graph: GraphLike,
        weights: ArrayLike | None = None,
        num_nodes: int | None = None,
        *,
        workers: int | None = None,
    ) -> None:
        if num_nodes is not None:
            num_nodes = checks.integer("num_nodes", num_nodes, 0)
        matrix = graph.adjacency() if isinstance(graph, Graph) else graph
        self.__setstate__(canonical_arrays(matrix, weights, num_nodes, worker_count(workers))._asdict())
        if isinstance(graph, Graph):
            self.largest_weight = graph.largest_weight

    def with_edges(
        self, add: ArrayLike | None = None, remove: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> "Graph":
        """A new graph with some edges more or fewer. This one stays as it is.

        Parameters
        ----------
        add
            Edges of shape (2, E), sources first. They may name new nodes. Adding an edge that is there adds to
            its weight. An undirected edge is given in both directions.
        remove
            Edges of shape (2, E) that the graph has. They go before any are added, and their nodes stay.
        weights
            One for each added edge, in the unit in which the graph's own were given. By default, 1.

        Returns
        -------
        The changed :class:`Graph`.

        Examples
        --------
        >>> Graph([[0, 1, 2], [1, 2, 0]]).with_edges(add=[[2, 3], [3, 0]], remove=[[2], [0]])
        Graph(num_nodes=4, num_edges=4, weighted=False)
        """
        arrays = GraphArrays(self.indptr, self.indices, self.weights, self.largest_weight)
        graph = Graph.__new__(Graph)
        graph.__setstate__(edited(arrays, add, remove, weights)._asdict())
        return graph

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder for :meth:`open`. A graph saved there before stays whole until this one is."""
        graph_files.write(Path(folder), self._arrays(), self.fingerprint, self.largest_weight)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Graph":
        """Map a saved graph into memory without copying it, after reading it through to check it."""
        arrays, fingerprint, largest_weight = graph_files.read(Path(folder))
        graph = cls.__new__(cls)
        graph.__setstate__({**arrays, "largest_weight": largest_weight})
        if graph.fingerprint != fingerprint:
            raise ValueError(f"{folder} is corrupt: its arrays do not match its fingerprint")
        nodes, weights = max(graph.num_nodes, 0), graph.weights
        check_node_count(str(folder), nodes)
        values = graph.num_edges if weights is None else len(weights)
        check_compressed(str(folder), graph.indptr, graph.indices, values, (nodes, nodes))
        if not is_canonical(graph.indptr, graph.indices):
            raise ValueError(f"{folder} is corrupt: a node's edges are not sorted and distinct")
        if weights is not None and not (values and 0 < weights.min() < weights.max() == 1):
            raise ValueError(f"{folder} is corrupt: its weights are not relative to the largest")
        return graph

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the structure and the relative weights, in hex. Equal graphs have equal ones."""
        return self._digest(self.num_nodes, self._arrays().values())

    def fingerprint_among(self, nodes: NDArray[np.int32]) -> str:
        """The fingerprint, had the graph only these distinct nodes, in this order. It is not copied.

        If another node has an edge, this is no graph's fingerprint.
        """
        numbers = np.full(self.num_nodes, -1, np.int32)
        numbers[nodes] = np.arange(len(nodes), dtype=np.int32)
        indptr = np.r_[0, np.diff(self.indptr)[nodes].cumsum()]

        def rows() -> Iterator[sp.csr_array]:
            for part in np.split(nodes, indptr.searchsorted(np.arange(BLOCK, indptr[-1], BLOCK))):
                offsets, entries = locate_rows(self.indptr, part, self.num_edges)
                weights = np.ones(len(entries), bool) if self.weights is None else self.weights[entries]
                block = csr_from_arrays(weights, numbers[self.indices[entries]], offsets, len(nodes))
                block.sort_indices()
                yield block

        indices = (block.indices.astype(np.int32, copy=False) for block in rows())
        weights = () if self.weights is None else (block.data for block in rows())
        return self._digest(len(nodes), chain([indptr], indices, weights))

    def _digest(self, num_nodes: int, arrays: Iterable[NDArray[Any]]) -> str:
        # Saved graphs and stores hold this digest: it must not change.
        digest = hashlib.sha256(f"{num_nodes} {self.num_edges} {self.weights is not None}".encode())
        for array in arrays:
            digest.update(array.data)
        return digest.hexdigest()

    @property
    def num_nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def num_edges(self) -> int:
        """Distinct directed edges: an undirected edge counts twice."""
        return len(self.indices)

    def adjacency(self) -> sp.csr_array:
        """A copy as a SciPy matrix, with the largest weight scaled to 1."""
        weights = np.ones(self.num_edges) if self.weights is None else self.weights.copy()
        return csr_from_arrays(weights, self.indices.copy(), self.indptr.copy(), self.num_nodes)

    @cached_property
    def out_weights(self) -> NDArray[np.float64]:
        if self.weights is None:
            return np.diff(self.indptr).astype(np.float64)
        sums = np.zeros(self.num_nodes)
        for edges, rows in blocks(self.indptr):
            np.add.at(sums, rows, self.weights[edges])
        return sums

    @cached_property
    def max_degree(self) -> int:
        """The most out-edges that one node has."""
        return int(kernels.push.longest_row(self.indptr))

    @cached_property
    def degrees(self) -> NDArray[np.float64]:
        """The mean of each node's in-weight and out-weight."""
        in_weights = np.zeros(self.num_nodes)
        np.add.at(in_weights, self.indices, 1.0 if self.weights is None else self.weights)
        return (self.out_weights + in_weights) / 2

    @cached_property
    def in_counts(self) -> NDArray[np.int32]:
        counts = np.zeros(self.num_nodes, np.int32)
        np.add.at(counts, self.indices, np.int32(1))
        return counts

    @cached_property
    def root_degrees(self) -> NDArray[np.float64]:
        return np.sqrt(self.degrees)

    @cached_property
    def incoming(self) -> Incoming:
        return incoming_edges(
            self.indptr, self.indices, self.weights, None if self.weights is None else self.out_weights
        )

    def __getstate__(self) -> dict[str, Any]:
        """The arrays by value, also when they are mapped: the receiver may be another machine."""
        return {**self._arrays(), "largest_weight": self.largest_weight}

    def _arrays(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {"indptr": self.indptr, "indices": self.indices}
        return arrays if self.weights is None else {**arrays, "weights": self.weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.indptr, self.indices, self.weights = state["indptr"], state["indices"], state.get("weights")
        self.largest_weight, self.idle_pushers = float(state.get("largest_weight", 1)), []
        for array in self._arrays().values():
            array.flags.writeable = False

    def __repr__(self) -> str:
        return f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges}, weighted={self.weights is not None})"


def as_graph(
    graph: GraphLike, weights: ArrayLike | None = None, num_nodes: int | None = None, workers: int | None = None
) -> Graph:
    if isinstance(graph, Graph) and weights is None and num_nodes in (None, graph.num_nodes):
        return graph
    return Graph(graph, weights, num_nodes, workers=workers)

"""What networks read of a graph's edges. Each matrix is made on first use, and then shared."""

import os
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from pprcore import Graph, LazyNeighbors
from pprcore.batches.routes import Route
from pprcore.batches.turns import ALONE
from pprcore.neighbors import gcn_neighbors, graph_neighbors
from pprcore.store.renumbering import RenumberedStore
from pprgat.training.recipe import PPRSettings, Recipe

Store = str | os.PathLike[str] | RenumberedStore | None


class Structure:
    def __init__(self, graph: Graph, store: Store = None) -> None:
        self.graph, self.store = graph, store
        #: The processes that share each pass over all nodes.
        self.turns = ALONE
        self._matrices: dict[Any, Any] = {}

    def route(self, recipe: Recipe) -> Route:
        """The matrices that each of the recipe's layers reads."""
        if recipe.architecture in ("gat", "appnp"):
            make = gcn_neighbors if recipe.architecture == "appnp" else graph_neighbors
            return [(self._shared(make, lambda: make(self.graph)),)] * recipe.hops
        attending = recipe.hops if recipe.architecture == "pprgo" else recipe.attention_layers
        ppr = (self.ppr(recipe),) if recipe.reads_ppr else ()
        edges = (self.edges(recipe.edge_weights),) if recipe.edge_layers else ()
        return [ppr * (left <= attending) + edges * (left <= recipe.edge_layers) for left in range(recipe.hops, 0, -1)]

    def ppr(self, recipe: PPRSettings, whole: bool = False) -> Any:
        """`LazyNeighbors`, until a call asks for the `whole` matrix."""
        key = recipe.mode, recipe.alpha, recipe.eps, recipe.k, recipe.normalization
        lazy = self._shared(key, lambda: LazyNeighbors(self.graph, *key, store=self.store))
        if whole and isinstance(lazy, LazyNeighbors):
            own = np.array_split(np.arange(self.graph.num_nodes, dtype=np.int32), self.turns.size)[self.turns.rank]
            parts = self.turns.gather(lazy.take(own))
            self._matrices[key] = sp.vstack(parts, format="csr") if len(parts) > 1 else parts[0]
        return self._matrices[key]

    def edges(self, weights: str) -> sp.csr_array:
        """For "mean", rows that sum to 1. For "sym", GCN's weights, which count a node among its own neighbours."""

        def make() -> sp.csr_array:
            if weights == "mean":
                return _scaled(self.both_ways, reciprocal(self.both_ways.sum(axis=1)))
            looped = self.both_ways + sp.eye_array(self.graph.num_nodes, dtype=np.float32)
            factors = looped.sum(axis=1) ** -0.5
            return _scaled(looped, factors, factors)

        return self._shared(weights, make)

    @cached_property
    def both_ways(self) -> sp.csr_array:
        """The edges in both directions, without self-loops and with a mean weight of 1."""
        adjacency = self.graph.adjacency()
        adjacency = sp.csr_array(adjacency / adjacency.data.max(initial=1e-300), dtype=np.float32)
        edges = sp.csr_array(adjacency.maximum(adjacency.T) - sp.diags_array(adjacency.diagonal()))
        edges.data /= edges.data.mean(dtype=np.float64) if edges.nnz else 1
        return edges

    @cached_property
    def links(self) -> sp.csr_array:
        """Who each node's neighbours are, in rows of length 1."""
        return _scaled(self.both_ways, reciprocal(self.both_ways.power(2).sum(axis=1)) ** 0.5)

    @cached_property
    def degrees(self) -> NDArray[np.float32]:
        """The logarithms of each node's edges out and in, and the mean of its neighbours'."""
        graph = self.graph
        counts = np.log1p([np.diff(graph.indptr), np.bincount(graph.indices, minlength=graph.num_nodes)]).T
        around = self.both_ways @ counts.mean(axis=1) * reciprocal(self.both_ways.sum(axis=1))
        return (np.column_stack([counts, around]) / 2 - 1).astype(np.float32)

    @cached_property
    def components(self) -> NDArray[np.int32]:
        return connected_components(self.both_ways, directed=False)[1]

    def _shared(self, key: Any, make: Any) -> Any:
        if key not in self._matrices:
            self._matrices[key] = make()
        return self._matrices[key]


def reciprocal(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """0 stays 0, and so does what float32 could not invert."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 1e-30)


def _scaled(matrix: sp.csr_array, rows: NDArray[np.floating], columns: NDArray[np.floating] | None = None) -> Any:
    data = matrix.data * np.repeat(rows, np.diff(matrix.indptr)) * (1 if columns is None else columns[matrix.indices])
    return sp.csr_array((data.astype(np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)

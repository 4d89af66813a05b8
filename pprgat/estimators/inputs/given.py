"""A graph, features and labels as Python users hold them, joined by id into one `GraphData`."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
from numpy.typing import ArrayLike

from backends.common.tasks import Nodes
from pprcore import Graph
from pprcore.graph import as_graph
from pprcore.graph.graph import GraphLike
from pprcore.graph.inputs import has_two_numberings
from pprgat.columns import as_columns
from pprgat.estimators.inputs.index import Index, Wanted, as_column, distinct, is_pandas, split_keys
from pprgat.reading import GraphData
from pprgat.reading.sources import Note, listed

if TYPE_CHECKING:
    import pandas as pd

type GraphInput = GraphData | GraphLike
type FeatureInput = ArrayLike | sp.sparray | sp.spmatrix | pl.DataFrame | pd.DataFrame | None
#: A value for each node: in the nodes' order, or by id.
type PerNode = ArrayLike | Sequence[Any] | Mapping[Any, Any] | pl.Series | pl.DataFrame | pd.Series | None
type Ids = Wanted | None


@dataclass(frozen=True, eq=False)
class Given:
    """The arguments of a call, with the features in the nodes' order."""

    data: GraphData
    index: Index
    #: Why rows without ids cannot be placed, if they cannot.
    doubt: str = ""
    #: The pandas index of ``ids=``. What has the same one comes from the same rows.
    beside: Any = None

    @classmethod
    def of(
        cls, graph: Any, features: Any, ids: Any, note: Note, labels: Any = None, earlier: Self | None = None
    ) -> Self:
        """`labels` may tell the number of nodes, and their ids. The index of an `earlier` call is reused if it fits."""
        if isinstance(graph, GraphData):
            if features is not None or ids is not None:
                raise TypeError("a GraphData holds its own features and ids: pass neither beside it")
            return cls(graph, earlier.index if earlier and earlier.data.ids is graph.ids else Index(graph.ids))
        if any(isinstance(value, str | os.PathLike) for value in (graph, features, labels)):
            raise TypeError("files are read by read_graph: pass read_graph(edges, features, labels) alone")
        beside, doubt = ids.index if is_pandas(ids) else None, ""
        keys, features = _keyed("features", features, beside)
        values = None if features is None else as_columns(features)
        named = None if ids is None else distinct("ids", as_column(ids))
        if (networkx := sys.modules.get("networkx")) and isinstance(graph, networkx.Graph):
            graph, named, doubt = _from_network(graph, named)
        label_keys = _keyed("labels", labels, beside)[0]
        sized = {"ids": named, "features": values, "labels": labels if label_keys is None else None}
        graph = _with_count(graph, sized)
        if named is None:
            known = earlier and earlier.index.positional and earlier.data.graph is graph
            index = earlier.index if earlier and known else Index.of_count(graph.num_nodes)
            for name, own in ("features", keys), ("labels", None if isinstance(labels, Mapping) else label_keys):
                if index.positional and own is not None and len(own) == graph.num_nodes and min(index.find(own)) < 0:
                    note(f"the graph has no ids, so its node i is taken to be row i of {name}; ids= says otherwise")
                    index = Index(own)
        else:
            index = earlier.index if earlier and earlier.data.ids.equals(named) else Index(named)
        self = cls(GraphData(index.ids, graph, directed=True), index, doubt, beside)
        return self if values is None else self._with_features(values, keys, settled=ids is not None)

    def placed(self, name: str, value: Any) -> tuple[Nodes | slice, Any]:
        """The node of each row of labels or weights, and those rows without their ids."""
        keys, rows = _keyed(name, value, self.beside)
        if keys is None:
            self._check_rows(name, _length(rows))
        return slice(None) if keys is None else self.index.require(name, keys), rows

    def _with_features(self, values: Any, keys: pl.Series | None, settled: bool) -> Self:
        doubt = self.doubt
        if keys is None:
            self._check_rows("features", values.shape[0])
        elif not keys.equals(self.data.ids):
            if ((rows := Index(keys).find(self.data.ids)) < 0).any():
                raise ValueError(
                    f"features has no row for node {listed(self.data.ids.filter(rows < 0), 3)}. Its rows are found "
                    "by its index or its id column; to take them in their order, leave these out"
                )
            if not (settled or np.array_equal(rows, np.arange(len(keys)))):
                doubt = "those of features, or the graph's nodes, which are in another order"
            values = values[rows]
        return replace(self, data=replace(self.data, features=values), doubt=doubt)

    def _check_rows(self, name: str, count: int) -> None:
        if self.doubt:
            raise ValueError(_question(name, self.doubt))
        if count != len(self.data.ids):
            raise ValueError(f"{name} has {count:,} rows for {len(self.data.ids):,} nodes")


def spread_out(values: np.ndarray, nodes: Nodes | slice, count: int, blank: float) -> np.ndarray:
    """A row for each node, from the rows of some."""
    if isinstance(nodes, slice):
        return values
    rows = np.full((count, *values.shape[1:]), blank, values.dtype)
    rows[nodes] = values
    return rows


def _keyed(name: str, value: Any, beside: Any) -> tuple[pl.Series | None, Any]:
    value = value.collect() if isinstance(value, pl.LazyFrame) else value
    if beside is not None and is_pandas(value) and value.index.equals(beside):
        return None, value
    keys, rest = split_keys(value)
    return None if keys is None else distinct(name, keys), rest


def _length(rows: Any) -> int:
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


def _question(name: str, doubt: str) -> str:
    return f"do the rows of {name} follow {doubt}? Pass ids= in the order of the rows, or give {name} by id"


def _from_network(network: Any, ids: pl.Series | None) -> tuple[Graph, pl.Series, str]:
    """A NetworkX graph's own order is that in which its edges happened to be added."""
    own, doubt = distinct("graph", as_column(list(network))), ""
    if ids is not None and ((places := Index(ids).find(own)) >= 0).all():
        edges = Graph(network).adjacency().tocoo()
        return Graph(sp.coo_array((edges.data, places[np.array(edges.coords)]), (len(ids), len(ids)))), ids, doubt
    if has_two_numberings(network):
        doubt = "the numbers of the NetworkX graph's nodes, or the other order in which it lists them"
    if ids is not None and doubt:
        raise ValueError(f"do ids follow {doubt}? Rename its nodes with networkx.relabel_nodes")
    return Graph(network), own if ids is None else ids, doubt


def _with_count(graph: Any, sized: Mapping[str, Any]) -> Graph:
    """An edge array does not say how many nodes there are, so the first of `sized` does."""
    name, count = next(((name, _length(rows)) for name, rows in sized.items() if rows is not None), ("", None))
    try:
        return as_graph(graph, num_nodes=count)
    except ValueError:
        if count is None:
            raise
    nodes = as_graph(graph).num_nodes  # or the error of a graph that is faulty in itself
    raise ValueError(f"{name} has {count:,} rows, and the graph has {nodes:,} nodes")

"""Checks of the graph, features, ids and validation nodes that `NodeClassifier` is given."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore import Graph
from pprcore._helpers import checks
from pprcore.graph import as_graph
from pprgat.columns import as_columns
from pprgat.columns.labels import encode, labelled


class Nodes(NamedTuple):
    graph: Graph
    #: A dense or a CSR matrix, or None.
    features: Any
    #: None where nodes are known by their positions.
    ids: list[Any] | None

    def names(self) -> Sequence[Any]:
        return range(self.graph.num_nodes) if self.ids is None else self.ids

    def positions(self, name: str, wanted: Any) -> np.ndarray:
        """Of ids or, if there are none, of node indices; or of a mask."""
        if isinstance(wanted, np.ndarray) and wanted.dtype == bool and wanted.shape == (self.graph.num_nodes,):
            return np.flatnonzero(wanted)
        wanted = wanted.tolist() if hasattr(wanted, "tolist") else list(wanted)
        if len(wanted) == self.graph.num_nodes and all(isinstance(value, bool) for value in wanted):
            return np.flatnonzero(wanted)
        if self.ids is None:
            return checks.nodes(name, wanted, self.graph.num_nodes)
        index = {node: position for position, node in enumerate(self.ids)}
        if unknown := [node for node in wanted if node not in index]:
            raise ValueError(f"{name} holds {unknown[0]!r}, which is not a node of the graph")
        return np.array([index[node] for node in wanted], dtype=np.int32)

    def encoded(self, labels: Any) -> tuple[np.ndarray, np.ndarray]:
        """`pprgat.columns.labels.encode` of one label per node, or of a dict of some nodes' labels."""
        if not isinstance(labels, Mapping):
            return encode(labels.toarray() if sp.issparse(labels) else labels)
        given, classes = encode(list(labels.values()))
        codes = np.full((self.graph.num_nodes, *given.shape[1:]), -1, given.dtype)
        codes[self.positions("labels", labels)] = given
        return codes, classes

    def validation(self, codes: np.ndarray, validation: Any) -> np.ndarray | None:
        if validation is None:
            return None
        known = labelled(codes)
        held_out = np.unique(self.positions("validation", validation))
        if len(unlabelled := np.setdiff1d(held_out, known)):
            raise ValueError(f"validation holds node {self.names()[unlabelled[0]]!r}, which has no label")
        if not 0 < len(held_out) < len(known):
            raise ValueError("validation must hold some of the labelled nodes, and not all")
        return held_out


def checked(graph: Any, features: Any, ids: Any, fill_missing: bool, count: int | None = None) -> Nodes:
    """An edge array does not say how many nodes there are, so the features, the ids or `count` do."""
    networkx = sys.modules.get("networkx")
    if networkx and isinstance(graph, networkx.Graph) and ids is None:
        ids = list(graph)
    if ids is not None:
        ids = ids.to_list() if hasattr(ids, "to_list") else ids.tolist() if hasattr(ids, "tolist") else list(ids)
        if len(set(ids)) < len(ids):
            raise ValueError("ids lists a node twice")
        count = len(ids)
        if networkx and isinstance(graph, networkx.Graph) and ids != list(graph) and set(ids) >= set(graph):
            ordered = graph.__class__()  # its own order is that in which the edges happened to be added
            ordered.add_nodes_from(ids)
            ordered.update(graph)
            graph = ordered
    if features is not None:
        features = _features(features, fill_missing)
        if ids is not None and len(ids) != features.shape[0]:
            raise ValueError(f"features has {features.shape[0]:,} rows for {len(ids):,} nodes")
        count = features.shape[0]
    try:
        return Nodes(as_graph(graph, num_nodes=count), features, ids)
    except ValueError as error:
        if count is None or not any(word in str(error) for word in ("num_nodes is", "out of range")):
            raise
        source = "features" if features is not None else "labels" if ids is None else "ids"
        raise ValueError(f"{source} has {count:,} rows, and the graph has another number of nodes: {error}") from None


def _features(features: Any, fill_missing: bool) -> Any:
    """An array or a canonical CSR matrix. One of those is not copied, since it may be larger than memory."""
    features = as_columns(features)
    if isinstance(features, pl.DataFrame):
        return features
    values = features.data if sp.issparse(features) else features
    if values.size and not (float(values.min()) > -1e38 and float(values.max()) < 1e38):
        if float(np.fmin.reduce(values, None)) <= -1e38 or float(np.fmax.reduce(values, None)) >= 1e38:
            raise ValueError("features holds a value that is infinite or too large for float32")
        if not fill_missing:
            raise ValueError("features holds NaN; pass fill_missing=True to use each feature's mean")
    return features

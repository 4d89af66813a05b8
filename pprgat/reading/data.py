"""What reading gives: a graph with its nodes' data, and what a trained model expects of the features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore import Graph
from pprcore._helpers.sparse import row_of_entries
from pprgat.reading.options import Options, TaskName
from pprgat.reading.sources import listed

KINDS = {"matrix": "a matrix", "lists": "lists of feature ids", "table": "a table"}


class Schema(NamedTuple):
    """The features that a model was trained on, so that other files are read into the same columns and types.

    Examples
    --------
    >>> Schema("table", ["age", "zip"], ["number", "text"]).types
    ['number', 'text']
    """

    #: "table", "lists" or "matrix".
    kind: str
    #: Each column's name or number, or the feature ids.
    names: Sequence[str]
    #: For a table, each column's: "number", "boolean", "date", "duration", "list" or "text".
    types: Sequence[str] = ()

    @classmethod
    def numbered(cls, width: int) -> "Schema":
        """That of a matrix with this many columns."""
        return cls("matrix", list(map(str, range(width))), [])

    @classmethod
    def from_format_1(cls, saved: Mapping[str, Any]) -> "Schema":
        """A saved model of format 1 repeats a column's name for each of its categories."""
        kind, names, types = saved.get("kind"), saved.get("names", []), []
        if kind == "table" and "categories" in saved:
            columns = dict(zip(names, saved["categories"], strict=True))
            names, types = list(columns), ["number" if category is None else "text" for category in columns.values()]
        if kind not in KINDS or len(types) != len(names) * (kind == "table"):
            raise ValueError("the saved description of the features is damaged")
        return cls(kind, list(names), list(types))


@dataclass(frozen=True, eq=False)
class GraphData:
    """What `read_graph` returns. Row i of everything belongs to the node ``ids[i]``, and ``str`` gives a summary."""

    ids: pl.Series
    graph: Graph
    directed: bool
    #: For a table, a frame of typed columns in which null is missing. Otherwise an array or a CSR matrix.
    features: pl.DataFrame | np.ndarray | sp.csr_array | None = None
    schema: Schema | None = None
    #: Indices into `classes` (nodes,), or 0 and 1 (nodes, classes); -1 where a node has no label.
    #: For regression, float64 of shape (nodes,) or (nodes, targets); NaN where a value is not known.
    labels: np.ndarray | None = None
    classes: list[str] | None = None
    #: For each node 0 (train), 1 (validation), 2 (test) or -1 (none of them).
    split: np.ndarray | None = None
    #: As given, with `directed`, `bipartite` and `first_id` as the files settled them.
    options: Options = field(default_factory=Options)
    #: The paths that were read, under "edges", "features", "labels" and "split".
    files: dict[str, Path] = field(default_factory=dict)
    #: Which columns held the edges' ends and weights, in words.
    edge_columns: str = ""
    #: None without labels.
    task: TaskName | None = None
    #: For regression, the names of the columns of `labels`; `classes` is then None.
    targets: list[str] | None = None

    def __str__(self) -> str:
        edges = self.graph.num_edges
        if not self.directed:
            edges = (edges + int(np.count_nonzero(row_of_entries(self.graph.indptr) == self.graph.indices))) // 2
        width = 0 if self.features is None else self.features.shape[1]
        if isinstance(self.features, pl.DataFrame):
            width += sum(max(column.list.len().fill_null(1)) - 1 for column in self.features if column.dtype == pl.List)
        parts = [f"{len(self.ids):,} nodes" + " of two kinds" * bool(self.options.bipartite), f"{edges:,} edges"]
        parts += ["directed" if self.directed else "undirected", "un" * (self.graph.weights is None) + "weighted"]
        parts.append(f"{width:,} features" if width else "no features")
        if self.labels is not None:
            rows = self.labels.reshape(len(self.ids), -1)
            labelled = np.count_nonzero(~np.isnan(rows).all(axis=1) if self.targets else rows[:, 0] >= 0)
            kind = f"{len(self.classes or ()):,} classes" + " (multi-label)" * (self.labels.ndim - 1)
            kind = f"regression of {listed(self.targets)}" if self.targets else kind
            parts.append(f"{kind} on {labelled:,} labelled nodes")
        if self.split is not None:
            _, train, val, test = np.bincount(self.split + 1, minlength=4)
            parts.append(f"split into {train:,} train, {val:,} val and {test:,} test")
        return ", ".join(parts) + (f"; edges: {self.edge_columns}" if self.edge_columns else "")

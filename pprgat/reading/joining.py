"""Joining edges, features and labels by id."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore import Graph
from pprcore._helpers.sparse import row_of_entries
from pprgat.reading import arrays
from pprgat.reading.edges import read_edges, to_graph
from pprgat.reading.features import Features, Schema, read_features
from pprgat.reading.ids import hint, in_order, loosely, positions
from pprgat.reading.labels import Labels, read_labels
from pprgat.reading.leaks import without_copies
from pprgat.reading.options import Options
from pprgat.reading.tables import Note, listed
from pprgat.reading.text import kind_of

File = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class GraphData:
    """Row i of everything belongs to the node ``ids[i]``."""

    ids: pl.Series
    graph: Graph
    directed: bool
    features: Any = None
    schema: Schema | None = None
    #: Indices into `classes` (nodes,), or 0 and 1 (nodes, classes); -1 where a node has no label.
    labels: np.ndarray | None = None
    classes: list[str] | None = None

    def __str__(self) -> str:
        edges = self.graph.num_edges
        if not self.directed:
            edges = (edges + int(np.count_nonzero(row_of_entries(self.graph.indptr) == self.graph.indices))) // 2
        parts = [
            f"{len(self.ids):,} nodes",
            f"{edges:,} edges",
            "directed" if self.directed else "undirected",
            "unweighted" if self.graph.weights is None else "weighted",
            "no features" if self.features is None else f"{self.features.shape[1]:,} features",
        ]
        if self.labels is not None and self.classes is not None:
            labelled = np.count_nonzero(self.labels.reshape(len(self.ids), -1)[:, 0] >= 0)
            kind = "classes" if self.labels.ndim == 1 else "classes (multi-label)"
            parts.append(f"{len(self.classes):,} {kind} on {labelled:,} labelled nodes")
        return ", ".join(parts)


def read_graph(
    edges: File,
    features: File | None = None,
    labels: File | None = None,
    options: Options | None = None,
    schema: Schema | None = None,
    note: Note = warnings.warn,
    mapped: bool = False,
) -> GraphData:
    """Read the files. `schema` puts the features in a trained model's order; `note` hears of every choice made.

    If `mapped`, features in an ``.npy`` file stay there, read-only and in their own type, unless rows must be moved.
    """
    options, edge_file = options or Options(), Path(edges)
    read = read_edges(edge_file, options, note)
    # A matrix's ids are settled last; until then, both numberings count as nodes.
    nodes = arrays.numbered(read.num_nodes + 1) if read.ids is None else read.ids
    given = None if labels is None else read_labels(Path(labels), options, note, nodes)
    answers = given.columns if given else []
    unnamed = given and given.ids is not None and not answers
    if unnamed and features is not None and labels is not None and Path(features).resolve() == Path(labels).resolve():
        raise ValueError(f"{features} holds both features and labels, so it needs a header")
    table = None if features is None else read_features(Path(features), options, note, nodes, schema, answers, mapped)

    named = [part.ids for part in (table, given) if part is not None and part.ids is not None]
    edge_ids = _matrix_ids(edge_file, read.num_nodes, named, options, note) if read.ids is None else read.ids
    seen, by_id = pl.concat([edge_ids, *named]), not arrays.is_array_file(edge_file)

    def ids_of(path: File, ids: pl.Series | None, rows: int) -> pl.Series:
        if ids is not None:
            return ids
        if not by_id and len(edge_ids) == read.num_nodes == rows and _is_matrix(edge_file, read.ids):
            own = arrays.stored_ids(Path(path), rows)
            return edge_ids if own is None else own
        return arrays.row_ids(Path(path), rows, seen, options.first_id, by_id)

    ids, matrix, codes = edge_ids, None, None
    if table is not None and features is not None:
        is_matrix = table.ids is None
        table = table._replace(ids=ids_of(features, table.ids, table.values.shape[0]))
        assert table.ids is not None
        ids = in_order([ids, table.ids])
        apart = len(ids) == len(edge_ids) + len(table.ids)
        if apart and is_matrix and len(edge_ids):
            raise ValueError(
                f"{features} has no row for any node of {edges}, such as {edge_ids[0]!r}. "
                "A matrix's rows are numbered: for other ids, give the features as a table with an id column"
            )
        if apart and options.fill_missing:
            example = f"such as {edge_ids[0]!r}{hint(edge_ids[0], table.ids) or '; see --id-column'}"
            raise ValueError(f"{features} shares no id with {edges}, {example}")
    if given is not None and labels is not None:
        given = given._replace(ids=ids_of(labels, given.ids, len(given.codes)))
        ids = _with_labelled(Path(labels), given, ids, may_add=table is None or options.fill_missing)
        codes = np.full((len(ids), *given.codes.shape[1:]), -1, given.codes.dtype)
        codes[positions(given.ids, ids)] = given.codes  # type: ignore[arg-type]
    if table is not None and features is not None:
        matrix = _in_node_order(Path(features), table, ids, options, note)
        if schema is None and codes is not None and table.schema.kind == "table":
            matrix, kept = without_copies(Path(features), matrix, table.schema, codes, note)
            table = table._replace(schema=kept)
    if len(ids) > len(edge_ids):
        lone = ids.filter(positions(ids, edge_ids) < 0)
        note(f"{edges} has no edge at node {listed(lone, 3)}")
    graph = to_graph(edge_file, read, edge_ids, ids, options.directed, note)
    classes = given.classes if given else None
    return GraphData(ids, graph, options.directed, matrix, table.schema if table else None, codes, classes)


def _is_matrix(path: Path, ids: pl.Series | None) -> bool:
    """Whether the edges came as a matrix, whose rows line up with those of other arrays."""
    return ids is None or arrays.stored(path, "ids") is not None


def _matrix_ids(path: Path, count: int, named: list[pl.Series], options: Options, note: Note) -> pl.Series:
    if kind_of(path) != ".mtx" or options.first_id is not None:
        return arrays.numbered(count, options.first_id or 0)
    # Matrix Market counts from 1, but tables that were written beside it often count from 0.
    ids = arrays.row_ids(path, count, pl.concat(named), None, True) if named else arrays.numbered(count, 1)
    note(f"{path}: nodes are numbered from {ids[0]}; see --first-id")
    return ids


def _with_labelled(path: Path, labels: Labels, ids: pl.Series, may_add: bool) -> pl.Series:
    """An edge list cannot name a node without edges, so labels may add some, unless they look like faults."""
    assert labels.ids is not None
    absent = positions(labels.ids, ids) < 0
    if not absent.any():
        return ids
    unknown = labels.ids.filter(absent)
    misspelled = unknown.filter(loosely(unknown).is_in(loosely(ids).implode()))
    if may_add and not len(misspelled) and 2 * len(unknown) < len(labels.ids):
        return in_order([ids, unknown])
    first = (misspelled if len(misspelled) else unknown)[0]
    raise ValueError(
        f"{path}: {len(unknown):,} of {len(labels.ids):,} ids are in no other file, such as {first!r}"
        f"{hint(first, ids) or '; see --id-column'}"
    )


def _in_node_order(path: Path, features: Features, ids: pl.Series, options: Options, note: Note) -> Any:
    assert features.ids is not None
    if features.ids.equals(ids):
        return features.values
    rows = positions(ids, features.ids)
    values, absent = features.values[np.maximum(rows, 0)], rows < 0
    if not absent.any():
        return values
    missing = ids.filter(absent)
    problem = f"{path} has no row for node {listed(missing, 1)}"
    if (misspelled := hint(missing[0], features.ids)) or not options.fill_missing:
        advice = ". Pass --fill-missing to go on without them, or --id-column if the ids are in another column"
        raise ValueError(problem + (misspelled or advice))
    note(f"{problem}; their features count as missing")
    if sp.issparse(values):
        return sp.csr_array(values * ~absent[:, None])
    values = values.astype(np.float32, copy=False)
    values[absent] = np.nan
    return values

"""Joining edges, features, labels and the split by id."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprgat.reading import arrays, networks
from pprgat.reading.data import GraphData
from pprgat.reading.edges import Edges, read_edges, to_graph
from pprgat.reading.features import Features, FeatureValues, read_features, schema_of
from pprgat.reading.ids import hint, in_order, loosely, numbered, positions
from pprgat.reading.labels import Labels, read_labels
from pprgat.reading.leaks import without_copies
from pprgat.reading.nodes import Nodes
from pprgat.reading.options import Options
from pprgat.reading.schema import Schema
from pprgat.reading.sources import Note, Source, all_of, listed
from pprgat.reading.splits import NONE, read_split

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

Frame: TypeAlias = "pl.DataFrame | pl.LazyFrame | pl.Series | pd.DataFrame | pd.Series | Mapping[Any, Any]"
Input: TypeAlias = "str | os.PathLike[str] | Frame | nx.Graph | np.ndarray | sp.sparray"


def read_graph(
    edges: Input,
    features: "Input | None" = None,
    labels: "Input | None" = None,
    options: Options | None = None,
    schema: Schema | None = None,
    note: Note = warnings.warn,
    mapped: bool = False,
    split: "Input | None" = None,
) -> GraphData:
    """Read a graph and its nodes' data as the commands do, and join them by id. See docs/files.md.

    Parameters
    ----------
    edges, features, labels, split
        Each a path, a pandas or polars frame or Series, a dict by id, a NetworkX graph, or an array whose row i
        belongs to the node with the id i. Without `split`, the masks of an ``.npz`` file of edges are taken.
    options
        What the inputs do not say themselves, such as which column holds the labels.
    schema
        A trained model's, so that the features get the columns and types that it expects.
    note
        Is told of every choice that was made.
    mapped
        Leave features in their ``.npy`` file, read-only and in their own type, unless rows must be moved.

    Returns
    -------
    GraphData
        Everything in one order of nodes.

    Examples
    --------
    >>> import polars as pl
    >>> edges = pl.DataFrame({"source": ["ann", "bo"], "target": ["bo", "cy"]})
    >>> data = read_graph(edges, pl.DataFrame({"id": ["cy", "ann", "bo"], "age": [30, 41, None]}))
    >>> dict(zip(data.ids, data.features["age"]))
    {'bo': None, 'cy': 30, 'ann': 41}
    """
    options = options or Options()
    given = {"edges": edges, "features": features, "labels": labels, "split": split}
    sources = {role: Source.of(value, role, options, note) for role, value in given.items() if value is not None}
    origin = sources["edges"]
    if split is None and origin.format and arrays.holds(origin.value, "split"):
        sources["split"] = origin
    read = read_edges(origin)
    # A matrix's ids are settled last; until then, both numberings count as nodes.
    nodes = Nodes(numbered(read.num_nodes + 1) if read.ids is None else read.ids, read.kinds)
    table, known, (parts, part_ids) = _read_rows(sources, nodes, schema, mapped)

    named = [ids for ids in (table and table.ids, known and known.ids, part_ids) if ids is not None]
    numbering = _Numbering(origin, read, named, options.first_id)
    ids = edge_ids = numbering.edge_ids()
    values: FeatureValues | None = None
    codes = node_parts = None
    if table is not None:
        feature_ids = numbering.row_ids(sources["features"], table.ids, table.values.shape[0], edge_ids)
        ids = ids if ids.equals(feature_ids) and not read.is_matrix else in_order([ids, feature_ids])
        if len(ids) == len(edge_ids) + len(feature_ids):
            advice = hint(edge_ids[0], feature_ids) or "; see --id-column"
            raise ValueError(f"{sources['features']} shares no id with {origin}, such as {edge_ids[0]!r}{advice}")
    if known is not None:
        label_ids = numbering.row_ids(sources["labels"], known.ids, len(known.values), edge_ids)
        ids = _with_labelled(sources["labels"], label_ids, ids, may_add=table is None or options.fill_missing)
        blank = np.nan if known.task == "regression" else -1
        codes = np.full((len(ids), *known.values.shape[1:]), blank, known.values.dtype)
        codes[positions(label_ids, ids)] = known.values
    if table is not None:
        values = _in_node_order(sources["features"], table.values, feature_ids, ids)
        if schema is None and codes is not None and isinstance(values, pl.DataFrame):
            values = without_copies(sources["features"], values, codes, table.kept)
        schema = schema or (schema_of(values) if isinstance(values, pl.DataFrame) else table.schema)
    if parts is not None:
        part_ids = numbering.row_ids(sources["split"], part_ids, len(parts), edge_ids)
        rows, node_parts = positions(part_ids, ids), np.full(len(ids), NONE, np.int8)
        # An edge list cannot name a node without edges, but an array has a row for it.
        if len(unknown := part_ids.filter(rows < 0)) and sources["split"] is not origin:
            sources["split"].fail(f"{listed(unknown, 3)} is not a node{hint(unknown[0], ids)}")
        node_parts[rows[rows >= 0]] = parts[rows >= 0]
    if len(ids) > len(edge_ids):
        note(f"{origin} has no edge at node {listed(ids.filter(positions(ids, edge_ids) < 0), 3)}")

    directed = bool(read.directed if options.directed is None else options.directed)
    ends = read.ends if ids.equals(edge_ids) else positions(edge_ids, ids)[read.ends]
    graph = to_graph(origin, ends, read.weights, len(ids), directed and read.directed is not False)
    options = replace(options, directed=directed, bipartite=bool(read.kinds), first_id=numbering.first)
    files = {role: source.value for role, source in sources.items() if source.format is not None}
    data = GraphData(
        ids, graph, directed, values, table and schema, codes, None, node_parts, options, files, read.columns
    )
    if known is None:
        return data
    if known.task == "regression":
        return replace(data, task=known.task, targets=known.names)
    return replace(data, task=known.task, classes=known.names)


def _read_rows(
    sources: dict[str, Source], nodes: Nodes, schema: Schema | None, mapped: bool
) -> tuple[Features | None, Labels | None, tuple[np.ndarray | None, pl.Series | None]]:
    """The features, the labels and the split, each in its own order, or one error for the problems of all three."""
    known: Labels | None = None

    def labels() -> None:
        nonlocal known
        known = read_labels(sources["labels"], nodes) if "labels" in sources else None

    def features() -> Features | None:
        if (source := sources.get("features")) is None:
            return None
        answers = known.columns if known and (known.named or source.is_same(sources["labels"])) else ()
        return read_features(source, nodes, schema, answers, mapped)

    results: list[Any] = all_of(
        [labels, features, lambda: read_split(sources["split"], nodes) if "split" in sources else (None, None)]
    )
    return results[1], known, results[2]


@dataclass
class _Numbering:
    """Gives ids to rows that have none, counting from 0 or from 1 as the other inputs do."""

    origin: Source
    edges: Edges
    #: The ids in the inputs other than the edges.
    named: list[pl.Series]
    first: int | None

    def edge_ids(self) -> pl.Series:
        if self.edges.ids is not None:
            return self.edges.ids
        if self.origin.format == ".mtx" and self.first is None:
            # Matrix Market counts from 1, but tables that were written beside it often count from 0.
            self.first = self._first(self.origin, self.edges.num_nodes, self.named) if self.named else 1
            self.origin.note(f"nodes are numbered from {self.first}; see --first-id")
        return numbered(self.edges.num_nodes, self.first or 0)

    def row_ids(self, source: Source, ids: pl.Series | None, rows: int, edge_ids: pl.Series) -> pl.Series:
        if ids is not None:
            return ids
        if self.edges.is_matrix and rows == len(edge_ids):
            return edge_ids
        if not edge_ids.str.contains(r"^\d+$").any():
            raise ValueError(
                f"{source} has no row for any node of {self.origin}, such as {edge_ids[0]!r}. Its rows are numbered: "
                "for other ids, give a table with an id column, or an .npz file with an array 'ids'"
            )
        if (
            self.origin.format is None
            and networks.is_network(self.origin)
            and list(map(str, self.origin.value)) != edge_ids.to_list()
        ):
            source.fail(
                "do its rows follow the nodes' numbers, or their order in the graph? Pass a frame with their ids"
            )
        if self.first is None:
            self.first = self._first(source, rows, [edge_ids, *self.named])
        return numbered(rows, self.first)

    def _first(self, source: Source, rows: int, seen: list[pl.Series]) -> int:
        for first, telling in enumerate(("0", str(rows))):
            if any(telling in ids for ids in seen):
                return first
        if self.origin.is_array and self.origin.format != ".mtx":
            return 0
        raise ValueError(
            f"{source} has {rows:,} rows without ids, and the other files name neither node 0 nor node {rows}. "
            "Pass --first-id 0 or --first-id 1"
        )


def _with_labelled(source: Source, labelled: pl.Series, ids: pl.Series, may_add: bool) -> pl.Series:
    """An edge list cannot name a node without edges, so labels may add some, unless they look like faults."""
    unknown = labelled.filter(positions(labelled, ids) < 0)
    if not len(unknown):
        return ids
    misspelled = unknown.filter(loosely(unknown).is_in(loosely(ids).implode()))
    if may_add and not len(misspelled) and 2 * len(unknown) < len(labelled):
        return in_order([ids, unknown])
    first = (misspelled if len(misspelled) else unknown)[0]
    advice = hint(first, ids) or "; see --id-column"
    source.fail(f"{len(unknown):,} of {len(labelled):,} ids are in no other file, such as {first!r}{advice}")


def _in_node_order(source: Source, values: Any, own_ids: pl.Series, ids: pl.Series) -> FeatureValues:
    if own_ids.equals(ids):
        return values
    rows = positions(ids, own_ids)
    if len(missing := ids.filter(absent := rows < 0)):
        problem = f"{source} has no row for node {listed(missing, 1)}"
        if (misspelled := hint(missing[0], own_ids)) or not source.options.fill_missing:
            advice = ". Pass --fill-missing to go on without them; see also --id-column and --first-id"
            raise ValueError(problem + (misspelled or advice))
        source.listener(f"{problem}; their features count as missing")
    if isinstance(values, pl.DataFrame):
        return values.select(pl.all().gather(pl.Series(rows).replace(-1, None)))
    values = values[np.maximum(rows, 0)]
    if not len(missing):
        return values
    if sp.issparse(values):
        return sp.csr_array(values * ~absent[:, None])
    values = values.astype(np.float32, copy=False)
    values[absent] = np.nan
    return values

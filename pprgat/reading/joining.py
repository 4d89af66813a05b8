"""Joining edges, features, labels and the split by id."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprgat.reading import arrays, formats
from pprgat.reading.data import GraphData, Schema
from pprgat.reading.edges import Edges, read_edges, to_graph
from pprgat.reading.features import read_features, without_copies
from pprgat.reading.ids import Nodes, Rows, find, hint, in_order, loosely, numbered, positions
from pprgat.reading.labels import read_labels
from pprgat.reading.options import Options
from pprgat.reading.sources import Note, Source, all_of, listed
from pprgat.reading.splits import NONE, read_split
from pprgat.reading.values import type_of

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

type Frame = pl.DataFrame | pl.LazyFrame | pl.Series | pd.DataFrame | pd.Series | Mapping[Any, Any]
type Input = str | os.PathLike[str] | Frame | nx.Graph | np.ndarray | sp.sparray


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
        belongs to the node with the id i. A split may also stand beside the edges or the labels.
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
    nodes = Nodes(numbered(read.values.shape[0] + 1) if read.ids is None else read.ids, read.kinds)
    known, table, parts = _read_rows(sources, nodes, schema, mapped)
    parts = parts or (known and known.split())
    first_id = _number(read, [rows for rows in (read, table, known, parts) if rows])

    ids, found = read.ids, dict[str, Any]()
    if table and not table.ids.equals(ids) and len(ids := in_order([ids, table.ids])) == len(read.ids) + len(table.ids):
        advice = hint(read.ids[0], table.ids) or "; see --id-column, which is 'none' if row i is node i"
        raise ValueError(f"{table.source} shares no id with {origin}, such as {read.ids[0]!r}{advice}")
    if known:
        ids = _with_labelled(known, ids, may_add=not table or options.fill_missing)
        names, blank = ("targets", np.nan) if known.task == "regression" else ("classes", -1)
        found = {"labels": _placed(known, ids, blank), "task": known.task, names: known.names}
    if table:
        values, schema = _in_node_order(table, ids), schema or table.schema
        if schema is None:
            values = without_copies(table.source, values, found["labels"], table.kept) if known else values
            schema = Schema("table", values.columns, list(map(type_of, values)))
        found |= {"features": values, "schema": schema}
    if parts:
        if split is not None:  # masks and labels may have rows for nodes that the edges do not name
            find(parts.ids, ids, f"{parts.source}: the graph")
        found["split"] = _placed(parts, ids, NONE)
    if len(ids) > len(read.ids):
        note(f"{origin} has no edge at node {listed(ids.filter(positions(ids, read.ids) < 0), 3)}")

    directed = bool(read.directed if options.directed is None else options.directed)
    graph = to_graph(read, ids, directed and read.directed is not False)
    options = replace(options, directed=directed, bipartite=bool(read.kinds) or options.bipartite, first_id=first_id)
    files = {role: source.value for role, source in sources.items() if source.format is not None}
    return GraphData(ids, graph, directed, options=options, files=files, edge_columns=read.columns, **found)


def _read_rows(sources: dict[str, Source], nodes: Nodes, schema: Schema | None, mapped: bool) -> list[Any]:
    """The labels, the features and the split, or one error for the problems of all three."""
    labels, features, split = map(sources.get, ("labels", "features", "split"))
    one, other = (source and source.value for source in (labels, features))
    shared = one.samefile(other) if isinstance(one, Path) and isinstance(other, Path) else one is other
    answers: list[str] = []  # filled by the first step, for the second
    steps: list[Any] = [lambda: labels and read_labels(labels, nodes, shared, answers)]
    steps += [lambda: features and read_features(features, nodes, schema, answers, mapped)]
    return all_of([*steps, lambda: split and read_split(split, nodes)])


def _number(edges: Edges, inputs: list[Rows]) -> int | None:
    """Give ids to the rows that have none, counting from 0 or from 1 as the other inputs do, and return which."""
    origin, first = edges.source, edges.source.options.first_id
    named = [rows.ids for rows in inputs if rows.ids is not None]
    for rows in (rows for rows in inputs if rows.ids is None):
        source, count = rows.source, rows.values.shape[0]
        if edges.is_matrix and rows is not edges and count == len(edges.ids):
            rows.ids = edges.ids
            continue
        if rows is not edges and not edges.ids.str.contains(r"^\d+$").any():
            advice = "For other ids, give a table with an id column, or an .npz file with an array 'ids'"
            source.fail(f"its rows are numbered, and the nodes are not, such as {edges.ids[0]!r}. {advice}")
        if not origin.format and formats.is_network(origin) and list(map(str, origin.value)) != edges.ids.to_list():
            source.fail("do its rows follow the nodes' numbers, or their order in the graph? Pass a frame with ids")
        told = [start for start, telling in enumerate(("0", str(count))) if any(telling in ids for ids in named)]
        usual = [0] * (origin.is_array and origin.format != ".mtx") + [1] * (not named)
        if (first := next(iter([*told, *usual]), None) if first is None else first) is None:
            source.fail(f"no other file names node 0 or node {count}. Pass --first-id 0 or 1 for its first row's id")
        if rows is edges and (first or origin.format == ".mtx"):
            origin.note(f"nodes are numbered from {first}; see --first-id")
        rows.ids = numbered(count, first)
    return first


def _placed(rows: Rows, ids: pl.Series, blank: float) -> np.ndarray:
    return np.concatenate([rows.values, np.full_like(rows.values[:1], blank)])[positions(ids, rows.ids)]


def _with_labelled(labels: Rows, ids: pl.Series, may_add: bool) -> pl.Series:
    """An edge list cannot name a node without edges, so labels may add some, unless they look like faults."""
    if not len(unknown := labels.ids.filter(positions(labels.ids, ids) < 0)):
        return ids
    misspelled = unknown.filter(loosely(unknown).is_in(loosely(ids).implode()))
    if may_add and not len(misspelled) and 2 * len(unknown) < len(labels.ids):
        return in_order([ids, unknown])
    shown = misspelled if len(misspelled) else unknown
    advice = hint(shown[0], ids) or "; see --id-column and --fill-missing"
    labels.source.fail(f"{len(unknown):,} of {len(labels.ids):,} ids are in no other file: {listed(shown, 3)}{advice}")


def _in_node_order(features: Rows, ids: pl.Series) -> Any:
    source, values = features.source, features.values
    if features.ids.equals(ids):
        return values
    if len(missing := ids.filter((rows := positions(ids, features.ids)) < 0)):
        problem = f"{source} has no row for node {listed(missing, 1)}"
        if (misspelled := hint(missing[0], features.ids)) or not source.options.fill_missing:
            raise ValueError(problem + (misspelled or ". Pass --fill-missing, or see --id-column and --first-id"))
        source.listener(f"{problem}; their features count as missing")
    if isinstance(values, pl.DataFrame):
        return values[pl.Series(rows).replace(-1, None)]
    if sp.issparse(values):
        return sp.vstack([values, sp.csr_array((1, values.shape[1]), dtype=values.dtype)], format="csr")[rows]
    return np.where(rows[:, None] < 0, np.float32(np.nan), values[rows]) if len(missing) else values[rows]

"""Where walks start: the nodes of ``--sources``, or the seed sets of ``--personalization``."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprgat.cli.options import note
from pprgat.reading import Options, names
from pprgat.reading.formats import read_table
from pprgat.reading.ids import find, hint, positions
from pprgat.reading.sources import Source, listed
from pprgat.reading.tables import Table
from pprgat.reading.values import typed

QUERY_COLUMNS = {"query", "queries", "queryid"}
LAYOUT = "The columns are query, node and, optionally, weight"


class Queries(NamedTuple):
    names: pl.Series
    #: (queries, nodes)
    weights: sp.coo_array


def is_file(source: str) -> bool:
    return os.path.isfile(source)  # unlike Path.is_file, it takes a long list of ids as well


def read_nodes(option: str, sources: list[str], ids: pl.Series, edges: Path, encoding: str | None) -> np.ndarray:
    """The distinct nodes that an option's values name: ids, ids joined by commas, or files of them."""
    wanted = []
    for source in sources:
        if source in ids:
            wanted.append(source)
        elif is_file(source):
            text = Source.of(source, option, Options(encoding=encoding), note).read_text()
            lines = [line.strip().strip('"') for line in text.split("\n") if line.strip()]
            has_header = bool(lines) and lines[0] not in ids and names.count_headings(lines[:1]) > 0
            wanted += [line for line in lines[has_header:] if not line.startswith("# ")]
        else:
            wanted += [name.strip() for name in source.split(",")]
    if not wanted:
        raise ValueError(f"{option} names no node")
    return find(pl.Series(wanted).unique(maintain_order=True), ids, edges)


def read_seed_sets(path: Path, ids: pl.Series, edges: Path, encoding: str | None) -> Queries:
    """The queries of a table, in the order in which they first appear. Repeated rows add up."""
    table = _seed_table(Source.of(path, "--personalization", Options(encoding=encoding, header=False), note), ids)
    query, node, weight = _roles(table)
    queries, wanted = (table.ids(column).cast(pl.String) for column in (query, node))
    nodes = positions(wanted, ids)
    table.refuse(pl.Series(nodes < 0), lambda row: f"{edges} has no node {wanted[row]!r}{hint(wanted[row], ids)}")
    weights = pl.ones(len(nodes), eager=True) if weight is None else typed(table, weight, "number").cast(pl.Float64)
    table.refuse(weights.is_null() | (weights < 0), lambda row: "the weight must be a number, and not negative")
    distinct = queries.unique(maintain_order=True)
    rows = positions(queries, distinct)
    is_empty = pl.Series(np.bincount(rows, weights.to_numpy())[rows] == 0)
    table.refuse(is_empty, lambda row: f"all weights of the query {queries[row]!r} are 0")
    return Queries(distinct, sp.coo_array((weights.to_numpy(), (rows, nodes)), shape=(len(distinct), len(ids))))


def _seed_table(source: Source, ids: pl.Series) -> Table:
    """The first row is a header if it holds a usual name of a column, and its second cell is no node."""
    table = read_table(source)
    if not table.named:
        first = [cell for cell in table.cells.row(0)[:-1] if cell]
        is_usual = names.count_headings(first) or QUERY_COLUMNS.intersection(map(names.plain, first))
        if is_usual and not any(cell in ids for cell in first[1:2]):
            return read_table(replace(source, options=replace(source.options, header=True)))
    return table


def _roles(table: Table) -> tuple[str, str, str | None]:
    """The columns of the queries, the nodes and the weights: by their names, and the rest by their order."""
    query, weight = table.find(QUERY_COLUMNS), table.find(names.WEIGHTS)
    node = table.find({"node", "nodes", "nodeid"})
    others = [column for column in table.columns if column not in (query, node, weight)]
    unnamed = (query, node, weight).count(None)
    if len(others) < (query, node).count(None) or (len(others) > unnamed > 0):
        table.source.fail(f"it has the columns {listed(table.columns)}. {LAYOUT}")
    query, node = query or others.pop(0), node or others.pop(0)
    if others and table.named and weight is None:
        table.source.fail(f"is {others[0]!r} the weight? {LAYOUT}: rename or remove it")
    return query, node, weight or next(iter(others), None)

"""Feature tables, matrices, and JSON lists of feature ids."""

import json
from collections.abc import Collection
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore._helpers.sparse import BLOCK
from pprgat.reading import arrays, names
from pprgat.reading.formats import read_table
from pprgat.reading.frames import from_columns
from pprgat.reading.ids import factorize, positions
from pprgat.reading.leaks import is_identifier
from pprgat.reading.nodes import Nodes
from pprgat.reading.schema import KINDS, Schema
from pprgat.reading.sources import Source, all_of, listed
from pprgat.reading.tables import Table
from pprgat.reading.values import type_of, typed

FeatureValues: TypeAlias = pl.DataFrame | np.ndarray | sp.csr_array


class Features(NamedTuple):
    #: An array or a CSR matrix is float32, but a mapped file keeps its type.
    values: FeatureValues
    #: None where the rows are numbered once the other files are known.
    ids: pl.Series | None
    schema: Schema
    #: The columns that the user has said are features.
    kept: Collection[str] = ()


def read_features(
    source: Source, nodes: Nodes, schema: Schema | None, answers: Collection[str], mapped: bool
) -> Features:
    """`schema` is that of a trained model. The columns called `answers` hold labels, and are left out."""
    kind = "matrix" if source.is_array else "lists" if source.format == ".json" else "table"
    if schema is not None and schema.kind != kind and (schema.kind, kind) != ("matrix", "table"):
        raise ValueError(f"{source} gives features as {KINDS[kind]}, but the model was trained on {KINDS[schema.kind]}")
    if kind == "lists":
        return _from_lists(source, nodes, schema)
    features = (
        _from_array(source, mapped)
        if kind == "matrix"
        else _from_table(read_table(source, nodes.ids), nodes, schema, answers)
    )
    if schema is not None and (width := features.values.shape[1]) != len(schema.names):
        raise ValueError(f"{source} has {width:,} features, but the model takes {len(schema.names):,}")
    return features


def _from_array(source: Source, mapped: bool) -> Features:
    array = arrays.read_array(source, "features", mapped)
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.shape[1]:
        raise ValueError(f"{source} must hold numbers of shape (nodes, features), not {array.dtype} {array.shape}")
    with np.errstate(over="ignore"):
        if sp.issparse(array):
            array = sp.csr_array(array, dtype=np.float32)
        elif not isinstance(array, np.memmap):
            array = np.asarray(np.ma.filled(array.astype(np.float32, copy=False), np.nan))
        rows = array.data[:, None] if sp.issparse(array) else array
        size = max(1, BLOCK // rows.shape[1])  # a mapped file may be larger than memory
        for start in range(0, len(rows), size):
            if (faulty := np.isinf(np.asarray(rows[start : start + size], np.float32))).any():
                at = start + np.argwhere(faulty)[0, 0]
                row = array.indptr.searchsorted(at, "right") - 1 if sp.issparse(array) else at
                raise ValueError(f"{source}, row {row} (counting from 0): a feature is infinite or too large")
    return Features(array, arrays.stored_ids(source, array.shape[0]), Schema.numbered(array.shape[1]))


def _from_lists(source: Source, nodes: Nodes, schema: Schema | None) -> Features:
    """``{"node": [feature ids]}``: each listed feature is 1."""
    text = source.read_text()
    with source.parsing(ValueError, RecursionError):
        pairs = json.loads(text, object_pairs_hook=tuple)  # so that a repeated node is seen
    if not isinstance(pairs, tuple) or not pairs or {type(features) for _, features in pairs} != {list}:
        raise ValueError(f'{source} must look like {{"node id": [feature id, ...], ...}}')
    ids, lists = pl.Series("id", [node for node, _ in pairs]), [features for _, features in pairs]
    entries: list[Any] = list(chain.from_iterable(lists))
    if not (types := set(map(type, entries))) <= {int, str}:
        faulty = next(entry for entry in entries if type(entry) not in (int, str))
        source.fail(f"{faulty!r} is not a feature id. Save feature values as a table or as .npy")
    if ids.is_duplicated().any():
        source.fail(f"node {ids.filter(ids.is_duplicated())[0]!r} is listed twice")
    lengths = np.fromiter(map(len, lists), np.int64)
    is_small = types == {int} and -(2**63) < min(entries) <= max(entries) < 2**63
    known, columns = factorize([pl.Series(entries) if is_small else pl.Series(map(str, entries), dtype=pl.String)])
    if schema is not None:
        found = positions(known, trained := pl.Series(schema.names, dtype=pl.String))
        if len(unseen := known.filter(found < 0)):
            source.note(f"feature ids that the model was not trained on are unused: {listed(unseen)}")
        known, columns = trained, found[columns]
    if not len(known):
        raise ValueError(f"{source} lists no features")
    if schema is None and len(lengths) > 9 and lengths.min() == lengths.max() > 2 * len(known):
        source.fail("the lists look like values, not feature ids. Save values as a table or as .npy")
    rows = np.repeat(np.arange(len(ids), dtype=np.int32), lengths)[columns >= 0]
    present = sp.csr_array((np.ones(len(rows), bool), (rows, columns[columns >= 0])), shape=(len(ids), len(known)))
    ids = nodes.qualified(from_columns(source, [ids]), "id")
    return Features(present.astype(np.float32), ids, Schema("lists", known.to_list(), []))


def _from_table(table: Table, nodes: Nodes, schema: Schema | None, answers: Collection[str]) -> Features:
    source, id_column = table.source, nodes.id_column(table)
    if schema is not None and schema.kind == "table":
        steps = [partial(_as_trained, table, id_column, *pair) for pair in zip(schema.names, schema.types, strict=True)]
        ids, *values = all_of([partial(nodes.ids_of, table, id_column), *steps])
        return Features(pl.DataFrame(values), ids, schema)
    ignored, texts, kept = (
        {table.column(name, f"--{option}-column") for name in getattr(source.options, f"{option}_column")}
        for option in ("ignore", "text", "keep")
    )
    columns = [column for column in table.columns if column not in {id_column, *ignored, *table.index} - kept]
    answered = {*map(table.lookup, answers), table.find(names.SPLITS), table.find({"label", "labels"})} - kept
    if left_out := [column for column in columns if column in answered]:
        source.note(f"columns {listed(left_out)} hold the labels or the split, and are not features")
    advice = "; pass --text-column if it holds categories, or --ignore-column"
    steps = [
        partial(typed, table, column, "number" if schema else "text" if column in texts else None, advice)
        for column in columns
        if column not in answered
    ]
    ids, *values = all_of([partial(nodes.ids_of, table, id_column), *steps])
    if schema is not None:  # a model of a matrix knows no names, so the order decides
        return Features(pl.DataFrame(values).cast(pl.Float32).to_numpy(order="c", writable=True), ids, schema)
    if empty := [column.name for column in values if column is not None and not column.count()]:
        source.note(f"columns {listed(empty)} are empty, and are not features")
    if keys := [
        column.name for column in values if column is not None and column.name not in kept and is_identifier(column)
    ]:
        source.note(f"columns {listed(keys)} look like ids or row numbers, and are not features; see --keep-column")
    frame = pl.DataFrame([column for column in values if column is not None and column.name not in {*empty, *keys}])
    if not frame.width:
        raise ValueError(f"{source} has no features beside the ids and the labels: {listed(table.columns)}")
    return Features(frame, ids, schema_of(frame), kept)


def schema_of(frame: pl.DataFrame) -> Schema:
    return Schema("table", frame.columns, [type_of(column) for column in frame])


def _as_trained(table: Table, id_column: str | None, name: str, wanted: str) -> pl.Series:
    column = name if name in table.cells else None if name.isdecimal() else table.lookup(name)
    if column is None or column == id_column:
        raise ValueError(f"{table.source} lacks the column {name!r}, which the model was trained on")
    return typed(table, column, wanted, ", as it was in training").alias(name)

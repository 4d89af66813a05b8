"""Feature tables, matrices and JSON lists, without the columns that would hand the model its test answers."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprgat.reading import arrays, names
from pprgat.reading.data import KINDS, Schema
from pprgat.reading.formats import read_table
from pprgat.reading.ids import Nodes, Rows, factorize, positions
from pprgat.reading.sources import Source, all_of, listed
from pprgat.reading.tables import FEWEST_ROWS, Table
from pprgat.reading.values import typed

#: A copy may differ in one row, or in this share of the nodes outside the largest class.
MOST_DIFFERENCES = 0.05
LEAST_CORRELATION = 0.999


@dataclass
class Features(Rows):
    """`values` is a frame, or an array or CSR matrix of float32. A mapped file keeps its type."""

    #: None for a frame, which may yet lose columns.
    schema: Schema | None
    #: The columns that the user has said are features.
    kept: Collection[str] = ()


def read_features(source: Source, nodes: Nodes, schema: Schema | None, answers: list[str], mapped: bool) -> Features:
    """`schema` is that of a trained model. The columns called `answers` hold labels, and are left out."""
    kind = "matrix" if source.is_array else "lists" if source.format == ".json" else "table"
    if schema is not None and schema.kind != kind and (schema.kind, kind) != ("matrix", "table"):
        raise ValueError(f"{source} gives features as {KINDS[kind]}, but the model was trained on {KINDS[schema.kind]}")
    if kind == "table":
        features = _from_table(read_table(source, nodes.ids), nodes, schema, answers)
    else:
        features = _from_array(source, mapped) if kind == "matrix" else _from_lists(source, nodes, schema)
    if schema is not None and (width := features.values.shape[1]) != len(schema.names):
        raise ValueError(f"{source} has {width:,} features, but the model takes {len(schema.names):,}")
    return features


def _from_array(source: Source, mapped: bool) -> Features:
    array = arrays.read_array(source, "features", mapped)
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.shape[1]:
        raise ValueError(f"{source} must hold numbers of shape (nodes, features), not {array.dtype} {array.shape}")
    if sp.issparse(array):
        array = sp.csr_array(array, dtype=np.float32)
    elif not isinstance(array, np.memmap):
        array = np.asarray(np.ma.filled(array.astype(np.float32, copy=False), np.nan))
    return Features(source, array, arrays.stored_ids(source, array.shape[0]), Schema.numbered(array.shape[1]))


def _from_lists(source: Source, nodes: Nodes, schema: Schema | None) -> Features:
    """``{"node": [feature ids]}``: each listed feature is 1."""
    text = source.read_text()
    with source.parsing(ValueError, RecursionError):
        pairs = json.loads(text, object_pairs_hook=tuple)  # so that a repeated node is seen
    is_lists = isinstance(pairs, tuple) and {type(features) for _, features in pairs} == {list}
    entries = list(chain.from_iterable(features for _, features in pairs)) if is_lists else []
    if not entries or not set(map(type, entries)) <= {int, str}:
        source.fail('it must look like {"node id": [feature id, ...], ...}. Save values as a table or as .npy')
    ids = nodes.ids_of(Table.of(source, [pl.Series("id", [node for node, _ in pairs])]), "id")
    lengths = np.array([len(features) for _, features in pairs])
    known, columns = factorize([pl.Series(entries, strict=False)])
    if schema is not None:
        found = positions(known, trained := pl.Series(schema.names, dtype=pl.String))
        if len(unseen := known.filter(found < 0)):
            source.note(f"feature ids that the model was not trained on are unused: {listed(unseen)}")
        known, columns = trained, found[columns]
    elif len(lengths) > 9 and lengths.min() == lengths.max() > 2 * len(known):
        source.fail("the lists look like values, not feature ids. Save values as a table or as .npy")
    rows = np.repeat(np.arange(len(pairs), dtype=np.int32), lengths)[columns >= 0]
    present = sp.csr_array((np.ones(len(rows), bool), (rows, columns[columns >= 0])), shape=(len(pairs), len(known)))
    return Features(source, present.astype(np.float32), ids, Schema("lists", known.to_list(), []))


def _from_table(table: Table, nodes: Nodes, schema: Schema | None, answers: list[str]) -> Features:
    source, id_column = table.source, nodes.id_column(table)
    if schema is not None and schema.kind == "table":
        steps = [partial(_as_trained, table, id_column, *pair) for pair in zip(schema.names, schema.types, strict=True)]
        ids, *values = all_of([partial(nodes.ids_of, table, id_column), *steps])
        return Features(source, pl.DataFrame(values), ids, schema)
    ignored, texts, kept = (
        {table.column(name, f"--{option}-column") for name in getattr(source.options, f"{option}_column")}
        for option in ("ignore", "text", "keep")
    )
    columns = [column for column in table.columns if column not in ({id_column, *ignored, *table.index} - kept)]
    answered = {*(table.lookup(name) for name in answers), table.find(names.SPLITS), table.find({"label", "labels"})}
    if left_out := [column for column in columns if column in answered - kept]:
        source.note(f"columns {listed(left_out)} hold the labels or the split, and are not features")
    advice = "; pass --text-column if it holds categories, or --ignore-column"
    wanted = dict.fromkeys(columns, "number") if schema else dict.fromkeys(texts, "text")
    steps = [partial(typed, table, name, wanted.get(name), advice) for name in columns if name not in left_out]
    ids, *values = all_of([partial(nodes.ids_of, table, id_column), *steps])
    if schema is not None:  # a model of a matrix knows no names, so the order decides
        return Features(source, pl.DataFrame(values).cast(pl.Float32).to_numpy(order="c", writable=True), ids, schema)
    if idle := [one.name for one in values if one.name not in kept and (not one.count() or is_identifier(one))]:
        source.note(f"columns {listed(idle)} hold ids, row numbers or nothing, and are not features; see --keep-column")
    if len(idle) == len(values):
        raise ValueError(f"{source} has no features beside the ids and the labels: {listed(table.columns)}")
    return Features(source, pl.DataFrame([column for column in values if column.name not in idle]), ids, None, kept)


def _as_trained(table: Table, id_column: str | None, name: str, wanted: str) -> pl.Series:
    column = name if name in table.cells else None if name.isdecimal() else table.lookup(name)
    if column is None or column == id_column:
        raise ValueError(f"{table.source} lacks the column {name!r}, which the model was trained on")
    return typed(table, column, wanted, ", as it was in training").alias(name)


def is_identifier(values: pl.Series) -> bool:
    """Whether a column tells rows apart and no more. In a table that is sorted by class, it would give that away."""
    if values.dtype == pl.String:  # free text has spaces, or is in a script without them
        is_distinct = len(values) >= FEWEST_ROWS and values.n_unique() == len(values)
        return is_distinct and not values.str.contains(r"[\s\p{Han}\p{Thai}]").any()
    if not values.dtype.is_numeric() or (values != values.floor()).any():
        return False
    is_named = not {"id", "idx", "node", "row"}.isdisjoint(names.words(values.name)[-1:])
    is_numbering = is_named or np.ptp(values.cast(pl.Float64).to_numpy()) == len(values) - 1
    return names.is_saved_index(values.name) or (is_numbering and values.n_unique() == len(values) >= FEWEST_ROWS)


def without_copies(source: Source, frame: pl.DataFrame, labels: np.ndarray, kept: Collection[str]) -> pl.DataFrame:
    """Leave out each column that repeats the classes or a target under any names or units, in nearly all rows."""
    table, is_measured = labels.reshape(len(labels), -1), labels.dtype.kind == "f"
    rows = np.random.default_rng(0).permutation(
        np.flatnonzero((~np.isnan(table) if is_measured else table >= 0).any(1))
    )
    # With several labels, a column may repeat their combination.
    answers = table[rows].T if is_measured else [pl.from_numpy(table[rows], orient="row").hash_rows().to_numpy()]
    columns = [column for column in frame if column.name not in kept and not column.dtype.is_nested()]
    suspects = [(one, known) for one in columns for known in answers if _is_copy(one[rows[:500]], known[:500], 4)]
    copies = list(dict.fromkeys(one.name for one, known in suspects if _is_copy(one[rows], known)))
    if len(copies) == frame.width:
        raise ValueError(f"{source} only repeats the labels, in {listed(copies)}. Leave it out, or pass --keep-column")
    if copies:
        source.note(f"columns {listed(copies)} repeat the labels, and are not features; see --keep-column")
    return pl.DataFrame([column for column in frame if column.name not in copies])


def _is_copy(values: pl.Series, answers: np.ndarray, slack: int = 1) -> bool:
    """With more `slack`, whether a sample leaves it possible."""
    pairs = pl.DataFrame({"value": values, "answer": answers}, nan_to_null=True).drop_nulls()
    sizes = pairs["answer"].unique_counts().to_numpy()
    if (outside := len(pairs) - sizes.max(initial=0)) < FEWEST_ROWS:
        return slack > 1
    spared = slack * max(1, int(MOST_DIFFERENCES * outside))
    if answers.dtype.kind == "f":  # a copy of a target puts the rows in the same order, or in the reverse one
        ranks = pairs.select(pl.all().rank() - (pl.len() + 1) / 2).to_numpy().T
        fitting = ranks[:, np.argsort(abs(ranks[0] * np.sign(ranks[0] @ ranks[1]) - ranks[1]))[:-spared]]
        return bool(fitting.std(axis=1).all() and abs(np.corrcoef(fitting)[0, 1]) > LEAST_CORRELATION)
    counts = pairs.group_by("value", "answer").len().sort("len", "value", "answer", descending=True)
    matched = counts.filter(pl.col("value").is_first_distinct(), pl.col("answer").is_first_distinct())["len"].sum()
    return len(pairs) - matched <= spared and (slack > 1 or 2 * len(sizes) <= len(pairs))

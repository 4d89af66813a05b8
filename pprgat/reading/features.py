"""Feature tables, matrices, and JSON lists of feature ids."""

import gc
import json
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore._helpers import checks
from pprcore._helpers.sparse import BLOCK
from pprgat.reading import arrays
from pprgat.reading.ids import factorize, positions
from pprgat.reading.options import Options
from pprgat.reading.tables import NO_VALUE, SPLIT_NAMES, Note, Table, listed, plain, read_table
from pprgat.reading.text import kind_of, read_text

KINDS = {"matrix": "a matrix", "lists": "lists of feature ids", "table": "a table"}
#: What pandas and R leave of a table's row numbers. In a table sorted by class, they would give it away.
INDEX_NAMES = {"column 1", "Unnamed: 0", "__index_level_0__"}
MOST_CATEGORIES = 1000
FLOAT32_MAX = float(np.finfo(np.float32).max)


class Schema(NamedTuple):
    """What each feature means, so that another file can be read into the same order."""

    #: "table", "lists" or "matrix".
    kind: str
    #: The column's name or number, or the feature id.
    names: Sequence[str]
    #: For a column of text, one feature per category; None for a number.
    categories: Sequence[str | None]

    @classmethod
    def numbered(cls, width: int) -> "Schema":
        return cls("matrix", list(map(str, range(width))), [None] * width)


class Features(NamedTuple):
    #: Float32, dense or CSR; a mapped file keeps its type. NaN is a missing value.
    values: Any
    #: None for a matrix, whose rows are numbered once the other files are known.
    ids: pl.Series | None
    schema: Schema


def read_features(
    path: Path,
    options: Options,
    note: Note,
    nodes: pl.Series,
    schema: Schema | None,
    answers: Collection[str],
    mapped: bool = False,
) -> Features:
    """`schema` is that of a trained model. The columns called `answers` hold labels, and are left out."""
    kind = "matrix" if arrays.is_array_file(path) else "lists" if kind_of(path) == ".json" else "table"
    if schema is not None and (schema.kind, kind) == ("matrix", "table"):  # without names, the order decides
        features = read_features(path, options, note, nodes, None, answers)
        _check_width(path, len(features.schema.names), schema)
        return features
    if schema is not None and schema.kind != kind:
        raise ValueError(f"{path} gives features as {KINDS[kind]}, but the model was trained on {KINDS[schema.kind]}")
    if kind == "matrix":
        return _from_array(path, options, schema, mapped)
    if kind == "lists":
        return _from_lists(path, note, schema)

    def needed_as_text(head: Table) -> set[str]:
        pairs = zip(schema.names, schema.categories, strict=True) if schema else ()
        categorical = {head.lookup(name) for name, category in pairs if category is not None}
        return {head.id_column(options.id_column), *filter(None, categorical)}

    return _from_table(
        read_table(path, note, nodes, needed_as_text=needed_as_text), options, note, nodes, schema, answers
    )


def _check_width(path: Path, width: int, schema: Schema | None) -> None:
    if schema is not None and len(schema.names) != width:
        raise ValueError(f"{path} has {width:,} features, but the model takes {len(schema.names):,}")


def _from_array(path: Path, options: Options, schema: Schema | None, mapped: bool) -> Features:
    array = arrays.read_array(path, "features", mapped)
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.shape[1]:
        raise ValueError(f"{path} must hold numbers of shape (nodes, features), not {array.dtype} {array.shape}")
    _check_width(path, array.shape[1], schema)
    checks.fits_memory(256 * max(array.shape), f"{path}, of shape {array.shape},")
    with np.errstate(over="ignore"):
        if sp.issparse(array):
            array = sp.csr_array(array, dtype=np.float32)
        elif not isinstance(array, np.memmap):
            array = array.astype(np.float32, copy=False)
        _check_finite(path, array, options.fill_missing)
    return Features(array, None, Schema.numbered(array.shape[1]))


def _check_finite(path: Path, values: Any, fill_missing: bool) -> None:
    """A few rows at a time, since a mapped file may be larger than memory."""
    rows = values.data[:, None] if sp.issparse(values) else values
    size = max(1, BLOCK // rows.shape[1])
    for start in range(0, len(rows), size):
        block = np.asarray(rows[start : start + size], np.float32)
        faulty = np.isinf(block) if fill_missing else ~np.isfinite(block)
        if faulty.any():
            at, value = start + np.argwhere(faulty)[0, 0], block[faulty][0]
            row = values.indptr.searchsorted(at, "right") - 1 if sp.issparse(values) else at
            advice = "; pass --fill-missing to use the feature's mean" if np.isnan(value) else ""
            raise ValueError(f"{path}, row {row} (counting from 0): a feature is {value}{advice}")


@contextmanager
def _without_collector() -> Iterator[None]:
    """Python's cycle collector would take two thirds of the time in which JSON's lists are built."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_collector()
def _from_lists(path: Path, note: Note, schema: Schema | None) -> Features:
    """``{"node": [feature ids]}``: each listed feature is 1."""
    text = read_text(path)
    try:
        # Pairs as a tuple, so that a repeated node is seen.
        pairs = json.loads(text, object_pairs_hook=tuple, parse_float=_no_fraction)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    except TypeError as error:
        raise ValueError(f"{path}: {error}") from None
    if not isinstance(pairs, tuple) or not pairs:
        raise ValueError(f'{path} must look like {{"node id": [feature id, ...], ...}}')
    ids, lists = pl.Series([node for node, _ in pairs]), [features for _, features in pairs]
    entries = _feature_ids(lists)
    if entries is None:
        node = next(node for node, features in pairs if _feature_ids([features]) is None)
        raise ValueError(f"{path}: node {node!r} must have a list of feature ids, each a whole number or a string")
    if ids.is_duplicated().any():
        raise ValueError(f"{path}: node {ids.filter(ids.is_duplicated())[0]!r} is listed twice")
    lengths = np.fromiter(map(len, lists), np.int64)
    names, columns = factorize([entries])
    if schema is not None:
        found = positions(names, trained := pl.Series(schema.names, dtype=pl.String))
        if len(unseen := names.filter(found < 0)):
            note(f"{path}: feature ids that the model was not trained on are unused: {listed(unseen)}")
        names, columns = trained, found[columns]
    if not len(names):
        raise ValueError(f"{path} lists no features")
    if schema is None and len(lengths) > 9 and lengths.min() == lengths.max() > 2 * len(names):
        raise ValueError(f"{path}: the lists look like values, not feature ids. Save values as a table or as .npy")
    rows = np.repeat(np.arange(len(ids), dtype=np.int32), lengths)[columns >= 0]
    present = sp.csr_array((np.ones(len(rows), bool), (rows, columns[columns >= 0])), shape=(len(ids), len(names)))
    return Features(present.astype(np.float32), ids, Schema("lists", names.to_list(), [None] * len(names)))


def _feature_ids(lists: list[Any]) -> pl.Series | None:
    """The lists end to end, unless something else than whole numbers and strings is in them."""
    if set(map(type, lists)) != {list}:
        return None
    entries = list(chain.from_iterable(lists))
    types = set(map(type, entries))
    if types == {int}:
        with suppress(OverflowError):
            return pl.Series(np.fromiter(entries, np.int64, len(entries)))
    return pl.Series(list(map(str, entries)), dtype=pl.String) if types <= {int, str} else None


def _no_fraction(text: str) -> None:
    raise TypeError(f"{text} is not a feature id. Save feature values as a table or as .npy")


def _from_table(
    table: Table, options: Options, note: Note, nodes: pl.Series, schema: Schema | None, answers: Collection[str]
) -> Features:
    id_column = table.id_column(options.id_column)
    ids = table.distinct_ids(id_column)
    if plain(ids[-1]) in ("total", "sum", "grandtotal") and ids[-1] not in nodes:
        table.fail(-1, f"{ids[-1]!r} is in no edge, and looks like a row of totals. Remove it")
    clean = _clean_columns(table)
    if schema is None:
        ignored = {table.column(name, "--ignore-column") for name in options.ignore_column}
        answered = {table.lookup(name) for name in answers} | {table.find(SPLIT_NAMES), table.find(("label", "labels"))}
        if left_out := [column for column in table.columns if column in answered - {id_column}]:
            note(f"{table.path}: columns {listed(left_out)} hold the labels or the split, and are not features")
        if indexes := [column for column in table.columns if column in INDEX_NAMES - {id_column}]:
            note(f"{table.path}: columns {listed(indexes)} are a saved index, and are not features")
        skipped = {id_column, *ignored, *left_out, *indexes}
        schema = _schema_of(table, [column for column in table.columns if column not in skipped], clean, note)

    groups: dict[str, list[int]] = {}
    for feature, name in enumerate(schema.names):
        groups.setdefault(name, []).append(feature)
    checks.fits_memory(12 * len(ids) * len(schema.names), f"{table.path}, with {len(schema.names):,} features,")
    if not any(schema.categories) and groups.keys() <= clean.keys() - {id_column}:
        numbers = pl.DataFrame([clean[name] for name in groups])
        return Features(numbers.to_numpy(order="c", writable=True), ids, schema)
    values = np.zeros((len(ids), len(schema.names)), np.float32, order="F")
    known = set(table.columns)
    for name, features in groups.items():
        column = name if name in known else None if name.isdecimal() and table.named else table.lookup(name)
        if column is None or column == id_column:
            raise ValueError(f"{table.path} lacks the column {name!r}, which the model was trained on")
        if schema.categories[features[0]] is None:
            values[:, features[0]] = (
                clean[column].to_numpy() if column in clean else _numbers(table, column, options.fill_missing)
            )
            continue
        cells = _categories(table, column)
        found = positions(cells, pl.Series([schema.categories[feature] for feature in features]))
        if len(unseen := cells.filter(found < 0).drop_nulls().unique(maintain_order=True)):
            note(f"{table.path}: column {column!r} has values that the model was not trained on: {listed(unseen)}")
        values[found >= 0, np.array(features)[found[found >= 0]]] = 1
    return Features(np.ascontiguousarray(values), ids, schema)


def _clean_columns(table: Table) -> dict[str, pl.Series]:
    """The columns of finite numbers alone. One cast of them all is far faster than a look at each of thousands."""
    columns = table.cells.get_columns()[:-1]
    texts = pl.DataFrame([column for column in columns if column.dtype in (pl.String, pl.Boolean)])
    numbers = texts.cast(pl.Float32, strict=False).get_columns()
    numbers += [column.cast(pl.Float32, strict=False) for column in columns if column.dtype.is_numeric()]
    return {column.name: column for column in numbers if not column.has_nulls() and math.isfinite(column.sum())}


def _schema_of(table: Table, columns: list[str], clean: Collection[str], note: Note) -> Schema:
    pairs: list[tuple[str, str | None]] = []
    unused = []
    for column in columns:
        if column in clean:
            pairs.append((column, None))
        elif table.cells[column].null_count() == table.cells.height:
            unused.append(column)
        elif _holds_numbers(table, column):
            pairs.append((column, None))
        else:
            categories = _categories(table, column).unique().sort()
            if not 1 < len(categories) <= min(MOST_CATEGORIES, max(2, table.cells.height / 2)):
                unused.append(column)
            else:
                pairs += [(column, category) for category in categories.drop_nulls()]
    if not pairs:
        raise ValueError(f"{table.path} has no column of numbers or categories beside the ids: {listed(table.columns)}")
    if unused:
        note(f"{table.path}: unused columns, which hold free text or never vary: {listed(unused)}")
    return Schema("table", [name for name, _ in pairs], [category for _, category in pairs])


def _holds_numbers(table: Table, column: str) -> bool:
    """Most cells begin like a number. The others are then faults to report, not categories."""
    cells = table.cells[column]
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return True
    sample = table.texts(column).drop_nulls().head(200)
    sample = sample.filter(~sample.str.to_lowercase().is_in(NO_VALUE))
    return 2 * sample.str.contains(r"^[-+(\p{Sc} ]*[.,]?\d").sum() >= len(sample)


def _categories(table: Table, column: str) -> pl.Series:
    return table.texts(column).str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")


def _numbers(table: Table, column: str, fill_missing: bool) -> np.ndarray:
    values = table.numbers(column, "; pass --ignore-column to leave a column out")
    table.refuse(values.abs() > FLOAT32_MAX, lambda row: f"{values[row]:g} in column {column!r} is too large")
    if not fill_missing:
        table.refuse(
            values.is_null(), lambda row: f"no value in column {column!r}; pass --fill-missing to use its mean"
        )
    return values.to_numpy()

"""Labels and splits."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprgat.columns.labels import encode
from pprgat.reading import arrays
from pprgat.reading.ids import are_distinct, hint, in_order, look_alikes, loosely, positions
from pprgat.reading.options import Options
from pprgat.reading.tables import LABEL_NAMES, NO_VALUE, SPLIT_NAMES, Note, Table, listed, read_table

PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}
#: As pandas writes a list of classes.
WRITTEN_LIST = r"\[.*\]"


class Labels(NamedTuple):
    #: Class indices (rows,) or 0 and 1 (rows, labels); -1 where there is no label.
    codes: np.ndarray
    classes: list[str]
    #: None for an array, whose rows are numbered once the other files are known.
    ids: pl.Series | None
    #: The named columns that hold the labels.
    columns: list[str]


def read_labels(path: Path, options: Options, note: Note, nodes: pl.Series) -> Labels:
    if arrays.is_array_file(path):
        return _from_array(path)
    table = read_table(path, note, nodes)
    id_column = table.id_column(options.id_column)
    columns = [table.column(name, "--label-column") for name in options.label_column]
    columns = columns or _label_columns(table, id_column, note)
    if id_column in columns:
        raise ValueError(f"{path}: column {id_column!r} cannot hold both ids and labels; see --id-column")
    if len(columns) > 1:
        codes, ids = _indicators(table, columns, options.multi_label), table.distinct_ids(id_column)
        return Labels(codes, columns, ids, columns if table.named else [])
    return _from_names(table, id_column, columns[0], options, note)


def _label_columns(table: Table, id_column: str, note: Note) -> list[str]:
    others = [column for column in table.columns if column not in (id_column, table.find(SPLIT_NAMES))]
    others = [column for column in others if table.cells[column].null_count() < table.cells.height]
    if not others:
        raise ValueError(f"{table.path} has no labels beside the ids in column {id_column!r}")
    if (usual := table.find(LABEL_NAMES)) in others:
        return [usual]
    if len(others) == 1 or all(table.texts(column).str.contains(r"^[01](\.0*)?$").all() for column in others):
        return others
    repeating = [column for column in others if 2 * table.cells[column].n_unique() <= table.cells.height]
    if len(repeating) != 1:
        raise ValueError(f"{table.path}: any of {listed(others, 20)} may hold the labels. Pass --label-column")
    note(f"{table.path}: labels are taken from column {repeating[0]!r}, the only one whose values repeat")
    return repeating


def _indicators(table: Table, columns: list[str], multi_label: bool) -> np.ndarray:
    """One column of 0 and 1 per label."""
    values = pl.DataFrame([table.numbers(column, "; several label columns must hold 0 and 1") for column in columns])
    empty = values.select(pl.all_horizontal(pl.all().is_null())).to_series()
    faulty = values.select(pl.any_horizontal(~pl.all().is_in([0.0, 1.0]).fill_null(False))).to_series() & ~empty
    table.refuse(faulty, lambda row: "with several label columns, each must hold 0 or 1, or all be empty")
    codes = values.fill_null(-1).to_numpy().astype(np.int8)
    return codes if multi_label else _without_one_hot(codes)


def _without_one_hot(codes: np.ndarray) -> np.ndarray:
    known = codes[:, 0] >= 0
    return np.where(known, codes.argmax(axis=1), -1) if (codes[known].sum(axis=1) == 1).all() else codes


def _from_names(table: Table, id_column: str, column: str, options: Options, note: Note) -> Labels:
    ids = table.ids(id_column)
    cells = table.cells[column]
    if isinstance(cells.dtype, pl.List):
        names = cells.cast(pl.List(pl.String)).list.join("|").replace("", None)
    else:
        names = table.texts(column)
    distinct = _distinct(names)
    if not "".join(distinct).isascii():
        distinct = _distinct(names := names.str.normalize("NFC"))
    if absent := _placeholders(table, names, distinct, options, note):
        distinct = _distinct(names := names.replace(absent, None))
    written = _are_written_lists(distinct)
    several = options.multi_label or written or isinstance(cells.dtype, pl.List) or _lists_classes(distinct)
    rows = pl.DataFrame([ids.alias("id"), names.alias("name")]).with_row_index("row")
    if several:
        between = "[|]" if isinstance(cells.dtype, pl.List) else "[|;,]" if options.multi_label or written else "[|;]"
        parts = pl.col("name").str.replace_all(between, "|").str.split("|")
        rows = rows.with_columns(parts).explode("name").with_columns(pl.col("name").str.strip_chars(" []'\""))
        distinct = _distinct(rows["name"])
    if rows["name"].has_nulls() or "" in distinct:
        rows = rows.filter(pl.col("name") != "")
    if repeats := not are_distinct(ids):
        rows = rows.unique(["id", "name"], keep="first", maintain_order=True)
    if rows.is_empty():
        raise ValueError(f"{table.path}: no node has a label in column {column!r}")
    classes = pl.Series(sorted(filter(None, distinct)), dtype=pl.String)
    if len(look_alikes(classes)):
        _check_spellings(table, rows)
    if repeats and not several and len(conflicts := rows.filter(~pl.col("id").is_first_distinct())):
        row, node, name = conflicts.row(0)
        table.fail(row, f"{node!r} gets a second label, {name!r}. Pass --multi-label if a node may have several")

    ids = ids.unique(maintain_order=True) if repeats else ids
    if "".join(distinct).isdecimal():
        classes = in_order([classes])
    nodes, found = positions(rows["id"], ids), positions(rows["name"], classes)
    codes = np.full((len(ids), len(classes)) if several else len(ids), -1, np.int8 if several else np.int64)
    if several:
        codes[nodes] = 0
        codes[nodes, found] = 1
    else:
        codes[nodes] = found
    return Labels(codes, classes.to_list(), ids, [column] if table.named else [])


def _distinct(names: pl.Series) -> list[str]:
    return [name for name in names.unique().to_list() if name is not None]


def _placeholders(table: Table, names: pl.Series, distinct: list[str], options: Options, note: Note) -> list[str]:
    """The names that mean no label."""
    if options.unlabelled:
        absent = [name for name in distinct if name in options.unlabelled]
    else:
        absent = [name for name in distinct if name.lower() in ("-1", "-1.0", "nan")]
        if doubtful := [name for name in distinct if name.lower() in NO_VALUE and name not in absent]:
            table.refuse(
                names.is_in(doubtful),
                lambda row: (
                    f"{names[row]!r} may be a class or mean no label. "
                    f"Pass --unlabelled {names[row]!r}, or --unlabelled '' to keep it as a class"
                ),
            )
    if absent:
        note(f"{table.path}: {names.is_in(absent).sum():,} rows marked {listed(sorted(absent))} have no label")
    return absent


def _are_written_lists(distinct: list[str]) -> bool:
    """Whether the cells look like ``['cat', 'dog']``. Without quotes, ``[0, 5]`` may name a range."""
    bracketed = all(re.fullmatch(WRITTEN_LIST, name) for name in distinct)
    return bracketed and any(re.search(r"""['"], ?['"]""", name) for name in distinct)


def _lists_classes(distinct: list[str]) -> bool:
    """Whether some cell is made of other cells, as ``cat|dog`` beside ``cat``. Commas also occur within names."""
    seen = set(distinct)
    for name in distinct:
        for piece in re.findall("[^|;]+", name) if "|" in name or ";" in name else ():
            if piece.strip() in seen:
                return True
            seen.add(piece.strip())
    return False


def _check_spellings(table: Table, rows: pl.DataFrame) -> None:
    """Two spellings of a class would train as two classes. Single letters may differ in case on purpose."""
    first = rows.unique("name", keep="first", maintain_order=True).filter(~pl.col("name").str.contains(r"^\pL$"))
    first = first.with_columns(loose=loosely(first["name"]))
    if len(later := first.filter(~pl.col("loose").is_first_distinct())):
        row, _, name, loose = later.row(0)
        earlier = first.filter(pl.col("loose") == loose)["name"][0]
        table.fail(row, f"the class {name!r} differs from {earlier!r} in spelling only. Write them alike")


def _from_array(path: Path) -> Labels:
    array = arrays.read_array(path, "labels")
    try:
        codes, classes = encode(array.toarray() if sp.issparse(array) else array)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
    names: Any = arrays.stored(path, "class_names", pickled_is_absent=True)
    if names is not None and classes.dtype.kind in "iu" and 0 <= classes.min() <= classes.max() < len(names):
        classes = names[classes]
    return Labels(codes if codes.ndim == 1 else _without_one_hot(codes), list(map(str, classes)), None, [])


def read_split(path: Path, ids: pl.Series, options: Options, index: int, note: Note) -> np.ndarray:
    """For each node 0 (train), 1 (validation), 2 (test) or -1 (none of them)."""
    parts = np.full(len(ids), -1)
    if arrays.is_array_file(path):
        for part, name in enumerate(("train", "val", "test")):
            masks = arrays.stored(path, f"{name}_masks", f"{name}_mask")
            if masks is None and part:
                continue
            if masks is None or masks.dtype != bool or masks.shape[-1:] != (len(ids),):
                raise ValueError(f"{path} needs '{name}_mask' or '{name}_masks', True or False for {len(ids):,} nodes")
            masks = masks.reshape(-1, len(ids))
            if index >= len(masks):
                raise ValueError(f"{path} holds {len(masks)} splits, so --split-index must be below {len(masks)}")
            if (parts[masks[index]] >= 0).any():
                raise ValueError(f"{path}: the {name} mask overlaps another")
            parts[masks[index]] = part
        rows = positions(ids, arrays.row_ids(path, len(ids), ids, options.first_id, False))
        if (rows < 0).any():
            raise ValueError(
                f"{path} has no entry for node {ids.filter(rows < 0)[0]!r}. Name its rows in an array 'ids'"
            )
        return parts[rows]

    table = read_table(path, note, ids)
    nodes = table.distinct_ids(table.id_column(options.id_column))
    names = table.texts(table.find(SPLIT_NAMES) or table.columns[-1])
    found = names.str.to_lowercase().replace_strict(PARTS, default=None, return_dtype=pl.Int8)
    table.refuse(found.is_null() & names.is_not_null(), lambda row: f"{names[row]!r} is not train, val or test")
    at = positions(nodes, ids)
    table.refuse(pl.Series(at < 0), lambda row: f"{nodes[row]!r} is not a node{hint(nodes[row], ids)}")
    parts[at] = found.fill_null(-1).to_numpy()
    return parts

"""Labels."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore._helpers import checks
from pprgat.reading import arrays, names
from pprgat.reading.formats import read_table
from pprgat.reading.frames import from_columns, to_series
from pprgat.reading.ids import look_alikes, loosely, numbered, positions
from pprgat.reading.nodes import Nodes
from pprgat.reading.options import TaskName
from pprgat.reading.sources import Source, all_of, listed
from pprgat.reading.tables import Table
from pprgat.reading.targets import DOUBTFUL, read_targets, task_of
from pprgat.reading.values import typed

WHOLE = r"-?\d+([.,]0+)?"


class Labels(NamedTuple):
    #: As in `GraphData`, but in the order of the input's rows.
    values: np.ndarray
    #: Those of the classes or of the targets.
    names: list[str]
    #: None where the rows are numbered once the other files are known.
    ids: pl.Series | None
    task: TaskName = "classification"
    #: The columns that hold the labels, and whether those are names rather than numbers.
    columns: Sequence[str] = ()
    named: bool = False


def read_labels(source: Source, nodes: Nodes) -> Labels:
    if source.is_array:
        return _from_array(source)
    options = source.options
    table = read_table(source, nodes.ids, ragged=options.multi_label)
    id_column = nodes.id_column(table)
    columns = [table.column(name, "--label-column") for name in options.label_column]
    columns = columns or _label_columns(table, id_column)
    if id_column in columns:
        source.fail(f"column {id_column!r} cannot hold both ids and labels; see --id-column")
    labels = _from_columns(table, columns, task_of(table, columns), partial(nodes.ids_of, table, id_column))
    return labels._replace(columns=columns, named=table.named)


def _from_array(source: Source) -> Labels:
    array = arrays.read_array(source, "labels")
    array = array.toarray() if sp.issparse(array) else array
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUSO" or not array.size:
        source.fail(f"labels must have shape (nodes,) or (nodes, classes), not {array.dtype} {array.shape}")
    columns = enumerate(array.reshape(len(array), -1).T)
    table = from_columns(source, [to_series(str(at), column) for at, column in columns])
    titles = arrays.stored(source, "class_names", pickled_is_absent=True)
    task = task_of(table, table.columns) if titles is None else source.options.task or "classification"
    labels = _from_columns(table, table.columns, task, lambda distinct: arrays.stored_ids(source, len(array)))
    if titles is not None and all(name.isdecimal() and int(name) < len(titles) for name in labels.names):
        return labels._replace(names=[str(titles[int(name)]) for name in labels.names])
    return labels


def _from_columns(table: Table, columns: list[str], task: TaskName, ids: Callable[[bool], pl.Series | None]) -> Labels:
    """`ids` is told whether each node may have only one row."""
    if task == "regression":
        values, nodes = all_of([partial(read_targets, table, columns), partial(ids, True)])
        return Labels(values, columns, nodes, task)
    if len(columns) > 1 and (not table.source.options.multi_label or _are_flags(table, columns)):
        values, nodes = all_of([partial(_from_flags, table, columns), partial(ids, True)])
        return Labels(values, columns, nodes)
    if len(columns) > 1:
        return _from_names(table, ids(False), pl.select(pl.concat_list(map(table.texts, columns))).to_series())
    cells = table.cells[columns[0]]
    is_list = isinstance(cells.dtype, pl.List | pl.Array)
    return _from_names(table, ids(False), cells.cast(pl.List(pl.String)) if is_list else table.texts(columns[0]))


def _label_columns(table: Table, id_column: str | None) -> list[str]:
    skipped = id_column, table.find(names.SPLITS), *table.index
    others = [column for column in table.columns if column not in skipped and table.cells[column].count()]
    if not others:
        raise ValueError(f"{table.source} has no labels beside the ids in column {id_column!r}")
    usual = [column for column in others if names.plain(column) in names.LABELS]
    if len(usual := [column for column in usual if names.plain(column) == "label"] or usual) == 1:
        return usual
    takes_all = table.source.options.task == "regression" or (table.source.options.multi_label and not table.named)
    if len(others) == 1 or takes_all or _are_flags(table, others):
        return others
    cells = [table.cells[column] for column in others]
    if table.named:
        found, sign = [column for column in cells if 2 * column.n_unique() <= len(column)], "whose values repeat"
    else:
        found, sign = [column for column in cells if not column.str.contains(r"^[-+.]?\d").any()], "of words"
    if len(found) != 1 or usual:
        several = "" if table.named else ", or --multi-label if each row lists a node's labels"
        table.source.fail(f"any of {listed(others, 20)} may hold the labels. Pass --label-column{several}")
    table.source.note(f"labels are taken from column {found[0].name!r}, the only one {sign}; see --label-column")
    return [found[0].name]


def _are_flags(table: Table, columns: list[str]) -> bool:
    """Whether they hold 0 and 1. Rows of several lengths without a header list classes."""
    if any(table.cells[column].dtype.is_nested() for column in columns):
        return False
    if not table.named and len({table.cells[column].count() for column in columns}) > 1:
        return False
    return all(table.texts(column).str.contains(r"(?i)^([01](\.0*)?|true|false)$").all() for column in columns)


def _from_flags(table: Table, columns: list[str]) -> np.ndarray:
    """One column of 0 and 1 per label. With exactly one 1 in each row, they are classes."""
    numbers = all_of(partial(typed, table, name, "number", "; several label columns hold 0 and 1") for name in columns)
    flags = pl.DataFrame(numbers).cast(pl.Float32).to_numpy()
    known = ~(np.isnan(flags) | (flags == -1)).all(axis=1)
    faulty = known & ~np.isin(flags, (0, 1)).all(axis=1)
    table.refuse(pl.Series(faulty), lambda row: "with several label columns, each must hold 0 or 1, or all be empty")
    if not table.source.options.multi_label and (flags[known].sum(axis=1) == 1).all():
        return np.where(known, flags.argmax(axis=1), -1)
    return np.where(known[:, None], flags, -1).astype(np.int8)


def _from_names(table: Table, ids: pl.Series | None, cells: pl.Series) -> Labels:
    """`cells` hold a class or several: as a list, or as text that lists them."""
    multi_label, given = table.source.options.multi_label, numbered(len(cells)) if ids is None else ids
    if cells.dtype == pl.String:
        distinct = cells.unique().drop_nulls().to_list()
        written = _are_written_lists(distinct)
        if multi_label or written or _lists_classes(distinct):
            cells = cells.str.replace_all("[;,]" if multi_label or written else ";", "|").str.split("|")
            cells = cells.list.eval(pl.element().str.strip_chars(" []'\""))
    several = cells.dtype != pl.String
    rows = pl.DataFrame({"id": given, "name": cells}).with_row_index("row")
    rows = (rows.explode("name") if several else rows).filter(pl.col("name") != "")
    spelled = rows["name"].unique()
    clean = spelled.str.normalize("NFC")
    if (clean.str.contains(f"^{WHOLE}$") | clean.str.to_lowercase().is_in(DOUBTFUL)).all():
        clean = clean.str.replace(r"[.,]0+$", "")  # pandas writes whole numbers so beside a gap
    rows = rows.with_columns(pl.col("name").replace(spelled, clean))
    rows = _without_placeholders(table, rows)
    if rows.is_empty():
        table.source.fail(f"no node has a label in column {cells.name!r}")
    if repeats := given.n_unique() < len(given):
        rows, given = rows.unique(["id", "name"], keep="first", maintain_order=True), given.unique(maintain_order=True)
    classes = rows["name"].unique().sort()
    all_of(
        [
            partial(_check_spellings, table, rows, classes),
            partial(_check_one_each, table, rows[: None if repeats and not several else 0]),
        ]
    )
    if not (numbers := classes.cast(pl.Float64, strict=False)).has_nulls():
        classes = classes.gather(numbers.arg_sort())
    nodes, found = positions(rows["id"], given), positions(rows["name"], classes)
    checks.fits_memory(2 * len(given) * len(classes) * several, f"{table.source}, with {len(classes):,} classes,")
    codes = np.full((len(given), len(classes)), -1, np.int8) if several else np.full(len(given), -1)
    codes[nodes] = 0 if several else found
    if several:
        codes[nodes, found] = 1
    return Labels(codes, classes.to_list(), None if ids is None else given)


def _without_placeholders(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """-1 means no label beside classes that count from 0. It is a class of its own in -1, 0, 1, so that is asked."""
    said, distinct = table.source.options.unlabelled, set(rows["name"].unique())
    absent = {name for name in distinct if name in said or f"{name}.0" in said or (not said and name.lower() == "nan")}
    others = distinct - absent - {"-1"}
    are_measured = any(re.fullmatch(r"-?\d*\.\d+", name) for name in others)
    signed = others == {"1"} or (others == {"0", "1"} and not table.source.is_array) or "-2" in others
    if not (said or signed or are_measured):
        absent |= distinct & {"-1"}
    if "" not in said and (doubtful := sorted(name for name in distinct - absent if name.lower() in DOUBTFUL)):
        doubtful = [name for name in doubtful if not (are_measured and re.fullmatch(WHOLE, name))]
        if len(first := rows.filter(pl.col("name").is_in(doubtful))["row"]):
            advice = " ".join(f"--unlabelled={name!r}" for name in sorted({*doubtful, *absent}))
            advice = f"Pass {advice} for no label, or --unlabelled '' to keep the classes"
            table.fail(first[0], f"{listed(doubtful)} may be a class or mean no label. {advice}")
    marked = rows["name"].is_in(absent)
    if absent:
        table.source.note(f"{marked.sum():,} rows marked {listed(sorted(absent))} have no label")
    return rows.filter(~marked)


def _are_written_lists(distinct: list[str]) -> bool:
    """Whether the cells look like ``['cat', 'dog']``. Without quotes, ``[0, 5]`` may name a range."""
    bracketed = all(re.fullmatch(r"\[.*\]", name) for name in distinct)
    return bracketed and any(re.search(r"""['"], ?['"]""", name) for name in distinct)


def _lists_classes(distinct: list[str]) -> bool:
    """Whether some cell is made of other cells, as ``cat|dog`` beside ``cat``. Commas also occur within names."""
    pieces = [piece.strip() for name in distinct for piece in re.findall("[^|;]+", name)]
    return len(set(pieces)) < len(pieces)


def _check_one_each(table: Table, rows: pl.DataFrame) -> None:
    if len(conflicts := rows.filter(~pl.col("id").is_first_distinct())):
        row, node, name = conflicts.row(0)
        table.fail(row, f"{node!r} gets a second label, {name!r}. Pass --multi-label if a node may have several")


def _check_spellings(table: Table, rows: pl.DataFrame, classes: pl.Series) -> None:
    """Two spellings of a class would train as two classes. Single letters may differ in case on purpose."""
    if len(look_alikes(classes.filter(~classes.str.contains(r"^\pL$")))):
        first = rows.unique("name", keep="first", maintain_order=True).filter(~pl.col("name").str.contains(r"^\pL$"))
        first = first.with_columns(loose=loosely(first["name"])).with_columns(earlier=pl.first("name").over("loose"))
        all_of(
            partial(table.fail, row, f"the class {name!r} differs from {earlier!r} in spelling only. Write them alike")
            for row, name, earlier in first.filter(pl.col("name") != pl.col("earlier"))["row", "name", "earlier"].rows()
        )

"""Labels."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore._helpers import checks
from pprgat.reading import arrays, names
from pprgat.reading.formats import read_table
from pprgat.reading.frames import to_series
from pprgat.reading.ids import Nodes, Rows, look_alikes, numbered, positions
from pprgat.reading.options import TaskName
from pprgat.reading.sources import Source, all_of, listed
from pprgat.reading.tables import Table
from pprgat.reading.targets import DOUBTFUL, read_targets, task_of
from pprgat.reading.values import typed


@dataclass
class Labels(Rows):
    #: Those of the classes or of the targets.
    names: list[str]
    task: TaskName = "classification"
    #: The columns that hold the labels. Without a header, their numbers.
    columns: list[str] = field(default_factory=list)


def read_labels(source: Source, nodes: Nodes) -> Labels:
    table = _from_array(source) if source.is_array else read_table(source, nodes.ids, source.options.multi_label)
    id_column = table.find({"id"}) if source.is_array else nodes.id_column(table)
    columns = [table.column(name, "--label-column") for name in source.options.label_column]
    if id_column in (columns := columns or _label_columns(table, id_column)):
        source.fail(f"column {id_column!r} cannot hold both ids and labels; see --id-column")
    titles = None
    with suppress(ValueError):  # some files pickle them
        titles = arrays.stored(source, "class_names")
    task = task_of(table, columns) if titles is None else source.options.task or "classification"
    if task == "regression" or (len(columns) > 1 and (not source.options.multi_label or _are_flags(table, columns))):
        read = read_targets if task == "regression" else _from_flags
        values, ids = all_of([partial(read, table, columns), partial(nodes.ids_of, table, id_column)])
        classes = columns
    else:
        values, ids, classes = _from_names(
            table, nodes.ids_of(table, id_column, distinct=False), _lists(table, columns)
        )
    if titles is not None and all(name.isdecimal() and int(name) < len(titles) for name in classes):
        classes = [str(titles[int(name)]) for name in classes]
    return Labels(source, values, ids, classes, task, [] if source.is_array else columns)


def _from_array(source: Source) -> Table:
    array = arrays.read_array(source, "labels")
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUSO" or 0 in array.shape:
        source.fail(f"labels must have shape (nodes,) or (nodes, classes), not {array.dtype} {array.shape}")
    checks.fits_memory(16.0 * np.prod(array.shape, dtype=float), f"{source}, of shape {array.shape},")
    array, ids = array.toarray() if sp.issparse(array) else array, arrays.stored_ids(source, array.shape[0])
    columns = [to_series(str(at), column) for at, column in enumerate(array.reshape(len(array), -1).T)]
    return Table.of(source, columns + ([] if ids is None else [ids.alias("id")]))


def _label_columns(table: Table, id_column: str | None) -> list[str]:
    skipped = id_column, table.find(names.SPLITS), *table.index
    others = [column for column in table.columns if column not in skipped and not names.is_saved_index(column)]
    if not others:
        raise ValueError(f"{table.source} has no labels beside the ids in column {id_column!r}")
    usual = [column for column in others if names.plain(column) in names.LABELS]
    if len(usual := [column for column in usual if names.plain(column) == "label"] or usual) == 1:
        return usual
    options = table.source.options
    takes_all = table.source.is_array or options.task == "regression" or (options.multi_label and not table.named)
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


def _lists(table: Table, columns: list[str]) -> pl.Series:
    """Each row's class as text or, if a node may have several, its list of them."""
    if len(columns) > 1:
        return pl.select(pl.concat_list(map(table.texts, columns))).to_series()
    if isinstance(table.cells[columns[0]].dtype, pl.List | pl.Array):
        return table.cells[columns[0]].cast(pl.List(pl.String))
    cells = table.texts(columns[0])
    distinct = cells.unique().drop_nulls()
    # As ['cat', 'dog']. Without quotes, [0, 5] may name a range.
    is_written = distinct.str.contains(r"^\[.*\]$").all() and distinct.str.contains("""['"], ?['"]""").any()
    # As cat|dog beside cat. Commas also occur within names.
    is_joined = distinct.str.extract_all("[^|;]+").explode().drop_nulls().str.strip_chars().is_duplicated().any()
    if (at_commas := table.source.options.multi_label or is_written) or is_joined:
        lists = cells.str.extract_all("[^|;,]+" if at_commas else "[^|;]+")
        return lists.list.eval(pl.element().str.strip_chars(" []'\""))
    return cells


def _from_names(
    table: Table, ids: pl.Series | None, cells: pl.Series
) -> tuple[np.ndarray, pl.Series | None, list[str]]:
    given, several = numbered(len(cells)) if ids is None else ids, cells.dtype != pl.String
    rows = pl.DataFrame({"id": given, "name": cells}).with_row_index("row")
    rows = (rows.explode("name") if several else rows).filter(pl.col("name") != "")
    spelled = rows["name"].unique()
    clean = spelled.str.normalize("NFC").str.replace(r"^(-?\d+)[.,]0+$", "${1}")  # pandas writes 1.0 beside a gap
    rows = _without_placeholders(table, rows.with_columns(pl.col("name").replace(spelled, clean)))
    if rows.is_empty():
        table.source.fail(f"no node has a label in column {cells.name!r}")
    given, classes = given.unique(maintain_order=True), rows["name"].unique().sort()
    all_of(
        [
            partial(_check_spellings, table, rows, classes),
            partial(_check_one_each, table, rows.clear() if several else rows),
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
    return codes, None if ids is None else given, classes.to_list()


def _without_placeholders(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """-1 means no label beside classes that count from 0. It is a class of its own in -1, 0, 1, so that is asked."""
    said, distinct = table.source.options.unlabelled, set(rows["name"].unique())
    absent = {name for name in distinct if name in said or f"{name}.0" in said or (not said and name.lower() == "nan")}
    others = distinct - absent - {"-1"}
    if not (said or others == {"1"} or (others == {"0", "1"} and not table.source.is_array) or "-2" in others):
        absent |= distinct & {"-1"}
    if "" not in said and (doubtful := sorted(name for name in distinct - absent if name.lower() in DOUBTFUL)):
        advice = " ".join(f"--unlabelled={name!r}" for name in sorted({*doubtful, *absent}))
        problem = f"may be a class or mean no label. Pass {advice} for no label, or --unlabelled '' to keep the classes"
        table.fail(rows.filter(pl.col("name").is_in(doubtful))["row"][0], f"{listed(doubtful)} {problem}")
    if (marked := rows["name"].is_in(absent)).any():
        table.source.note(f"{marked.sum():,} rows marked {listed(sorted(absent))} have no label")
    return rows.filter(~marked)


def _check_one_each(table: Table, rows: pl.DataFrame) -> None:
    for row, node, name in rows.filter(pl.col("name") != pl.first("name").over("id")).head(1).rows():
        table.fail(row, f"{node!r} gets a second label, {name!r}. Pass --multi-label if a node may have several")


def _check_spellings(table: Table, rows: pl.DataFrame, classes: pl.Series) -> None:
    """Two spellings of a class would train as two classes. Single letters may differ in case on purpose."""
    if len(alike := look_alikes(classes.filter(~classes.str.contains(r"^\pL$")))):
        firsts = rows.filter(pl.col("name").is_in(alike.implode()), pl.col("name").is_first_distinct())
        table.fail(firsts["row"][-1], f"the classes {listed(alike, 20)} differ in spelling only. Write them alike")

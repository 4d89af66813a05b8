"""Labels: classes, or numeric targets."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore._helpers import checks
from pprgat.reading import arrays, names
from pprgat.reading.formats import read_table
from pprgat.reading.ids import Nodes, Rows, look_alikes, numbered, positions
from pprgat.reading.options import TaskName
from pprgat.reading.sources import Source, all_of, listed
from pprgat.reading.splits import split_beside
from pprgat.reading.tables import FEWEST_ROWS, NO_VALUE, Table, to_series
from pprgat.reading.values import LOOKS, typed

SENTINELS = "-1", "-99", "-100", "-999", "-9999"
#: What may be a class, or stand for no label.
DOUBTFUL = {*NO_VALUE, *SENTINELS, "unknown", "unlabeled", "unlabelled", "missing", "undefined", "tbd"}
#: Whole numbers are classes if there are few of them, or if they count up from 0 or 1 without a gap, as codes do.
FEW_CLASSES, MOST_CODES = 20, 100


@dataclass
class Labels(Rows):
    #: Those of the classes or of the targets.
    names: list[str]
    task: TaskName = "classification"
    #: Reads the split from the same table, if that has one.
    split: Callable[[], Rows | None] = lambda: None


def read_labels(source: Source, nodes: Nodes, shared: bool, answers: list[str]) -> Labels:
    """If `shared`, the features come from the same table. `answers` gets the columns that must not be features."""
    table = _from_array(source) if source.is_array else read_table(source, nodes.ids, source.options.multi_label)
    id_column = table.find({"id"}) if source.is_array else nodes.id_column(table)
    columns = [table.column(name, "--label-column") for name in source.options.label_column]
    if id_column in (columns := columns or _label_columns(table, id_column, shared)):
        source.fail(f"column {id_column!r} cannot hold both ids and labels; see --id-column")
    answers += [column for column in columns if shared or not column.isdecimal()]
    task = _task_of(table, columns)
    if task == "regression" or (len(columns) > 1 and (not source.options.multi_label or _are_flags(table, columns))):
        steps = (partial(_numbers, table, column, task) for column in columns)
        ids, *numbers = all_of([partial(nodes.ids_of, table, id_column), *steps])
        values = np.column_stack(numbers) if len(numbers) > 1 else numbers[0]
        labels = Labels(source, values if task == "regression" else _from_flags(table, values), ids, columns, task)
    else:
        labels = _from_names(table, nodes.ids_of(table, id_column, distinct=False), _lists(table, columns))
    labels.split = partial(split_beside, table, partial(nodes.ids_of, table, id_column, distinct=False))
    with suppress(ValueError, TypeError, IndexError):  # most files have no such array, and some pickle it
        labels.names = [str(name) for name in arrays.stored(source, "class_names")[list(map(int, labels.names))]]
    return labels


def _from_array(source: Source) -> Table:
    array = arrays.read_array(source, "labels")
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUSO" or 0 in array.shape:
        source.fail(f"labels must have shape (nodes,) or (nodes, classes), not {array.dtype} {array.shape}")
    checks.fits_memory(16.0 * np.prod(array.shape, dtype=float), f"{source}, of shape {array.shape},")
    array, ids = array.toarray() if sp.issparse(array) else array, arrays.stored_ids(source, array.shape[0])
    columns = [to_series(str(at), column) for at, column in enumerate(array.reshape(len(array), -1).T)]
    return Table.of(source, columns + ([] if ids is None else [ids.alias("id")]))


def _label_columns(table: Table, id_column: str | None, shared: bool) -> list[str]:
    options, skipped = table.source.options, (id_column, table.find(names.SPLITS), *table.index)
    others = [column for column in table.columns if column not in skipped and not names.is_saved_index(column)]
    if not others:
        raise ValueError(f"{table.source} has no labels beside the ids in column {id_column!r}")
    numeric = {name for name in others if re.match(r"-?\d", str(table.cells[name].drop_nulls().first()))}
    words = [name for name in others if name not in numeric or table.cells[name].equals(table.cells[:, 0])]
    titles = {name for name in words if table.cells[name].n_unique() == table.cells.height >= FEWEST_ROWS}
    usual = [name for name in others if names.plain(name) in names.LABELS and name not in titles]  # not Gephi's Label
    if len(usual := [column for column in usual if names.plain(column) == "label"] or usual) == 1:
        return usual
    takes_all = not shared if options.task == "regression" else options.multi_label and not table.named
    if len(others) == 1 or table.source.is_array or takes_all or _are_flags(table, others):
        return others
    # Classes repeat, and without a header they are words. A column of numbers that is no feature may be a target.
    found = [one.name for one in table.cells[others if table.named else words] if 2 * one.n_unique() <= len(one)]
    rivals = [name for name in numeric - {*found, *words} if not (shared or names.count_headings([name]))]
    if len(found) != 1 or usual or (rivals and table.named) or options.task == "regression":
        several = "" if table.named else ", or --multi-label if each row lists a node's labels"
        table.source.fail(f"any of {listed(others, 20)} may hold the labels. Pass --label-column{several}")
    table.source.note(f"labels are taken from column {found[0]!r}, whose values repeat; see --label-column")
    return found


def _are_flags(table: Table, columns: list[str]) -> bool:
    """Whether they hold 0 and 1. Rows of several lengths without a header list classes."""
    cells = table.cells[columns]
    fit = not any(kind.is_nested() for kind in cells.dtypes) and (table.named or len(set(cells.count().row(0))) == 1)
    return fit and all(table.texts(one).str.contains(r"(?i)^([01](\.0*)?|true|false)$").all() for one in columns)


def _from_flags(table: Table, flags: np.ndarray) -> np.ndarray:
    """One column of 0 and 1 per label. With exactly one 1 in each row, they are classes."""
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


def _from_names(table: Table, ids: pl.Series | None, cells: pl.Series) -> Labels:
    given, several = numbered(len(cells)) if ids is None else ids, cells.dtype != pl.String
    rows = pl.DataFrame({"id": given, "name": cells}).with_row_index("row")
    rows = (rows.explode("name") if several else rows).filter(pl.col("name") != "")
    spelled = rows["name"].unique()
    clean = spelled.str.normalize("NFC").str.replace(r"^(-?\d+)[.,]0+$", "${1}")  # pandas writes 1.0 beside a gap
    rows = _without_placeholders(table, rows.with_columns(pl.col("name").replace(spelled, clean)))
    if rows.is_empty():
        table.source.fail(f"no node has a label in column {cells.name!r}")
    given, classes = given.unique(maintain_order=True), rows["name"].unique().sort()
    _check_clashes(table, rows, classes, several)
    if not (numbers := classes.cast(pl.Float64, strict=False)).has_nulls():
        classes = classes.gather(numbers.arg_sort())
    nodes, found = positions(rows["id"], given), positions(rows["name"], classes)
    checks.fits_memory(2 * len(given) * len(classes) * several, f"{table.source}, with {len(classes):,} classes,")
    codes = np.full((len(given), len(classes)), -1, np.int8) if several else np.full(len(given), -1)
    codes[nodes] = 0
    codes[(nodes, found) if several else nodes] = 1 if several else found
    return Labels(table.source, codes, None if ids is None else given, classes.to_list())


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


def _check_clashes(table: Table, rows: pl.DataFrame, classes: pl.Series, several: bool) -> None:
    """Two spellings of a class would train as two classes. Single letters may differ in case on purpose."""
    alike, name, problems = look_alikes(classes.filter(~classes.str.contains(r"^\pL$"))), pl.col("name"), []
    for row in rows.filter(name.is_in(alike.implode()), name.is_first_distinct())["row"].tail(1):
        problems.append((row, f"the classes {listed(alike, 20)} differ in spelling only. Write them alike"))
    for row, node, _ in [] if several else rows.filter(name != name.first().over("id")).head(5).rows():
        problems.append((row, f"{node!r} gets a second label. See --multi-label and --id-column"))
    all_of(partial(table.fail, *problem) for problem in problems)


def _task_of(table: Table, columns: list[str]) -> TaskName:
    options, cells = table.source.options, table.cells.select(columns)
    if options.task or options.multi_label or not all(kind.is_numeric() or kind == pl.String for kind in cells.dtypes):
        return options.task or "classification"
    texts = pl.concat([column.unique().cast(pl.String) for column in cells]).unique().str.to_lowercase()
    texts = texts.filter(~texts.is_in([*DOUBTFUL, *map(str.lower, options.unlabelled)]))
    if 2 * texts.str.contains(LOOKS["number"]).sum() <= len(texts):
        return "classification"
    advice = "Pass --task regression or --task classification"
    if texts.str.contains(",").any() and texts.str.split(",").explode().is_in(texts.implode()).all():
        table.source.fail(f"a comma in {listed(columns)} may mark decimals or several labels. {advice} --multi-label")
    numbers = set(texts.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls())
    if any(number % 1 for number in numbers) or texts.str.contains(r"(\d\.|\s\d{3},)\d*[1-9]").any():  # or $1.50
        return "regression"
    are_codes = len(numbers) <= MOST_CODES and numbers - {0} == set(range(1, len(texts) + (0 not in numbers)))
    are_classes = len(texts) <= FEW_CLASSES or are_codes or names.plain(columns[0]) == "class"
    if not (are_classes if len(columns) == 1 else numbers <= {0, 1}):
        table.source.fail(f"the {len(texts):,} numbers in {listed(columns)} may be classes or quantities. {advice}")
    return "classification"


def _numbers(table: Table, column: str, task: TaskName) -> np.ndarray:
    """A target, or one of several columns of 0 and 1, with NaN for a blank."""
    if said := table.source.options.unlabelled:
        marked = table.texts(column).str.strip_suffix(".0").is_in([name.removesuffix(".0") for name in said])
        table = replace(table, cells=table.cells.with_columns(pl.when(~marked).then(table.cells[column])))
    values = typed(table, column, "number", "; see --unlabelled and --task").cast(pl.Float64)
    if not values.count():
        table.source.fail(f"no node has a label in column {column!r}")
    table.refuse(values.is_infinite(), lambda row: f"the target in column {column!r} is infinite")
    lowest = f"{np.nanmin(values.to_numpy()):g}"
    stands_out = lowest in SENTINELS and (lowest.startswith("-999") or values.filter(values < 0).n_unique() == 1)
    if task == "regression" and stands_out and not said:
        advice = f"Pass --unlabelled={lowest} for no label, or --unlabelled '' to keep it"
        table.refuse(values == values.min(), lambda row: f"{lowest} may be a value or mean no label. {advice}")
    return values.to_numpy()

"""Numeric targets, and whether labels are classes or quantities."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from pprgat.reading import names
from pprgat.reading.options import TaskName
from pprgat.reading.sources import all_of, listed
from pprgat.reading.tables import Table
from pprgat.reading.values import LOOKS, NO_VALUE, typed

SENTINELS = "-1", "-99", "-100", "-999", "-9999"
#: What may be a class, or stand for no label.
DOUBTFUL = {*NO_VALUE, *SENTINELS, "unknown", "unlabeled", "unlabelled", "missing", "undefined", "tbd"}
#: Whole numbers are classes if there are few of them, or if they count up from 0 or 1 without a gap, as codes do.
FEW_CLASSES, MOST_CODES = 20, 100


def task_of(table: Table, columns: list[str]) -> TaskName:
    options, cells = table.source.options, table.cells.select(columns)
    if options.task or options.multi_label or not all(kind.is_numeric() or kind == pl.String for kind in cells.dtypes):
        return options.task or "classification"
    texts = pl.concat([column.unique().cast(pl.String).alias("") for column in cells]).unique()
    texts = texts.filter(~texts.str.to_lowercase().is_in(DOUBTFUL) & ~texts.is_in(options.unlabelled))
    if 2 * texts.str.to_lowercase().str.contains(LOOKS["number"]).sum() <= len(texts):
        return "classification"
    advice = "Pass --task regression or --task classification"
    if texts.str.contains(",").any() and texts.str.split(",").explode().is_in(texts.implode()).all():
        table.source.fail(f"a comma in {listed(columns)} may mark decimals or several labels. {advice} --multi-label")
    numbers = set(texts.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls())
    if any(number % 1 for number in numbers):
        return "regression"
    are_codes = len(numbers) <= MOST_CODES and numbers - {0} == set(range(1, len(texts) + (0 not in numbers)))
    are_classes = len(texts) <= FEW_CLASSES or are_codes or names.plain(columns[0]) == "class"
    if not (are_classes if len(columns) == 1 else numbers <= {0, 1}):
        table.source.fail(f"the {len(texts):,} numbers in {listed(columns)} may be classes or quantities. {advice}")
    return "classification"


def read_targets(table: Table, columns: list[str]) -> np.ndarray:
    """(rows,) or (rows, targets), with NaN for a blank."""
    targets = np.column_stack(all_of(partial(_target, table, column) for column in columns))
    return targets[:, 0] if len(columns) == 1 else targets


def _target(table: Table, column: str) -> np.ndarray:
    if said := table.source.options.unlabelled:
        marked = table.texts(column).str.strip_suffix(".0").is_in([name.removesuffix(".0") for name in said])
        table = replace(table, cells=table.cells.with_columns(pl.when(~marked).then(table.cells[column])))
    values = typed(table, column, "number", "; see --unlabelled and --task").cast(pl.Float64)
    if not values.count():
        table.source.fail(f"no node has a label in column {column!r}")
    table.refuse(values.is_infinite(), lambda row: f"the target in column {column!r} is infinite")
    lowest = f"{np.nanmin(values.to_numpy()):g}"
    if not said and lowest in SENTINELS and (lowest.startswith("-999") or values.filter(values < 0).n_unique() == 1):
        advice = f"Pass --unlabelled={lowest} for no label, or --unlabelled '' to keep it"
        table.refuse(values == values.min(), lambda row: f"{lowest} may be a value or mean no label. {advice}")
    return values.to_numpy()

"""Columns that would hand the model its test answers: ids, row numbers, and copies of the labels."""

from collections.abc import Collection

import numpy as np
import polars as pl

from pprgat.reading import names
from pprgat.reading.sources import Source, listed

#: With fewer rows, or fewer labelled nodes outside the largest class, a pattern may be chance.
FEWEST_ROWS = 10
#: A copy may differ in one row, or in this share of the nodes outside the largest class.
MOST_DIFFERENCES = 0.05
LEAST_CORRELATION = 0.999
MOST_ROWS = 100_000


def is_identifier(values: pl.Series) -> bool:
    """Whether a column tells rows apart and no more. In a table that is sorted by class, it would give that away."""
    name, first = names.plain(values.name), values.head(FEWEST_ROWS)
    if name in ("column1", "unnamed0") and not values.name.startswith("column_"):
        return True
    if values.dtype == pl.String:
        is_whole = not first.str.contains(r"[\s\p{Han}\p{Thai}]").any()  # which free text is not
    else:
        is_whole = values.dtype.is_numeric() and (first == first.floor()).all() and (values == values.floor()).all()
    if len(values) < FEWEST_ROWS or not is_whole or first.n_unique() < len(first) or values.n_unique() < len(values):
        return False
    if values.dtype == pl.String:
        return not values.str.contains(r"\s").any()
    is_named = name in names.ROW_NUMBERS | names.IDS or names.words(values.name)[-1:] == ["id"]
    return is_named or np.ptp(values.cast(pl.Float64).to_numpy()) == len(values) - 1


def without_copies(source: Source, frame: pl.DataFrame, labels: np.ndarray, kept: Collection[str]) -> pl.DataFrame:
    """Leave out each column that repeats the classes or a target under any names or units, in nearly all rows."""
    table, is_measured = labels.reshape(len(labels), -1), labels.dtype.kind == "f"
    rows = np.flatnonzero(~np.isnan(table).all(axis=1) if is_measured else table[:, 0] >= 0)
    if len(rows) > MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False)
    # With several labels, a column may repeat their combination.
    answers = table[rows].T if is_measured else [np.unique(table[rows], axis=0, return_inverse=True)[1].ravel()]
    is_copy = _rises_with if is_measured else _matches
    columns = [column[rows] for column in frame if column.name not in kept and not column.dtype.is_nested()]
    copies = [column.name for column in columns if any(is_copy(column, answer) for answer in answers)]
    if len(copies) == frame.width:
        raise ValueError(f"{source} only repeats the labels, in {listed(copies)}. Leave it out, or pass --keep-column")
    if copies:
        source.note(f"columns {listed(copies)} repeat the labels, and are not features; see --keep-column")
    return pl.DataFrame([column for column in frame if column.name not in copies])


def _matches(values: pl.Series, classes: np.ndarray) -> bool:
    """Whether pairing each class with its commonest value explains the rows that have a value."""
    pairs = pl.DataFrame({"value": values, "class": classes}).drop_nulls()
    sizes = pairs["class"].unique_counts().to_numpy()
    outside = len(pairs) - sizes.max(initial=0)
    if outside < FEWEST_ROWS or 2 * len(sizes) > len(pairs):
        return False
    counts = pairs.group_by("value", "class").len().sort("len", "value", "class", descending=True)
    best = counts.filter(pl.col("value").is_first_distinct(), pl.col("class").is_first_distinct())
    return len(pairs) - best["len"].sum() <= max(1, MOST_DIFFERENCES * outside)


def _rises_with(values: pl.Series, target: np.ndarray) -> bool:
    """Whether they put the rows in the same order, or in the reverse one, but for the few that fit worst."""
    pairs = pl.DataFrame({"value": values, "target": target}, nan_to_null=True).drop_nulls()
    outside = len(pairs) - pairs["target"].unique_counts().to_numpy().max(initial=0)
    if outside < FEWEST_ROWS:
        return False
    ranks = pairs.select(pl.all().rank() - (pl.len() + 1) / 2).to_numpy().T
    misfits = abs(ranks[0] * np.sign(ranks[0] @ ranks[1]) - ranks[1])
    fitting = ranks[:, np.argsort(misfits)[: -max(1, int(MOST_DIFFERENCES * outside))]]
    return fitting.std(axis=1).all() and abs(np.corrcoef(fitting)[0, 1]) > LEAST_CORRELATION

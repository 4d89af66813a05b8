"""Columns that would hand the model its test answers: ids, row numbers, and copies of the labels."""

from collections.abc import Collection

import numpy as np
import polars as pl

from pprgat.reading import names
from pprgat.reading.sources import Source, listed
from pprgat.reading.tables import FEWEST_ROWS

#: A copy may differ in one row, or in this share of the nodes outside the largest class.
MOST_DIFFERENCES = 0.05
LEAST_CORRELATION = 0.999
MOST_ROWS = 100_000


def is_identifier(values: pl.Series) -> bool:
    """Whether a column tells rows apart and no more. In a table that is sorted by class, it would give that away."""
    if values.dtype == pl.String:  # free text has spaces, or is in a script without them
        is_distinct = len(values) >= FEWEST_ROWS and values.n_unique() == len(values)
        return is_distinct and not values.str.contains(r"[\s\p{Han}\p{Thai}]").any()
    if not values.dtype.is_numeric() or (values != values.floor()).any():
        return False
    is_named = names.plain(values.name) in names.ROW_NUMBERS | names.IDS or names.words(values.name)[-1:] == ["id"]
    is_numbering = is_named or np.ptp(values.cast(pl.Float64).to_numpy()) == len(values) - 1
    return names.is_saved_index(values.name) or (is_numbering and values.n_unique() == len(values) >= FEWEST_ROWS)


def without_copies(source: Source, frame: pl.DataFrame, labels: np.ndarray, kept: Collection[str]) -> pl.DataFrame:
    """Leave out each column that repeats the classes or a target under any names or units, in nearly all rows."""
    table, is_measured = labels.reshape(len(labels), -1), labels.dtype.kind == "f"
    rows = np.flatnonzero(~np.isnan(table).all(axis=1) if is_measured else table[:, 0] >= 0)
    if len(rows) > MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False)
    # With several labels, a column may repeat their combination.
    answers = table[rows].T if is_measured else [np.unique(table[rows], axis=0, return_inverse=True)[1].ravel()]
    columns = [column[rows] for column in frame if column.name not in kept and not column.dtype.is_nested()]
    copies = [column.name for column in columns if any(_is_copy(column, answer) for answer in answers)]
    if len(copies) == frame.width:
        raise ValueError(f"{source} only repeats the labels, in {listed(copies)}. Leave it out, or pass --keep-column")
    if copies:
        source.note(f"columns {listed(copies)} repeat the labels, and are not features; see --keep-column")
    return pl.DataFrame([column for column in frame if column.name not in copies])


def _is_copy(values: pl.Series, answers: np.ndarray) -> bool:
    pairs = pl.DataFrame({"value": values, "answer": answers}, nan_to_null=True).drop_nulls()
    sizes = pairs["answer"].unique_counts().to_numpy()
    if (outside := len(pairs) - sizes.max(initial=0)) < FEWEST_ROWS:
        return False
    spared = max(1, int(MOST_DIFFERENCES * outside))
    if answers.dtype.kind == "f":  # a copy of a target puts the rows in the same order, or in the reverse one
        ranks = pairs.select(pl.all().rank() - (pl.len() + 1) / 2).to_numpy().T
        fitting = ranks[:, np.argsort(abs(ranks[0] * np.sign(ranks[0] @ ranks[1]) - ranks[1]))[:-spared]]
        return fitting.std(axis=1).all() and abs(np.corrcoef(fitting)[0, 1]) > LEAST_CORRELATION
    counts = pairs.group_by("value", "answer").len().sort("len", "value", "answer", descending=True)
    matched = counts.filter(pl.col("value").is_first_distinct(), pl.col("answer").is_first_distinct())["len"].sum()
    return len(pairs) - matched <= spared and 2 * len(sizes) <= len(pairs)

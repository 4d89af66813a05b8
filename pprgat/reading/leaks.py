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


def without_copies(source: Source, frame: pl.DataFrame, codes: np.ndarray, kept: Collection[str]) -> pl.DataFrame:
    """Leave out each column whose values match the classes one to one, in all rows or nearly all."""
    rows = np.flatnonzero(codes.reshape(len(codes), -1)[:, 0] >= 0)
    # With several labels, a column may repeat their combination.
    classes = codes[rows] if codes.ndim == 1 else np.unique(codes[rows], axis=0, return_inverse=True)[1].ravel()
    copies = []
    for column in frame:
        if column.name in kept or column.dtype.is_nested():
            continue
        if not (
            _matches(column[rows[:: len(rows) // 2000 + 1]], classes[:: len(rows) // 2000 + 1], 4)
            and _matches(column[rows], classes, 1)
        ):
            continue
        # An honest yes-or-no feature can separate two classes.
        if (
            classes.max() == 1
            and column.dtype != pl.String
            and not any(word in names.plain(column.name) for word in names.LABELS)
        ):
            source.note(
                f"column {column.name!r} alone tells the classes apart. If it is the label, pass --ignore-column"
            )
        else:
            copies.append(column.name)
    if len(copies) == frame.width:
        raise ValueError(f"{source} only repeats the labels, in {listed(copies)}. Leave out --features")
    if copies:
        source.note(f"columns {listed(copies)} repeat the labels, and are not features; see --keep-column")
    return pl.DataFrame([column for column in frame if column.name not in copies])


def _matches(values: pl.Series, classes: np.ndarray, slack: int) -> bool:
    """Whether pairing each class with its commonest value explains the rows that have a value."""
    classes, ranks = classes[values.is_not_null().to_numpy()], values.drop_nulls().rank("dense").to_numpy()
    sizes = np.bincount(classes)
    outside = len(classes) - sizes.max(initial=0)
    if outside < FEWEST_ROWS or 2 * np.count_nonzero(sizes) > len(classes):
        return slack > 1  # a sample may hold too few of a rare class
    pairs, counts = np.unique(ranks.astype(np.int64) * len(sizes) + classes, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    best = [order[np.unique(side[order], return_index=True)[1]] for side in np.divmod(pairs, len(sizes))]
    return len(classes) - counts[np.intersect1d(*best)].sum() <= slack * max(1, MOST_DIFFERENCES * outside)

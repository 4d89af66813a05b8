"""Features that a model must not be given: infinite values, ids, and copies of the labels."""

from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from backends.common.tasks import Nodes
from pprgat.reading import Options
from pprgat.reading.features import is_identifier, without_copies
from pprgat.reading.sources import Note, Source, listed

HUGE = 1e38


def check_values(features: Any, fill_missing: bool, nodes: Nodes | None = None) -> None:
    """Nothing is copied, since an array may be larger than memory. `nodes` are those of the rows, if not all."""
    if isinstance(features, pl.DataFrame):  # which may always have blanks
        floats = (column for column in features if column.dtype.is_float())
        if infinite := [column.name for column in floats if column.is_infinite().any()]:
            raise ValueError(f"features holds an infinite value in {listed(infinite)}")
    values = features.data[:, None] if sp.issparse(features) else features
    if not isinstance(values, np.ndarray) or not values.size:
        return
    if float(values.min()) > -HUGE and float(values.max()) < HUGE:
        return
    if fill_missing and float(np.fmin.reduce(values, None)) > -HUGE and float(np.fmax.reduce(values, None)) < HUGE:
        return
    lows, highs = (extreme.reduce(values, axis=1).astype(np.float64) for extreme in (np.fmin, np.fmax))
    faulty, problem = (lows <= -HUGE) | (highs >= HUGE), "a value that is infinite or too large for float32"
    if not faulty.any() and not fill_missing:
        faulty, problem = np.isnan(values.min(axis=1)), "NaN; pass fill_missing=True to take it as a missing value"
    if faulty.any():
        row = features.indptr.searchsorted(faulty.argmax(), "right") - 1 if sp.issparse(features) else faulty.argmax()
        raise ValueError(f"row {row if nodes is None else nodes[row]} of features (counting from 0) holds {problem}")


def without_leaks(frame: pl.DataFrame, labels: np.ndarray, note: Note) -> pl.DataFrame:
    """As `read_graph` leaves a table."""
    source = Source(frame, "features", Options(), lambda text: note(f"{text} (in Python, an option of read_graph)"))
    if keys := [column.name for column in frame if is_identifier(column)]:
        if len(keys) == frame.width:
            raise ValueError(f"features has only ids or row numbers: {listed(keys)}")
        source.note(f"columns {listed(keys)} look like ids or row numbers, and are not features; see --keep-column")
    return without_copies(source, pl.DataFrame([column for column in frame if column.name not in keys]), labels, ())

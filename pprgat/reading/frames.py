"""Tables whose columns have types: Parquet files, and pandas and polars frames."""

import json
import sys
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import polars as pl

from pprgat.reading.sources import Source
from pprgat.reading.tables import Table

#: An index without a name, as pandas calls it in Parquet.
UNNAMED_INDEX = "__index_level_0__"


def read_parquet(source: Source) -> Table:
    data = source.read_bytes()
    with source.parsing(pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError, LookupError, TypeError):
        frame, index = pl.read_parquet(data), []
        for level in json.loads(pl.read_parquet_metadata(data).get("pandas", "{}")).get("index_columns", ()):
            if isinstance(level, str):
                index.append(level)
            elif len(ids := range(level["start"], level["stop"], level["step"])) == frame.height:
                index.append(str(level["name"] or UNNAMED_INDEX))  # of a range, only the bounds are saved
                frame = frame if index[-1] in frame else frame.hstack([pl.Series(index[-1], ids)])
    return Table.of(source, frame.get_columns(), index=tuple(index))


def read_frame(source: Source) -> Table:
    frame, pandas = source.value, sys.modules.get("pandas")  # whoever holds such a frame has imported it
    if isinstance(frame, pl.LazyFrame | pl.DataFrame | pl.Series):
        return Table.of(source, [frame] if isinstance(frame, pl.Series) else frame.lazy().collect().get_columns())
    if isinstance(frame, Mapping):
        return Table.of(source, [to_series("id", list(map(str, frame))), to_series("value", list(frame.values()))])
    if not (pandas and isinstance(frame, pandas.DataFrame | pandas.Series)):
        raise TypeError(f"{source} must be a path, a frame, a Series, an array or a NetworkX graph, not {type(frame)}")
    frame = frame.to_frame("value" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    columns = [_from_pandas(str(name), values) for name, values in frame.items()]
    levels = [
        _from_pandas(f"__index_level_{at}__" if name is None else str(name), frame.index.get_level_values(at))
        for at, name in enumerate(frame.index.names)
        if name not in frame.columns
    ]
    return Table.of(source, columns + levels, index=tuple(level.name for level in levels))


def to_series(name: str, values: list[Any] | np.ndarray) -> pl.Series:
    """An array or Python's objects as a column. Of mixed types, they become text. What is masked is missing."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return pl.Series(name, np.ma.getdata(values)).scatter(np.flatnonzero(np.ma.getmaskarray(values)), None)
    cells = [None if cell is np.ma.masked or (isinstance(cell, float) and np.isnan(cell)) else cell for cell in values]
    cells = [cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell for cell in cells]
    cells = [list(cell) if isinstance(cell, Set | tuple) else cell for cell in cells]
    if len(types := set(map(type, cells)) - {type(None)}) > 1 and not types <= {int, float}:
        cells = [
            cell if cell is None or type(cell) is list else [cell] if list in types else str(cell) for cell in cells
        ]
    return pl.Series(name, cells, strict=False)


def _from_pandas(name: str, values: Any) -> pl.Series:
    """``polars.from_pandas`` would need pyarrow."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM":
        array = values.to_numpy()
        return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]") if array.dtype.kind in "mM" else array)
    cells = np.where(values.isna(), np.array(None), values.to_numpy(object)).tolist()
    column = pl.Series(name, cells, pl.String) if values.dtype in ("str", "string") else to_series(name, cells)
    return column.cast(pl.String).cast(pl.Categorical) if values.dtype == "category" else column

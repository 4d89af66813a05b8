"""Tables whose columns have types: Parquet files, and pandas and polars frames."""

import io
import json
import sys
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import polars as pl

from pprgat.reading.sources import Source
from pprgat.reading.tables import Table
from pprgat.reading.text import LINE, stripped

#: An index without a name, as pandas calls it in Parquet.
UNNAMED_INDEX = "__index_level_0__"


def from_columns(source: Source, columns: list[pl.Series], index: tuple[str, ...] = ()) -> Table:
    if len({column.name for column in columns}) < len(columns):
        names = [column.name for column in columns]
        source.fail(f"two columns are called {next(name for name in names if names.count(name) > 1)!r}")
    if not columns or not len(columns[0]):
        raise ValueError(f"{source} holds no rows")
    columns = [column.fill_nan(None) if column.dtype.is_float() else column for column in columns]
    lines = pl.int_range(1, len(columns[0]) + 1, eager=True).alias(LINE)
    return Table(source, stripped(pl.DataFrame([*columns, lines])), index=index)


def read_parquet(source: Source) -> Table:
    data = source.read_bytes()
    with source.parsing(pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError, LookupError, TypeError):
        columns, index = pl.read_parquet(io.BytesIO(data)).get_columns(), []
        for level in json.loads(pl.read_parquet_metadata(io.BytesIO(data)).get("pandas", "{}")).get(
            "index_columns", ()
        ):
            if isinstance(level, str):
                index.append(level)
            elif len(range(level["start"], level["stop"], level["step"])) == len(
                columns[0]
            ):  # only its bounds are saved
                name = UNNAMED_INDEX if level["name"] is None else str(level["name"])
                if all(column.name != name for column in columns):
                    columns.append(pl.int_range(level["start"], level["stop"], level["step"], eager=True).alias(name))
                    index.append(name)
    return from_columns(source, columns, tuple(index))


def read_frame(source: Source) -> Table:
    frame, pandas = source.value, sys.modules.get("pandas")  # whoever holds such a frame has imported it
    if isinstance(frame, pl.LazyFrame | pl.DataFrame):
        return from_columns(source, frame.lazy().collect().get_columns())
    if isinstance(frame, pl.Series):
        return from_columns(source, [frame.alias(frame.name or "value")])
    if isinstance(frame, Mapping):
        return from_columns(source, [to_series("id", list(map(str, frame))), to_series("value", list(frame.values()))])
    if not (pandas and isinstance(frame, pandas.DataFrame | pandas.Series)):
        raise TypeError(f"{source} must be a path, a frame, a Series, an array or a NetworkX graph, not {type(frame)}")
    frame = frame.to_frame("value" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    columns = [_from_pandas(str(name), values) for name, values in frame.items()]
    levels = [
        _from_pandas(f"__index_level_{at}__" if name is None else str(name), frame.index.get_level_values(at))
        for at, name in enumerate(frame.index.names)
        if name not in frame.columns
    ]
    return from_columns(source, columns + levels, tuple(level.name for level in levels))


def to_series(name: str, values: list[Any] | np.ndarray) -> pl.Series:
    """An array or Python's objects as a column. Of mixed types, they become text. What is masked is missing."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return pl.Series(name, np.ma.getdata(values)).scatter(np.flatnonzero(np.ma.getmaskarray(values)), None)
    if isinstance(values, np.ndarray):
        values = np.ma.array(values.astype(str) if values.dtype.kind == "S" else values).tolist()
    values = [value.tolist() if isinstance(value, np.ndarray | np.generic) else value for value in values]
    values = [list(value) if isinstance(value, Set | tuple) else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if len(types) > 1 and not types <= {int, float}:
        as_list = list in types
        values = [
            value if value is None or type(value) is list else [value] if as_list else str(value) for value in values
        ]
    return pl.Series(name, values, strict=False)


def _from_pandas(name: str, values: Any) -> pl.Series:
    """``polars.from_pandas`` would need pyarrow."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM":
        array = values.to_numpy()
        return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]") if array.dtype.kind in "mM" else array)
    column = to_series(name, np.where(values.isna(), np.array(None), values.to_numpy(object)).tolist())
    return column.cast(pl.String).cast(pl.Categorical) if values.dtype == "category" else column

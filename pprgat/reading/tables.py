"""A table's columns by name or number, and its faults by line."""

from collections import Counter
from collections.abc import Callable, Collection, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import polars as pl

from pprgat.reading import names
from pprgat.reading.options import Column
from pprgat.reading.sources import Source, listed

LINE = "\0line"  # no cell holds a NUL, so no column can have this name
NO_VALUE = "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-", "\\n"
#: With fewer rows, a pattern in them may be chance.
FEWEST_ROWS = 10


def to_series(name: str, values: list[Any] | np.ndarray) -> pl.Series:
    """An array or Python's objects as a column. Of mixed types, they become text. What is masked is missing."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return pl.Series(name, np.ma.getdata(values)).scatter(np.flatnonzero(np.ma.getmaskarray(values)), None)
    cells = [None if cell is np.ma.masked or (isinstance(cell, float) and np.isnan(cell)) else cell for cell in values]
    cells = [cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell for cell in cells]
    cells = [list(cell) if isinstance(cell, Set | tuple) else cell for cell in cells]
    if len(types := set(map(type, cells)) - {type(None)}) > 1 and not types <= {int, float}:
        convert = (lambda cell: [cell]) if list in types else str
        cells = [cell if cell is None or type(cell) is list else convert(cell) for cell in cells]
    return pl.Series(name, cells, strict=False)


def stripped(cells: pl.DataFrame) -> pl.DataFrame:
    """Without the spaces around text, and with null for NaN and where no text is left."""
    columns = (column.fill_nan(None) if column.dtype.is_float() else column for column in cells)
    return pl.DataFrame([one.str.strip_chars().replace("", None) if one.dtype == pl.String else one for one in columns])


@dataclass(frozen=True)
class Table:
    source: Source
    #: The columns, which are called "1", "2", ... when `named` is false, and last each row's `LINE`.
    cells: pl.DataFrame
    named: bool = True
    #: What messages call a row.
    unit: str = "row"
    #: The columns that hold a frame's index.
    index: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: Source, columns: list[pl.Series], lines: pl.Series | None = None, **fields: Any) -> "Table":
        """Columns without `lines` come from a frame, and are not yet `stripped`."""
        if twice := [name for name, count in Counter(column.name for column in columns).items() if count > 1]:
            source.fail(f"two columns are called {listed(twice)}")
        if (cells := pl.DataFrame(columns)).is_empty():
            raise ValueError(f"{source} holds {'no' if lines is None else 'a header and no'} rows")
        if lines is None:
            cells, lines = stripped(cells), pl.int_range(1, cells.height + 1, eager=True).alias(LINE)
        return cls(source, cells.hstack([lines]), **fields)

    @cached_property
    def columns(self) -> list[str]:
        return self.cells.columns[:-1]

    @cached_property
    def has_decimal_commas(self) -> bool:
        return any(cells.head(1000).str.contains(r"^-?\d+,\d+$").any() for cells in self.cells.select(pl.col(str)))

    def fail(self, row: int, problem: str) -> NoReturn:
        raise ValueError(f"{self.source}, {self.unit} {self.cells[LINE][row]}: {problem}")

    def refuse(self, faulty: pl.Series, problem: Callable[[int], str]) -> None:
        """Fail at the first faulty row, and list the next ones."""
        if faulty.any():
            first, others = faulty.arg_true()[0], self.cells[LINE].filter(faulty)[1:]
            self.fail(first, problem(first) + (f" (likewise at {listed(others, 5)})" if len(others) else ""))

    def find(self, usual: Collection[str]) -> str | None:
        return next((column for column in self.columns if names.plain(column) in usual), None)

    def lookup(self, name: Column) -> str | None:
        """The column with this name or, counting from 1, this number."""
        if isinstance(name, str) and name in self.cells:
            return name
        if str(name).isdecimal():
            return self.columns[int(name) - 1] if 0 < int(name) <= len(self.columns) else None
        return next((column for column in self.columns if column.casefold() == str(name).casefold()), None)

    def column(self, name: Column, option: str) -> str:
        if (found := self.lookup(name)) is None:
            raise ValueError(f"{self.source} has no column {name!r} for {option}; it has {listed(self.columns, 20)}")
        return found

    def texts(self, column: str) -> pl.Series:
        values = self.cells[column]
        with self.source.parsing(pl.exceptions.PolarsError, what=f": its column {column!r} of {values.dtype}"):
            # pandas turns whole numbers into floats beside a gap.
            return values.cast(pl.String).str.strip_suffix(".0") if values.dtype.is_float() else values.cast(pl.String)

    def ids(self, column: str) -> pl.Series:
        """As text, or as integers if each is written as one."""
        ids = self.cells[column] if self.cells[column].dtype.is_integer() else self.texts(column)
        numbers, blank = ids.cast(pl.Int64, strict=False), ids.is_null()
        if FEWEST_ROWS <= numbers.count() < ids.count():  # NA is a name among names, but a gap among numbers
            blank |= ids.cast(pl.String).str.to_lowercase().is_in(NO_VALUE) & (numbers.count() > 0.9 * len(ids))
        self.refuse(blank, lambda row: f"no id in column {column!r}")
        return numbers if numbers.cast(ids.dtype).equals(ids) else ids

"""A table's columns by name or number, and its faults by line."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import polars as pl

from pprgat.reading import names
from pprgat.reading.options import Column
from pprgat.reading.sources import Source, listed
from pprgat.reading.text import LINE


@dataclass(frozen=True)
class Table:
    source: Source
    #: The columns, which are called "1", "2", ... when `named` is false, and last each row's `LINE`.
    cells: pl.DataFrame
    named: bool = True
    #: Whether its rows are lines of text or of a sheet.
    has_lines: bool = False
    #: The columns that hold a frame's index.
    index: tuple[str, ...] = ()

    @cached_property
    def columns(self) -> list[str]:
        return self.cells.columns[:-1]

    def fail(self, row: int, problem: str) -> NoReturn:
        raise ValueError(f"{self.source}, {'line' if self.has_lines else 'row'} {self.cells[LINE][row]}: {problem}")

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
        name = str(name).casefold()
        if name.isdecimal():
            return self.columns[int(name) - 1] if 0 < int(name) <= len(self.columns) else None
        return next((column for column in self.columns if column.casefold() == name), None)

    def column(self, name: Column, option: str) -> str:
        if (found := self.lookup(name)) is None:
            raise ValueError(f"{self.source} has no column {name!r} for {option}; it has {listed(self.columns, 20)}")
        return found

    def texts(self, column: str) -> pl.Series:
        values = self.cells[column]
        if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object, pl.Duration):
            self.source.fail(f"column {column!r} holds {values.dtype}, where text or numbers are needed")
        # pandas turns whole numbers into floats beside a gap.
        return values.cast(pl.String).str.strip_suffix(".0") if values.dtype.is_float() else values.cast(pl.String)

    def ids(self, column: str) -> pl.Series:
        """As text, or as integers where the file stores them so."""
        ids = self.cells[column] if self.cells[column].dtype.is_integer() else self.texts(column)
        self.refuse(ids.is_null(), lambda row: f"no id in column {column!r}")
        return ids

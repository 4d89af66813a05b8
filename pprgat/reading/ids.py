"""Ids are names: text, compared exactly. Which node each row of a table belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pprgat.reading import names
from pprgat.reading.sources import Source, listed
from pprgat.reading.tables import LINE, Table


def numbered(count: int, first: int = 0) -> pl.Series:
    return pl.int_range(first, first + count, eager=True).cast(pl.String)


def in_order(groups: Sequence[pl.Series]) -> pl.Series:
    """The distinct ids, shortest first. Numbers count up, and no result depends on the order of a file's rows."""
    ids = pl.concat(groups).unique().cast(pl.String).sort().to_frame("id")
    return ids.sort(pl.col("id").str.len_bytes(), maintain_order=True).to_series()


def positions(wanted: pl.Series, ids: pl.Series) -> np.ndarray:
    """Where each wanted id stands among the distinct `ids`, or -1."""
    if wanted.equals(ids):
        return np.arange(len(ids), dtype=np.int32)
    return wanted.replace_strict(ids.cast(wanted.dtype), np.arange(len(ids)), default=-1).cast(pl.Int32).to_numpy()


def factorize(groups: Sequence[pl.Series]) -> tuple[pl.Series, np.ndarray]:
    """The distinct ids `in_order`, and where each given one stands among them. Integers count as their text."""
    given = pl.concat([group if len({one.dtype for one in groups}) == 1 else group.cast(pl.String) for group in groups])
    if given.dtype.is_integer() and given.is_between(0, 4 * len(given)).all():  # a table is far faster than hashing
        seen = np.bincount(numbers := given.cast(pl.Int64).to_numpy()) > 0
        return pl.Series("id", np.flatnonzero(seen)).cast(pl.String), (seen.cumsum(dtype=np.int32) - 1)[numbers]
    return (ids := in_order([given])), positions(given, ids)


def loosely(texts: pl.Series) -> pl.Series:
    """Equal for the spellings that spreadsheets and typing confuse: 7, 007, 7.0 and 7e+00; Dog and dog."""
    folded = texts.str.normalize("NFKC").str.to_lowercase()
    exponents = folded.set(~folded.str.contains("e+", literal=True), None).cast(pl.Float64, strict=False)
    return exponents.cast(pl.String).fill_null(folded).str.replace(r"\.0*$", "").str.strip_chars_start("0")


def look_alikes(ids: pl.Series) -> pl.Series:
    """Among distinct ids, those that differ only in spelling, side by side."""
    frame = pl.DataFrame({"id": ids, "loose": loosely(ids)})
    return frame.filter(pl.col("loose").is_duplicated()).sort("loose", maintain_order=True)["id"]


def hint(missing: str, ids: pl.Series) -> str:
    alike = ids.filter((loosely(ids) == loosely(pl.Series([missing]))[0]) | ids.str.ends_with(f":{missing}"))
    return f" (there is {alike[0]!r}, which is spelled or encoded otherwise)" if len(alike) else ""


def find(wanted: pl.Series, ids: pl.Series, origin: object) -> np.ndarray:
    """The positions of ids that must be among those read from `origin`."""
    if len(missing := wanted.filter((found := positions(wanted, ids)) < 0)):
        raise ValueError(f"{origin} has no node {listed(missing, 3)}{hint(missing[0], ids)}")
    return found


@dataclass
class Rows:
    """The values of one input, in its own order. Rows without `ids` get them once all inputs are read."""

    source: Source
    values: Any
    ids: Any


@dataclass(frozen=True)
class Nodes:
    """The nodes that the edges name, and their kinds as in `Edges`."""

    ids: pl.Series
    kinds: Sequence[str] = ()

    def id_column(self, table: Table) -> str | None:
        """None if row i belongs to node i. The files of a run may call it differently, so a usual name serves too."""
        given = table.source.options.id_column
        usual = [column for column in table.columns if names.stem(column) in self.kinds and column != "target"]
        usual += [column for column in table.columns if names.plain(column) in names.IDS]
        usual += [column for column in table.index if not names.is_saved_index(column)]
        if given == "none" or len(table.columns) == 1:
            return usual[0] if usual else None
        if given is not None:
            found = table.lookup(given) or next(iter(table.index if given == "index" else ()), None)
            found = found or next(iter(usual if table.named else table.columns), None)
            return found or table.column(given, "--id-column")
        # An index without a name may hold the ids, or be mere row numbers.
        order = [*table.index, *table.columns]
        found, *rivals = usual or order[: 2 if names.is_saved_index(order[0]) and len(table.columns) > 2 else 1]
        fitting = [column for column in (found, *rivals) if rivals and self._fits(table, column)]
        if len(fitting) > 1 and not table.texts(fitting[0]).equals(table.texts(fitting[1])):
            choices = ["index" if column in table.index and not usual else repr(column) for column in fitting]
            table.source.fail(f"two columns may hold the ids. Pass --id-column {' or --id-column '.join(choices)}")
        return fitting[0] if fitting else found

    def _fits(self, table: Table, column: str) -> bool:
        values = table.cells[column]
        is_key = values.dtype.is_integer() or values.dtype in (pl.String, pl.Categorical)
        known = is_key and values.is_unique().all() and values.cast(pl.String).is_in(self.ids.implode()).sum()
        return 2 * known > min(len(values), len(self.ids))

    def ids_of(self, table: Table, column: str | None, distinct: bool = True) -> pl.Series | None:
        if column is None:
            gaps = table.cells[LINE].diff() > 1
            table.refuse(gaps, lambda row: "an empty line above this one would shift the rows, which have no ids")
            return None
        ids = self._qualified(table, column)
        if distinct and ids.n_unique() < len(ids):
            problem = f"in column {column!r} already has a row; see --id-column"
            table.refuse(~ids.is_first_distinct(), lambda row: f"the id {ids[row]!r} {problem}")
        if names.plain(ids[-1]) in ("total", "sum", "grandtotal") and ids[-1] not in self.ids:
            table.fail(-1, f"{ids[-1]!r} is in no edge, and looks like a row of totals. Remove it")
        return ids

    def _qualified(self, table: Table, column: str) -> pl.Series:
        """With two kinds of node, an id's kind is its prefix, the column's name, or the only kind that has the id."""
        ids = table.ids(column).cast(pl.String)
        if not self.kinds or ids.str.contains(f"^({'|'.join(self.kinds)}):").all():
            return ids
        if names.stem(column) in self.kinds:
            return f"{names.stem(column)}:" + ids
        first, second = (f"{kind}:" + ids for kind in self.kinds)
        is_first, is_second = (side.is_in(self.ids.implode()) for side in (first, second))
        advice = f"Call the column {self.kinds[0]}_id or {self.kinds[1]}_id, or write the kind before each id"
        table.refuse(is_first == is_second, lambda row: f"is this {first[row]!r} or {second[row]!r}? {advice}")
        return first.zip_with(is_first, second)

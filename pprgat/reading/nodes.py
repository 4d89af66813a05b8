"""Which node each row of a table belongs to."""

from dataclasses import dataclass

import polars as pl

from pprgat.reading import names
from pprgat.reading.frames import UNNAMED_INDEX
from pprgat.reading.ids import positions
from pprgat.reading.tables import Table
from pprgat.reading.text import LINE


@dataclass(frozen=True)
class Nodes:
    """The nodes that the edges name."""

    ids: pl.Series
    #: As in `Edges`.
    kinds: tuple[str, ...] = ()

    def id_column(self, table: Table) -> str | None:
        """None if row i belongs to node i. The files of a run may call it differently, so a usual name serves too."""
        given = table.source.options.id_column
        if given == "none" or len(table.columns) == 1:
            return table.find(names.IDS) if given else None
        usual = next((column for column in table.index if names.plain(column) in names.IDS), table.find(names.IDS))
        usual = next(
            (
                column
                for column in table.columns
                if names.stem(column) in self.kinds[:2] and names.plain(column) != "target"
            ),
            usual,
        )
        usual = usual or next((column for column in table.index if column != UNNAMED_INDEX), None)
        first = table.columns[0]
        if given is not None:
            found = table.lookup(given) or (table.index[0] if given == "index" and table.index else None)
            return found or usual or (table.column(given, "--id-column") if table.named else first)
        if usual:
            return usual
        # Unless it has a name, an index may hold the ids or be mere row numbers.
        index = UNNAMED_INDEX if table.index else first
        other = first if table.index else table.columns[1]
        if index == UNNAMED_INDEX or names.plain(first) in ("column1", "unnamed0"):
            if self._fits(table, other) and not self._fits(table, index):
                return other
            if self._fits(table, other) and not table.texts(other).equals(table.texts(index)):
                option = f"--id-column {'index' if table.index else 1} or --id-column {other!r}"
                table.source.fail(f"the ids may be in the index or in column {other!r}. Pass {option}")
        return index

    def _fits(self, table: Table, column: str) -> bool:
        values = table.cells[column]
        if not (values.dtype.is_integer() or values.dtype in (pl.String, pl.Categorical)) or len(table.columns) < 3:
            return False
        known = (positions(values.cast(pl.String), self.ids) >= 0).sum()
        return values.n_unique() == len(values) and 2 * known > min(len(values), len(self.ids))

    def ids_of(self, table: Table, column: str | None, distinct: bool = True) -> pl.Series | None:
        if column is None:
            gaps = table.cells[LINE].diff() > 1
            table.refuse(gaps, lambda row: "an empty line above this one would shift the rows, which have no ids")
            table.source.note("it has no ids, so its rows are taken in the order of the nodes' numbers")
            return None
        ids = self.qualified(table, column)
        if distinct and ids.n_unique() < len(ids):
            problem = f"in column {column!r} already has a row; see --id-column"
            table.refuse(~ids.is_first_distinct(), lambda row: f"the id {ids[row]!r} {problem}")
        if names.plain(ids[-1]) in ("total", "sum", "grandtotal") and ids[-1] not in self.ids:
            table.fail(-1, f"{ids[-1]!r} is in no edge, and looks like a row of totals. Remove it")
        return ids

    def qualified(self, table: Table, column: str) -> pl.Series:
        """With two kinds of node, an id's kind is its prefix, the column's name, or the only kind that has the id."""
        ids = table.ids(column).cast(pl.String)
        if not self.kinds or ids.str.contains(f"^({'|'.join(self.kinds)}):").all():
            return ids
        if names.stem(column) in self.kinds:
            return f"{names.stem(column)}:" + ids
        first, second = (f"{kind}:" + ids for kind in self.kinds)
        is_first, is_second = (pl.Series(positions(side, self.ids) >= 0) for side in (first, second))
        advice = f"Call the column {self.kinds[0]}_id or {self.kinds[1]}_id, or write the kind before each id"
        table.refuse(is_first == is_second, lambda row: f"is this {first[row]!r} or {second[row]!r}? {advice}")
        return first.zip_with(is_first, second)

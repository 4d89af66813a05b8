"""Where a table starts among cells of text, and whether its first row names the columns."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from pprgat.reading.ids import factorize
from pprgat.reading.names import count_headings
from pprgat.reading.sources import Source, listed
from pprgat.reading.tables import Table
from pprgat.reading.text import LINE, NUMBER

MOST_TITLE_ROWS = 20
#: With fewer rows, a pattern in them may be chance.
FEWEST_ROWS = 10


def to_table(source: Source, cells: pl.DataFrame, nodes: pl.Series | None, separator: str | None = None) -> Table:
    """A table whose rows belong to `nodes` or, without them, an edge list."""
    table = _without_titles(_without_comments(Table(source, cells, False, True), nodes), nodes)
    filled = [column for column in table.cells if column.null_count() < len(column)]
    table = replace(table, cells=pl.DataFrame(filled))
    header = source.options.header if nodes is None else None
    named = _has_header(table, nodes, separator) if header is None else header
    names = [str(number) for number in range(1, len(filled))]
    if named:
        names = [name or f"column {number}" for name, number in zip(table.cells.row(0), names, strict=False)]
        first = names[0], names[-1]
        if nodes is None and len(names) > 1 and names[0] == names[1]:
            names[:2] = f"{names[0]} 1", f"{names[1]} 2"
        if len(set(names)) < len(names):
            table.fail(0, f"two columns are called {next(name for name in names if names.count(name) > 1)!r}")
        if table.cells.height == 1:
            raise ValueError(f"{source} holds a header and no rows")
        if not count_headings(names) and header is None:
            source.note(f"line {table.cells[LINE][0]} is taken as the header")
    cells = table.cells[int(named) :]
    cells.columns = [*names, LINE]
    table = Table(source, cells, named, True)
    if named and not _is_number(first[0]):
        again = (cells[names[0]] == first[0]) & (cells[names[-1]] == first[1])
        table.refuse(again, lambda row: "the header appears again")
    return table


def _is_number(cell: str | None) -> bool:
    return cell is not None and re.fullmatch(NUMBER, cell) is not None


def _filled(row: tuple[Any, ...]) -> list[str]:
    return [cell for cell in row[:-1] if cell is not None]


def _is_new(table: Table, row: int) -> bool:
    """Whether no word of this row appears further down, as an id or a class would."""
    words = [cell for cell in _filled(table.cells.row(row)) if not _is_number(cell)]
    return not any(column.is_in(words).any() for column in table.cells[row + 1 :].get_columns()[:-1][:8])


def _without_comments(table: Table, nodes: pl.Series | None) -> Table:
    """Rows that start like ``#word``: comments, a header, or ids such as hashtags."""
    first = table.cells.to_series()
    marked = (first.str.starts_with("#") | first.str.starts_with("%")).fill_null(False)
    if not marked.any():
        return table
    elsewhere = table.cells[table.columns[:2][-1]] if nodes is None else nodes
    if elsewhere.str.contains("^[#%]").any() or 2 * marked.sum() > len(marked):
        return table
    widths = table.cells.select(pl.sum_horizontal(pl.exclude(LINE).is_not_null())).to_series()
    like_rows, kept = marked & (widths == widths.filter(~marked).mode().max()), ~marked
    if like_rows[0] and count_headings(_filled(table.cells.row(0))):
        like_rows[0], kept[0] = False, True
    table.refuse(like_rows, lambda row: f"{first[row]!r} may be an id or a comment. Put a space after a comment's mark")
    return replace(table, cells=table.cells.filter(kept))


def _without_titles(table: Table, nodes: pl.Series | None) -> Table:
    """Rows of words above a usual header, or above a table of another width."""
    head = table.cells.head(MOST_TITLE_ROWS).rows()
    rows = [_filled(row) for row in head]

    def is_header(at: int) -> bool:
        wider = all(len(above) < len(rows[at]) for above in rows[:at])
        return count_headings(rows[at]) >= (1 if wider else 2) and (at == 0 or _is_new(table, at))

    def is_title(at: int) -> bool:
        if head[at][0] is None or count_headings(rows[at]) or len(rows[at]) == max(map(len, rows[at + 1 :])):
            return False
        return _is_number(rows[-1][0]) or (len(rows[at]) == 1 and " " in rows[at][0])

    data = (at for at, row in enumerate(rows) if _is_number(row[0]) or (nodes is not None and row[0] in nodes))
    limit = 0 if count_headings(rows[0]) else next(data, len(rows) - 1)
    start = next(filter(is_header, range(limit)), None)
    if start is None:
        start = next((at for at in range(limit) if not is_title(at)), limit)
    if start:
        table.source.note(f"the text above line {table.cells[LINE][start]} is skipped as a title: {rows[0][0]!r}")
    return replace(table, cells=table.cells[start:])


def _has_header(table: Table, nodes: pl.Series | None, separator: str | None) -> bool:
    first, rest = table.cells.row(0)[:-1], table.cells[1:1000]
    counts_up = first[1:] == tuple(map(str, range(len(first) - 1))) and not _is_number(first[0])
    if first[0] is None:  # pandas and R leave an index's name empty
        return not any(map(_is_number, first)) or counts_up or (nodes is not None and len(first) > 2)
    if len(first) == 1 and nodes is not None:
        return not _is_number(first[0]) and _is_new(table, 0) and table.cells.height != len(nodes)
    if count_headings(first) > 1 and (not first[0][-1].isdigit() or _is_new(table, 0)):  # node1 may be an id
        return True
    if table.cells[LINE][0] == 1 and rest.height and len(first) > 1 and first == tuple(map(str, range(len(first)))):
        return _is_numbered_header(table, nodes, separator)
    if nodes is not None and first[0] in nodes:
        return False
    if (counts_up and len(first) > 3) or (nodes is not None and count_headings(first[:1])):
        return True
    if not _is_new(table, 0):
        return False
    if any(map(_is_number, first)):
        return nodes is not None and count_headings(first) > 0
    if nodes is not None or count_headings(first):
        return True
    if any(rest[column].str.contains(f"^{NUMBER}$").mean() == 1 for column in table.columns):
        return True
    table.fail(0, f"{listed(first)} may be column names or an edge. Pass --header or --no-header")


def _is_numbered_header(table: Table, nodes: pl.Series | None, separator: str | None) -> bool:
    """Whether ``0,1,2`` are the names that pandas gives to columns: they break a pattern that all other rows keep."""
    rest = table.cells[1:].drop(LINE)
    many, ids = rest.height >= FEWEST_ROWS, rest.to_series()
    has_whole_numbers = rest.head(1000).select(pl.all().str.contains(r"^-?\d+$").any()).row(0)
    if not all(has_whole_numbers[: None if many else 1]):
        return True
    if nodes is not None:
        if "0" in ids and (many or rest.width > 2) and ids.n_unique() == len(ids):  # or node 0 alone had two rows
            return True
        if "0" in ids or "0" not in nodes or len(ids) != len(nodes) - 1:
            doubt = "line 1 may be the row of node 0, or column names as pandas writes them"
            table.source.note(f"{doubt}. It is taken as a row; call the first column 'id' in a header to settle it")
        return False
    if many and (breaks := _breaks_pattern(*rest[:, :2].drop_nulls())) is not None:
        return breaks
    doubt = "0 and 1 may be an edge, or column names as pandas writes them"
    # A list that starts with the edge 0 → 1 goes on with a low number. pandas hardly ever separates by spaces.
    if many and separator != " " and not any(cell is not None and len(cell) == 1 for cell in rest.row(0)[:2]):
        table.fail(0, f"{doubt}. Pass --header or --no-header")
    table.source.note(f"in line 1, {doubt}. They are taken as an edge; pass --header or --no-header to settle it")
    return False


def _breaks_pattern(sources: pl.Series, targets: pl.Series) -> bool | None:
    """Whether an edge 0 → 1 would be the only one listed twice, or the only one without its reverse.

    False if it is the only reverse that these edges lack; None if they show neither.
    """
    ends = factorize([pl.Series(["0"]), sources, pl.Series(["1"]), targets])[1].reshape(2, -1).astype(np.int64)
    edges, reverses = ends[0] << 32 | ends[1], ends[1] << 32 | ends[0]
    if np.array_equal(forward := np.sort(edges[1:]), np.sort(reverses[1:])):
        return True
    if np.array_equal(np.sort(edges), np.sort(reverses)):
        return False
    return True if edges[0] in forward and np.diff(forward).all() else None

"""Where a table starts among cells of text, and whether its first row names the columns."""

import re
from dataclasses import replace
from statistics import mode

import polars as pl

from pprgat.reading.names import count_headings
from pprgat.reading.sources import Source, listed
from pprgat.reading.tables import FEWEST_ROWS, LINE, Table
from pprgat.reading.text import NUMBER

MOST_TITLE_ROWS = 20


def to_table(source: Source, cells: pl.DataFrame, nodes: pl.Series | None, ragged: bool) -> Table:
    """A table whose rows belong to `nodes` or, without them, an edge list. If `ragged`, rows may have any length."""
    if (cells := cells.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))).is_empty():
        raise ValueError(f"{source} holds no rows")
    table = _without_titles(Table(source, cells, False, "line"), nodes)
    table = replace(table, cells=pl.DataFrame([column for column in table.cells if column.count()]))
    first, last = table.cells.row(0)[:-1], table.cells[table.columns[-1]].is_not_null()
    header = source.options.header if nodes is None else None
    named = _has_header(table, nodes) if header is None else header
    if first[-1] is None and (named or (not ragged and len(first) > 2 and 2 * last.sum() < len(last))):
        advice = "Give each column a name, and put quotes around a cell that holds the separator"
        table.refuse(last, lambda row: f"more cells than line {table.cells[LINE][0]} has. {advice}")
    names = [str(at) if not named else name or f"column {at}" for at, name in enumerate(first, 1)]
    if nodes is None and names[:1] == names[1:2]:
        names[:2] = f"{names[0]} 1", f"{names[1]} 2"
    if named and not count_headings(names) and header is None:
        source.note(f"line {table.cells[LINE][0]} is taken as the header")
    *columns, lines = table.cells[int(named) :]
    named = named and first != tuple(map(str, range(len(first))))  # the numbers of pandas name nothing
    table = Table.of(source, list(map(pl.Series.alias, columns, names)), lines, named=named, unit="line")
    ids, elsewhere = columns[0], columns[:2][-1] if nodes is None else nodes
    if named and not _is_number(first[0]):
        table.refuse(ids.is_in([first[0]]) & columns[-1].is_in([first[-1]]), lambda row: "the header appears again")
    if 0 < 2 * (marked := ids.str.contains("^[#%]")).sum() <= len(ids) and not elsewhere.str.contains("^[#%]").any():
        table.refuse(marked, lambda row: f"{ids[row]!r} may be an id or a comment. Put a space after a comment's mark")
    return table


def _is_number(cell: str | None) -> bool:
    return cell is not None and re.fullmatch(NUMBER, cell) is not None


def _filled(table: Table, row: int) -> list[str]:
    return [cell for cell in table.cells.row(row)[:-1] if cell is not None]


def _is_new(table: Table, row: int) -> bool:
    """Whether no word of this row appears further down, as an id or a class would."""
    words = [cell for cell in _filled(table, row) if not _is_number(cell)]
    return not any(table.cells[column][row + 1 :].is_in(words).any() for column in table.columns[:8])


def _without_titles(table: Table, nodes: pl.Series | None) -> Table:
    """Rows of words above a usual header, or above a table of another width."""
    rows, start = [_filled(table, at) for at in range(min(MOST_TITLE_ROWS, table.cells.height))], 0
    width = mode(map(len, reversed(rows)))
    for at, row in enumerate(rows[:-1]):
        if _is_number(row[0]) or (nodes is not None and row[0] in nodes):
            break
        is_wider = len(row) > max(map(len, rows[:at]), default=1)
        if count_headings(row) >= (1 if is_wider else 2) and (at == 0 or _is_new(table, at)):
            start = at
            break
        # A header may lack a name, as R's does for the index.
        is_odd = start == at and table.cells[at, 0] is not None and len(row) not in (width, max(2, width - 1))
        start += is_odd and (_is_number(rows[-1][0]) or (len(row) == 1 and " " in row[0]))
    if start:
        table.source.note(f"the text above line {table.cells[LINE][start]} is skipped as a title: {rows[0][0]!r}")
    return replace(table, cells=table.cells[start:])


def _has_header(table: Table, nodes: pl.Series | None) -> bool:
    first, rest = table.cells.row(0)[:-1], table.cells[1:1000, :-1]
    numbers = tuple(map(str, range(len(first))))
    if first[0] is None:  # pandas and R leave an index's name empty
        return not any(map(_is_number, first)) or first[1:] == numbers[:-1]
    if len(first) == 1 and nodes is not None:
        return table.cells.height != len(nodes) and (table.cells.height == len(nodes) + 1 or _is_word(table))
    if first == numbers and table.cells[LINE][0] == 1 and rest.height:
        return _is_numbered_header(table, nodes)
    if count_headings(first) > 1 and (not first[0][-1].isdigit() or _is_new(table, 0)):  # node1 may be an id
        return True
    if nodes is not None:
        is_new = first[1:] == numbers[:-1] or count_headings(first) or not any(map(_is_number, first))
        return first[0] not in nodes and bool(count_headings(first[:1]) or (is_new and _is_word(table)))
    if any(map(_is_number, first)) or not _is_new(table, 0):
        return False
    if count_headings(first) or any(column.str.contains(f"^{NUMBER}$").mean() == 1 for column in rest):
        return True
    table.fail(0, f"{listed(first)} may be column names or an edge. Pass --header or --no-header")


def _is_word(table: Table) -> bool:
    return not _is_number(table.cells[0, 0]) and _is_new(table, 0)


def _is_numbered_header(table: Table, nodes: pl.Series | None) -> bool:
    """Whether ``0,1,2`` are the names that pandas gives to columns: they break a pattern that all other rows keep."""
    rest = table.cells[1:, :-1]
    many, ids, others = rest.height >= FEWEST_ROWS, rest[:, 0], rest[:, :2][:, -1]
    if not all(column.head(1000).str.contains(r"^-?\d+$").any() for column in rest[:, : None if many else 1]):
        return True
    if nodes is not None and (("0" in ids and ids.is_unique().all()) or "0" not in nodes or len(ids) == len(nodes) - 1):
        return "0" in ids or "0" not in nodes
    doubt = "0 and 1 may be values, or column names as pandas writes them"
    advice = "Pass --header or --no-header" if nodes is None else "A header whose first name is 'id' settles it"
    if nodes is None and many:
        if ids.sort().equals(others.sort()) or (((ids == "0") & (others == "1")).any() and rest.is_unique().all()):
            return True  # or it would be the only edge without its reverse, or the only repeat
        if all(len(cell or "") > 1 for cell in rest.row(0)[:2]):  # after 0 → 1, a list goes on with a low number
            table.fail(0, f"{doubt}. {advice}")
    table.source.note(f"in line 1, {doubt}. They are taken as values. {advice}")
    return False

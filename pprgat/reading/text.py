"""Delimited text and spreadsheets as tables: their cells, where the table starts, and whether it has a header."""

import io
import re
from collections import Counter
from dataclasses import replace
from itertools import chain, islice
from statistics import mode

import polars as pl

from pprcore._helpers import checks
from pprgat.reading.names import count_headings
from pprgat.reading.sources import Source, listed
from pprgat.reading.tables import FEWEST_ROWS, LINE, Table, stripped

SAMPLE_LINES = 50
NUMBER = r"[-+]?(\d+(\.\d*|,\d+)?|\.\d+)([eE][-+]?\d+)?"
_is_number = re.compile(NUMBER).fullmatch
# A mark that is joined to the first of several cells may start an id, such as a hashtag.
COMMENT = r"(?m)\n([#%]([ \t#%].*|\w*)|```.*|sep=.)$"


def split_text(source: Source, ragged: bool) -> pl.DataFrame:
    """With a column to spare, which shows a row that is longer than the first ones. If `ragged`, any may be longest."""
    text = "\n" + source.read_text()  # so that every line follows a line end
    text = _without_comments(source, text) if any(mark in text for mark in "#%`=") else text
    lines = (re.sub('"[^"]*"', '""', match[0]) for match in re.finditer(".+", text) if match[0].strip())
    separator = _separator(sample := list(islice(lines, SAMPLE_LINES)))
    if quote := '"' if '"' in text and re.search(f'[\n{separator}] ?"', text) else None:
        text = text if '""' in text else text.replace(f'{separator} "', f'{separator}"')
    elif separator == " ":
        text = pl.Series([text]).str.replace_all(r"[ \t]{2,}|\t", " ").str.replace_all(r" \n ?|\n ", "\n").item()
    rows = chain(sample, lines if ragged else ())
    width = 1 + max((len(row.split(None if separator == " " else separator)) for row in rows), default=0)
    checks.fits_memory(16 * width * text.count("\n"), f"{source}, with {width - 1:,} columns,")
    # A header of our own, since polars takes the width from the first line, which may be a title.
    data = (separator.join(map(str, range(width))) + text).encode()
    try:
        cells = pl.read_csv(data, separator=separator, quote_char=quote, infer_schema=False, truncate_ragged_lines=True)
    except pl.exceptions.PolarsError:  # which names no line
        line = next((at for at, row in enumerate(text.split("\n")) if row.count('"') % 2), None)
        source.fail('a quotation mark is astray. Put the cell in quotes, with "" for each mark within it', line)
    breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)) if quote else pl.lit(0)
    cells = cells.with_columns((pl.row_index() + 1 + breaks.cum_sum() - breaks).alias(LINE))
    is_padded = quote or not text.isascii() or any(space in text for space in " \t".replace(separator, ""))
    return stripped(cells) if is_padded else cells


def read_sheet(source: Source) -> pl.DataFrame:
    """The first sheet that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook

    with source.parsing(CalamineError), CalamineWorkbook.from_filelike(io.BytesIO(source.read_bytes())) as book:
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
        sheets = [sheet for sheet in sheets if sheet.height]
        rows = sheets[0].to_python(skip_empty_area=False) if sheets else [[""]]
    if len(sheets) > 1:
        source.note(f"sheet {sheets[0].name!r} is read, and not {listed([sheet.name for sheet in sheets[1:]])}")
    texts = [[str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    return stripped(pl.DataFrame(texts, orient="row").with_columns((pl.row_index() + 1).alias(LINE)))


def _without_comments(source: Source, text: str) -> str:
    """Among the rows, a comment may be a row whose id is ``#``, so the user hears of it."""
    if len(found := pl.Series([text]).str.replace(rf"^({COMMENT}|\s)*", "").str.extract_all(COMMENT).item()):
        source.note(f"lines among the rows are skipped as comments: {len(found):,}, such as {found[0][1:40]!r}")
    return pl.Series([text]).str.replace_all(COMMENT, "\n").item()


def _separator(lines: list[str]) -> str:
    """The one that gives most lines the same number of cells. ``csv.Sniffer`` picks letters and digits too."""

    def agreement(separator: str | None) -> int:
        widths = Counter(len(line.split(separator)) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    if all(re.fullmatch(rf"\s*{NUMBER}(\s+{NUMBER})+\s*", line) for line in lines):
        return "\t" if agreement("\t") == len(lines) and " " not in "".join(lines) else " "
    scores = {separator: agreement(separator) for separator in "\t;,|"}
    if max(scores.values()) <= len(lines) / 2:  # a space after each comma is no separator
        scores[" "] = agreement(None)
    return max(scores, key=scores.__getitem__)


def to_table(source: Source, cells: pl.DataFrame, nodes: pl.Series | None, ragged: bool) -> Table:
    """A table whose rows belong to `nodes` or, without them, an edge list. If `ragged`, rows may have any length."""
    is_filled = pl.any_horizontal(pl.exclude(LINE).is_not_null())
    if (cells := cells.filter(is_filled) if cells[:, 0].has_nulls() else cells).is_empty():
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
    if named and not _is_number(names[0]):
        table.refuse(ids.is_in([first[0]]) & columns[-1].is_in([first[-1]]), lambda row: "the header appears again")
    marked = ids.str.starts_with("#") | ids.str.starts_with("%")
    if 0 < 2 * marked.sum() <= len(ids) and not elsewhere.str.contains("^[#%]").any():
        table.refuse(marked, lambda row: f"{ids[row]!r} may be an id or a comment. Put a space after a comment's mark")
    return table


def _is_new(table: Table, row: int) -> bool:
    """Whether this row has words, and none of them appears further down, as an id or a class would."""
    words = [cell for cell in table.cells.row(row)[:-1] if cell and not _is_number(cell)]
    return bool(words) and not any(table.cells[column][row + 1 :].is_in(words).any() for column in table.columns[:8])


def _without_titles(table: Table, nodes: pl.Series | None) -> Table:
    """Rows of words above a usual header, or above a table of another width."""
    rows, start = [list(filter(None, row[:-1])) for row in table.cells.head(SAMPLE_LINES).rows()], 0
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
        start += is_odd and bool(_is_number(rows[-1][0]) or (len(row) == 1 and " " in row[0]))
    if start:
        table.source.note(f"the text above line {table.cells[LINE][start]} is skipped as a title: {rows[0][0]!r}")
    return replace(table, cells=table.cells[start:])


def _has_header(table: Table, nodes: pl.Series | None) -> bool:
    first, rest = table.cells.row(0)[:-1], table.cells[1:1000, :-1]
    numbers, has_numbers = tuple(map(str, range(len(first)))), any(map(_is_number, filter(None, first)))
    if first[0] is None:  # pandas and R leave an index's name empty
        return not has_numbers or nodes is not None or first[1:] == numbers[:-1]
    if len(first) == 1 and nodes is not None:
        return table.cells.height != len(nodes) and (table.cells.height == len(nodes) + 1 or _is_new(table, 0))
    if first == numbers and table.cells[LINE][0] == 1 and rest.height:
        return _is_numbered_header(table, nodes)
    if count_headings(first) > 1 and (not first[0][-1].isdigit() or _is_new(table, 0)):  # node1 may be an id
        return True
    if nodes is not None:
        may_name = not has_numbers or count_headings(first) or first[1:3] == numbers[:-1][:2]
        may_name = may_name or (not _is_number(first[0]) and all(map(_is_number, rest[:, 0].drop_nulls())))
        return first[0] not in nodes and bool(count_headings(first[:1]) or (may_name and _is_new(table, 0)))
    if has_numbers or not _is_new(table, 0):
        return False
    if count_headings(first) or any(column.str.contains(f"^{NUMBER}$").mean() == 1 for column in rest):
        return True
    table.fail(0, f"{listed(first)} may be column names or an edge. Pass --header or --no-header")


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

"""Delimited text and spreadsheets as cells of text, each row with its line number."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import NoReturn

import polars as pl

from pprcore._helpers import checks
from pprgat.reading.sources import Source, listed

LINE = "\0line"  # no cell holds a NUL, so no column can have this name
SHEETS = ".xlsx", ".xlsm", ".xls", ".ods"
SAMPLE_LINES = 50
NUMBER = r"[-+]?(\d+(\.\d*|,\d+)?|\.\d+)([eE][-+]?\d+)?"
# A mark that is joined to a word may be an id, such as a hashtag: `headers` decides those.
COMMENT = r"(?m)^([#%]([ \t#%].*)?|```.*|sep=.)$"


def split_text(source: Source, text: str, ragged: bool = False) -> tuple[pl.DataFrame, str]:
    """The cells and their separator. If `ragged`, any row may be the longest."""
    text = _without_comments(source, text)
    filled = (line for match in re.finditer(".+", text) if (line := match[0]).strip())
    lines = list(islice(filled, SAMPLE_LINES))
    separator = _separator(lines)
    quoted = '"' in text and (
        text[0] == '"' or any(f'{start}"' in text for start in (separator, "\n", separator + " "))
    )
    if separator == " " and not quoted:
        text = pl.Series([text]).str.replace_all(r"[ \t]{2,}|\t", " ").str.replace_all(r"(?m)^ | $", "").item()
    elif quoted and '""' not in text:
        text = text.replace(f'{separator} "', f'{separator}"')
    width = max((_width(line, separator, quoted) for line in (lines + list(filled) if ragged else lines)), default=1)
    checks.fits_memory(16 * width * text.count("\n"), f"{source}, with {width:,} columns,")
    names = list(map(str, range(width)))
    try:
        # A header of our own, since polars takes the width from the first line, which may be a title.
        cells = pl.read_csv(
            f"{separator.join(names)}\n{text}".encode(),
            separator=separator,
            quote_char='"' if quoted else None,
            infer_schema=False,
        )
    except pl.exceptions.PolarsError:
        _fail_at_fault(source, text, separator, quoted, width)
    cells = cells.with_columns(pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).alias(LINE))
    if quoted:
        breaks = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))
        cells = cells.with_columns(pl.col(LINE) + breaks.cum_sum() - breaks)
    padded = quoted or not text.isascii() or any(space in text for space in " \t".replace(separator, ""))
    return _filled_rows(source, stripped(cells) if padded else cells), separator


def read_sheet(source: Source) -> pl.DataFrame:
    """The first sheet that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook

    data = io.BytesIO(source.read_bytes())
    with source.parsing(CalamineError), CalamineWorkbook.from_filelike(data) as book:
        sheets = [sheet for sheet in map(book.get_sheet_by_name, book.sheet_names) if sheet.height]
        rows = sheets[0].to_python(skip_empty_area=False) if sheets else [[""]]
    if len(sheets) > 1:
        source.note(f"sheet {sheets[0].name!r} is read, and not {listed([sheet.name for sheet in sheets[1:]])}")
    texts = [[str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    cells = pl.DataFrame(texts, orient="row").with_columns(pl.int_range(1, pl.len() + 1).alias(LINE))
    return _filled_rows(source, stripped(cells))


def stripped(cells: pl.DataFrame) -> pl.DataFrame:
    """Without the spaces around text, and with null where none is left."""
    columns = (column.str.strip_chars() if column.dtype == pl.String else column for column in cells)
    return pl.DataFrame([part.replace("", None) if part.dtype == pl.String else part for part in columns])


def _filled_rows(source: Source, cells: pl.DataFrame) -> pl.DataFrame:
    if cells.to_series().has_nulls():
        cells = cells.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
    if cells.is_empty():
        raise ValueError(f"{source} holds no rows")
    return cells


def _without_comments(source: Source, text: str) -> str:
    """Among the rows, a comment may be a row whose id is ``#`` or ``##ing``, so the user hears of it."""
    if not any(mark in text for mark in "#%`="):
        return text
    kept: str = pl.Series([text]).str.replace_all(COMMENT, "").item()
    if len(kept) < len(text) and (first := re.search(r"\S", kept)):
        below = text.split("\n", kept.count("\n", 0, first.start()))[-1]
        if len(found := pl.Series([below]).str.extract_all(COMMENT).item()):
            source.note(f"lines among the rows are skipped as comments: {len(found):,}, such as {found[0][:40]!r}")
    return kept


def _width(line: str, separator: str, quoted: bool = True) -> int:
    if quoted and '"' in line:
        with suppress(csv.Error):  # a cell longer than the csv module takes, as when this is not the separator
            return len(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    return len(re.split("[ \t]+", line.strip(" \t"))) if separator == " " else line.count(separator) + 1


def _separator(lines: list[str]) -> str:
    """The one that gives most lines the same number of cells. ``csv.Sniffer`` picks letters and digits too."""

    def agreement(separator: str) -> int:
        widths = Counter(_width(line, separator) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    if all(re.fullmatch(rf"\s*{NUMBER}(\s+{NUMBER})+\s*", line) for line in lines):
        return "\t" if agreement("\t") == len(lines) and " " not in "".join(lines) else " "
    scores = {separator: agreement(separator) for separator in "\t;,|"}
    if max(scores.values()) <= len(lines) / 2:  # a space after each comma is no separator
        scores[" "] = agreement(" ")
    return max(scores, key=scores.__getitem__)


def _fail_at_fault(source: Source, text: str, separator: str, quoted: bool, width: int) -> NoReturn:
    """polars names no line when it gives up."""
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    rows, line = csv.reader(io.StringIO(text), delimiter=separator, quoting=quoting, strict=True), 1  # type: ignore[arg-type]
    try:
        for row in rows:
            if len(row) > width:
                source.fail(f"{len(row)} cells, where the first lines have {width}", line)
            line = rows.line_num + 1
    except csv.Error:
        source.fail("a quotation mark is not closed, or text follows it", line)
    line = next((number for number, row in enumerate(text.split("\n"), 1) if row.count('"') % 2), 1)
    source.fail('a stray quotation mark. Put the cell in quotes, with "" for the mark', line)

"""Delimited text and spreadsheets as cells of text, each row with its line number."""

import io
import re
from collections import Counter
from itertools import islice

import polars as pl

from pprcore._helpers import checks
from pprgat.reading.sources import Source, listed
from pprgat.reading.tables import LINE, stripped

SAMPLE_LINES = 50
NUMBER = r"[-+]?(\d+(\.\d*|,\d+)?|\.\d+)([eE][-+]?\d+)?"
# A mark that is joined to the first of several cells may start an id, such as a hashtag.
COMMENT = r"(?m)^([#%]([ \t#%].*|\w*)|```.*|sep=.)$"


def split_text(source: Source, text: str) -> pl.DataFrame:
    """As many columns as the longest row has cells."""
    text = _without_comments(source, text)
    lines = (re.sub('"[^"]*"', '""', match[0]) for match in re.finditer(".+", text) if match[0].strip())
    separator = _separator(list(islice(lines, SAMPLE_LINES)))
    whole, start = pl.Series([text]), f"(?m)(^|[{separator}])"
    if quoted := '"' in text and whole.str.contains(f'{start} ?"').item():
        whole = whole if '""' in text else whole.str.replace_all(f'{separator} "', f'{separator}"', literal=True)
    elif separator == " ":
        whole = whole.str.replace_all(r"[ \t]{2,}|\t", " ").str.replace_all(r"(?m)^ | $", "")
    bare = whole.str.replace_all('"[^"]*"', "") if quoted else whole
    counts = bare.str.split("\n").explode().str.count_matches(separator, literal=True).to_numpy()
    checks.fits_memory(16 * (width := int(counts.max()) + 1) * len(counts), f"{source}, with {width:,} columns,")
    # A header of our own, since polars takes the width from the first line, which may be a title.
    data = f"{separator.join(map(str, range(width)))}\n{whole.item()}".encode()
    try:
        cells = pl.read_csv(data, separator=separator, quote_char='"' if quoted else None, infer_schema=False)
    except pl.exceptions.PolarsError:  # which names no line
        rest = re.sub(f'{start} ?"([^"]|"")*+"(?=[{separator}]|$)', lambda cell: "\n" * cell[0].count("\n"), text)
        problem = (
            'a quotation mark is not closed, or stands within a cell. Put the cell in quotes, with "" for the mark'
        )
        source.fail(problem, rest.count("\n", 0, rest.find('"')) + 1)
    breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)) if quoted else pl.lit(0)
    return stripped(cells.with_columns((pl.row_index() + 1 + breaks.cum_sum() - breaks).alias(LINE)))


def read_sheet(source: Source) -> pl.DataFrame:
    """The first sheet that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook

    with source.parsing(CalamineError), CalamineWorkbook.from_filelike(io.BytesIO(source.read_bytes())) as book:
        sheets = [sheet for sheet in map(book.get_sheet_by_name, book.sheet_names) if sheet.height]
        rows = sheets[0].to_python(skip_empty_area=False) if sheets else [[""]]
    if len(sheets) > 1:
        source.note(f"sheet {sheets[0].name!r} is read, and not {listed([sheet.name for sheet in sheets[1:]])}")
    texts = [[str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    return stripped(pl.DataFrame(texts, orient="row").with_columns((pl.row_index() + 1).alias(LINE)))


def _without_comments(source: Source, text: str) -> str:
    """Among the rows, a comment may be a row whose id is ``#`` or ``##ing``, so the user hears of it."""
    kept: str = pl.Series([text]).str.replace_all(COMMENT, "").item()
    if len(kept) < len(text) and (first := re.search(r"\S", kept)):
        below = text.split("\n", kept.count("\n", 0, first.start()))[-1]
        if len(found := pl.Series([below]).str.extract_all(COMMENT).item()):
            source.note(f"lines among the rows are skipped as comments: {len(found):,}, such as {found[0][:40]!r}")
    return kept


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

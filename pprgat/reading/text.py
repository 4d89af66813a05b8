"""Delimited text as cells of text, each row with its line number."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

LINE = "\0line"  # no cell holds a NUL, so no column can have this name
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SEPARATORS = "\t", ";", ",", "|", " "
SAMPLE_LINES, SAMPLE_CHARACTERS = 50, 2**22
NUMBER = r"[-+]?(\d+(\.\d*|,\d+)?|\.\d+)([eE][-+]?\d+)?"
# A mark that is joined to a word may be an id, such as a hashtag: `tables` decides those.
COMMENT = r"(?m)^([#%]([ \t#%].*)?|```.*|sep=.)$"


def kind_of(path: Path) -> str:
    """The suffix that tells the format, in lower case and without that of the compression."""
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def read_text(path: Path) -> str:
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            text: str = file.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8 text. Save the file as CSV in UTF-8") from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path} cannot be decompressed: {error}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path}, line {line}: a NUL character. Save the file as CSV in UTF-8")
    return text


def read_cells(path: Path, note: Callable[[str], None]) -> tuple[pl.DataFrame, str]:
    """The rows that hold anything, without the spaces around cells and with null for empty ones; and the separator."""
    text = _without_comments(path, read_text(path), note)
    lines = _sample(text)
    if not lines:
        raise ValueError(f"{path} holds no rows")
    separator = _separator(lines)
    quoted = '"' in text and (f'{separator}"' in text or f'{separator} "' in text or '\n"' in text or text[0] == '"')
    if separator == " " and not quoted:
        text = _replace(_replace(text, r"[ \t]{2,}|\t", " "), r"(?m)^ | $", "")
    elif quoted and '""' not in text:
        text = text.replace(f'{separator} "', f'{separator}"')
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    width = max(len(_split(line, separator, quoting)) for line in _sample(text))

    # polars takes the width from the first line, which may be a title or empty.
    source = separator.join(map(str, range(width))).encode() + b"\n" + text.encode()
    try:
        cells = pl.read_csv(source, separator=separator, quote_char='"' if quoted else None, infer_schema=False)
    except pl.exceptions.PolarsError:
        raise ValueError(f"{path}, {_first_fault(text, separator, quoting, width)}") from None

    line = pl.int_range(1, pl.len() + 1, dtype=pl.UInt32)
    if quoted and cells.height < text.count("\n"):
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        line = line + breaks.cum_sum() - breaks
    stripped = pl.all().str.strip_chars()
    cells = cells.select(pl.when(stripped != "").then(stripped).name.keep(), line.alias(LINE))
    cells = cells.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
    if cells.is_empty():
        raise ValueError(f"{path} holds no rows")
    return cells, separator


def _without_comments(path: Path, text: str, note: Callable[[str], None]) -> str:
    """Among the rows, a comment may be a row whose id is ``#`` or ``##ing``, so the user hears of it."""
    kept = _replace(text, COMMENT, "")
    if len(kept) < len(text) and (first := re.search(r"\S", kept)):
        below = text.split("\n", kept.count("\n", 0, first.start()))[-1]
        if len(found := pl.Series([below]).str.extract_all(COMMENT).item()):
            note(f"{path}: lines among the rows are skipped as comments: {len(found):,}, such as {found[0][:40]!r}")
    return kept


def _replace(text: str, pattern: str, replacement: str) -> str:
    """``re.sub`` through polars, which is many times faster on a large file."""
    return pl.Series([text]).str.replace_all(pattern, replacement).item()


def _sample(text: str) -> list[str]:
    return [match[0] for match in islice(re.finditer(r"(?m)^.*\S.*$", text[:SAMPLE_CHARACTERS]), SAMPLE_LINES)]


def _split(line: str, separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, quoting=quoting))
    except csv.Error:  # a cell longer than the csv module takes, as when this is not the separator
        return [line]


def _separator(lines: list[str]) -> str:
    """The one that gives most lines the same number of cells. ``csv.Sniffer`` picks letters and digits too."""

    def agreement(separator: str) -> int:
        rows = (line.split() if separator == " " and '"' not in line else _split(line, separator) for line in lines)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    if all(len(words := line.split()) > 1 and all(re.fullmatch(NUMBER, word) for word in words) for line in lines):
        return "\t" if agreement("\t") == len(lines) and not any(" " in line for line in lines) else " "
    scores = {separator: agreement(separator) for separator in SEPARATORS}
    if max(scores[separator] for separator in SEPARATORS[:-1]) > len(lines) / 2:
        del scores[" "]  # a space after each comma is no separator
    return max(scores, key=scores.__getitem__)


def _first_fault(text: str, separator: str, quoting: Any, width: int) -> str:
    """polars names no line when it gives up."""
    rows, line = csv.reader(io.StringIO(text), delimiter=separator, quoting=quoting, strict=True), 1
    try:
        for row in rows:
            if len(row) > width:
                return f"line {line}: {len(row)} cells, where the first lines have {width}"
            line = rows.line_num + 1
    except csv.Error:
        return f"line {line}: a quotation mark is not closed, or text follows it"
    line = next((number for number, row in enumerate(text.split("\n"), 1) if row.count('"') % 2), 1)
    return f'line {line}: a stray quotation mark. Put the cell in quotes, with "" for the mark'

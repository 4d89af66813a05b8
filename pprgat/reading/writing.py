"""Result tables, written atomically."""

import gzip
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore._helpers.files import atomic_path
from pprcore._helpers.sparse import row_of_entries
from pprgat.reading.sources import Note

TABLES = ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx"
SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1
# What no reader of tables takes for anything but the same whole number or the same text.
PLAIN = r"^(0|[1-9]\d{0,14}|\pL(?s:.*))$"
# What a spreadsheet runs, even in quotes. Without a call, a pipe or a link, @ann and -1 cannot do anything.
FORMULA = r"^(=|[-+@](?s:.*)[(|!])"
NOT_TEXT = ["na", "n/a", "nan", "null", "none", "true", "false", "inf"]


def check_destination(path: Path, *inputs: Path | None, endings: tuple[str, ...] = TABLES) -> None:
    """Refuse, before the work is done, a path that cannot be written or that is one of the `inputs`."""
    if not path.name.lower().endswith(endings):
        raise ValueError(f"{path}: the name must end in one of {', '.join(endings)}")
    if path.is_dir():
        raise FileExistsError(f"{path} is a folder")
    if path.exists() and any(given is not None and given.exists() and path.samefile(given) for given in inputs):
        raise FileExistsError(f"{path} is one of the input files, and would be replaced")
    with _naming(path):
        tempfile.TemporaryFile(dir=next(folder for folder in path.resolve().parents if folder.exists())).close()


@contextmanager
def _naming(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """The libraries name a draft or no file at all, and have errors of their own for a full disk."""
    errors += OSError, pl.exceptions.ComputeError
    try:
        yield
    except errors as error:
        raise OSError(f"{path} cannot be written: {getattr(error, 'strerror', None) or error}") from error


def needs_quotes(texts: pl.Series) -> bool:
    """Whether some text, such as 007, NA or =A1, could be taken for a number, a gap, a formula or a comment."""
    return not texts.str.contains(PLAIN).all() or texts.str.to_lowercase().is_in(NOT_TEXT).any()


def write_table(table: pl.DataFrame, path: Path, quoted: bool, note: Note = warnings.warn) -> None:
    """In the format that the name ends in. `quoted` says that some text `needs_quotes`."""
    if path.suffix.lower() == ".xlsx":
        _write_sheet(table, path)
        return
    with _naming(path), atomic_path(path) as draft:
        if path.suffix.lower() == ".parquet":
            table.write_parquet(draft)
            return
        table = table.rename(lambda name: " " * bool(re.match(FORMULA, name)) + name)
        table = _without_formulas(table, path, note) if quoted else table
        separator = "\t" if path.name.lower().endswith((".tsv", ".tsv.gz")) else ","
        with gzip.open(draft, "wb", 3) if path.suffix.lower() == ".gz" else draft.open("wb") as file:
            file.write(table.clear().write_csv(separator=separator).encode())
            file.flush()
            style = "non_numeric" if quoted else "necessary"
            table.write_csv(file, include_header=False, separator=separator, quote_style=style)  # type: ignore[call-overload]


def _without_formulas(table: pl.DataFrame, path: Path, note: Note) -> pl.DataFrame:
    """A leading space keeps a cell text in a spreadsheet, and ids and labels are read without their spaces."""
    texts = pl.col(pl.String)
    found = [text for text in table.select(texts.filter(texts.str.contains(FORMULA)).first()).row(0) if text]
    if not found:
        return table
    note(
        f"{path}: text that a spreadsheet would run, such as {found[0]!r}, is written with a space before it. "
        "pprgat reads it back as it was; .parquet and .xlsx files need no space"
    )
    return table.with_columns(texts.str.replace(FORMULA, " ${1}"))


def _write_sheet(table: pl.DataFrame, path: Path) -> None:
    """Cells have types here, so a spreadsheet never runs or converts an id."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import XlsxFileError

    if table.height > SHEET_ROWS or table.width > SHEET_COLUMNS:
        raise ValueError(f"{path}: {table.height:,} rows of {table.width:,} columns do not fit a sheet; use .parquet")
    with _naming(path, XlsxFileError), atomic_path(path) as draft, tempfile.TemporaryDirectory() as scratch:
        book = Workbook(draft, {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": scratch})
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)  # or =A1 would become a formula
        for number, row in enumerate(chain([table.columns], table.iter_rows())):
            if sheet.write_row(number, 0, row):
                raise ValueError(f"{path}, row {number + 1}: a cell takes {CELL_CHARACTERS:,} characters; use .parquet")
        book.close()


def write_ppr(
    ppr: sp.csr_array,
    sources: np.ndarray,
    ids: pl.Series,
    path: Path,
    note: Note = warnings.warn,
    queries: pl.Series | None = None,
) -> None:
    """A table with each source's highest score first, or a matrix for ``scipy.sparse.load_npz`` with its ids.

    `sources` are places among the `queries`, if there are any, and else among the `ids`.
    """
    starts = (ids if queries is None else queries).gather(sources)
    if path.suffix.lower() == ".npz":
        names = ids.to_numpy().astype(str)
        matrix = {"data": ppr.data, "indices": ppr.indices, "indptr": ppr.indptr, "shape": ppr.shape}
        with _naming(path), atomic_path(path) as draft, draft.open("wb") as file:
            np.savez(file, format=b"csr", _is_array=True, ids=names, sources=starts.to_numpy().astype(str), **matrix)
        return
    rows = row_of_entries(ppr.indptr)
    # Scores are positive, so their bits sort as they do; one integer key sorts far faster than two columns.
    order = np.argsort((rows.astype(np.int64) << 32) - ppr.data.view(np.int32), kind="stable")
    table = {"source": starts.gather(rows), "target": ids.gather(ppr.indices[order]), "score": ppr.data[order]}
    write_table(pl.DataFrame(table), path, needs_quotes(ids) or needs_quotes(starts), note)

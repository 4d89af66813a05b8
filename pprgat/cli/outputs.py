"""What the commands that train and predict write."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from pprgat.cli.options import note
from pprgat.reading import writing


def check_plot(path: Path | None, inputs: Sequence[Path | None], panels: int = 1) -> None:
    if path is not None:
        from pprgat import plots

        plots.check_destination(path, panels)
        writing.check_destination(path, *inputs, endings=plots.FORMATS)


def write_table(table: pl.DataFrame, path: Path, name: Path | None = None) -> None:
    """If `path` is a draft, notes give the `name` that it will have."""
    texts = (column.drop_nulls() for column in table if column.dtype == pl.String)
    quoted = any(map(writing.needs_quotes, texts))
    writing.write_table(table, path, quoted, lambda text: note(text.replace(str(path), str(name or path))))

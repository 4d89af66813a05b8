"""From any input to a table. A new format of tables is one line of `read_table`."""

import polars as pl

from pprgat.reading import frames, networks
from pprgat.reading.headers import to_table
from pprgat.reading.sources import Source
from pprgat.reading.tables import Table
from pprgat.reading.text import SHEETS, read_sheet, split_text

PARQUET = ".parquet", ".pq"
UNREAD = ".pkl", ".pickle", ".gpickle", ".pt", ".zip", ".jsonl", ".mat", ".h5", ".feather", ".dot"


def is_text(source: Source) -> bool:
    """Whether this is a file of delimited text, as any file is whose suffix names no other format."""
    return source.format not in (None, *PARQUET, *SHEETS, *networks.FORMATS, *UNREAD)


def read_table(source: Source, nodes: pl.Series | None = None, ragged: bool = False, text: str | None = None) -> Table:
    """A table whose rows belong to `nodes` or, without them, an edge list. `text` saves reading the file again."""
    if is_text(source):
        cells, separator = split_text(source, source.read_text() if text is None else text, ragged)
        return to_table(source, cells, nodes, separator)
    if source.format in SHEETS:
        return to_table(source, read_sheet(source), nodes)
    if source.format in PARQUET:
        return frames.read_parquet(source)
    if source.format in UNREAD:
        source.fail(f"{source.format} files are not read here. Save the table as CSV or Parquet")
    return networks.node_table(source) if networks.is_network(source) else frames.read_frame(source)

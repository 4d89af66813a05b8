"""From any input to a table. A new format of tables is one line of `read_table`."""

import polars as pl

from pprgat.reading import frames, networks
from pprgat.reading.headers import to_table
from pprgat.reading.sources import Source
from pprgat.reading.tables import Table
from pprgat.reading.text import read_sheet, split_text

SHEETS = ".xlsx", ".xlsm", ".xls", ".ods"
PARQUET = ".parquet", ".pq"
UNREAD = ".pkl", ".pickle", ".gpickle", ".pt", ".zip", ".jsonl", ".mat", ".h5", ".feather", ".dot"


def read_table(source: Source, nodes: pl.Series | None = None, ragged: bool = False) -> Table:
    """A table whose rows belong to `nodes` or, without them, an edge list. Any other suffix means delimited text."""
    if source.format in UNREAD:
        source.fail(f"{source.format} files are not read here. Save the table as CSV or Parquet")
    if source.format in PARQUET:
        return frames.read_parquet(source)
    if networks.is_network(source):
        return networks.attribute_table(source, ["id"], networks.read_network(source).nodes(data=True))
    if source.format is None:
        return frames.read_frame(source)
    cells = read_sheet(source) if source.format in SHEETS else split_text(source, source.read_text())
    return to_table(source, cells, nodes, ragged)

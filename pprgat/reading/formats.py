"""From any input to a table or a NetworkX graph. A new format of tables is one line of `read_table`."""

import io
import json
import sys
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from pprgat.reading.sources import Source
from pprgat.reading.tables import Table, to_series
from pprgat.reading.text import read_sheet, split_text, to_table

if TYPE_CHECKING:
    import networkx as nx

SAY_DIRECTION = None, ".graphml", ".gexf", ".gml", ".net", ".pajek", ".g6", ".s6", ".json"
GRAPHS = ".adjlist", *SAY_DIRECTION[1:]
SHEETS = ".xlsx", ".xlsm", ".xls", ".ods"
PARQUET = ".parquet", ".pq"
UNREAD = ".pkl", ".pickle", ".gpickle", ".pt", ".zip", ".jsonl", ".mat", ".h5", ".feather", ".dot"


def read_table(source: Source, nodes: pl.Series | None = None, ragged: bool = False) -> Table:
    """A table whose rows belong to `nodes` or, without them, an edge list. Any other suffix means delimited text."""
    if source.format in UNREAD:
        source.fail(f"{source.format} files are not read here. Save the table as CSV or Parquet")
    if source.format in PARQUET:
        return _read_parquet(source)
    if is_network(source):
        return attribute_table(source, ["id"], read_network(source).nodes(data=True))
    if source.format is None:
        return _read_frame(source)
    cells = read_sheet(source) if source.format in SHEETS else split_text(source, ragged)
    return to_table(source, cells, nodes, ragged)


def _read_parquet(source: Source) -> Table:
    data = source.read_bytes()
    with source.parsing(pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError, LookupError, TypeError):
        frame, index = pl.read_parquet(data), []
        for level in json.loads(pl.read_parquet_metadata(data).get("pandas", "{}")).get("index_columns", ()):
            if isinstance(level, str):
                index.append(level)
            elif len(ids := range(level["start"], level["stop"], level["step"])) == frame.height:
                index.append(str(level["name"] or "__index_level_0__"))  # saved as its bounds
                frame = frame if index[-1] in frame else frame.hstack([pl.Series(index[-1], ids)])
    return Table.of(source, frame.get_columns(), index=tuple(index))


def _read_frame(source: Source) -> Table:
    frame, pandas = source.value, sys.modules.get("pandas")  # whoever holds such a frame has imported it
    if isinstance(frame, pl.LazyFrame | pl.DataFrame | pl.Series):
        return Table.of(source, [frame] if isinstance(frame, pl.Series) else frame.lazy().collect().get_columns())
    if isinstance(frame, Mapping):
        return Table.of(source, [to_series("id", list(map(str, frame))), to_series("value", list(frame.values()))])
    if not (pandas and isinstance(frame, pandas.DataFrame | pandas.Series)):
        raise TypeError(f"{source} must be a path, a frame, a Series, an array or a NetworkX graph, not {type(frame)}")
    frame = frame.to_frame("value" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    columns = [_from_pandas(str(name), values) for name, values in frame.items()]
    names = {at: f"__index_level_{at}__" if name is None else name for at, name in enumerate(frame.index.names)}
    levels = [_from_pandas(str(one), frame.index.get_level_values(at)) for at, one in names.items() if one not in frame]
    return Table.of(source, columns + levels, index=tuple(level.name for level in levels))


def _from_pandas(name: str, values: Any) -> pl.Series:
    """``polars.from_pandas`` would need pyarrow."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM":
        array = values.to_numpy()
        return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]") if array.dtype.kind in "mM" else array)
    cells = np.where(values.isna(), np.array(None), values.to_numpy(object)).tolist()
    column = pl.Series(name, cells, pl.String) if values.dtype in ("str", "string") else to_series(name, cells)
    return column.cast(pl.String).cast(pl.Categorical) if values.dtype == "category" else column


def is_network(source: Source) -> bool:
    networkx = sys.modules.get("networkx")  # whoever holds such a graph has imported it
    return source.format in GRAPHS or bool(networkx and isinstance(source.value, networkx.Graph))


def read_network(source: Source) -> "nx.Graph":
    """Formats that do not say whether edges have a direction are read with one, and follow the option."""
    import networkx as nx

    if source.format is None:
        return source.value
    of_bytes = {".graphml": nx.read_graphml, ".gexf": nx.read_gexf, ".g6": nx.read_graph6, ".s6": nx.read_sparse6}
    content: Any = io.BytesIO(source.read_bytes()) if source.format in of_bytes else source.read_text().split("\n")
    with source.parsing(Exception):  # these parsers let through whatever a damaged file makes them raise
        if source.format in of_bytes:
            graph = of_bytes[source.format](content)
        elif source.format == ".gml":  # labels are optional, and may repeat
            labels = nx.get_node_attributes(graph := nx.parse_gml(content, label=None), "label")
            graph = nx.parse_gml(content) if len(set(labels.values())) == len(graph) else graph
        elif source.format == ".json":
            data = json.loads("\n".join(content))
            graph = nx.node_link_graph(data, edges="links" if "links" in data else "edges")
        elif source.format in (".net", ".pajek"):
            graph = nx.parse_pajek(_pajek_lines(content))
        else:
            lists = nx.parse_multiline_adjlist if any(line[-1:] == "}" for line in content) else nx.parse_adjlist
            parse = lists if source.format == ".adjlist" else nx.parse_edgelist
            graph = parse(filter(str.strip, content), create_using=nx.MultiDiGraph)
        if not isinstance(graph, nx.Graph):
            raise ValueError("it must hold one graph")
    return graph


def _pajek_lines(lines: list[str]) -> list[str]:
    """NetworkX would take a second list's heading for an edge, and a list of neighbours for an edge and its weight."""
    lines = [line.strip() for line in lines if line.strip() and not line.startswith("%")]
    lines = [line for line, below in pairwise([*lines, "*"]) if not line[0] == below[0] == "*"]
    parts = " ".join(line.lower().split()[0] for line in lines if line.startswith("*"))
    if parts not in ("*vertices *edges", "*vertices *arcs", "*vertices *matrix"):
        raise ValueError(f"it must list *Vertices and then *Edges, *Arcs or *Matrix, not {parts or 'none of them'}")
    return lines


def attribute_table(source: Source, names: list[str], items: Iterable[tuple[Any, ...]]) -> Table:
    """Each item is a node or an edge's two, which get these names, and then a dict of attributes."""
    rows = [attributes | dict(zip(names, map(str, nodes), strict=True)) for *nodes, attributes in items]
    keys = dict.fromkeys(key for row in [names, *rows] for key in row)
    return Table.of(source, [to_series(str(key), [row.get(key) for row in rows]) for key in keys])

"""NetworkX graphs, and the formats that NetworkX reads."""

import io
import json
import re
import sys
from typing import TYPE_CHECKING, Any

import polars as pl

from pprgat.reading.frames import from_columns, to_series
from pprgat.reading.sources import Source
from pprgat.reading.tables import Table

if TYPE_CHECKING:
    import networkx as nx

FORMATS = ".graphml", ".gexf", ".gml", ".net", ".pajek", ".adjlist", ".g6", ".s6", ".json"
#: ``0 1 {'weight': 9}``, as ``write_edgelist`` writes by default.
EDGE_WITH_DICT = re.compile(r"(#.*\n|\n)*+\S+ \S+ \{.*\}(\n|$)")


def is_network(source: Source) -> bool:
    networkx = sys.modules.get("networkx")  # whoever holds such a graph has imported it
    return source.format in FORMATS or bool(networkx and isinstance(source.value, networkx.Graph))


def read_network(source: Source) -> "nx.Graph":
    """Formats that do not say whether edges have a direction follow the option."""
    import networkx as nx

    if source.format is None:
        return source.value
    is_binary = source.format in (".graphml", ".gexf", ".g6", ".s6")
    content: Any = io.BytesIO(source.read_bytes()) if is_binary else source.read_text()
    kind = nx.DiGraph if source.options.directed else nx.Graph
    with source.parsing(Exception):  # these parsers let through whatever a damaged file makes them raise
        match source.format:
            case ".graphml" | ".gexf" | ".g6" | ".s6":
                read = {
                    ".graphml": nx.read_graphml,
                    ".gexf": nx.read_gexf,
                    ".g6": nx.read_graph6,
                    ".s6": nx.read_sparse6,
                }
                graph = read[source.format](content)
            case ".gml":
                graph = nx.parse_gml(content, label=None)
                labels = nx.get_node_attributes(graph, "label")
                if len(set(labels.values())) == len(graph):
                    graph = nx.parse_gml(content)
            case ".net" | ".pajek":
                graph = _from_pajek(content)
            case ".adjlist":
                graph = nx.parse_adjlist(filter(str.strip, content.split("\n")), create_using=kind)
            case ".json":
                data = json.loads(content)
                graph = nx.node_link_graph(data, edges="links" if "links" in data else "edges")
            case _:
                multi = nx.MultiDiGraph if source.options.directed else nx.MultiGraph
                graph = nx.parse_edgelist(content.split("\n"), create_using=multi)
        if not isinstance(graph, nx.Graph) or not len(graph):
            raise ValueError("it must hold one graph with nodes")
    return graph


def _from_pajek(text: str) -> "nx.Graph":
    import networkx as nx

    lines = [line.strip() for line in text.split("\n") if line.strip() and not line.startswith("%")]
    is_heading = [line.startswith("*") for line in lines] + [True]
    lines = [line for at, line in enumerate(lines) if not (is_heading[at] and is_heading[at + 1])]
    # NetworkX would take a second list's heading for an edge, and a list of neighbours for an edge and its weight.
    parts = " ".join(line.lower().split()[0] for line in lines if line.startswith("*"))
    if not re.fullmatch(r"(\*network )?\*vertices \*(edges|arcs|matrix)", parts):
        raise ValueError(f"it must list *Vertices and then *Edges, *Arcs or *Matrix, not {parts or 'none of them'}")
    return nx.parse_pajek(lines)


def node_ids(source: Source, graph: "nx.Graph") -> pl.Series:
    ids = pl.Series("id", list(map(str, graph)), pl.String)
    if ids.n_unique() < len(ids):
        source.fail(f"two nodes are both written {ids.filter(ids.is_duplicated())[0]!r}")
    return ids


def node_table(source: Source) -> Table:
    graph = read_network(source)
    return _with_attributes(source, [node_ids(source, graph)], [values for _, values in graph.nodes(data=True)])


def edge_table(source: Source, graph: "nx.Graph") -> Table:
    edges = list(graph.edges(data=True))
    ends = [
        pl.Series(name, [str(edge[at]) for edge in edges], pl.String) for at, name in enumerate(("source", "target"))
    ]
    return _with_attributes(source, ends, [edge[2] for edge in edges])


def _with_attributes(source: Source, columns: list[pl.Series], rows: list[dict[Any, Any]]) -> Table:
    taken = {column.name for column in columns}
    keys = [key for key in dict.fromkeys(key for row in rows for key in row) if key not in taken]
    return from_columns(source, columns + [to_series(str(key), [row.get(key) for row in rows]) for key in keys])

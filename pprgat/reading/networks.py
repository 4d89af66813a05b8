"""NetworkX graphs, and the formats that NetworkX reads."""

import io
import json
import sys
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from pprgat.reading.frames import to_series
from pprgat.reading.sources import Source
from pprgat.reading.tables import Table

if TYPE_CHECKING:
    import networkx as nx

SAY_DIRECTION = None, ".graphml", ".gexf", ".gml", ".net", ".pajek", ".g6", ".s6", ".json"
FORMATS = ".adjlist", *SAY_DIRECTION[1:]


def is_network(source: Source) -> bool:
    networkx = sys.modules.get("networkx")  # whoever holds such a graph has imported it
    return source.format in FORMATS or bool(networkx and isinstance(source.value, networkx.Graph))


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
            graph = nx.parse_gml(content, label=None)
            labels = nx.get_node_attributes(graph, "label")
            graph = nx.parse_gml(content) if len(set(labels.values())) == len(graph) else graph
        elif source.format == ".json":
            data = json.loads("\n".join(content))
            graph = nx.node_link_graph(data, edges="links" if "links" in data else "edges")
        elif source.format in (".net", ".pajek"):
            graph = nx.parse_pajek(_pajek_lines(content))
        else:
            parse = nx.parse_adjlist if source.format == ".adjlist" else nx.parse_edgelist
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

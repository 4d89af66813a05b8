"""The validated graph that everything else takes, its accepted forms and its saved form."""

from pprcore.graph.graph import Graph, GraphLike, as_graph

__all__ = ["Graph", "GraphLike", "as_graph"]

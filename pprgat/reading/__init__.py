"""A user's edge, feature and label files, joined by id. No framework is loaded."""

from pprgat.reading.features import Schema
from pprgat.reading.joining import GraphData, read_graph
from pprgat.reading.options import Options

__all__ = ["GraphData", "Options", "Schema", "read_graph"]

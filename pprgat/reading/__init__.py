"""A user's edges, features and labels, from files or frames, joined by id. No framework is loaded."""

from pprgat.reading.data import GraphData, Schema
from pprgat.reading.joining import read_graph
from pprgat.reading.options import Options

__all__ = ["GraphData", "Options", "Schema", "read_graph"]

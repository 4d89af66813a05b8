"""The well-known names of columns."""

import re
from collections.abc import Iterable
from itertools import product

IDS = {"id", "node", "nodeid", "nodes", "vertex", "vertexid"}
WEIGHTS = {"weight", "weights", "edgeweight", "w", "score", "count", "value"}
#: Columns of an edge list that hold no nodes.
NO_ENDS = WEIGHTS | {"time", "timestamp", "date", "datetime", "year", "ts", "edgeid", "rating"}
LABELS = {"label", "labels", "class", "classes", "target"}
SPLITS = {"split", "set"}
SOURCES, TARGETS = {"source", "src", "from", "origin"}, {"target", "dst", "to", "dest", "destination", "tgt"}
#: A word for an edge's source, and the one that goes with it for the target.
ENDS = {*product(SOURCES, TARGETS), ("start", "end"), ("head", "tail"), ("subject", "object"), ("citing", "cited")}
ENDS |= {*product(["follower"], ["followee", "followed"]), *product(["sender"], ["receiver", "recipient"])}
ENDS |= {("1", "2"), ("a", "b"), ("u", "v")}
PEOPLE = {"user", "customer", "author", "actor", "person", "member", "student", "patient", "reviewer", "client"}
THINGS = {"item", "movie", "film", "product", "book", "paper", "article", "song", "track", "artist", "business"}
THINGS |= {"place", "venue", "tag", "group", "course", "game", "video", "page", "post", "recipe", "merchant"}
TWO_KINDS = set(product(PEOPLE, THINGS))
HEADINGS = IDS | LABELS | SPLITS | SOURCES | TARGETS | {"weight", "id1", "id2", "node1", "node2"}


def plain(name: str) -> str:
    """Without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def words(name: str) -> list[str]:
    """``FromNodeId``, ``from_node_id`` and ``From node ID`` have the same ones."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def stem(name: str) -> str:
    """What a column's ids stand for: ``user`` for ``userId``."""
    return re.sub(r"(node)?(ids?)?$", "", plain(name))


def is_saved_index(name: str) -> bool:
    """What pandas, polars and R call an index without a name. `text` calls an empty first heading "column 1"."""
    return re.fullmatch(r"column 1|Unnamed: 0[.\d]*|index|level_0|__index_level_\d__|\.\.\.1|", name) is not None


def count_headings(cells: Iterable[str | None]) -> int:
    """How many cells are usual names of columns."""
    return sum(plain(cell) in HEADINGS or words(cell)[-1:] == ["id"] for cell in cells if cell)

"""The graphs that benchmarks run on. Generated ones need no data; real ones come from PPRGAT_DATA."""

import numpy as np

from pprcore import Graph
from pprgat import datasets, read_graph
from pprgat.datasets.dataset import undirected
from pprgat.datasets.files import user_folder

from .generated import planted_edges, power_law_edges

# SNAP's graphs, the north-eastern roads of the 9th DIMACS challenge, and GroupLens's ratings.
FILES = {
    "enron": "graphs/email-Enron.txt.gz",
    "notredame": "graphs/web-NotreDame.txt.gz",
    "wiki-vote": "graphs/wiki-Vote.txt",
    "higgs": "graphs/higgs-mention_network.edgelist",
    "roads": "graphs/NE.gr.xz",
    "movielens": "links/movielens_train.tsv.gz",
}
ARCHIVES = "minesweeper", "tolokers", "squirrel", "photo", "coauthor_cs", "amherst", "twitch_de", "reddit"
#: Where a fixed eps does worst.
DENSE = "enron", "photo", "tolokers", "amherst", "twitch_de"


def power_law(nodes: int, edges_per_node: int = 5) -> Graph:
    return undirected(power_law_edges(nodes, edges_per_node), nodes)


def planted(nodes: int, degree: int) -> Graph:
    return undirected(planted_edges(nodes, degree), nodes)


def load(name: str) -> Graph:
    """``power-law-N``, ``planted``, a name in `FILES` or `ARCHIVES`, or a built-in data set."""
    if name.startswith("power-law-"):
        return power_law(int(name.removeprefix("power-law-")))
    if name == "planted":
        return planted(3000, 200)
    folder = user_folder("graphs")
    if folder is None:
        raise NotImplementedError(f"set PPRGAT_DATA to measure on {name}")  # asv skips on this
    if name in ARCHIVES:
        return read_graph(folder.parent / "scoreboard" / f"{name}.npz", note=lambda message: None).graph
    if name not in FILES:
        return datasets.load(name).graph
    table = np.loadtxt(folder.parent / FILES[name], dtype=np.int64, skiprows=int(name == "roads"))
    if name == "movielens":
        table[:, 1] += table[:, 0].max()  # the films follow the users
    ids, edges = np.unique(table[:, :2], return_inverse=True)
    edges = edges.reshape(-1, 2)
    if name in ("enron", "roads", "movielens"):
        return undirected(edges, len(ids))
    return Graph(edges, table[:, 2] if name == "higgs" else None)

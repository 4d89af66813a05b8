"""Reading and writing files, beside pandas and PyG. The peer checks nothing, and takes integer ids as positions."""

import gzip
import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from pprcore import approx_ppr_topk
from pprcore._helpers.sparse import row_of_entries
from pprgat.reading import read_graph, writing
from pprgat.reading.ids import numbered

from .. import graphs
from ..measure import Comparison, median_seconds

PEER = "pandas and PyG"
CASES = {
    "CSV edges": ["edges.csv"],
    "CSV edges, features and labels": ["edges.csv", "features.csv", "labels.csv"],
    "CSV edges between names": ["named.csv"],
    "Parquet edges and features": ["edges.parquet", "features.parquet"],
    "weighted CSV edges": ["weighted.csv"],
    "edges with spaces and comments": ["edges.txt"],
    "gzipped edges": ["edges.txt.gz"],
    ".npy edges and features": ["edges.npy", "features.npy"],
    ".npz matrix": ["edges.npz"],
    "Matrix Market": ["edges.mtx"],
    ".npy edges and JSON feature lists": ["edges.npy", "features.json"],
}
#: How many of the cases each size takes.
SIZES = {100: 2, 100_000: len(CASES), 1_000_000: 2}


def writers(nodes: int) -> dict[str, Callable[[Path], object]]:
    """For each file name, what writes it: about five edges a node, listed once in no order, and 16 features."""
    random = np.random.default_rng(0)
    ring = sp.eye_array(nodes, k=1)  # so that every node is in the edge list
    matrix = sp.triu(graphs.power_law(nodes, 4).adjacency() + ring, format="csr").astype(bool).astype(float)
    ends = np.array(matrix.nonzero(), np.int64).take(random.permutation(matrix.nnz), axis=1)
    edges, x = pl.DataFrame({"source": ends[0], "target": ends[1]}), random.standard_normal((nodes, 16), np.float32)
    features = pl.DataFrame(x).insert_column(0, pl.int_range(nodes, eager=True).alias("id"))

    def spaced() -> bytes:
        return b"# Two ids on each line\n" + edges.write_csv(separator=" ", include_header=False).encode()

    def lists() -> str:
        return json.dumps(dict(enumerate((random.integers(400, size=(nodes, 10)) + 400 * np.arange(10)).tolist())))

    return {
        "edges.csv": edges.write_csv,
        "edges.parquet": edges.write_parquet,
        "named.csv": lambda path: edges.select(pl.all().cast(pl.String).str.replace("^", "user-")).write_csv(path),
        "weighted.csv": lambda path: edges.with_columns(weight=1 + random.random(len(edges)).round(3)).write_csv(path),
        "edges.txt": lambda path: path.write_bytes(spaced()),
        "edges.txt.gz": lambda path: path.write_bytes(gzip.compress(spaced(), 1)),
        "edges.npy": lambda path: np.save(path, ends),
        "edges.npz": lambda path: sp.save_npz(path, matrix, compressed=False),
        "edges.mtx": lambda path: scipy.io.mmwrite(path, matrix),
        "features.csv": features.write_csv,
        "features.parquet": features.write_parquet,
        "features.npy": lambda path: np.save(path, x),
        "features.json": lambda path: path.write_text(lists()),
        "labels.csv": features.select(
            "id", label=pl.Series(list("abc")).gather(random.integers(3, size=nodes))
        ).write_csv,
    }


def _read_as_peer(paths: list[Path]) -> list[Any]:
    from .scripts import pandas_pyg as peer

    edge_index, ids = peer.read_edges(paths[0])
    others = zip((peer.read_features, peer.read_labels), paths[1:], strict=False)
    return [edge_index, ids, *(read(path, ids) for read, path in others)]


def _check_reading(ours: Any, edge_index: Any, ids: Any, x: Any = None, labels: Any = None) -> None:
    ends = edge_index.numpy()
    if ids.dtype.kind != "i":
        ends = ids.get_indexer(ours.ids.to_list()).argsort()[ends]
    our_pairs = row_of_entries(ours.graph.indptr).astype(np.int64) << 32 | ours.graph.indices
    assert_array_equal(our_pairs, np.sort(ends[0] << 32 | ends[1]))
    if x is not None and x.is_sparse:
        assert_array_equal(ours.features.nonzero(), x.indices())
    elif x is not None:
        assert_allclose(ours.features[::7], x[::7], rtol=1e-6)
    if labels is not None:
        assert_array_equal(ours.labels, labels[0])


def _timed(job: str, case: str, peer: str, *calls: Callable[[], object]) -> Comparison:
    return Comparison(job, case, peer, *(median_seconds(call, budget=0.4, at_least=1) for call in calls))


def reading(folder: Path) -> Iterator[Comparison]:
    for nodes, count in SIZES.items():
        write = writers(nodes)
        for case, names in list(CASES.items())[:count]:
            paths = [folder / name for name in names]
            for name in write.keys() & names:
                write.pop(name)(folder / name)
            ours, theirs = partial(read_graph, *paths, note=lambda message: None), partial(_read_as_peer, paths)
            _check_reading(ours(), *theirs())
            yield _timed("Reading files", f"{case}, {nodes:,} nodes", PEER, ours, theirs)


def writing_scores(folder: Path) -> Iterator[Comparison]:
    import pandas as pd

    from .scripts import pandas_pyg as peer

    for nodes, suffix in ((100, ".csv"), (20_000, ".csv"), (100_000, ".parquet")):
        ppr, ids = approx_ppr_topk(graphs.power_law(nodes), eps=1e-3), "user-" + numbered(nodes)
        paths = folder / f"ours{suffix}", folder / f"theirs{suffix}"
        entries = row_of_entries(ppr.indptr), ppr.indices, ppr.data
        ours = partial(writing.write_ppr, ppr, np.arange(nodes), ids, paths[0])
        theirs = partial(peer.write_scores, *entries, pd.Index(ids.to_list()), paths[1])
        ours(), theirs()
        first, second = map(pl.read_csv if suffix == ".csv" else pl.read_parquet, paths)
        assert first["source", "target"].equals(second["source", "target"])
        assert_allclose(first["score"], second["score"], rtol=1e-6)
        yield _timed("Writing PPR scores", f"{suffix}, {ppr.nnz:,} rows", "pandas", ours, theirs)


def comparisons() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        yield from reading(Path(folder))
        yield from writing_scores(Path(folder))

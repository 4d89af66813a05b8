"""Opening a PPR store, and checking that it is whole and was made for the job at hand."""

import json
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore.graph import Graph, GraphLike, as_graph
from pprcore.store.format import (
    IDS,
    QUERIES,
    SCORES,
    SOURCES,
    Folder,
    Header,
    Settings,
    damaged,
    index_files,
    mapped,
    read_header,
    verify,
)


def open_ppr(folder: Folder, graph: "GraphLike | None" = None) -> sp.csr_array:
    """Open a finished store, after comparing every checksum.

    Parameters
    ----------
    folder
        What was given to :func:`approx_ppr_topk` as ``out``.
    graph
        If given, a store made for another graph is refused.

    Returns
    -------
    A read-only, memory-mapped ``csr_array``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from pprcore import approx_ppr_topk
    >>> with TemporaryDirectory() as folder:
    ...     _ = approx_ppr_topk([[0, 1, 2], [1, 2, 0]], k=2, out=folder)
    ...     open_ppr(folder).nnz
    6
    """
    folder, header = Path(folder), read_header(folder)
    if graph is not None:
        check_graph(folder, header, as_graph(graph))
    if not header.finished:
        raise ValueError(
            f"The PPR store {folder} is unfinished, with {header.rows:,} of {header.num_sources:,} rows. "
            "If its run has stopped, repeat the call or command to resume it"
        )
    check_files(folder, header)
    return matrix_of(folder, header)


def read_sources(folder: Folder) -> NDArray[np.int32]:
    """The node that each row belongs to."""
    folder, header = Path(folder), read_header(folder)
    if header.personalization is not None:
        raise ValueError(f"The rows of the PPR store {folder} belong to seed sets, not to nodes")
    if header.all_sources:
        return np.arange(header.num_nodes, dtype=np.int32)
    verify(folder, header, SOURCES)
    return mapped(folder, header, SOURCES)


def read_ids(folder: Folder) -> list[str] | None:
    """Each node's name, if ``pprgat ppr`` made the store from a file."""
    return _read_names(Path(folder), IDS)


def read_queries(folder: Folder) -> list[str] | None:
    """Each row's name, if ``pprgat ppr --personalization`` made the store."""
    return _read_names(Path(folder), QUERIES)


def _read_names(folder: Path, name: str) -> list[str] | None:
    header = read_header(folder)
    if name not in header.files:
        return None
    verify(folder, header, name)
    return json.loads((folder / name).read_bytes())


def check_graph(folder: Path, header: Header, graph: Graph) -> None:
    if header.graph != graph.fingerprint:
        raise other_graph(folder, header, graph.num_nodes)


def other_graph(folder: Path, header: Header, num_nodes: int) -> ValueError:
    same_size = header.num_nodes == num_nodes
    cause = "other edges or weights" if same_size else f"{header.num_nodes:,} nodes, not {num_nodes:,}"
    return ValueError(f"The PPR store {folder} was made for another graph, with {cause}")


def check_settings(folder: Folder, header: Header, settings: Settings, advice: str) -> None:
    """A `k` beyond the store's node count keeps the same entries as that count."""
    if header.personalization != settings.personalization:
        made_for = "other seed sets" if settings.personalization else "seed sets"
        raise ValueError(
            f"The PPR store {folder} was made for {made_for if header.personalization else 'sources'}. {advice}"
        )
    for name, value in settings._replace(k=min(settings.k, max(header.num_nodes, 1)))._asdict().items():
        if (stored := getattr(header, name)) != value:
            raise ValueError(f"The PPR store {folder} has {name} = {stored!r}, not {value!r}. {advice}")


def check_files(folder: Path, header: Header) -> None:
    for name in header.files:
        verify(folder, header, name)
    name = index_files(header.index_type)[0]
    indptr = mapped(folder, header, name)
    if indptr[0] != 0 or indptr[-1] != header.entries or (indptr[1:] < indptr[:-1]).any():
        raise damaged(folder, f"{name} does not rise from 0 to the number of entries")


def matrix_of(folder: Path, header: Header) -> sp.csr_array:
    """Map trusted files. Both index arrays have one type, or SciPy would copy the narrower one."""
    indptr, indices = (mapped(folder, header, name) for name in index_files(header.index_type))
    matrix = sp.csr_array((mapped(folder, header, SCORES), indices, indptr), shape=(header.rows, header.num_nodes))
    matrix.has_canonical_format = True  # or SciPy reads every entry to find out
    return matrix

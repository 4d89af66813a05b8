"""Opening a PPR store: the folder that ``approx_ppr_topk(..., out=folder)`` and ``pprgat ppr`` write."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore.graph import Graph, as_graph
from pprcore.ppr.push import Push
from pprcore.store.format import IDS, SCORES, SOURCES, Folder, Header, damaged, index_files, mapped, read_header, verify

__all__ = ["Header", "open_ppr", "read_header", "read_ids", "read_sources"]


def open_ppr(folder: Folder, graph: Any = None) -> sp.csr_array:
    """A finished store as a read-only, memory-mapped ``csr_array``, after every checksum has been compared.

    With `graph`, in any form that :class:`Graph` takes, a store made for another graph is refused.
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
    if header.all_sources:
        return np.arange(header.num_nodes, dtype=np.int32)
    verify(folder, header, SOURCES)
    return mapped(folder, header, SOURCES)


def read_ids(folder: Folder) -> list[str] | None:
    """Each node's name, if ``pprgat ppr`` made the store from a file."""
    folder, header = Path(folder), read_header(folder)
    if IDS not in header.files:
        return None
    verify(folder, header, IDS)
    return json.loads((folder / IDS).read_bytes())


def check_graph(folder: Path, header: Header, graph: Graph) -> None:
    if header.graph != graph.fingerprint:
        raise other_graph(folder, header, graph.num_nodes)


def other_graph(folder: Path, header: Header, num_nodes: int) -> ValueError:
    same_size = header.num_nodes == num_nodes
    cause = "other edges or weights" if same_size else f"{header.num_nodes:,} nodes, not {num_nodes:,}"
    return ValueError(f"The PPR store {folder} was made for another graph, with {cause}")


def check_parameters(folder: Folder, header: Header, push: Push, advice: str) -> None:
    """A `k` beyond the store's node count keeps the same entries as that count."""
    asked = replace(push, k=min(push.k, max(header.num_nodes, 1)))
    for name in ("alpha", "eps", "k", "normalization"):
        if (stored := getattr(header, name)) != (value := getattr(asked, name)):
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

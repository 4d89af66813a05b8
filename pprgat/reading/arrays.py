"""Matrix Market, ``.npy`` and ``.npz`` files. Nothing is unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.io
import scipy.sparse as sp

from pprcore._helpers.sparse import check_compressed, check_structure
from pprgat.reading.tables import listed
from pprgat.reading.text import kind_of

KINDS = ".mtx", ".npy", ".npz"

#: What an ``.npz`` file may call each part. A sparse part is NAME_data, NAME_indices, NAME_indptr and NAME_shape.
KEYS = {
    "edges": ("adj", "adj_matrix", "edges", "edge_index"),
    "features": ("attr", "attr_matrix", "node_features", "features", "x"),
    "labels": ("labels", "node_labels", "y"),
}


def is_array_file(path: Path) -> bool:
    return kind_of(path) in KINDS


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, EOFError, OverflowError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "pickle" in str(error) or "Python objects" in str(error)
        cause = "it holds pickled objects, or is another kind of file" if pickled else str(error)
        cause = cause.replace("mmap length is greater than file size", "it is cut short")
        raise ValueError(f"{path} cannot be read as {kind_of(path)}: {cause}") from None


def holds(path: Path, part: str) -> bool:
    """Whether this is an ``.npz`` file with the edges, the features or the labels among its arrays."""
    if kind_of(path) != ".npz":
        return False
    with _reading(path), np.load(path) as file:
        return any(key in file for name in KEYS[part] for key in (name, f"{name}_indptr", f"{name}.indptr"))


def read_array(path: Path, part: str, mapped: bool = False) -> Any:
    """The edges, the features or the labels, dense or sparse. If `mapped`, an ``.npy`` file is mapped read-only."""
    with _reading(path):
        if kind_of(path) == ".mtx":
            return scipy.io.mmread(path)
        if kind_of(path) == ".npy":
            return np.load(path, mmap_mode="r" if mapped else None)
        with np.load(path) as file:
            for name in KEYS[part]:
                if name in file:
                    return file[name]
                for prefix in (f"{name}_", f"{name}."):
                    if f"{prefix}indptr" in file:
                        return _csr(*(file[prefix + key] for key in ("data", "indices", "indptr", "shape")))
            if "format" in file:
                matrix = sp.load_npz(path)
                check_structure("the matrix", matrix)
                return matrix
            if len(file.files) == 1:
                return file[file.files[0]]
            raise ValueError(f"it has no {part} ({listed(KEYS[part])}), only {listed(file.files)}")


def _csr(values: Any, indices: Any, indptr: Any, shape: Any) -> sp.csr_array:
    rows, columns = map(int, shape)
    check_compressed("the matrix", indptr, indices, len(values), (rows, columns))
    return sp.csr_array((values, indices, indptr), shape=(rows, columns))


def stored(path: Path, *names: str, pickled_is_absent: bool = False) -> Any:
    """The first of these arrays that an ``.npz`` file has, or None."""
    if kind_of(path) != ".npz":
        return None
    tolerated = [ValueError] if pickled_is_absent else []
    with _reading(path), np.load(path) as file, suppress(*tolerated):
        return next((file[name] for name in names if name in file), None)
    return None


def stored_ids(path: Path, count: int) -> pl.Series | None:
    ids = stored(path, "ids")
    if ids is None:
        return None
    if ids.shape != (count,) or len(np.unique(ids)) < count:
        raise ValueError(f"{path}: 'ids' must name each of the {count:,} rows once")
    return pl.Series(ids).cast(pl.String)


def row_ids(path: Path, count: int, seen: pl.Series, first_id: int | None, by_id: bool) -> pl.Series:
    """The ids of an array's rows. `seen` are the ids in the other files; `by_id` says that a table gave them."""
    ids = stored_ids(path, count)
    if ids is not None:
        return ids
    if first_id is None:
        first_id = 0 if "0" in seen else 1 if str(count) in seen else None
    if first_id is None and by_id and seen.str.contains(r"^\d+$").any():
        raise ValueError(
            f"{path} has {count:,} rows without ids, and the other files name neither node 0 nor node {count}. "
            "Pass --first-id 0 or --first-id 1"
        )
    return numbered(count, first_id or 0)


def numbered(count: int, first: int = 0) -> pl.Series:
    return pl.int_range(first, first + count, eager=True).cast(pl.String)

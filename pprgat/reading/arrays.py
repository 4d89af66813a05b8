"""Arrays, and Matrix Market, ``.npy`` and ``.npz`` files. Nothing is unpickled."""

import io
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.io
import scipy.sparse as sp

from pprcore._helpers import checks
from pprcore._helpers.sparse import check_compressed, check_structure
from pprgat.reading.options import Options
from pprgat.reading.sources import OPENERS, Source, listed

#: What an ``.npz`` file may call each part. A sparse part is NAME_data, NAME_indices, NAME_indptr and NAME_shape.
KEYS = {
    "edges": ("adj", "adj_matrix", "edges", "edge_index"),
    "features": ("attr", "attr_matrix", "node_features", "features", "x"),
    "labels": ("labels", "node_labels", "y"),
    "split": ("train_masks", "train_mask"),
}
DAMAGE = ValueError, TypeError, KeyError, EOFError, OverflowError, zipfile.BadZipFile, zlib.error
#: What reading takes for each node at its peak, with its id.
NODE_BYTES = 256


def holds(path: Path, part: str) -> bool:
    """Whether this is an ``.npz`` file with one of the `KEYS` among its arrays."""
    source = Source.of(path, part, Options(), print)
    if source.format != ".npz":
        return False
    with source.parsing(*DAMAGE), _load(source) as file:
        return any(key in file for name in KEYS[part] for key in (name, f"{name}_indptr", f"{name}.indptr"))


def read_array(source: Source, part: str, mapped: bool = False) -> Any:
    """The edges, the features or the labels, dense or sparse. If `mapped`, an ``.npy`` file is mapped read-only."""
    array = source.value
    with source.parsing(*DAMAGE):
        if source.format == ".mtx":
            data = source.read_bytes()
            *shape, entries = scipy.io.mminfo(io.BytesIO(data))[:3]
            checks.fits_memory(NODE_BYTES * max(shape) + 24 * entries, f"{source}, of shape {tuple(shape)},")
            array = scipy.io.mmread(io.BytesIO(data))
        elif source.format == ".npy":
            array = _load(source, mapped)
        elif source.format == ".npz":
            with _load(source) as file:
                array = _from_archive(source, file, part)
        if sp.issparse(array):
            checks.fits_memory(NODE_BYTES * max(array.shape), f"{source}, of shape {array.shape},")
            check_structure("the matrix", array)
    return array


def _load(source: Source, mapped: bool = False) -> Any:
    if source.value.suffix.lower() in OPENERS:
        return np.load(io.BytesIO(source.read_bytes()))
    return np.load(source.value, mmap_mode="r" if mapped else None)


def _from_archive(source: Source, file: Any, part: str) -> Any:
    for name in KEYS[part]:
        if name in file:
            return file[name]
        for prefix in (f"{name}_", f"{name}."):
            if f"{prefix}indptr" in file:
                values, indices, indptr, shape = (file[prefix + key] for key in ("data", "indices", "indptr", "shape"))
                rows, columns = map(int, shape)
                check_compressed("the matrix", indptr, indices, len(values), (rows, columns))
                return sp.csr_array((values, indices, indptr), shape=(rows, columns))
    if "format" in file:
        return sp.load_npz(source.value)
    if len(file.files) == 1:
        return file[file.files[0]]
    raise ValueError(f"it has no {part} ({listed(KEYS[part])}), only {listed(file.files)}")


def stored(source: Source, *names: str, pickled_is_absent: bool = False) -> Any:
    """The first of these arrays that an ``.npz`` file has, or None."""
    if source.format == ".npz":
        with source.parsing(*DAMAGE), _load(source) as file, suppress(*[ValueError] * pickled_is_absent):
            return next((file[name] for name in names if name in file), None)
    return None


def stored_ids(source: Source, count: int) -> pl.Series | None:
    ids = stored(source, "ids")
    if ids is not None and (ids.shape != (count,) or len(np.unique(ids)) < count):
        source.fail(f"'ids' must name each of the {count:,} rows once")
    return None if ids is None else pl.Series(ids).cast(pl.String)

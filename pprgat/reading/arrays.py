"""Arrays, and Matrix Market, ``.npy`` and ``.npz`` files. Nothing is unpickled."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.io
import scipy.sparse as sp

from pprcore._helpers import checks
from pprcore._helpers.sparse import check_structure
from pprgat.reading.options import Options
from pprgat.reading.sources import Source, listed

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
    with _archive(Source.of(path, part, Options(), print)) as file:
        return any(name + ending in file for name in KEYS[part] for ending in ("", "_indptr", ".indptr"))


def read_array(source: Source, part: str, mapped: bool = False) -> Any:
    """The edges, the features or the labels, dense or sparse. If `mapped`, an ``.npy`` file is mapped read-only."""
    with _archive(source) as file:
        if source.format == ".mtx":
            *shape, entries = scipy.io.mminfo(io.BytesIO(data := source.read_bytes()))[:3]
            checks.fits_memory(NODE_BYTES * max(shape) + 24 * entries, f"{source}, of shape {tuple(shape)},")
            return scipy.io.mmread(io.BytesIO(data), spmatrix=False)
        if source.format == ".npy":
            content = source.value if source.value.suffix.lower() == ".npy" else io.BytesIO(source.read_bytes())
            return np.load(content, "r" if mapped and content is source.value else None)
        if sp.issparse(array := _from_archive(source, file, part) if source.format else source.value):
            checks.fits_memory(NODE_BYTES * max(array.shape), f"{source}, of shape {array.shape},")
            check_structure("the matrix", array)
        return array


@contextmanager
def _archive(source: Source) -> Iterator[Any]:
    """An ``.npz`` file's arrays by name. Any other input has none."""
    with source.parsing(*DAMAGE), np.load(source.value) if source.format == ".npz" else nullcontext({}) as file:
        yield file


def _from_archive(source: Source, file: Any, part: str) -> Any:
    for name, mark in product(KEYS[part], "_."):
        if name in file:
            return file[name]
        if f"{name}{mark}indptr" in file:
            values, indices, indptr, shape = (file[name + mark + key] for key in ("data", "indices", "indptr", "shape"))
            return sp.csr_array((values, indices, indptr), shape=tuple(shape))
    if "format" in file or len(file) == 1:
        return sp.load_npz(source.value) if "format" in file else file[file.files[0]]
    raise ValueError(f"it has no {part} ({listed(KEYS[part])}), only {listed(file)}")


def stored(source: Source, *names: str) -> Any:
    """The first of these arrays that an ``.npz`` file has, or None."""
    with _archive(source) as file:
        return next((file[name] for name in names if name in file), None)


def stored_ids(source: Source, count: int) -> pl.Series | None:
    if (ids := stored(source, "ids")) is not None and (ids.shape != (count,) or len(np.unique(ids)) < count):
        source.fail(f"'ids' must name each of the {count:,} rows once")
    return None if ids is None else pl.Series(ids).cast(pl.String)

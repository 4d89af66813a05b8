"""Sending an object to spawned processes without giving each a copy of its large arrays."""

import io
import mmap
import os
import pickle
import tempfile
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SMALLEST_SHARED = 2**20  # bytes


class _Place(NamedTuple):
    """Where an array lies in a file."""

    path: str
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]


#: Each owner's temporary files, by the identity of the array that they hold. They are deleted with the owner.
_copies: weakref.WeakKeyDictionary[Any, dict[int, tuple[NDArray[Any], _Place]]] = weakref.WeakKeyDictionary()


def reduce(owner: Any) -> tuple[Any, ...]:
    """For ``ForkingPickler.register``. A mapped array travels as its file's name.

    Any other large array is written to one temporary file, which all processes map.
    """
    copies = _copies.setdefault(owner, {})

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, np.ndarray) or value.nbytes < SMALLEST_SHARED or value.dtype.hasobject:
                return NotImplemented
            place = _place_of(value)
            if place is None and id(value) not in copies:
                copies[id(value)] = value, _write(value, owner)
            return _open, (place or copies[id(value)][1],)

    stream = io.BytesIO()
    Pickler(stream).dump(owner)
    return pickle.loads, (stream.getvalue(),)


def _place_of(array: NDArray[Any]) -> _Place | None:
    # A view of a memmap inherits its `offset`, so that is right only for the array that owns the map.
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not (isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) and root.filename):
        return None
    if root.mode == "c" or not _is_in_its_file(root):  # changes to a "c" map are not in its file
        return None
    offset = root.offset + array.ctypes.data - root.ctypes.data
    return _Place(str(root.filename), offset, array.dtype, array.shape, array.strides)


def _is_in_its_file(root: Any) -> bool:
    """A map outlives its file, whose name may be another's by now. About a thousand bytes tell them apart."""
    if not os.path.isfile(root.filename) or os.path.getsize(root.filename) < root.offset + root.nbytes:
        return False
    named, step = np.memmap(root.filename, np.uint8, "r", root.offset, root.nbytes), root.nbytes // 1021 | 1
    return np.array_equal(named[::step], root.ravel("K").view(np.uint8)[::step])


def _write(array: NDArray[Any], owner: Any) -> _Place:
    handle, path = tempfile.mkstemp(prefix="pprcore-")
    weakref.finalize(owner, _remove, path, os.getpid())
    with open(handle, "wb") as file:
        array.tofile(file)
    strides = tuple(array.itemsize * int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim))
    return _Place(path, 0, array.dtype, array.shape, strides)


def _remove(path: str, writer: int) -> None:
    if os.getpid() == writer:  # a forked child inherits the finalizer
        Path(path).unlink(missing_ok=True)


def _open(place: _Place) -> NDArray[Any]:
    return np.ndarray(place.shape, place.dtype, np.memmap(place.path, mode="r"), place.offset, place.strides)

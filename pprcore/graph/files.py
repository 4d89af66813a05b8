"""A graph's folder: ``graph.json`` and one ``.npy`` file per array.

The arrays are named after the fingerprint and ``graph.json`` is replaced last, so a reader
finds either the old graph or the new one.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pprcore._helpers.files import atomic_path

FORMAT = 1
KIND = "pprcore.Graph"
MANIFEST = "graph.json"
DTYPES = {"indptr": "<i8", "indices": "<i4", "weights": "<f8"}


def write(folder: Path, arrays: dict[str, NDArray[Any]], fingerprint: str, largest_weight: float) -> None:
    """Replace the graph in `folder`, if any, and leave other files alone."""
    previous = _manifest(folder)["fingerprint"] if (folder / MANIFEST).exists() else fingerprint
    for name, array in arrays.items():
        with atomic_path(_array_path(folder, name, fingerprint)) as draft:
            np.save(draft, array)
    manifest = {"kind": KIND, "format": FORMAT, "weighted": "weights" in arrays, "fingerprint": fingerprint}
    if not np.isnan(largest_weight):
        manifest["largest_weight"] = largest_weight
    with atomic_path(folder / MANIFEST) as draft:
        draft.write_text(json.dumps(manifest, indent=2) + "\n")
    if previous != fingerprint:
        for name in DTYPES:
            _array_path(folder, name, previous).unlink(missing_ok=True)


def read(folder: Path) -> tuple[dict[str, NDArray[Any]], str, float]:
    """Unchecked read-only maps of the right types, the fingerprint that they should have, and the largest weight."""
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(f"{folder} is not a folder written by Graph.save: it has no {MANIFEST}")
    manifest, arrays = _manifest(folder), {}
    for name in DTYPES if manifest.get("weighted") else ("indptr", "indices"):
        path = _array_path(folder, name, manifest["fingerprint"])
        try:
            array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        except (FileNotFoundError, ValueError, EOFError) as error:
            raise ValueError(f"{folder} is corrupt: {path.name} cannot be read ({error})") from error
        if array.dtype != DTYPES[name] or array.ndim != 1 or not array.flags.aligned:
            raise ValueError(f"{folder} is corrupt: {path.name} holds {array.dtype} values of shape {array.shape}")
        arrays[name] = array
    unrecorded = np.nan if "weights" in arrays else 1  # by release 0.2
    return arrays, manifest["fingerprint"], manifest.get("largest_weight", unrecorded)


def _array_path(folder: Path, name: str, fingerprint: str) -> Path:
    return folder / f"{name}-{fingerprint[:12]}.npy"


def _manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError:
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("kind") != KIND:
        raise ValueError(f"{path} is corrupt, or was not written by Graph.save")
    if manifest.get("format") != FORMAT:
        raise ValueError(f"{path} has format {manifest.get('format')}, and this release reads {FORMAT}: upgrade pprgat")
    if not re.fullmatch("[0-9a-f]{64}", str(manifest.get("fingerprint"))):
        raise ValueError(f"{path} is corrupt: it has no fingerprint")
    largest = manifest.get("largest_weight", 1)
    if not (isinstance(largest, int | float) and 0 < largest < np.inf):
        raise ValueError(f"{path} is corrupt: its largest weight is {largest!r}")
    return manifest

"""The layout of a PPR store: a JSON header, and flat little-endian arrays with a checksum for each block."""

import json
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pprcore._helpers.files import atomic_path
from pprcore._helpers.threads import permitted_cores

Folder = str | os.PathLike[str]
Eps = float | Literal["auto"]

FORMAT, VERSION = "pprcore-ppr", 2
HEADER, SCORES, SOURCES = "ppr.json", "scores.float32", "sources.int32"
IDS, QUERIES = "ids.json", "queries.json"
BLOCK_BYTES = 2**22
TYPES = {".int32": "<i4", ".int64": "<i8", ".float32": "<f4", ".json": "u1"}


class Settings(NamedTuple):
    """What rows depend on besides the graph and the sources. `Header` describes the fields."""

    alpha: float
    eps: Eps
    k: int
    normalization: str
    personalization: str | None


@dataclass(frozen=True)
class Header:
    """What a store was made from, and how much of it is safely on disk."""

    alpha: float
    eps: Eps
    #: At most `num_nodes`, which also stands for ``k=None``.
    k: int
    normalization: str
    num_nodes: int
    num_sources: int
    #: `Graph.fingerprint`
    graph: str
    #: `signature.push_signature`
    push: str
    finished: bool
    rows: int
    entries: int
    index_type: str
    block_bytes: int
    #: For each file, its "bytes" and the "crc32" of each block.
    files: dict[str, dict[str, Any]]
    #: A digest of the seed sets, if the rows belong to such.
    personalization: str | None = None

    @property
    def all_sources(self) -> bool:
        """Whether row i belongs to node i, for every node."""
        return SOURCES not in self.files and self.personalization is None


def index_files(index_type: str) -> tuple[str, str]:
    return f"indptr.{index_type}", f"indices.{index_type}"


def type_of(name: str) -> np.dtype[Any]:
    return np.dtype(TYPES[Path(name).suffix])


def damaged(folder: Folder, cause: str) -> ValueError:
    return ValueError(f"The PPR store {folder} is damaged: {cause}. Restore it, or delete it and compute it again")


def write_header(folder: Path, header: Header) -> None:
    fields = {"format": FORMAT, "version": VERSION, **asdict(header)}
    if header.eps != "auto" and header.personalization is None:  # older releases can read this one
        fields["version"] = 1
        del fields["personalization"]
    with atomic_path(folder / HEADER) as draft:
        draft.write_text(json.dumps(fields | {"crc32": _checksum(fields)}) + "\n")


def read_header(folder: Folder) -> Header:
    """The parameters of a store, finished or not. Its arrays are not read."""
    path = Path(folder) / HEADER
    if not path.is_file():
        cause = f"it has no {HEADER}" if path.parent.is_dir() else "there is no such folder"
        raise FileNotFoundError(f"{folder} is not a PPR store: {cause}")
    try:
        fields = json.loads(path.read_bytes())
    except ValueError:
        fields = None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"{folder} is not a PPR store, or is damaged: {HEADER} is not a store's header")
    if fields.get("version") not in (1, VERSION):
        raise ValueError(
            f"The PPR store {folder} has format version {fields.get('version')!r}, and this release reads "
            f"up to version {VERSION}: upgrade pprgat"
        )
    if fields.pop("crc32", None) != _checksum(fields):
        raise damaged(folder, f"{HEADER} does not match its checksum")
    del fields["format"], fields["version"]
    try:
        header = Header(**fields)
        if _is_consistent(header):
            return header
    except (TypeError, KeyError, AttributeError):
        pass
    raise damaged(folder, f"the fields of {HEADER} do not fit together")


def _checksum(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


def _is_consistent(header: Header) -> bool:
    indptr, indices = index_files(header.index_type)
    counts = {indptr: header.rows + 1, indices: header.entries, SCORES: header.entries}
    if SOURCES in header.files:
        counts[SOURCES] = header.num_sources
    sizes = {name: count * type_of(name).itemsize for name, count in counts.items()}
    return (
        header.index_type in ("int32", "int64")
        and header.block_bytes > 0
        and header.block_bytes % 8 == 0
        and (header.rows == header.num_sources if header.finished else 0 <= header.rows <= header.num_sources)
        and sizes == {name: file["bytes"] for name, file in header.files.items() if name not in (IDS, QUERIES)}
        and all(len(file["crc32"]) == -(-file["bytes"] // header.block_bytes) for file in header.files.values())
    )


def describe(data: Any, block_bytes: int, before: dict[str, Any] | None = None) -> dict[str, Any]:
    """The header's entry for a file that holds `data`, or that had the entry `before` and grew by `data`."""
    size, checksums = (before["bytes"], before["crc32"].copy()) if before else (0, [])
    rest = np.frombuffer(data, np.uint8).data
    while len(rest):
        used = size % block_bytes
        piece, rest = rest[: block_bytes - used], rest[block_bytes - used :]
        checksums.append(zlib.crc32(piece, checksums.pop() if used else 0))
        size += len(piece)
    return {"bytes": size, "crc32": checksums}


def verify(folder: Path, header: Header, name: str) -> None:
    """Raise unless a file holds what the header says. It is read, not mapped, so that it does not stay resident."""
    path, size = folder / name, header.files[name]["bytes"]
    if not path.is_file():
        raise damaged(folder, f"{name} is missing")
    found = path.stat().st_size
    if found < size or (found > size and header.finished):  # a killed run leaves a tail
        raise damaged(folder, f"{name} has {found:,} bytes, not {size:,}")
    holds_nodes = name in (SOURCES, index_files(header.index_type)[1])

    def check(start: int, checksum: int) -> None:
        block = os.pread(file.fileno(), min(header.block_bytes, size - start), start)
        if zlib.crc32(block) != checksum:
            raise damaged(folder, f"bytes {start:,} to {start + len(block):,} of {name} do not match their checksum")
        if holds_nodes:
            nodes = np.frombuffer(block, type_of(name))
            if nodes.min() < 0 or nodes.max() >= header.num_nodes:
                raise damaged(folder, f"{name} holds a node that is out of range")

    with path.open("rb") as file, ThreadPoolExecutor(min(permitted_cores(), 8)) as pool:
        list(pool.map(check, range(0, size, header.block_bytes), header.files[name]["crc32"]))


def mapped(folder: Path, header: Header, name: str) -> NDArray[Any]:
    """A file's array, read-only."""
    count = header.files[name]["bytes"] // type_of(name).itemsize
    if not count:  # an empty file cannot be mapped
        return np.frombuffer(b"", type_of(name))
    return np.memmap(folder / name, type_of(name), "r", shape=count)

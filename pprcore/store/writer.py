"""Writing a PPR store so that a kill at any moment loses only the last seconds.

Rows are appended to the arrays. At a checkpoint the arrays are synced, and then the header is replaced; a resumed run
cuts off whatever the header does not vouch for. A finished store is never written again, so its readers need no lock.
"""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pprcore._helpers.files import drafts_of, sync
from pprcore.graph import Graph
from pprcore.store import format as store_format
from pprcore.store.format import (
    HEADER,
    IDS,
    QUERIES,
    SCORES,
    SOURCES,
    Header,
    Settings,
    describe,
    index_files,
    read_header,
    type_of,
)
from pprcore.store.reader import check_files, check_graph, check_settings

LOCK = "ppr.lock"
CHECKPOINT_SECONDS = 1.0
MAX_INT32_ENTRIES = 2**31 - 1
ADVICE = "Repeat the call that made it, choose another folder, or delete this one"


def check_folder(folder: Path) -> Header | None:
    """The header of the store in `folder`, or None if a store may be made there."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, and a PPR store is a folder")
    found = set(folder.iterdir()) if folder.exists() else set()
    if (folder / HEADER).exists():
        return read_header(folder)
    if others := [path for path in found - drafts_of(folder / HEADER, found) if path.name != LOCK]:
        raise FileExistsError(
            f"{folder} is not a PPR store, and holds other files, such as {min(others).name}. "
            "Choose a new or empty folder"
        )
    return None


class Writer:
    """The store of one job: new, partly written or finished. `names` has a list for `IDS`, `QUERIES` or both."""

    header: Header

    def __init__(
        self, folder: Path, graph: Graph, settings: Settings, sources: NDArray[np.int32], names: dict[str, list[str]]
    ) -> None:
        self.folder, self.graph, self.settings, self.sources = folder, graph, settings, sources
        #: The files that are whole from the start.
        self.fixed = {name: json.dumps(content).encode() for name, content in names.items()}
        if not settings.personalization and (len(sources) != graph.num_nodes or (sources[1:] <= sources[:-1]).any()):
            self.fixed[SOURCES] = sources.astype(type_of(SOURCES)).tobytes()

    @contextmanager
    def opened(self, signature: Callable[[], str]) -> Iterator[None]:
        """Read or create `header`, and keep other runs out of an unfinished store. `signature` gives `Header.push`."""
        if self._load() and self.header.finished:
            check_files(self.folder, self.header)
            yield
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / LOCK).open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system frees it when a run is killed
            except BlockingIOError:
                raise BlockingIOError(f"Another run is writing the PPR store {self.folder}") from None
            try:
                self._prepare(signature)
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if a forked child shares the file

    def write(self, parts: Iterable[tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]]) -> None:
        """Append the rows that follow `header.rows`, each part as their lengths, nodes and scores."""
        due = time.monotonic() + CHECKPOINT_SECONDS
        for lengths, nodes, scores in parts:
            entries = self.header.entries
            if entries + len(scores) > MAX_INT32_ENTRIES and self.header.index_type == "int32":
                self._widen()
            indptr, indices = index_files(self.header.index_type)
            self._append(indptr, entries + lengths.cumsum())
            self._append(indices, nodes)
            self._append(SCORES, scores)
            rows = self.header.rows + len(lengths)
            self.header = replace(self.header, rows=rows, entries=entries + len(scores))
            if time.monotonic() >= due:
                self._checkpoint()
                due = time.monotonic() + CHECKPOINT_SECONDS
        self.header = replace(self.header, finished=True)
        self._checkpoint()

    def _load(self) -> bool:
        """Read the header, if there are rows to keep, and refuse another job's."""
        if (header := check_folder(self.folder)) is None:
            return False
        if not (header.rows or header.finished):  # nothing to lose, nor to mix
            return False
        self.header = header
        check_graph(self.folder, header, self.graph)
        check_settings(self.folder, header, self.settings, ADVICE)
        for name, what in (SOURCES, "sources"), (IDS, "node names"), (QUERIES, "query names"):
            expected = describe(self.fixed[name], header.block_bytes) if name in self.fixed else None
            if header.files.get(name) != expected and (expected or name == SOURCES):
                raise ValueError(f"The PPR store {self.folder} was made for other {what}. {ADVICE}")
        return True

    def _prepare(self, signature: Callable[[], str]) -> None:
        """Under the lock, bring the files to the state that the header describes."""
        found = self._load()  # again: another run may have gone on meanwhile
        for draft in drafts_of(self.folder / HEADER, self.folder.iterdir()):
            draft.unlink()
        if not found:
            self._create(signature())
        elif not self.header.finished and self.header.push != signature():
            raise ValueError(
                f"The PPR store {self.folder} was begun by a release whose push gives other bits. "
                "Finish it with that release, or delete it"
            )
        check_files(self.folder, self.header)
        if not self.header.finished:
            for name, file in self.header.files.items():
                os.truncate(self.folder / name, file["bytes"])
            self._drop_unused_index_files()

    def _create(self, signature: str) -> None:
        if (abandoned := check_folder(self.folder)) is not None:
            for name in abandoned.files:
                (self.folder / name).unlink(missing_ok=True)
        block_bytes = store_format.BLOCK_BYTES
        indptr, indices = index_files("int32")
        contents = {indptr: bytes(4), indices: b"", SCORES: b"", **self.fixed}
        self.header = Header(
            **self.settings._asdict(),
            num_nodes=self.graph.num_nodes,
            num_sources=len(self.sources),
            graph=self.graph.fingerprint,
            push=signature,
            finished=False,
            rows=0,
            entries=0,
            index_type="int32",
            block_bytes=block_bytes,
            files={name: describe(content, block_bytes) for name, content in contents.items()},
        )
        # The header comes first, to claim the folder. One without rows is never resumed, so it may run ahead.
        store_format.write_header(self.folder, self.header)
        for name, content in contents.items():
            (self.folder / name).write_bytes(content)

    def _append(self, name: str, values: NDArray[Any]) -> None:
        data = np.ascontiguousarray(values, type_of(name))
        with (self.folder / name).open("ab") as file:
            file.write(data.data)
        self.header.files[name] = describe(data, self.header.block_bytes, self.header.files.get(name))

    def _checkpoint(self) -> None:
        for name in self.header.files:
            sync(self.folder / name)
        store_format.write_header(self.folder, self.header)

    def _widen(self) -> None:
        """Rewrite both index arrays with 64 bits, which SciPy needs from 2**31 entries on."""
        for narrow, wide in zip(index_files("int32"), index_files("int64"), strict=True):
            self._append(wide, np.empty(0))
            with (self.folder / narrow).open("rb") as file:
                while block := file.read(self.header.block_bytes):
                    self._append(wide, np.frombuffer(block, type_of(narrow)))
            del self.header.files[narrow]
        self.header = replace(self.header, index_type="int64")
        self._checkpoint()
        sync(self.folder)  # the new header must outlive the old files
        self._drop_unused_index_files()

    def _drop_unused_index_files(self) -> None:
        for name in index_files("int64" if self.header.index_type == "int32" else "int32"):
            (self.folder / name).unlink(missing_ok=True)

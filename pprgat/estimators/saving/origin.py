"""Where a model's training data came from, so that it can be read again, and other data alike."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from pprgat.estimators.saving import edges
from pprgat.estimators.saving.folders import digest
from pprgat.reading import GraphData, Options, Schema
from pprgat.reading.values import type_of


@dataclass(frozen=True)
class TrainingFile:
    """The size and the hash are None in a model of format 1."""

    #: Absolute. It is saved relative to the model's folder.
    path: Path
    size: int | None
    sha256: str | None

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path=path.resolve(), size=path.stat().st_size, sha256=digest(path))

    def has_changed(self) -> bool:
        """Whether the file, which must exist, has another content than in training."""
        return self.size is not None and (self.path.stat().st_size != self.size or digest(self.path) != self.sha256)


@dataclass(frozen=True)
class Origin:
    """A fitted estimator's ``origin_``.

    ``read_graph(edges, features, options=origin.options, schema=origin.schema)`` reads new files as in training.
    """

    options: Options
    #: None without features.
    schema: Schema | None
    #: Under "edges", "features", "labels" and "split". Data that was given in Python has none.
    files: dict[str, TrainingFile]
    #: Whether the model relies on the edges' weights.
    weighted: bool

    @classmethod
    def of(cls, data: GraphData, uses_weights: bool) -> Self:
        options, schema = data.options, data.schema
        if options.directed is None:  # a command must not make a directed graph undirected
            options = replace(options, directed=edges.is_directed(data.graph))
        if isinstance(data.features, pl.DataFrame):
            schema = Schema("table", data.features.columns, list(map(type_of, data.features)))
        elif data.features is not None and (schema is None or schema.kind == "table"):
            schema = Schema.numbered(data.features.shape[1])
        hashed = {path: TrainingFile.of(path) for path in set(data.files.values()) if path.is_file()}
        return cls(
            options=options,
            schema=None if data.features is None else schema,
            files={role: hashed[path] for role, path in data.files.items() if path in hashed},
            weighted=uses_weights and edges.relies_on_weights(data.graph),
        )

    @classmethod
    def from_format_1(cls, metadata: Mapping[str, Any], features: int | None) -> Self:
        options = Options(**metadata.get("options", {}))
        schema = Schema.from_format_1(metadata["schema"]) if metadata.get("schema") else None
        paths = zip(("edges", "features"), metadata.get("files", ()), strict=False)
        return cls(
            options=replace(options, first_id=metadata.get("first_id")) if options.first_id is None else options,
            schema=schema or (Schema.numbered(features) if features else None),
            files={role: TrainingFile(Path(path), None, None) for role, path in paths if path},
            weighted=metadata.get("weighted", False),
        )

    def seen_from(self, folder: Path) -> Self:
        """With relative paths, so that a model moves with its files, and a shared one does not name a user's home."""
        return self._with_paths(lambda path: Path(os.path.relpath(path, folder.resolve())))

    def found_from(self, folder: Path) -> Self:
        return self._with_paths(lambda path: (folder / path).resolve())

    def _with_paths(self, change: Callable[[Path], Path]) -> Self:
        return replace(self, files={role: replace(file, path=change(file.path)) for role, file in self.files.items()})

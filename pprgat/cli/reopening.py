"""A saved model, and the graph that it is to predict on, read as in training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import pprgat
from pprgat.cli.options import leads, note, tell, under_torchrun
from pprgat.estimators.saving.origin import Origin
from pprgat.estimators.saving.saved import PREDICTIONS
from pprgat.reading import GraphData, arrays, read_graph
from pprgat.reading.ids import hint, positions
from pprgat.reading.sources import listed


@dataclass(frozen=True)
class Reopened:
    model: Any
    edges: Path
    features: Path | None
    added: Sequence[Path]
    #: The files that no output may replace.
    inputs: list[Path]

    @classmethod
    def of(
        cls, folder: Path, edges: Path | None, features: Path | None, added: Sequence[Path], device: str
    ) -> "Reopened":
        """Without `edges`, the training files stand in for those that are not given."""
        model = pprgat.NodeEstimator.load(folder, device)
        model.set_params(progress=leads(), note=note, share_predictions=under_torchrun())
        trained = {role: file.path for role, file in model.origin_.files.items()}
        needs_features = model.n_features_in_ is not None
        if edges is None:
            edges, features = trained.get("edges"), features or trained.get("features")
            if edges is None or not all(path.exists() for path in (edges, features) if path):
                raise FileNotFoundError(
                    f"the files that {folder} was trained on are not at hand: pass --edges, --features"
                )
        elif features is None and needs_features and arrays.holds(edges, "features"):
            features = edges
        if (features is not None) != needs_features:
            advice = "with features: pass" if needs_features else "without features: leave out"
            raise ValueError(f"{folder} was trained {advice} --features")
        own = [path for path in folder.iterdir() if path.name != PREDICTIONS]
        return cls(model, edges, features, added, [edges, features or edges, *added, *trained.values(), *own])

    def read(self, reading: dict[str, Any]) -> GraphData:
        origin: Origin = self.model.origin_
        is_trained = "edges" in origin.files and origin.files["edges"].path == self.edges.resolve()
        if not is_trained and "edges" in origin.files:
            note("--edges replaces the graph: the training edges are not used. To add to them, pass --add-edges")
        self._name_changes(origin, is_trained)
        # Whether a file has a header is a fact of that file.
        options = replace(origin.options if is_trained else replace(origin.options, header=None), **reading)
        data = read_graph(self.edges, self.features, options=options, schema=origin.schema, note=note, mapped=True)
        tell(f"Read {data}")
        for path in self.added:
            more = read_graph(path, options=replace(data.options, header=reading.get("header")), note=note)
            data = _joined(data, more, path)
        return data

    def _name_changes(self, origin: Origin, is_trained: bool) -> None:
        read = {path.resolve() for path in (self.edges, self.features) if path}
        for file in dict.fromkeys(origin.files.values()):
            is_labels = is_trained and file == origin.files.get("labels")
            if (file.path in read or is_labels) and file.path.is_file() and file.has_changed():
                effect = "the predictions may differ" if file.path in read else "train again to use the new labels"
                note(f"{file.path} has changed since training, so {effect}")


def _joined(data: GraphData, more: GraphData, path: Path) -> GraphData:
    """The data with the edges of `more`."""
    new = more.ids.filter(positions(more.ids, data.ids) < 0)
    if len(new) and data.features is not None:
        advice = hint(new[0], data.ids) or ". Pass --features with a row for every node, old and new"
        raise ValueError(f"{path} brings the node {listed(new, 3)}, which has no features{advice}")
    ids, edges = pl.concat([data.ids, new]), more.graph.adjacency().tocoo()
    if data.graph.weights is not None and "weights" not in more.edge_columns and more.graph.weights is None:
        note(f"{path} has no weights, so each of its edges weighs 1")
    ends = positions(more.ids, ids)[np.array(edges.coords)]
    graph = data.graph.with_edges(add=ends, weights=edges.data * more.graph.largest_weight)
    tell(f"Added {path}: {str(more).replace(', no features', '')}; {len(new):,} of these nodes are in no other file")
    return replace(data, ids=ids[: graph.num_nodes], graph=graph, split=None)

"""What a model remembers of its training nodes, and whether another graph's nodes are the same ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
from numpy.typing import NDArray

from backends.common.tasks import Floats, Nodes
from pprcore import Graph
from pprcore._helpers.rows import take_rows
from pprgat.columns.raw import spread
from pprgat.training.known_labels import KnownLabels
from pprgat.training.problem import Scene
from pprgat.training.structure import Structure

SAMPLED, PROJECTIONS = 512, 4
#: Correlations of old and new features: above the first they may be of the same nodes, and above the second they are.
ALIKE, SAME = 0.5, 0.9
#: A small graph meets little of the samples, and fewer edges or nodes than these may agree by chance.
LEAST_EDGES, LEAST_NODES = 8, 3


@dataclass(frozen=True, eq=False)
class TrainingNodes:
    """Positions count in the training graph."""

    count: int
    #: As text; None if they were the positions.
    ids: pl.Series | None
    #: The nodes whose labels are inputs, and these labels as (nodes, outputs).
    labelled: Nodes
    labels: NDArray[Any]
    #: (2, edges): a sample.
    edges: Nodes
    #: A few random projections of some nodes' features. Empty without features.
    sketch: Floats

    @classmethod
    def of(cls, graph: Graph, features: Any, ids: pl.Series | None, labelled: Nodes, labels: NDArray[Any]) -> Self:
        entries = spread(graph.num_edges, SAMPLED)
        edges = np.array([graph.indptr.searchsorted(entries, "right") - 1, graph.indices[entries]])
        sketch = np.empty((0, PROJECTIONS)) if features is None else _sketch(features, spread(graph.num_nodes, SAMPLED))
        return cls(graph.num_nodes, ids, labelled, labels, edges, sketch)

    def places(self, graph: Graph, features: Any, ids: pl.Series | None) -> Nodes | None:
        """Each training node's position in `graph`, or -1. None if its ids mean other nodes.

        Any two graphs may be numbered from 0, so numbers need more proof than names.
        """
        places = np.arange(self.count)
        # The training graph itself may come with ids at one time and without them at another.
        may_be_same = (ids is None) != (self.ids is None) and graph.num_nodes == self.count and self.edges.size
        if (ids is not None or self.ids is not None) and not (may_be_same and self._shares_edges(graph, places)):
            ours, theirs = _as_text(self.ids, self.count), _as_text(ids, graph.num_nodes)
            places = ours.replace_strict(theirs, np.arange(len(theirs)), default=-1, return_dtype=pl.Int64).to_numpy()
        places = np.where(places < graph.num_nodes, places, -1)
        if (places < 0).all():
            return None
        likeness, linked = self._likeness(features, places), self._shares_edges(graph, places)
        named = self.ids is not None and not self.ids.head(SAMPLED).str.contains(r"^-?\d+$").all()
        proofs = linked + (likeness > ALIKE) + named
        return places if likeness > SAME or proofs >= 2 else None

    def scene(self, structure: Structure, features: Any, places: Nodes | None) -> Scene:
        """With the known labels and links of the training nodes that are at `places`."""
        count, places = structure.graph.num_nodes, np.full(self.count, -1) if places is None else places
        known, (present,) = KnownLabels(structure, places[self.labelled], self.labels), np.nonzero(places >= 0)
        if count == self.count and np.array_equal(places, np.arange(count)):
            return Scene(structure, features, known)
        matches = sp.csr_array((np.ones(len(present), np.float32), (places[present], present)), (count, self.count))
        return Scene(structure, features, known, matches)

    def _shares_edges(self, graph: Graph, places: Nodes) -> bool:
        """Whether most of the sampled edges whose ends are both there still exist."""
        ends = places[self.edges]
        sources, targets = ends[:, (ends >= 0).all(axis=0)]
        rows = (graph.indices[graph.indptr[source] : graph.indptr[source + 1]] for source in sources)
        found = sum(target in row for target, row in zip(targets, rows, strict=True))
        return bool(2 * found > max(len(sources), min(LEAST_EDGES, self.edges.shape[1])) or not self.edges.size)

    def _likeness(self, features: Any, places: Nodes) -> float:
        """The correlation of the nodes' old and new features. Where these cannot tell, it is neither high nor low."""
        sampled = places[spread(self.count, SAMPLED)] if len(self.sketch) else places[:0]
        if np.count_nonzero(sampled >= 0) >= LEAST_NODES:
            old, new = (
                x - x.mean(axis=0) for x in (self.sketch[sampled >= 0], _sketch(features, sampled[sampled >= 0]))
            )
            if (old**2).mean() > 1e-9:
                return float((old * new).sum() / max(np.linalg.norm(old) * np.linalg.norm(new), 1e-30))
        return (ALIKE + SAME) / 2


def _as_text(ids: pl.Series | None, count: int) -> pl.Series:
    return pl.int_range(count, eager=True).cast(pl.String) if ids is None else ids


def _sketch(features: Any, nodes: Nodes) -> Floats:
    """Saved models depend on these directions, so they come from a formula and not from a generator."""
    columns = np.arange(1.0, features.shape[1] + 1)[:, None]
    return take_rows(features, nodes) @ np.sin(columns**2 * np.sqrt([2, 3, 5, 7]))

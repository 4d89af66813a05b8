"""All that training leaves behind, and how it reads a graph."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pprcore import Graph
from pprcore._helpers import checks
from pprgat.columns import Encoder
from pprgat.columns.encoder import Encoded
from pprgat.columns.frames import Features
from pprgat.estimators.ensemble import Ensemble
from pprgat.estimators.recognition import TrainingNodes
from pprgat.training.known_labels import KnownLabels
from pprgat.training.problem import Scene
from pprgat.training.structure import Store, Structure

Note = Callable[[str], object]
#: Encoded features that take less of the memory are made once for all networks.
HELD_SHARE = 1 / 16


@dataclass(frozen=True, eq=False)
class Fitted:
    #: None without features.
    encoder: Encoder | None
    ensemble: Ensemble
    #: None if no network reads known labels or links.
    training_nodes: TrainingNodes | None

    def scene(
        self,
        graph: Graph,
        features: Features | None,
        ids: pl.Series | None = None,
        store: Store = None,
        note: Note = warnings.warn,
        whole: bool = True,
    ) -> Scene:
        """A graph as the networks see it. `ids` are text; `whole` says that most of its nodes will be predicted."""
        if (features is None) != (self.encoder is None):
            raise ValueError(f"the model was trained {'with' if features is None else 'without'} features")
        structure, encoded = Structure(graph, store), None
        if self.encoder is not None and features is not None:
            several = sum(len(member.networks) for member in self.ensemble.members) > 1
            encoded = self.encoder.encode(features, note)
            encoded = held(encoded) if whole and several else encoded
        if self.training_nodes is None:
            return Scene(structure, encoded, KnownLabels(structure, np.arange(0), np.empty((0, 0))))
        places = self.training_nodes.places(graph, encoded, ids)
        if places is None and encoded is None:
            raise ValueError(
                "a model without features needs its labelled nodes, by id, and this graph's nodes are other ones"
            )
        if places is None:
            note("these are not the nodes of the training graph, so its labels and links are not used")
        return self.training_nodes.scene(structure, encoded, places)


def held(encoded: Encoded) -> Any:
    """All the rows, if they are small beside the memory."""
    count = encoded.shape[0]
    sample = encoded.take(np.arange(0, count, count // 256 + 1))
    row_bytes = 8 * sample.nnz / max(sample.shape[0], 1) if encoded.sparse else 4 * encoded.shape[1]
    return encoded.take(np.arange(count)) if count * row_bytes < HELD_SHARE * checks.memory_bytes() else encoded

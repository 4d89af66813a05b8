"""Feeding one graph to ``fit``, ``evaluate`` and ``predict``."""

from typing import Any

import keras
import numpy as np
import scipy.sparse as sp

from backends.tf import functional
from backends.tf.neighbors import Neighbors
from pprcore._helpers import checks
from pprcore._helpers.rows import RowSource
from pprcore.batches import NodeBatches, as_floats


class GraphDataset(keras.utils.PyDataset):
    """Some nodes of one graph, as Keras batches.

    A batch holds the labels of `nodes` only, and the model gives rows for `nodes` only. So losses
    and metrics need no masks, and cannot see another split's labels. The model's input is:

    ==========================  ===================================================================
    ``(x, neighbors)``          by default: the whole graph
    ``(x, neighbors, nodes)``   with `nodes`: the whole graph, and the rows that the model must take
    ``(x, [neighbors, ...])``   with `layers`: what that many attention layers need, targets first
    ==========================  ===================================================================

    Parameters
    ----------
    features
        (nodes, features), an array, which may be memory-mapped, or a SciPy matrix.
    ppr
        The square matrix of ``pprcore.ppr_neighbors`` or ``pprcore.open_ppr``; with `layers`, also ``LazyNeighbors``.
    labels
        One row for each node of the graph. Leave it out for ``predict``.
    nodes
        Indices, or a Boolean mask. The default is all nodes.
    layers
        The model's number of attention layers. Batches then leave out the rest of the graph, which is faster.
    batch_size, shuffle, seed
        Targets per batch (this needs `layers`), and whether each epoch groups them anew.
    repeat
        Passes over the nodes in each epoch. On a small graph, starting an epoch takes Keras longer than a step.
    options
        Those of ``keras.utils.PyDataset``.
    """

    def __init__(
        self,
        features: Any,
        ppr: Any,
        labels: Any = None,
        nodes: Any = None,
        *,
        layers: int | None = None,
        batch_size: int | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        repeat: int = 1,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.batches = NodeBatches(features, ppr, labels, nodes, 1 if layers is None else layers)
        if layers is None and isinstance(ppr, RowSource):
            raise ValueError("LazyNeighbors needs layers, the model's number of attention layers")
        self.all_nodes, self.nodes, self.layers = nodes is None, self.batches.nodes, layers
        if batch_size is not None and layers is None:
            raise ValueError("batch_size needs layers, the model's number of attention layers")
        self.repeat = checks.integer("repeat", repeat, 1)
        if (shuffle or repeat > 1) and labels is None:
            raise ValueError("shuffle and repeat need labels: predictions could not be matched to their nodes")
        self.batch_size = len(self.nodes) if batch_size is None else checks.integer("batch_size", batch_size, 1)
        self.starts = range(0, len(self.nodes), self.batch_size)
        self.only_batch = self._batch(self.nodes) if len(self.starts) == 1 else None
        self.random = None
        if shuffle:  # without a seed, keras.utils.set_random_seed decides
            self.random = np.random.default_rng(int(keras.random.SeedGenerator(seed).next()[0]))
        self.order = self.nodes
        self.on_epoch_end()

    def __len__(self) -> int:
        return len(self.starts) * self.repeat

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        start = self.starts[range(len(self))[index] % len(self.starts)]  # an IndexError ends a for loop
        return self.only_batch or self._batch(self.order[start : start + self.batch_size])

    def on_epoch_end(self) -> None:
        if self.random is not None:
            self.order = self.random.permutation(self.nodes)

    def _batch(self, targets: np.ndarray) -> tuple[Any, ...]:
        inputs: tuple[Any, ...]
        if self.layers is None:
            x, ppr, labels = self.batches.features, self.batches.route[0][0], self.batches.labels
            inputs = _as_input(x), Neighbors.from_csr(ppr), *([] if self.all_nodes else [targets])
            labels = None if labels is None else labels[targets]
        else:
            x, blocks, labels = self.batches.cut(targets)
            inputs = _as_input(x), tuple(Neighbors.from_csr(block, targets_first=True) for block in blocks)
        return (inputs,) if labels is None else (inputs, labels)


def _as_input(features: Any) -> Any:
    return functional.from_scipy(features) if sp.issparse(features) else as_floats(features, keras.backend.floatx())

"""Feeding one graph to ``fit``, ``evaluate`` and ``predict``."""

from typing import Any

import keras
import numpy as np
import scipy.sparse as sp

from backends.tf import functional
from backends.tf.neighbors import Neighbors
from pprcore import checks
from pprcore.batches import receptive_field
from pprcore.sparse import check_structure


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
        (nodes, features), dense or a SciPy matrix.
    ppr
        The square matrix of ``pprcore.ppr_neighbors``.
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
        if not sp.issparse(ppr):
            raise TypeError(f"ppr must be the SciPy matrix that ppr_neighbors(graph) gives, not {type(ppr).__name__}")
        check_structure("ppr", ppr)
        self.ppr, self.features = ppr.tocsr(), _checked_features(features)
        self.labels = None if labels is None else checks.array("labels", labels)
        count = self.features.shape[0]
        if ppr.shape != (count, count):
            raise ValueError(f"features has {count} rows, so ppr must have shape {(count, count)}, not {ppr.shape}")
        if self.labels is not None and self.labels.shape[:1] != (count,):
            raise ValueError(f"labels must have a row for each of the {count} nodes, not shape {self.labels.shape}")
        self.all_nodes, self.nodes = nodes is None, _checked_nodes(nodes, count)
        self.layers = None if layers is None else checks.integer("layers", layers, 0)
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
            inputs = _as_input(self.features), Neighbors.from_csr(self.ppr), *([] if self.all_nodes else [targets])
        else:
            nodes, blocks = receptive_field(self.ppr, targets, self.layers)
            inputs = _as_input(self.features[nodes]), tuple(Neighbors.from_csr(b, targets_first=True) for b in blocks)
        return (inputs,) if self.labels is None else (inputs, self.labels[targets])


def _checked_features(features: Any) -> Any:
    if sp.issparse(features):
        check_structure("features", features)
        return features.tocsr()
    array = checks.array("features", features)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise ValueError(f"features must be numbers of shape (nodes, features), not {array.dtype} of {array.shape}")
    return array


def _checked_nodes(nodes: Any, count: int) -> np.ndarray:
    if nodes is not None and (mask := checks.array("nodes", nodes)).dtype == bool:
        if mask.shape != (count,):
            raise ValueError(f"a mask for nodes must have shape {(count,)}, not {mask.shape}")
        nodes = np.flatnonzero(mask)
    indices = checks.nodes("nodes", nodes, count)
    if not len(indices):
        raise ValueError("nodes is empty")
    if len(np.unique(indices)) < len(indices):  # most often a mask of 0 and 1
        raise ValueError("nodes lists a node twice; a mask must be Boolean")
    return indices


def _as_input(features: Any) -> Any:
    if sp.issparse(features):
        return functional.from_scipy(features)
    features = features.astype(keras.backend.floatx(), copy=False)
    if not np.isfinite(features).all():
        raise ValueError("features holds a value that is NaN, infinite or too large for float32")
    return features

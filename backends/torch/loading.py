"""Mini-batches of one graph as a ``DataLoader``."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from backends.torch.sparse import Neighbors
from backends.torch.training import Batches, Inputs
from pprcore._helpers import checks
from pprcore._helpers.rows import Rows
from pprcore._helpers.sparse import CsrArrays, csr_from_arrays
from pprcore.batches import NodeBatches, field_rows, receptive_field, take_floats


class _Targets(Dataset[Inputs]):
    def __init__(self, batches: NodeBatches) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches.nodes)

    def __getitems__(self, positions: Sequence[int]) -> Inputs:
        batches, targets = self.batches, self.batches.nodes[np.fromiter(positions, np.intp)]
        nodes, blocks = field_rows(batches.ppr, targets, batches.layers)
        labels = np.empty(0) if batches.labels is None else batches.labels[targets]
        inputs = Inputs.of(take_floats(batches.features, nodes), [], labels)
        return inputs._replace(blocks=[neighbors_of(block) for block in blocks])


def neighbors_of(block: Rows) -> Neighbors:
    """A targets-first block, which is shared and not copied if it holds float32 scores."""
    data, indices, indptr, columns = block
    # Read as unsigned bits, a negative float32 or a NaN exceeds infinity.
    if data.dtype != np.float32 or data.view(np.uint32).max(initial=0) >= 0x7F800000:
        return Neighbors.from_csr(csr_from_arrays(*block), targets_first=True)
    return Neighbors.from_checked(CsrArrays(indptr, indices, data), columns)


class BatchLoader(DataLoader[Inputs]):
    """Yields ``(x, blocks, labels)``, and ``model(x, blocks)`` has one row per label.

    Parameters
    ----------
    features
        (nodes, features): an array, which may be memory-mapped, a tensor or a sparse matrix.
    ppr
        The square matrix of ``pprcore.ppr_neighbors`` or ``pprcore.open_ppr``, or a ``pprcore.LazyNeighbors``.
    labels
        A class or a row for each node of the graph. Without them, a batch's labels are empty.
    nodes
        The targets: indices, or a Boolean mask. The default is all nodes.
    layers
        How many times the model reads its neighbours: ``model.hops``.
    device
        Where the batches are sent.
    batch_size, options
        Those of ``DataLoader``, such as `shuffle` and `num_workers`. A sampler draws positions in `nodes`.
    """

    def __init__(
        self,
        features: Any,
        ppr: Any,
        labels: Any = None,
        nodes: Any = None,
        *,
        layers: int,
        batch_size: int = 512,
        device: torch.device | str = "cpu",
        **options: Any,
    ) -> None:
        targets = _Targets(NodeBatches(features, ppr, labels, nodes, layers))
        super().__init__(targets, checks.integer("batch_size", batch_size, 1), collate_fn=_unchanged, **options)
        self.device = device

    def __iter__(self) -> Iterator[Inputs]:  # type: ignore[override]
        return (batch.to(self.device) for batch in super().__iter__())


def _unchanged(batch: Any) -> Any:
    return batch


def batches_of(
    features: Any,
    ppr: Any,
    labels: np.ndarray,
    nodes: np.ndarray,
    layers: int,
    batch_size: int | None,
    device: torch.device,
    shuffle: bool = False,
) -> Batches:
    """What ``training.fit`` takes. Nodes that make one batch are cut once, not in every epoch."""
    if batch_size is not None and len(nodes) > batch_size:
        options: dict[str, Any] = {"layers": layers, "batch_size": batch_size, "device": device, "shuffle": shuffle}
        return BatchLoader(features, ppr, labels, nodes, **options)
    return [Inputs.gather(features, receptive_field(ppr, nodes, layers), labels[nodes], device)] if len(nodes) else []

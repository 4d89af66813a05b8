"""When a training step on all labelled nodes would not fit, and which batch size does."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pprcore._helpers.rows import take_rows
from pprcore.neighbors.lazy import mean_row_length
from pprgat.training.recipe import Recipe

#: The share of the memory that a step may take. The graph, the features and the PPR rows need the rest.
STEP_SHARE = 1 / 3
LARGEST_BATCH = 1024
#: Copies of a hidden row, with gradients and the kernel's tables, and bytes of an entry. Both exceed what was measured.
COPIES, ENTRY_BYTES = 4, 32


def batch_size_for(
    recipe: Recipe, features: Any, neighbors: Any, targets: int, memory: int, fused: bool = True
) -> int | None:
    """The recipe's or, if it has none: None where one step on `targets` nodes fits in `memory`, else a size that does.

    Without a `fused` kernel, attention holds a message for each entry.
    """
    if recipe.batch_size is not None or recipe.consistency:
        return recipe.batch_size
    count, row_length = features.shape[0], mean_row_length(neighbors)
    sample = take_rows(features, np.arange(0, count, count // 256 + 1))
    feature_bytes = ENTRY_BYTES * sample.nnz / sample.shape[0] if sp.issparse(sample) else 12 * features.shape[1]
    node_bytes = 4 * COPIES * recipe.hidden
    entry_bytes = ENTRY_BYTES + (0 if fused else node_bytes)

    def step_bytes(nodes: float) -> float:
        """As if no two nodes shared a neighbour, until they cover the graph."""
        total = nodes * node_bytes * recipe.output_layers
        for _ in range(recipe.hops):
            entries, nodes = nodes * row_length, min(nodes * row_length, count)
            total += entries * entry_bytes + nodes * node_bytes * (recipe.architecture != "appnp")
        return total + nodes * (feature_bytes + node_bytes * recipe.dense_layers)

    budget, size = STEP_SHARE * memory, LARGEST_BATCH
    if step_bytes(targets) <= budget:
        return None
    while size > 1 and step_bytes(size) > budget:
        size //= 2
    return size

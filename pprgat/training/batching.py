"""What a training step costs, and which batch size fits in memory."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pprcore import LazyNeighbors
from pprcore._helpers.rows import take_rows
from pprcore.batches import NamedInputs
from pprcore.batches.routes import Route
from pprcore.neighbors.lazy import mean_row_length
from pprgat.training.recipe import Recipe

#: The share of the memory that a step may take. The graph, the features and the PPR rows need the rest.
STEP_SHARE = 1 / 3
LARGEST_BATCH = 1024
#: Copies of a hidden row, with gradients and the kernel's tables, and bytes of an entry. Both exceed what was measured.
COPIES, ENTRY_BYTES = 4, 32
#: Work is counted in multiplications of a sparse product. These are what other things cost in that unit.
DENSE_WORK, ATTENTION_WORK, CELL_WORK, WEIGHT_WORK, LAYER_WORK = 0.35, 4, 35, 25, 2e6


class Cost(NamedTuple):
    bytes: float
    work: float


class StepCosts:
    """Estimates for a recipe's steps on a graph of `count` nodes. They depend on the data, and never on a clock.

    Without a `fused` kernel, attention holds a message for each entry.
    """

    def __init__(self, recipe: Recipe, inputs: Any, route: Route, count: int, fused: bool = True) -> None:
        self.recipe, self.count, self.fused = recipe, count, fused
        self.lengths = [[_row_length(matrix) for matrix in layer] for layer in route]
        parts = inputs.parts.values() if isinstance(inputs, NamedInputs) else [inputs]
        samples = [take_rows(part, np.arange(0, part.shape[0], part.shape[0] // 256 + 1)) for part in parts]
        self.entries = sum(rows.nnz / rows.shape[0] for rows in samples if sp.issparse(rows))
        self.cells = sum(rows.shape[1] for rows in samples if not sp.issparse(rows))
        self.width = sum(rows.shape[1] for rows in samples)

    def of(self, targets: float) -> Cost:
        """As if no two targets shared a neighbour, until they cover the graph."""
        recipe, hidden, nodes = self.recipe, self.recipe.hidden, min(targets, self.count)
        row_bytes, row_work = 4 * COPIES * hidden, hidden * (DENSE_WORK * hidden + CELL_WORK)
        if recipe.architecture == "appnp":  # what it spreads is only as wide as the classes
            spread_bytes, spread_work, channels = 0.0, 0.0, 16
        else:
            spread_bytes, spread_work, channels = row_bytes * (1 + (recipe.architecture == "mixed")), row_work, hidden
        size, work = nodes * row_bytes * recipe.output_layers, nodes * row_work + LAYER_WORK * (2 + recipe.hops)
        for left, lengths in enumerate(reversed(self.lengths)):
            attended = nodes * lengths[0] * (recipe.has_attention and left < recipe.attention_layers)
            entries, rows = nodes * sum(lengths), nodes
            nodes = min(nodes + entries, self.count)
            size += entries * ENTRY_BYTES + attended * row_bytes * (not self.fused) + nodes * spread_bytes
            work += (entries + attended * (ATTENTION_WORK - 1)) * channels + (rows + nodes) * spread_work / 2
        size += nodes * (ENTRY_BYTES * self.entries + 12 * self.cells + row_bytes * recipe.dense_layers)
        work += nodes * (hidden * (self.entries + DENSE_WORK * self.cells + CELL_WORK) + CELL_WORK * self.cells / 4)
        return Cost(size, work + WEIGHT_WORK * self.width * hidden)

    def batch_size(self, targets: int, memory: float) -> int | None:
        """The recipe's or, if it has none: None where one step on `targets` nodes fits, else a size that does."""
        budget, size = STEP_SHARE * memory, LARGEST_BATCH
        if self.recipe.batch_size is not None or self.of(targets).bytes <= budget:
            return self.recipe.batch_size
        while size > 1 and self.of(size).bytes > budget:
            size //= 2
        return size


def _row_length(matrix: Any) -> float:
    if not isinstance(matrix, LazyNeighbors):
        return mean_row_length(matrix)
    degree = matrix.graph.num_edges / max(matrix.shape[0], 1)
    return (matrix.k or 0) * (matrix.mode != "local") + degree * (matrix.mode != "topk")

"""What a prediction rests on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from rich.cells import cell_len, set_cell_size

from pprcore.batches import Batch


@dataclass(frozen=True, eq=False)
class Explanation:
    node: Any
    #: The predicted class or, with several labels, a list of them.
    label: Any
    confidence: float
    #: One row per node attended to, most attention first: ``node``, ``ppr``, ``attention`` and its predicted ``label``.
    neighbors: pl.DataFrame

    def describe(self, top: int = 10) -> str:
        rows = [("node", "PPR", "attention", "predicted")] + [
            (as_text(node), f"{ppr:.4f}", f"{attention:.4f}", as_text(label) + " (itself)" * (node == self.node))
            for node, ppr, attention, label in self.neighbors.head(top).iter_rows()
        ]
        if len(rest := self.neighbors[top:]):
            rows.append((f"{len(rest)} more", f"{rest['ppr'].sum():.4f}", f"{rest['attention'].sum():.4f}", ""))
        width = max(cell_len(row[0]) for row in rows)
        lines = [f"  {set_cell_size(node, width)}  {ppr:>6}  {paid:>9}  {label}" for node, ppr, paid, label in rows]
        title = f"Node {as_text(self.node)}: {as_text(self.label) or 'no label'}, confidence {self.confidence:.1%}"
        return "\n".join([title, *map(str.rstrip, lines)])

    def __str__(self) -> str:
        return self.describe()


def attention_table(
    batch: Batch, weights: Sequence[np.ndarray], ppr: sp.csr_array, names: Sequence[Any], labels: Sequence[Any]
) -> pl.DataFrame:
    """`Explanation.neighbors` for a batch of one target, from its `ppr` row and the `labels` of the batch's nodes."""
    paid = _attention_paid(batch, weights)
    attended, scores = batch.nodes[paid.indices], dict(zip(ppr.indices, ppr.data, strict=True))
    columns = {
        "node": _column([names[other] for other in attended]),
        "ppr": np.array([scores.get(other, 0) for other in attended], np.float32),
        "attention": paid.data,
        "label": [labels[other] for other in paid.indices],
    }
    return pl.DataFrame(columns, strict=False).sort("attention", descending=True, maintain_order=True)


def _column(names: list[Any]) -> list[Any]:
    """A table's column has one type, and a NetworkX graph's nodes may be anything."""
    return names if {type(name) for name in names} in ({int}, {str}) else list(map(str, names))


def _attention_paid(batch: Batch, weights: Sequence[np.ndarray]) -> sp.csr_array:
    """(targets, batch nodes) shares, from each layer's (entries, heads): heads are averaged and layers multiplied."""
    layers = [
        sp.csr_array((heads.mean(axis=1), block.indices, block.indptr), shape=block.shape)
        for block, heads in zip(batch.blocks, weights, strict=True)
    ]
    paid = layers.pop()
    while layers:
        paid = paid @ layers.pop()
    return paid


def as_text(value: Any) -> str:
    """An id or a class for a terminal or a plot, with control characters made visible."""
    text = "|".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if text.isprintable() else repr(text)[1:-1]

"""What a prediction rests on, as tables and as text."""

from dataclasses import dataclass
from textwrap import indent
from typing import Any

import polars as pl

from pprgat.estimators.outputs.text import aligned, as_text


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why a node got its prediction. ``print`` shows it.

    A contribution is what an input adds to `quantity`, to first order. A positive one speaks for the predicted class,
    or for a larger number.
    """

    node: Any
    #: The predicted class, a list of them with several labels, or the predicted number.
    label: Any
    #: The probability of `label`, as in the prediction. None for a number.
    confidence: float | None
    #: The nodes that mattered, largest contribution first: ``node``, its ``ppr`` score, the ``attention`` paid to it,
    #: its predicted ``label``, its ``known`` label if the model reads that, and its ``contribution``.
    neighbors: pl.DataFrame
    #: Likewise: ``feature``, its ``contribution`` through all nodes, and the part that is the node's ``own``.
    features: pl.DataFrame
    #: The contributions of all nodes together, by kind of input, such as "known labels".
    sources: dict[str, float]
    #: What the contributions add to, in words.
    quantity: str

    @property
    def verdict(self) -> str:
        sureness = "" if self.confidence is None else f", confidence {self.confidence:.1%}"
        return f"{as_text(self.label) or 'no label'}{sureness}"

    def describe(self, top: int = 10) -> str:
        """The prediction, and the `top` nodes and features behind it."""
        sources = ", ".join(f"{name} {_signed(total)}" for name, total in self.sources.items())
        lines = [f"Node {as_text(self.node)}: {self.verdict}", f"Contributions to {self.quantity}: {sources or 'none'}"]
        nodes = [
            (
                as_text(row["node"]) + " (itself)" * (row["node"] == self.node),
                *(_signed(row["contribution"]), f"{row['ppr']:.4f}", f"{row['attention']:.4f}"),
                *(row["label"], row["known"]),
            )
            for row in self.neighbors.head(top).iter_rows(named=True)
        ]
        header = "node", "contribution", "PPR", "attention", "predicted", "known label"
        lines += "", indent(aligned([header, *nodes], "<>>><<"), "  ")
        if features := [(name, *map(_signed, parts)) for name, *parts in self.features.head(top).iter_rows()]:
            lines += "", indent(aligned([("feature", "contribution", "in the node itself"), *features]), "  ")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.describe()


def _signed(value: float) -> str:
    return f"{value:+.3g}" if 0 < abs(value) < 0.005 else f"{value:+,.2f}"

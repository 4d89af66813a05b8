"""Pictures of training and of explanations."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pprcore._helpers.extras import require
from pprcore._helpers.files import atomic_path
from pprgat.estimators.explanation import Explanation, as_text

require("matplotlib", extra="plot")

from matplotlib import rc_context  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.ticker import MaxNLocator, PercentFormatter  # noqa: E402

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = ".png", ".svg", ".pdf"
BLUE, GREY = "#1f6fb2", "#b0b0b0"
MOST_PANELS, MOST_BARS, LONGEST_NAME = 12, 40, 28
# Ids are text, never formulas; and an SVG leaves its fonts to the viewer, who may have more scripts than we do.
STYLE: Any = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}


def check_destination(path: Path, panels: int = 1) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path}: a plot's name must end in one of {', '.join(FORMATS)}")
    if panels > MOST_PANELS:
        raise ValueError(f"a plot takes at most {MOST_PANELS} nodes, not {panels}")


def plot_history(history: Sequence[Mapping[str, float]], path: str | os.PathLike[str]) -> None:
    """The losses and the validation score of ``NodeClassifier.history_``, with the epoch that was kept."""
    check_destination(Path(path))
    epochs = [check["epoch"] for check in history]
    kept = max(history, key=lambda check: (check["val_score"], -check["val_loss"]))
    with rc_context(STYLE):
        figure = Figure((9, 3.4), layout="constrained")
        losses, scores = figure.subplots(1, 2)
        losses.plot(epochs, [check["train_loss"] for check in history], color=GREY, label="training, with dropout")
        losses.plot(epochs, [check["val_loss"] for check in history], color=BLUE, label="validation")
        scores.plot(epochs, [check["val_score"] for check in history], color=BLUE)
        label = f"kept: epoch {kept['epoch']:.0f}, {kept['val_score']:.1%}"
        scores.plot(kept["epoch"], kept["val_score"], "o", color="black", label=label)
        scores.yaxis.set_major_formatter(PercentFormatter(1))
        for axes, title in ((losses, "Loss"), (scores, "Validation score")):
            axes.set(title=title, xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            _finish(axes)
        _save(figure, Path(path))


def plot_explanations(explanations: Sequence[Explanation], path: str | os.PathLike[str], top: int = 10) -> None:
    """For each explanation, the `top` nodes' attention beside their PPR score."""
    check_destination(Path(path), len(explanations))
    tables = [explanation.neighbors.head(min(top, MOST_BARS)) for explanation in explanations]
    heights = [1.1 + 0.26 * max(len(table), 2) for table in tables]
    with rc_context(STYLE):
        figure = Figure((7.5, sum(heights)), layout="constrained")
        panels = figure.subplots(len(tables), squeeze=False, height_ratios=heights)[:, 0]
        for axes, explanation, table in zip(panels, explanations, tables, strict=True):
            rows = np.arange(len(table))
            axes.barh(rows - 0.2, table["attention"], 0.4, color=BLUE, label="learned attention")
            axes.barh(rows + 0.2, table["ppr"], 0.4, color=GREY, label="PPR score")
            names = [
                f"{_short(node)} ({'itself' if node == explanation.node else _short(label)})"
                for node, label in table.select("node", "label").iter_rows()
            ]
            axes.set_yticks(rows, names)
            axes.set_ylim(max(len(table), 2) - 0.4, -0.6)
            axes.set_ylabel("node (predicted)")
            axes.set_title(
                f"Node {_short(explanation.node)}: {_short(explanation.label)}, {explanation.confidence:.1%}"
            )
            _finish(axes)
        figure.align_ylabels()
        _save(figure, Path(path))


def _short(value: object) -> str:
    text = as_text(value)
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME // 2]}…{text[1 - LONGEST_NAME // 2 :]}"


def _finish(axes: "Axes") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def _save(figure: Figure, path: Path) -> None:
    with atomic_path(path) as draft, warnings.catch_warnings():
        if path.suffix.lower() == ".svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(draft, dpi=120)

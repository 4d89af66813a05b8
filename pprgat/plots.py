"""Pictures of training and of explanations."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from backends.common.metrics import METRICS
from pprcore._helpers.extras import require
from pprcore._helpers.files import atomic_path
from pprgat.estimators.explanations.explanation import Explanation
from pprgat.estimators.outputs.text import as_text

require("matplotlib", extra="plot")

from matplotlib import rc_context  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.ticker import MaxNLocator  # noqa: E402

FORMATS = ".png", ".svg", ".pdf"
BLUE, ORANGE, GREY = "#1f6fb2", "#d9772b", "#b0b0b0"
MOST_PANELS, MOST_BARS, LONGEST_NAME = 12, 40, 28
# Ids are text, never formulas; and an SVG leaves its fonts to the viewer, who may have more scripts than we do.
STYLE: Any = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}


def check_destination(path: Path, panels: int = 1) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path}: a plot's name must end in one of {', '.join(FORMATS)}")
    if panels > MOST_PANELS:
        raise ValueError(f"a plot takes at most {MOST_PANELS} nodes, not {panels}")


def plot_history(
    history: Sequence[Mapping[str, float]],
    path: str | os.PathLike[str],
    metric: str | None = None,
    scored_on: str = "validation",
) -> None:
    """The losses and the score of an estimator's ``history_``, with the epoch that was kept.

    `metric` and `scored_on`, as in its ``validation_``, name the score.
    """
    title, sign = (METRICS[metric].title, METRICS[metric].sign) if metric else ("score", 1)
    check_destination(Path(path))
    epochs = [check["epoch"] for check in history]
    kept = max(history, key=lambda check: (check["val_score"], -check["val_loss"]))
    with rc_context(STYLE):
        figure = Figure((9, 3.4), layout="constrained")
        losses, scores = figure.subplots(1, 2)
        losses.plot(epochs, [check["train_loss"] for check in history], color=GREY, label="training, with dropout")
        losses.plot(epochs, [check["val_loss"] for check in history], color=BLUE, label=scored_on)
        scores.plot(epochs, [sign * check["val_score"] for check in history], color=BLUE)
        label = f"kept: epoch {kept['epoch']:.0f}, {sign * kept['val_score']:.3f}"
        scores.plot(kept["epoch"], sign * kept["val_score"], "o", color="black", label=label)
        for axes, heading in ((losses, "Loss"), (scores, f"{scored_on.capitalize()} {title}")):
            axes.set(title=heading, xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False)
        _save(figure, Path(path))


def plot_explanations(explanations: Sequence[Explanation], path: str | os.PathLike[str], top: int = 10) -> None:
    """For each explanation, the contributions of the `top` nodes and, beside them, of the `top` features."""
    check_destination(Path(path), len(explanations))
    top, columns = min(top, MOST_BARS), 1 + any(len(explanation.features) for explanation in explanations)
    bars = [min(max(len(each.neighbors), len(each.features), 2), top) for each in explanations]
    heights = [1.3 + 0.26 * count for count in bars]
    with rc_context(STYLE):
        figure = Figure((2 + 4.5 * columns, sum(heights)), layout="constrained")
        panels = figure.subfigures(len(explanations), squeeze=False, height_ratios=heights)[:, 0]
        for panel, explanation, count in zip(panels, explanations, bars, strict=True):
            panel.suptitle(f"Node {_short(explanation.node)}: {_short(explanation.verdict, 3 * LONGEST_NAME)}")
            nodes, features = explanation.neighbors.head(top), explanation.features.head(top)
            names = [
                _short(node)
                + (" (itself)" if node == explanation.node else "" if known is None else f" ({_short(known)})")
                for node, known in nodes.select("node", "known").iter_rows()
            ]
            sides = ("node (known label)", names, nodes), ("feature", list(map(_short, features["feature"])), features)
            for axes, (kind, labels, table) in zip(panel.subplots(1, columns, squeeze=False)[0], sides, strict=False):
                rows, values = np.arange(len(table)), table["contribution"].to_numpy()
                axes.barh(rows, values, color=[BLUE if value > 0 else ORANGE for value in values])
                axes.axvline(0, color="black", linewidth=0.8)
                axes.set_yticks(rows, labels)
                axes.set(ylim=(count - 0.4, -0.6), ylabel=kind)
                axes.spines[["top", "right"]].set_visible(False)
            panel.supxlabel(f"contribution to {_short(explanation.quantity, 3 * LONGEST_NAME)}", fontsize="medium")
        _save(figure, Path(path))


def _short(value: object, longest: int = LONGEST_NAME) -> str:
    text = as_text(value)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def _save(figure: Figure, path: Path) -> None:
    with atomic_path(path) as draft, warnings.catch_warnings():
        if path.suffix.lower() == ".svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(draft, dpi=120)

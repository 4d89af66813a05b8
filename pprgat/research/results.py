"""The results table and its plot."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pprcore._helpers.files import atomic_path
from pprgat.names import BENCHMARKS
from pprgat.research.experiment import Run
from pprgat.research.reproduce import Cell, load_dataset

Results = Mapping[Cell, Sequence[Run]]

DAGGER = "†"

#: Choi 2022, in the order of BENCHMARKS.
PUBLISHED = {
    "gat": (83.0, 70.8, 79.0, 96.5),
    "gatv2": (82.9, 71.6, 78.7, 96.3),
    "appnp": (83.3, 71.8, 80.1, 96.7),
    "pprgo": (74.2, 65.6, 70.7, 87.8),
    "pprgat": (83.9, 72.5, 80.4, 97.5),
    "pprgat-local": (84.0, 72.2, 80.1, 97.1),
    "pprgatv2": (83.8, 72.4, 80.5, 97.4),
    "pprgatv2-local": (83.9, 72.1, 80.2, 97.1),
}


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def mean_and_spread(runs: Sequence[Run]) -> str:
    scores = [100 * run.test_score for run in runs]
    return f"{statistics.fmean(scores):.1f}" + (f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else "")


def _dropped_prior(cell: Cell) -> bool:
    return cell.recipe.architecture == "pprgat" and not cell.recipe.prior and not cell.label.endswith("-noprior")


def table(results: Results) -> str:
    """Markdown: per data set, the test score, the paper's figure and the CPU seconds per run."""
    seeds = {cell.dataset: cell.seeds for cell in results}
    rows: dict[str, list[str]] = {cell.label: [cell.label] for cell in results}
    for cell, runs in results.items():
        paper = dict(zip(BENCHMARKS, PUBLISHED.get(cell.label, ()), strict=False)).get(cell.dataset, "")
        mark = DAGGER * _dropped_prior(cell)
        rows[cell.label] += [
            mean_and_spread(runs) + mark,
            str(paper),
            f"{statistics.fmean(run.seconds for run in runs):.1f}",
        ]
    header = ["Model", *(title for name in seeds for title in (name, "paper", "s"))]
    notes = [
        f"- {name}: test {load_dataset(name).metric} in percent, seeds {used[0]} to {used[-1]}. "
        f"{load_dataset(name).caveat}".rstrip()
        for name, used in seeds.items()
    ]
    if any(map(_dropped_prior, results)):
        notes.append(f"- {DAGGER} The search chose `prior = false`.")
    return markdown(header, rows.values()) + "\n" + "\n".join(notes) + "\n"


def plot(results: Results, path: Path) -> None:
    """Score against training time, one panel per data set."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    names = list(dict.fromkeys(cell.dataset for cell in results))
    families = list(dict.fromkeys(cell.label.removesuffix("-noprior") for cell in results))
    figure = Figure(figsize=(3.3 * len(names) + 2.2, 4.2), layout="constrained")
    panels = dict(zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True))
    scores: dict[str, list[float]] = {name: [] for name in names}
    for cell, runs in results.items():
        family = families.index(cell.label.removesuffix("-noprior"))
        score, color = statistics.fmean(100 * run.test_score for run in runs), colormaps["tab10"](family % 10)
        scores[cell.dataset].append(score)
        panels[cell.dataset].plot(
            statistics.fmean(run.seconds for run in runs),
            score,
            "*" if cell.label.endswith("-plus") else "o" if cell.label.startswith("pprgat") else "s",
            color=color,
            markerfacecolor="none" if cell.label.endswith("-noprior") else color,
            markersize=12 if cell.label.endswith("-plus") else 7,
            label=cell.label,
        )
    for name, panel in panels.items():
        # Far weaker models would squeeze the rest into a line.
        shown = [score for score in scores[name] if score > max(scores[name]) - 10]
        hidden = len(scores[name]) - len(shown)
        panel.set(
            title=name + (f" ({hidden} below the axis)" if hidden else ""),
            xscale="log",
            xlabel="CPU seconds per run",
            ylabel=f"test {load_dataset(name).metric}, %",
            ylim=(min(shown) - 0.5, max(shown) + 0.5),
        )
        panel.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
        )
        panel.grid(alpha=0.3)
    figure.legend(*panels[names[0]].get_legend_handles_labels(), loc="outside right center", frameon=False)
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=110)

"""Precision against time, on one thread: ``python -m benchmarks.reports.precision [GRAPH...]``. Needs PPRGAT_DATA.

The table sets ``eps="auto"`` beside our push at a fixed eps. ``--chart`` draws the peers too. Times are CPU time.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np

from pprcore import Graph
from pprcore.ppr import Eps

from .. import graphs
from ..measure import projected_seconds
from ..precision import TOLERANCES, Judge, Push, hubs, random_sources

SPARSE = "cora", "pubmed", "coauthor_cs", "minesweeper", "wiki-vote", "higgs", "notredame", "roads", "power-law-1000000"
TABLE = *SPARSE, *graphs.DENSE, "squirrel", "reddit", "movielens", "planted"
CHART = "pubmed", "enron", "tolokers"
FIXED_EPS = 1e-4


def judged_count(graph: Graph) -> int:
    """Fewer on a large graph, where an exact row takes seconds."""
    return 200 if graph.num_nodes < 200_000 else 40


def microseconds(push: Push, eps: Eps, graph: Graph) -> float:
    """A source's share of a run over all nodes."""
    nodes = np.random.default_rng(0).permutation(graph.num_nodes)
    return 1e6 * projected_seconds(partial(push, eps), nodes, 0.6, time.process_time) / len(nodes)


def table(names: list[str], alpha: float, k: int) -> None:
    print(f'| Graph | `"auto"` | µs | `{FIXED_EPS:.0e}` | µs | As precise a fixed eps | µs |'.replace("e-0", "e-"))
    print("|---|---|--:|---|--:|--:|--:|")
    for name in names:
        graph = graphs.load(name)
        judges = [Judge(graph, rows, alpha, k) for rows in (random_sources(graph, judged_count(graph)), hubs(graph))]
        matching = judges[0].matching_eps(judges[0].precision())[0]
        cells = [name]
        for eps in "auto", FIXED_EPS, matching:
            shares = " / ".join(f"{judge.precision(eps):.3f}" for judge in judges)
            cells += [
                f"{eps:.1e}" if eps is matching else shares,
                f"{microseconds(judges[0].our_push, eps, graph):,.0f}",
            ]
        print(f"| {' | '.join(cells)} |".replace("e-0", "e-"), flush=True)


def chart(names: list[str], alpha: float, k: int, path: Path) -> None:
    from matplotlib.figure import Figure

    from ..compare._pushes import NetworKit, PyG

    figure = Figure(figsize=(3.6 * len(names), 3.6), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), sharey=True, squeeze=False)[0], strict=True):
        graph = graphs.load(name)
        judge, pyg, networkit = (
            Judge(graph, random_sources(graph, 32), alpha, k),
            PyG(graph, alpha),
            NetworKit(graph, alpha),
        )
        ours = judge.precision()
        axes.plot(microseconds(judge.our_push, "auto", graph), ours, "C0*", markersize=14, label='Ours, eps="auto"')
        for label, rows, run in (
            ("Ours, fixed eps", judge.our_push, judge.our_push),
            ("NetworKit", networkit.rows, networkit.run),
            ("PyG", pyg.rows, pyg.run),
        ):
            points = []
            for eps in TOLERANCES[4::2]:
                precision = judge.precision(eps, rows)
                points.append((microseconds(run, eps, graph), precision))
                if precision >= ours:
                    break
            axes.plot(*zip(*points, strict=True), "o-", markersize=3, label=label)
        axes.set(title=name, xscale="log", xlabel="µs per source", ylim=(0.4, 1.01))
        axes.grid(color="0.92")
    figure.axes[0].set_ylabel(f"Precision of the top {k}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="GRAPH", help=", ".join(TABLE))
    parser.add_argument("--alpha", type=float, default=0.25)
    parser.add_argument("--k", type=int, default=32)
    parser.add_argument("--chart", type=Path, metavar="FILE", help=f"in place of the table; for {', '.join(CHART)}")
    arguments = parser.parse_args()
    if arguments.chart:
        chart(arguments.names or list(CHART), arguments.alpha, arguments.k, arguments.chart)
    else:
        table(arguments.names or list(TABLE), arguments.alpha, arguments.k)


if __name__ == "__main__":
    main()

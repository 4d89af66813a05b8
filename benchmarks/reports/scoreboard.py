"""Default settings beside their peers: ``python -m benchmarks.reports.scoreboard [GRAPH...]``. Needs PPRGAT_DATA.

Every row gets the same nodes to train on, to choose on and to be tested on. A time runs from arrays in memory to
predictions for all nodes, so ours includes the PPR.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.metrics import accuracy_score, roc_auc_score
from torch.nn import functional as F

from pprgat import NodeClassifier, datasets, read_graph
from pprgat.columns.labels import stratified
from pprgat.datasets.files import user_folder
from pprgat.estimators import fitting

from ..measure import median_seconds

SCOREBOARD = "minesweeper", "tolokers", "squirrel", "photo", "coauthor_cs", "amherst", "twitch_de", "reddit"
OTHERS = "cora", "citeseer", "pubmed", "facebook", "actor"
BY_ROC_AUC = "minesweeper", "tolokers", "twitch_de", "reddit"
#: Of Luo, Shi and Wu 2024: the layer, its number, its width, its norm, and the epochs.
TUNED = {
    "minesweeper": ("GCNConv", 12, 64, "BatchNorm1d", 2000),
    "squirrel": ("GCNConv", 4, 256, "BatchNorm1d", 500),
    "photo": ("SAGEConv", 6, 64, "LayerNorm", 1000),
    "coauthor_cs": ("SAGEConv", 2, 512, "LayerNorm", 1500),
}


class Split(NamedTuple):
    graph: Any
    features: Any
    labels: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


def splits_of(name: str) -> Iterator[Split]:
    """The published ones; for Facebook, which has none, a stratified 60/20/20."""
    if name in ("cora", "citeseer", "pubmed"):
        own = datasets.load(name)
        yield Split(own.graph, own.features, own.labels, own.train, own.val, own.test)
        return
    if (folder := user_folder({"facebook": "facebook", "actor": "npz"}.get(name, "scoreboard"))) is None:
        raise SystemExit(f"set PPRGAT_DATA to measure on {name}")
    files = (
        ["facebook_edges.csv", "facebook.json", "facebook_target.csv"] if name == "facebook" else [f"{name}.npz"] * 3
    )
    data = read_graph(*(folder / file for file in files), note=lambda text: None)
    graph, labels = (data.graph, data.features, data.labels), data.labels
    if name == "facebook":
        rest, test = stratified(labels, np.arange(len(labels)), 0.2, 0)
        yield Split(*graph, *stratified(labels, rest, 0.25, 0), test)
        return
    with np.load(folder / files[0]) as file:
        for masks in zip(file["train_masks"], file["val_masks"], file["test_masks"], strict=True):
            yield Split(*graph, *(np.flatnonzero(mask & (labels >= 0)) for mask in masks))


def ours(split: Split, seed: int, **parameters: Any) -> tuple[np.ndarray, np.ndarray]:
    """The test nodes' probabilities and classes. Their labels are not given."""
    shown = np.full(len(split.labels), -1)
    shown[split.train], shown[split.val] = split.labels[split.train], split.labels[split.val]
    model = NodeClassifier(random_state=seed, device="cpu", **parameters)
    model.fit(split.graph, split.features, shown, validation=split.val)
    table = model.predict_table(split.graph, split.features, probabilities=True)[split.test]
    return table.select(f"p_{name}" for name in model.classes_).to_numpy(), table["label"].to_numpy()


def without_ppr(split: Split, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The same plan, in which a plain mean over the edges takes the place of each PPR attention layer."""

    def plan_without(*arguments: Any, plan_for: Any = fitting.plan_for, **options: Any) -> Any:
        plan = plan_for(*arguments, **options)
        recipes = {
            name: each.changed(architecture="mixed", attention_layers=0, edge_layers=each.hops)
            if each.reads_ppr
            else each
            for name, each in plan.recipes.items()
        }
        return plan._replace(recipes=recipes)

    with mock.patch.object(fitting, "plan_for", plan_without):
        return ours(split, seed)


def boosted_trees(split: Split, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """LightGBM on each node's features, its degree and its neighbours' mean features. It stops on validation."""
    import lightgbm

    edges, own = split.graph.adjacency(), sp.csr_array(split.features)
    degrees = edges.sum(axis=1)
    means = sp.diags_array(1 / np.maximum(degrees, 1)) @ edges @ own
    x, y = sp.csr_matrix(sp.hstack([own, means, degrees[:, None]])), split.labels
    trees = lightgbm.LGBMClassifier(n_estimators=1000, colsample_bytree=0.3, random_state=seed, verbose=-1)
    trees.set_params(n_jobs=torch.get_num_threads())
    stop = lightgbm.early_stopping(20, verbose=False)
    trees.fit(x[split.train], y[split.train], eval_set=[(x[split.val], y[split.val])], callbacks=[stop])
    probabilities = trees.predict_proba(x)[split.test]
    return probabilities, trees.classes_[probabilities.argmax(axis=1)]


ROWS: dict[str, Callable[[Split, int], tuple[np.ndarray, np.ndarray]]] = {
    "default": ours,
    "fast": partial(ours, effort="fast"),
    "best": partial(ours, effort="best"),
    "no-ppr": without_ppr,
    "lightgbm": boosted_trees,
}


def tuned_pyg_seconds(name: str, split: Split) -> float:
    """A training step's time, times the recipe's epochs. Validation is not counted."""
    import torch_geometric.nn as pyg

    kind, depth, width, norm, epochs = TUNED[name]
    x = torch.as_tensor(sp.csr_array(split.features).toarray(), dtype=torch.float32)
    edges, y = torch.as_tensor(np.array(split.graph.adjacency().nonzero())).long(), torch.as_tensor(split.labels).long()
    layers = torch.nn.ModuleList(
        torch.nn.ModuleList(
            [getattr(pyg, kind)(size, width), torch.nn.Linear(size, width), getattr(torch.nn, norm)(width)]
        )
        for size in [x.shape[1]] + [width] * (depth - 1)
    )
    head = torch.nn.Linear(width, int(y.max()) + 1)
    optimizer = torch.optim.Adam([*layers.parameters(), *head.parameters()])

    def step() -> None:
        h = x
        for convolve, residual, normalize in layers:
            h = F.dropout(normalize(convolve(h, edges) + residual(h)).relu())
        optimizer.zero_grad()
        F.cross_entropy(head(h)[split.train], y[split.train]).backward()
        optimizer.step()

    step()
    return epochs * median_seconds(step, budget=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=SCOREBOARD, help=", ".join(SCOREBOARD + OTHERS))
    parser.add_argument(
        "--rows", nargs="+", choices=[*ROWS, "pyg"], default=["default", "fast", "no-ppr", "lightgbm", "pyg"]
    )
    parser.add_argument("--splits", type=int, help="the most splits of each graph; by default, all")
    parser.add_argument(
        "--validation", action="store_true", help="choose on half of the validation nodes, score the rest"
    )
    arguments = parser.parse_args()
    ours(next(splits_of(arguments.graphs[0])), 0, epochs=1)  # pays for the imports
    print("| Graph | Row | Splits | Score | Seconds | Slowest | Mean risk / rate |\n|---|---|--:|--:|--:|--:|--:|")
    for name in arguments.graphs:
        splits = list(splits_of(name))[: arguments.splits]
        if arguments.validation:
            splits = [split._replace(val=split.val[::2], test=split.val[1::2]) for split in splits]
        for row in arguments.rows:
            if row != "pyg":
                print(f"| {name} | {row} | {len(splits)} | {measure(name, ROWS[row], splits)} |", flush=True)
            elif name in TUNED:
                print(f"| {name} | tuned PyG | | | {tuned_pyg_seconds(name, splits[0]):,.0f} | | |", flush=True)


def measure(name: str, run: Callable[[Split, int], Any], splits: list[Split]) -> str:
    scores, seconds, risks = [], [], []
    for seed, split in enumerate(splits):
        started = time.perf_counter()
        probabilities, predicted = run(split, seed)
        seconds.append(time.perf_counter() - started)
        actual = split.labels[split.test]
        scores.append(
            roc_auc_score(actual, probabilities[:, 1]) if name in BY_ROC_AUC else accuracy_score(actual, predicted)
        )
        risks.append(probabilities[:, 1].mean() / actual.mean())
    risk = f"{np.mean(risks):.2f}" if name in BY_ROC_AUC else ""
    return f"{100 * np.mean(scores):.2f} | {np.mean(seconds):.1f} | {max(seconds):.1f} | {risk}"


if __name__ == "__main__":
    main()

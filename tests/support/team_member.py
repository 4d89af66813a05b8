"""Run by torchrun: trains in several ways, and writes what each process ended with."""

import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch.distributed as dist
from planted import hide, planted

from pprcore.batches import layerwise
from pprcore.neighbors.lazy import LazyNeighbors
from pprgat import NodeClassifier

GRAPH, X, Y = planted()
SHOWN = hide(Y)[0]
NO_DROPOUT = {"dropout": 0.0, "attention_dropout": 0.0}
#: Each has 127 training nodes: 64 and 63 for the two processes, so two batches of 63 against one.
CASES = {
    "whole": {"epochs": 10, "settings": NO_DROPOUT, "class_weight": "balanced"},
    "uneven": {"batch_size": 63, "lr": 0.05, "settings": {"patience": 4, "averaging": 0.5}},
}
VALIDATION = np.flatnonzero(SHOWN >= 0)[:23]
MIXED = {"architecture": "mixed", "output_layers": 0, "attention_layers": 2, "edge_layers": 1, "nearby_labels": 2}


def shared_predictions(results):
    """In one chunk, which leaves a process idle, and in five."""
    rows, take = [], LazyNeighbors.take
    LazyNeighbors.take = lambda self, nodes: rows.append(len(nodes)) or take(self, nodes)
    for name, settings in {"single": {}, "mixed": MIXED}.items():
        model = NodeClassifier(distributed=True, epochs=2, settings=settings).fit(GRAPH, X, SHOWN)
        results[f"{name} alone"] = np.c_[model.predict_proba(GRAPH, X), model.embed(GRAPH, X)]
        model.share_predictions = True
        for layerwise.MOST_ROWS in (300, 64):
            rows.clear()
            results[f"{name} in {layerwise.MOST_ROWS}"] = np.c_[model.predict_proba(GRAPH, X), model.embed(GRAPH, X)]
        dist.all_gather_object(counts := [None, None], sum(rows))
        results[f"{name} rows"] = counts
    try:
        model.predict(GRAPH, np.roll(X, dist.get_rank(), axis=0))
    except ValueError as error:
        results["other features to predict"] = str(error)


if __name__ == "__main__":
    folder, results = Path(sys.argv[1]), {}
    for name, parameters in CASES.items():
        model = NodeClassifier(distributed=True, **parameters).fit(GRAPH, X, SHOWN, validation=VALIDATION)
        results[name] = model.predict_proba(GRAPH, X)
        results[f"{name} history"] = [list(check.values()) for check in model.history_]
    rank = dist.get_rank()
    model.save(folder / f"model-{rank}")
    # The second process has no node to train on, and none to validate on.
    lonely = NodeClassifier(distributed=True, epochs=2).fit(GRAPH, X, {0: "a", 1: "b"}, validation=[1])
    results["lonely"] = lonely.predict_proba(GRAPH, X)
    differing = {
        "labels": (GRAPH, X, np.roll(SHOWN, rank)),
        "graph": (sp.triu(GRAPH) if rank else GRAPH, X, SHOWN),
        "features": (GRAPH, X + rank, SHOWN),
    }
    for name, data in differing.items():
        try:
            NodeClassifier(distributed=True, epochs=1).fit(*data)
        except ValueError as error:
            results[f"other {name}"] = str(error)
    shared_predictions(results)
    np.savez(folder / f"{rank}.npz", **results)

"""A training step of each shipped PPRGAT recipe beside one of PyG's GAT: ``python -m benchmarks.compare steps``.

Ours is a short run of the real trainer divided by its steps, so building the model and one validation are charged to
it. It computes only the nodes that the loss depends on, from sparse features. The peer is GAT as published and as
PyG's users write it: two layers, 8 heads of 8, dropout 0.6, the whole graph and dense features. Needs PPRGAT_DATA.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import GATConv

from pprgat import datasets
from pprgat.datasets import Dataset
from pprgat.names import MODELS
from pprgat.research.experiment import Experiment, encoded
from pprgat.training import recipe

from ..measure import Comparison, median_seconds

STEPS = 200
#: GAT's published test accuracy. The models differ, so a short run of ours must come near it instead of agreeing.
PUBLISHED = {"cora": 0.83, "pubmed": 0.79}
SHORTFALL = 0.06


class PygGAT(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = GATConv(features, 8, heads=8, dropout=0.6), GATConv(64, classes, dropout=0.6)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = F.elu(self.first(F.dropout(x, 0.6), edge_index))
        return self.second(F.dropout(x, 0.6), edge_index)


def pyg_step(data: Dataset, compiled: bool) -> Callable[[], object]:
    x = torch.tensor(sp.csr_array(encoded(data, "l1")).toarray())
    edge_index = torch.tensor(np.array(data.graph.adjacency().nonzero())).long()
    train, labels = torch.tensor(data.train).long(), torch.tensor(data.labels[data.train]).long()
    model: Any = PygGAT(x.shape[1], data.classes)
    optimizer = torch.optim.Adam(model.parameters(), 0.005, weight_decay=5e-4, fused=True)
    if compiled:
        torch.compiler.reset()
        model = torch.compile(model, dynamic=False)

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(x, edge_index)[train], labels).backward()
        optimizer.step()

    step()
    return step


def our_step(data: Dataset, model: str) -> tuple[float, float]:
    """The seconds per step, and the test accuracy that the steps reached."""
    short = recipe.load(data.name, model, overrides=dict.fromkeys(("epochs", "patience", "validate_every"), STEPS))
    experiment = Experiment(data, short, device="cpu")
    started = time.perf_counter()
    trained = experiment.trainer.fit(0)
    return (time.perf_counter() - started) / STEPS, experiment.score(trained.model, data.test)


def comparisons() -> Iterator[Comparison]:
    models = [name for name in MODELS if name.startswith("pprgat") and not name.endswith("noprior")]
    for name, published in PUBLISHED.items():
        data = datasets.load(name)
        peers = {
            peer: median_seconds(pyg_step(data, compiled))
            for peer, compiled in (("PyG eager", False), ("PyG compiled", True))
        }
        our_step(data, models[0])  # warms up
        for model in models:
            seconds, accuracy = our_step(data, model)
            if accuracy < published - SHORTFALL:
                raise AssertionError(f"{model} reached only {accuracy:.1%} on {name}")
            note = (
                "Ours computes only the nodes that the loss needs, from sparse features; "
                f"test accuracy {accuracy:.1%} after these {STEPS} steps."
            )
            for peer, their_seconds in peers.items():
                yield Comparison("training step", f"{name.title()}, {model}", peer, seconds, their_seconds, note)

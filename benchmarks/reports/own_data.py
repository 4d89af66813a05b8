"""`NodeClassifier` beside PyG: ``python -m benchmarks.reports.own_data [NAME...]``. Needs PPRGAT_DATA.

Every model gets the same nodes to train on, stop on and be tested on, the same threads, and the
same stopping rule. A time runs from arrays in memory to predictions, so ours includes the PPR.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn import functional as F
from torch_geometric.nn import GATConv, GCNConv

from pprgat import NodeClassifier, read_graph
from pprgat.columns.labels import stratified
from pprgat.datasets.files import user_folder
from pprgat.estimators.defaults import DEFAULTS
from pprgat.reading import GraphData

PEERS = {"facebook": ("GAT", "GCN"), "photo": ("GAT", "GCN"), "actor": ("MLP",)}
Split = tuple[np.ndarray, np.ndarray, np.ndarray]


def load(name: str) -> GraphData:
    folder = user_folder("facebook" if name == "facebook" else "npz")
    if folder is None:
        raise NotImplementedError(f"set PPRGAT_DATA to measure on {name}")
    files = [folder / file for file in ("facebook_edges.csv", "facebook.json", "facebook_target.csv")]
    if name != "facebook":
        files = [folder / {"photo": "amazon_photo.npz", "actor": "actor.npz"}[name]] * 3
    return read_graph(*files, note=lambda message: None)


def splits(name: str, labels: np.ndarray, count: int) -> Iterator[Split]:
    """Actor's published splits; otherwise stratified, 60/20/20."""
    for seed in range(count):
        if name == "actor":
            with np.load(user_folder("npz") / "actor.npz") as file:
                yield tuple(np.flatnonzero(file[f"{part}_masks"][seed]) for part in ("train", "val", "test"))
        else:
            rest, test = stratified(labels, np.arange(len(labels)), 0.2, seed)
            yield *stratified(labels, rest, 0.25, seed), test


class _Peer(torch.nn.Module):
    """The two-layer models of PyG's examples, 64 wide."""

    def __init__(self, kind: str, features: int, classes: int) -> None:
        super().__init__()
        self.kind = kind
        if kind == "GAT":
            self.first, self.second = GATConv(features, 8, 8, dropout=0.6), GATConv(64, classes, dropout=0.6)
        elif kind == "GCN":
            self.first, self.second = GCNConv(features, 64, cached=True), GCNConv(64, classes, cached=True)
        else:
            self.first, self.second = torch.nn.Linear(features, 64), torch.nn.Linear(64, classes)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        # No dropout on the dense input: it would be most of the peer's time.
        graph = () if self.kind == "MLP" else (edge_index,)
        hidden = (F.elu if self.kind == "GAT" else F.relu)(self.first(x, *graph))
        return self.second(F.dropout(hidden, 0.6 if self.kind == "GAT" else 0.5, self.training), *graph)


def peer(kind: str, data: GraphData, split: Split, seed: int, epochs: int) -> np.ndarray:
    torch.manual_seed(seed)
    x = torch.as_tensor(data.features.toarray() if sp.issparse(data.features) else data.features)
    y, edge_index = torch.as_tensor(data.labels), torch.as_tensor(np.array(data.graph.adjacency().nonzero())).long()
    train, val = map(torch.as_tensor, split[:2])
    model = _Peer(kind, x.shape[1], len(data.classes))
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    best: Any = (-1, 0)
    lowest, improved, predictions = np.inf, 0, None
    for epoch in range(1, epochs + 1):
        optimizer.zero_grad()
        F.cross_entropy(model.train()(x, edge_index)[train], y[train]).backward()
        optimizer.step()
        if epoch % DEFAULTS["validate_every"]:
            continue
        with torch.no_grad():
            logits = model.eval()(x, edge_index)
        loss = F.cross_entropy(logits[val], y[val]).item()
        rank = (logits[val].argmax(1) == y[val]).float().mean().item(), -loss
        if rank > best:
            best, improved, predictions = rank, epoch, logits.argmax(1).numpy()
        if loss < lowest:
            lowest, improved = loss, epoch
        if epoch - improved >= DEFAULTS["patience"]:
            break
    return predictions


def predict(kind: str, data: GraphData, split: Split, seed: int, epochs: int = NodeClassifier.epochs) -> np.ndarray:
    if kind != "NodeClassifier":
        return peer(kind, data, split, seed, epochs)
    labels = data.labels.copy()
    labels[split[2]] = -1
    model = NodeClassifier(epochs=epochs, random_state=seed, device="cpu")
    return model.fit(data.graph, data.features, labels, validation=split[1]).predict(data.graph, data.features)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PEERS), help=", ".join(PEERS))
    parser.add_argument("--splits", type=int, help="by default, 10 for Actor and 1 for the others")
    parser.add_argument("--peers", nargs="+", choices=("GAT", "GCN", "MLP"))
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a machine that is not idle")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print("| Data | Model | Splits | Test accuracy | Seconds | Times ours |\n|---|---|--:|--:|--:|--:|")
    for name in arguments.names:
        data, seconds = load(name), []
        chosen = list(splits(name, data.labels, arguments.splits or (10 if name == "actor" else 1)))
        for kind in ("NodeClassifier", *(arguments.peers or PEERS[name])):
            predict(kind, data, chosen[0], 0, epochs=2)  # pays for lazy imports
            started = clock()
            right = [(predict(kind, data, split, seed) == data.labels)[split[2]] for seed, split in enumerate(chosen)]
            seconds.append((clock() - started) / len(chosen))
            figures = f"{100 * np.mean(right):.1f} | {seconds[-1]:.1f} | {seconds[-1] / seconds[0]:.1f}"
            print(f"| {name} | {kind} | {len(chosen)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

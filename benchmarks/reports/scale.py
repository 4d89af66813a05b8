"""PPR for all nodes, training and prediction on large generated graphs: ``python -m benchmarks.reports.scale FOLDER``.

Each graph is generated once into FOLDER, and measured in a process of its own. Needs Linux.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from pprcore import Graph, approx_ppr_topk
from pprcore._helpers.sparse import csr_from_arrays

EDGES_PER_NODE, FEATURES, CLASSES, LABELS = 10, 64, 10, 10_000
#: The share of edges that are drawn within a class, and the distance of a class's features from 0, in deviations.
WITHIN, SIGNAL = 0.5, 1.5
BLOCK = 2**20


def planted_power_law(nodes: int) -> tuple[Graph, np.ndarray]:
    """An undirected graph whose degrees follow a power law of exponent 3, and its classes. Numbers are shuffled."""
    random = np.random.default_rng(0)
    nodes -= nodes % CLASSES
    node_of, drawn = random.permutation(nodes), int(1.002 * EDGES_PER_NODE * nodes)  # a few will be repeats
    keys = np.empty((2, drawn), np.int64)
    for start in range(0, drawn, BLOCK):
        first, second = (nodes * random.random((2, min(BLOCK, drawn - start))) ** 2).astype(np.int64)
        second += (first % CLASSES - second % CLASSES) * (random.random(len(first)) < WITHIN)
        second[first == second] += CLASSES
        first, second = node_of[first], node_of[second % nodes]
        keys[:, start : start + BLOCK] = first << 32 | second, second << 32 | first
    keys = keys.ravel()
    keys.sort()
    keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
    indptr, indices = keys.searchsorted(np.arange(nodes + 1) << 32), keys.astype(np.int32)
    del keys
    classes = np.empty(nodes, np.int8)
    classes[node_of] = np.arange(nodes) % CLASSES
    return Graph(csr_from_arrays(np.ones(len(indices), bool), indices, indptr, nodes)), classes


def generate(folder: Path, nodes: int) -> None:
    graph, classes = planted_power_law(nodes)
    graph.save(folder / "graph")
    random = np.random.default_rng(1)
    centres = SIGNAL * np.linalg.qr(random.standard_normal((FEATURES, CLASSES)))[0].T.astype(np.float32)
    features = np.lib.format.open_memmap(folder / "features.npy", "w+", np.float32, (len(classes), FEATURES))
    for start in range(0, len(classes), BLOCK):
        own = classes[start : start + BLOCK]
        features[start : start + BLOCK] = centres[own] + random.standard_normal((len(own), FEATURES), np.float32)
    features.flush()
    np.save(folder / "classes.npy", classes)  # last: it marks the folder as complete


def measure(folder: Path, store: bool, batch_size: int | None) -> dict[str, str]:
    from pprgat import NodeClassifier

    times = [time.perf_counter()]
    graph, features = Graph.open(folder / "graph"), np.load(folder / "features.npy", mmap_mode="r")
    classes = np.load(folder / "classes.npy")
    labels = np.full(len(classes), -1, np.int8)
    labelled = np.random.default_rng(2).choice(len(classes), LABELS, replace=False)
    labels[labelled] = classes[labelled]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        ppr = Path(scratch, "ppr") if store else None
        if store:
            approx_ppr_topk(graph, out=ppr)
        times.append(time.perf_counter())
        model = NodeClassifier(batch_size=batch_size).fit(graph, features, labels, ppr=ppr)
        times.append(time.perf_counter())
        predicted = model.predict(graph, features, ppr=ppr)
        times.append(time.perf_counter())
    peak = 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])
    mlp = NodeClassifier(batch_size=batch_size, settings={"architecture": "mlp"}).fit(graph, features, labels)

    def accuracy(predictions: np.ndarray) -> str:
        return f"{100 * np.mean((predictions == classes)[labels < 0]):.1f}"

    return {
        "Nodes": f"{graph.num_nodes:,}",
        "Undirected edges": f"{graph.num_edges // 2:,}",
        **{f"{step}, s": f"{s:.1f}" for step, s in zip(("PPR", "Training", "Prediction"), np.diff(times), strict=True)},
        "Epochs": str(model.history_[-1]["epoch"]),
        "In all, s": f"{times[-1] - times[0]:.1f}",
        "Per node, µs": f"{(times[-1] - times[0]) / graph.num_nodes * 1e6:.1f}",
        "Peak memory, GB": f"{peak / 1e9:.2f}",
        "Per node, bytes": f"{peak / graph.num_nodes:,.0f}",
        "Accuracy, %": accuracy(predicted),
        "An MLP's, %": accuracy(mlp.predict(graph, features)),
    }


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the graphs are kept: 6 GB for 10M nodes")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--batch-size", type=int, default=512, help="0 leaves it to NodeClassifier")
    parser.add_argument("--no-store", action="store_true", help="compute PPR during training and prediction")
    arguments = parser.parse_args()
    for index, nodes in enumerate(arguments.nodes):
        folder = arguments.folder / str(nodes)
        if not (folder / "classes.npy").exists():
            in_own_process(generate, folder, nodes)
        row = in_own_process(measure, folder, not arguments.no_store, arguments.batch_size or None)
        if not index:
            print(f"| {' | '.join(row)} |\n|{'--:|' * len(row)}")
        print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()

"""From three files to predictions, an explanation and a saved model. The files are generated here."""

import tempfile
from pathlib import Path

import numpy as np

from pprgat import NodeClassifier, read_graph

random = np.random.default_rng(0)
teams = np.arange(200) % 2
edges = [(node, (node + 2 * step) % 200) for node in range(200) for step in random.integers(1, 100, 3)]
hours = random.normal(38 + 3 * teams, 3)

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "edges.csv").write_text("source,target\n" + "".join(f"p{a},p{b}\n" for a, b in set(edges)))
    (folder / "features.csv").write_text("id,hours\n" + "".join(f"p{node},{hours[node]:.1f}\n" for node in range(200)))
    known = "".join(f"p{node},{('sales', 'support')[teams[node]]}\n" for node in range(80))
    (folder / "labels.csv").write_text("id,label\n" + known)

    data = read_graph(folder / "edges.csv", folder / "features.csv", folder / "labels.csv", note=print)
    print(data)
    NodeClassifier(effort="fast").fit(data).save(folder / "model")

    model = NodeClassifier.load(folder / "model")
    print(model.predict_table(data, nodes=["p150", "p151"]))
    print(model.explain(data, "p150"))

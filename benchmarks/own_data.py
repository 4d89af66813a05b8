"""Time and memory from a user's files to predictions."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from pprgat import NodeClassifier, read_graph
from pprgat.cli import app

from . import graphs


class Files:
    params = ((2_000, 200_000), ("", "user-"))
    param_names = ("nodes", "id prefix")

    def setup(self, nodes: int, prefix: str) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.edges, self.features = Path(self.folder.name, "edges.csv"), Path(self.folder.name, "features.csv")
        ids = prefix + pl.int_range(nodes, eager=True).cast(pl.String)
        sources, targets = graphs.power_law(nodes).adjacency().nonzero()
        pl.DataFrame({"source": ids.gather(sources), "target": ids.gather(targets)}).write_csv(self.edges)
        values = np.random.default_rng(0).standard_normal((nodes, 16), np.float32)
        pl.DataFrame(values).with_columns(id=ids).write_csv(self.features)

    def teardown(self, nodes: int, prefix: str) -> None:
        self.folder.cleanup()

    def time_read(self, nodes: int, prefix: str) -> None:
        read_graph(self.edges, self.features, note=lambda message: None)

    def peakmem_read(self, nodes: int, prefix: str) -> None:
        self.time_read(nodes, prefix)

    def time_ppr_command(self, nodes: int, prefix: str) -> None:
        app(["ppr", str(self.edges), "--out", str(self.edges.with_name("ppr.csv"))], standalone_mode=False)


class Classifier:
    params = ((2_000, 50_000), (0, 64))
    param_names = ("nodes", "features")

    def setup(self, nodes: int, features: int) -> None:
        random = np.random.default_rng(0)
        self.graph, self.labels = graphs.power_law(nodes), random.integers(-1, 5, nodes)
        self.x = random.standard_normal((nodes, features), np.float32) if features else None
        self.model = NodeClassifier(epochs=1).fit(self.graph, self.x, self.labels)

    def time_fit_20_epochs(self, nodes: int, features: int) -> None:
        NodeClassifier(epochs=20).fit(self.graph, self.x, self.labels)

    def peakmem_fit_20_epochs(self, nodes: int, features: int) -> None:
        self.time_fit_20_epochs(nodes, features)

    def time_predict(self, nodes: int, features: int) -> None:
        self.model.predict(self.graph, self.x)

    def time_explain(self, nodes: int, features: int) -> None:
        self.model.explain(self.graph, self.x, 0)

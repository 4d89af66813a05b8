"""Time of an epoch's batches, and of prediction in chunks."""

import numpy as np
import torch

from backends.torch import PPRGAT, BatchLoader, predict
from pprcore import approx_ppr_topk

from . import graphs

FEATURES, CLASSES = 64, 10


class Batches:
    params = ((20_000, 300_000), (1, 2))
    param_names = ("nodes", "layers")

    def setup(self, nodes: int, layers: int) -> None:
        graph, classes = graphs.power_law(nodes, 10), np.arange(nodes) % CLASSES
        self.ppr, self.x = approx_ppr_topk(graph, eps=1e-3), torch.randn(nodes, FEATURES)
        self.loader = BatchLoader(self.x, self.ppr, classes, np.arange(2048), layers=layers, batch_size=256)
        self.model = PPRGAT(FEATURES, 8, CLASSES, attention_layers=layers)

    def time_cut_8_batches(self, nodes: int, layers: int) -> None:
        for _ in self.loader:
            pass

    def time_predict(self, nodes: int, layers: int) -> None:
        predict(self.model, self.x, self.ppr)
